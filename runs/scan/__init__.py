"""Ten theorems worth cutting, read from a repository's text with no build."""

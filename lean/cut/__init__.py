"""The cut: which theorems lose their proofs, and the edits that remove them."""

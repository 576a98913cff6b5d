"""The files that build and run a Harbor task's images."""

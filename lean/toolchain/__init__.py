"""Finds and installs Lean toolchains, and compiles the programs in `lean/programs/` with them."""

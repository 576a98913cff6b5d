"""The entry-point scripts in every task's `tests/` directory."""

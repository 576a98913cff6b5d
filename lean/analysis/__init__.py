"""What our Lean programs read from a built package: its dependency graph, and the outline of each file."""

"""Turns every eligible theorem of a build into a task."""

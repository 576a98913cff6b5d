"""Generates the task directory of a stored task on demand."""

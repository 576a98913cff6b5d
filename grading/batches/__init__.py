"""Grading many answers: streamed by the `grade` command, or in chunks by the workers."""

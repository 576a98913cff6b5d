"""Parses a SOURCE argument, and makes a private copy of the repository that it names."""

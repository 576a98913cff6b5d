"""Fetches, builds and describes Lake packages."""

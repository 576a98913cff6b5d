"""Maintenance operations: health checks, pruning, backup and restore."""

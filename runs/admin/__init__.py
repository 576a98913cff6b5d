"""The curation admin. The URL configuration imports it, so that commands start without it."""

from runs.admin import records, results, tasks

__all__ = ["records", "results", "tasks"]

"""Detects attempts whose process died.

A marker file exists while a step runs, and every exit that the process survives removes it. It is a file and not a
column, because it must also be removed while the database is unavailable.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runs.models import Job

_active_markers: set[Path] = set()


def _get_marker_path(job: Job) -> Path:
    return job.lock_path.with_suffix(".attempt")


def has_marker(job: Job) -> bool:
    """For the holder of the job's lock: whether the process of the previous attempt died."""
    return _get_marker_path(job).exists()


def remove_marker(job: Job) -> None:
    _get_marker_path(job).unlink(missing_ok=True)


@contextmanager
def mark_attempt(job: Job) -> Iterator[None]:
    (marker_path := _get_marker_path(job)).touch()
    _active_markers.add(marker_path)
    try:
        yield
    finally:
        _active_markers.discard(marker_path)
        marker_path.unlink(missing_ok=True)


def remove_active_markers() -> None:
    """For a clean shutdown of this process, which exits without unwinding its worker threads."""
    for marker_path in _active_markers.copy():
        marker_path.unlink(missing_ok=True)

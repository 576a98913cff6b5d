"""Caches targets by name. Each lookup checks that the name still refers to the cached task."""

import os
from dataclasses import replace
from pathlib import Path

from grading.core.folder import SEALED_ARCHIVE_NAME
from grading.database import log_database_errors
from grading.targets import Target, is_task_stored
from runs.models import Task

MAX_CACHED_TARGETS = 16384
METADATA_FILES = ("task.json", "tests/problem.json", "tests/slots.json")

_cache: dict[str, tuple[object, Target]] = {}


def load_target(name: str) -> Target:
    """Like `Target.from_name`, but hashes and builds only when the task has changed."""
    while True:
        cached_version, target = _cache.get(name, (None, None))
        version = _read_version(name, cached_version if target and not target.directory else None)
        if target and version == cached_version:
            return replace(target, stored=is_task_stored(target.task_id)) if target.directory else target
        evict_target(name)
        target = Target.from_name(name)
        if _read_version(name, version) == version:  # otherwise the task was replaced during loading
            if len(_cache) >= MAX_CACHED_TARGETS:
                _cache.clear()
            _cache[name] = version, target
            return target


def evict_target(name: str) -> None:
    _cache.pop(name, None)


def _read_version(name: str, default: object) -> object:
    """Return the cache version of the task `name`, or `default` if the database is unavailable."""
    if Path(name).is_dir():
        return _read_directory_version(name)
    with log_database_errors(f"look up the task {name}"):
        return list(Task.objects.filter(pk=name, verified=True).values_list("created"))
    return default


def _read_directory_version(directory: str) -> object:
    """Hash `METADATA_FILES`, since timestamp resolution is too low. `task.json` contains the archive's hash."""
    try:
        status = os.stat(os.path.join(directory, "tests", SEALED_ARCHIVE_NAME))
        content_hash = hash(tuple(Path(directory, name).read_bytes() for name in METADATA_FILES))
    except OSError:
        return None
    return content_hash, status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns

"""Deletes data that is rebuilt on demand: never sources, the database, toolchains or compiled programs."""

import os
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError

from lean.host import get_cache_directory, remove_tree, try_lock
from runs.models import Build, Run
from runs.models.job import UNFINISHED

SECONDS_PER_DAY = 24 * 3600
PENDING_DELETE_SUFFIX = ".pruned"
# Temporary files that killed processes leave behind. No pattern matches a repository's own files.
DATA_TEMPORARY_GLOBS = (
    "tmp*", ".*.part", "mirrors/tmp*", "exports/*.part", "builds/*/.*.part", "builds/*/work/tmp*",
    "builds/*/work/.*.part", "builds/*/work/analysis-*/.*.part", "builds/*/work/analysis-*/*/.*.part",
)  # fmt: skip
CACHE_TEMPORARY_GLOBS = ("programs/*/.*.part",)


@dataclass(frozen=True)
class PrunedEntry:
    kind: str
    path: str
    bytes: int


def prune_storage(days: float, *, dry_run: bool = False) -> Iterator[PrunedEntry]:
    """Delete and yield each entry that has been unused for `days` and is not in use. `dry_run` only yields."""
    for kind, path in _find_candidates(time.time() - days * SECONDS_PER_DAY):
        # Builds, probes and fetches hold the lock on `path`. Temporary files are selected by mtime alone.
        with nullcontext(True) if kind == "leftover" else try_lock(path) as acquired:
            if not acquired or not os.path.lexists(path) or _is_in_use(path) or path in _find_required_paths():
                continue
            entry = PrunedEntry(kind, str(path), _measure_freed_bytes(path))
            if not dry_run:
                _delete_path(path)
        yield entry


def _find_candidates(unused_since: float) -> Iterator[tuple[str, Path]]:
    data_directory, cache_directory = Path(settings.DATA_DIR), get_cache_directory()
    locations = (
        (data_directory, "builds/*/work", "build"),
        (cache_directory, "sealed/*", "sealed"),
        (data_directory, "mirrors/[0-9a-f]*", "mirror"),
    )
    for root, pattern, kind in locations:
        for path in sorted(root.glob(pattern)):
            if path.is_dir() and path.suffix != PENDING_DELETE_SUFFIX and _get_last_use_time(path) < unused_since:
                yield kind, path
    yield from (("run", path) for path in sorted(data_directory.glob("runs/*")) if path.name.isdigit())
    stale_before = time.time() - max(SECONDS_PER_DAY, 2 * settings.BUILD_TIMEOUT)
    for root, patterns in ((data_directory, DATA_TEMPORARY_GLOBS), (cache_directory, CACHE_TEMPORARY_GLOBS)):
        paths = [path for pattern in patterns for path in root.glob(pattern) if _get_last_use_time(path) < stale_before]
        paths += [
            *root.glob(f"*/*{PENDING_DELETE_SUFFIX}"),
            *root.glob(f"builds/*/*{PENDING_DELETE_SUFFIX}"),
        ]  # left by an interrupted `_delete_path`
        yield from (("leftover", path) for path in sorted(paths))


def _get_last_use_time(path: Path) -> float:
    """Return the mtime of `path`/built.json, which loading a build updates, or else the mtime of `path`."""
    for file in (path / "built.json", path):
        with suppress(OSError):
            return file.lstat().st_mtime
    return time.time()


def _find_required_paths() -> set[Path]:
    """Return the directories of unfinished jobs, which hold no lock and run no process between stages.

    Return an empty set on DatabaseError: SQLite fails on a full disk, and these directories can be rebuilt.
    """
    try:
        runs = list(Run.objects.filter(state__in=UNFINISHED).select_related("build"))
        extended_builds = Build.objects.filter(tasks__extensions__state__in=UNFINISHED)
        builds = [*extended_builds, *(run.build for run in runs if run.build)]
    except DatabaseError:
        return set()
    return {*(run.temp_directory for run in runs), *(build.work_directory for build in builds)}


def _is_in_use(directory: Path) -> bool:
    """Return whether any local process, such as a grader or prover, has its cwd under `directory`."""
    for process_directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process_directory / "cwd").readlink().is_relative_to(directory):
                return True
    return False


def _measure_freed_bytes(path: Path) -> int:
    """Return the disk usage of `path`, excluding files that are hard-linked from another build."""
    files = [os.path.join(parent, name) for parent, _, names in os.walk(path) for name in names]
    statuses = map(os.lstat, files if path.is_dir() else [path])
    return sum(status.st_blocks * 512 for status in statuses if status.st_nlink == 1)


def _delete_path(path: Path) -> None:
    """Rename a directory before deleting it, so that an interruption leaves no partial build at `path`."""
    if path.is_symlink() or not path.is_dir():
        return path.unlink()
    with suppress(OSError):  # a rename can fail on a full disk; then delete in place
        path = path.rename(path.with_suffix(PENDING_DELETE_SUFFIX))
    return remove_tree(path)

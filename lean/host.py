"""Host utilities: the cache directory, environment settings, file locks and atomic writes."""

from __future__ import annotations

import fcntl
import io
import os
import shutil
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InfrastructureError

LOCK_POLL_INTERVAL_SECONDS = 0.02


class _File(Protocol):
    def fileno(self) -> int: ...


FORK_LOCK = threading.RLock()
"""Blocks `os.fork`. Hold it from opening a file until `detach_on_fork`, and while closing that file."""
_parent_only_files: weakref.WeakSet[_File] = weakref.WeakSet()


def detach_on_fork(*files: _File) -> None:
    """Keep forked children from holding `files` open, which would keep a lock held or a subprocess alive."""
    _parent_only_files.update(files)


def _detach_files_in_child() -> None:
    FORK_LOCK.release()
    # The descriptors are replaced, not closed: their file objects still own those numbers.
    with open(os.devnull, "r+b") as null_device:
        for file in _parent_only_files:
            with suppress(ValueError, OSError):  # already closed
                os.dup2(null_device.fileno(), file.fileno(), inheritable=False)
    _parent_only_files.clear()


os.register_at_fork(before=FORK_LOCK.acquire, after_in_parent=FORK_LOCK.release, after_in_child=_detach_files_in_child)


def get_cache_directory() -> Path:
    """Return the directory that stores toolchains, compiled programs and sealed builds."""
    if configured_path := os.environ.get("THEOREMSMITH_CACHE"):
        return Path(configured_path).expanduser().resolve()
    return (Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "theoremsmith").resolve()


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def configure_output_streams() -> None:
    """Make stdout and stderr escape the characters that their encoding lacks, instead of raising."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Try to lock `path` without blocking, and yield whether it succeeded. The kernel unlocks it on process exit."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FORK_LOCK:
        file = open(path.with_name(path.name + ".lock"), "ab", buffering=0)  # noqa: SIM115
        detach_on_fork(file)
    try:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            acquired = True
        except BlockingIOError:
            acquired = False
        yield acquired
    finally:
        with FORK_LOCK:
            file.close()


@contextmanager
def acquire_lock(path: Path, context: ExecutionContext = NULL_CONTEXT) -> Iterator[None]:
    """Block until the lock for `path` is acquired, or raise CancelledError."""
    while True:
        with try_lock(path) as acquired:
            if acquired:
                yield
                return
        context.raise_if_cancelled()
        time.sleep(LOCK_POLL_INTERVAL_SECONDS)


@contextmanager
def create_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary directory, renamed to `path` unless the block raises. `path` must be absent or empty."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_parent = Path(tempfile.mkdtemp(prefix=f".{path.name}.", suffix=".part", dir=path.parent))
    try:
        # Use a subdirectory, which gets the umask's permissions instead of mkdtemp's 0700.
        (temp_path := temp_parent / path.name).mkdir()
        yield temp_path
        temp_path.rename(path)
    finally:
        remove_tree(temp_parent)


def write_atomic(path: Path, data: bytes) -> None:
    """Replace `path` with `data` by a rename, so that no reader sees a partial write."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f".{path.name}.{os.urandom(6).hex()}.part")
    try:
        temp_path.write_bytes(data)
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)


def remove_tree(path: Path) -> None:
    """Delete the directory `path` if it exists, including any read-only subdirectories."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(0o700)
        for parent, directory_names, _ in os.walk(path):
            for directory in (Path(parent, name) for name in directory_names):
                if not directory.is_symlink():
                    directory.chmod(0o700)
        shutil.rmtree(path)


def get_positive_number(name: str, default: float) -> float:
    """Parse the environment variable `name` as a finite positive number."""
    raw_value = os.environ.get(name, "").strip()
    try:
        value = float(raw_value or default)
    except ValueError:
        value = 0
    if not 0 < value < float("inf"):
        raise InfrastructureError(f"{name} is {raw_value!r}; it must be a positive number.")
    return value

"""PyPantograph's utilities: adapters between blocking functions and coroutines, and `get_lean_path`."""

import asyncio
import functools
import os
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lean.errors import SmithError
from lean.prover.project import Project


def to_async[**P, T](function: Callable[P, T]) -> Callable[P, Coroutine[None, None, T]]:
    """Wrap `function` to run in a thread. On cancellation the call still finishes, and its result is discarded."""

    @functools.wraps(function)
    async def run_in_thread(*args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(function, *args, **kwargs)

    return run_in_thread


def to_sync[**P, T](function: Callable[P, Coroutine[None, None, T]]) -> Callable[P, T]:
    """Wrap `function` to block. It runs in a new thread and event loop, so it also works inside a running loop."""

    @functools.wraps(function)
    def run_blocking(*args: P.args, **kwargs: P.kwargs) -> T:
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(asyncio.run, function(*args, **kwargs)).result()

    return run_blocking


def get_lean_path(project_path: str | Path) -> bytes | None:
    """Return Lake's `LEAN_PATH` for the project, or None if `lake env` fails."""
    try:
        return os.fsencode(os.pathsep.join(map(str, Project.from_path(project_path, None).workspace.search)))
    except SmithError:
        return None


get_lean_path_async = to_async(get_lean_path)

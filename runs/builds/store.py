"""Compiles and probes builds on demand. A process that writes to `Build.work_directory` holds its lock."""

import shutil
import time
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path

from django.conf import settings

from grading.core.module_grader import Problem
from lean.analysis.graph import Graph, write_dependency_graph
from lean.analysis.outline import OutlineCache
from lean.context import NULL_CONTEXT, ExecutionContext
from lean.cut.plan import Planner
from lean.errors import InfrastructureError
from lean.host import acquire_lock, remove_tree, try_lock, write_atomic
from lean.package.build import CompiledPackage, build_package
from lean.package.lake import MANIFEST, Lake
from lean.toolchain.find import Toolchain, find_toolchain
from lean.toolchain.install import obtain
from runs.models import Build, Task

CACHE_SECONDS = 5
RECORD_FILE, PACKAGE_DIRECTORY = "built.json", "repo"
_package_cache: dict[Path, tuple[float, CompiledPackage]] = {}
"""By `Build.work_directory`: when the package was last validated on disk, and the package."""


def lock_build(build: Build, context: ExecutionContext = NULL_CONTEXT) -> AbstractContextManager[None]:
    return acquire_lock(build.work_directory, context)


def is_build_locked(build: Build) -> bool:
    with try_lock(build.work_directory) as acquired:
        return not acquired


def load_compiled(build: Build) -> CompiledPackage | None:
    """The compiled package, or None if it is missing or incomplete on disk."""
    validated_at, package = _package_cache.get(build.work_directory, (0.0, None))
    if package and time.monotonic() - validated_at < CACHE_SECONDS and package.workspace.root.exists():
        return package
    toolchain = find_toolchain(build.toolchain) if build.toolchain else None
    if toolchain and (package := _read_record(build, toolchain)):
        (build.work_directory / RECORD_FILE).touch()  # `prune` reads the modification time as the last use
        _package_cache[build.work_directory] = time.monotonic(), package
        return package
    _package_cache.pop(build.work_directory, None)
    return None


def ensure_compiled(build: Build, context: ExecutionContext = NULL_CONTEXT) -> CompiledPackage:
    """The compiled package. Compiles it if `load_compiled` finds none."""
    if package := load_compiled(build):
        return package
    with lock_build(build, context):
        build.refresh_from_db(fields=["toolchain"])
        toolchain = _obtain_toolchain(build, context)
        # The record is written before the row, because the database may be unavailable when a long build ends.
        package = _read_record(build, toolchain) or _compile_package(build, toolchain, context)
        build.toolchain = toolchain.pin
        build.save(update_fields=["toolchain"])
        return package


def compile_partially(build: Build, context: ExecutionContext) -> CompiledPackage:
    """The modules that do compile, after `ensure_compiled` raised BuildFailedError. The result is not recorded."""
    toolchain = _obtain_toolchain(build, context)
    with lock_build(build, context):
        return build_package(
            _create_lake(build, toolchain, context), local_remotes=build.repository.is_local, allow_partial_build=True
        )


def load_problem(task: Task, context: ExecutionContext = NULL_CONTEXT) -> Problem:
    """The grader's input for `task`, over the shared build."""
    slots = tuple(slot.to_grader_slot() for slot in task.slots.all())
    return Problem(ensure_compiled(task.build, context).workspace, slots, tuple(task.removed))


def load_planner(build: Build, context: ExecutionContext = NULL_CONTEXT) -> Planner:
    """The dependency graph and the outlines. Compiles and probes the package if necessary."""
    package, graph_directory = ensure_compiled(build, context), _get_graph_directory(build)
    if not graph_directory.is_dir():
        with lock_build(build, context):
            if not graph_directory.is_dir():
                write_dependency_graph(package, graph_directory, settings.PROBE_TIMEOUT, context)
    try:
        graph = _load_graph(graph_directory, graph_directory.stat().st_mtime_ns)
    except ValueError as error:
        remove_tree(graph_directory)
        raise InfrastructureError(f"The saved graph of {build} was damaged and has been dropped. Try again.") from error
    return Planner(graph, OutlineCache(package, build.analysis_directory / "outlines", settings.PROBE_TIMEOUT, context))


def load_cached_planner(build: Build) -> Planner | None:
    """None if `load_planner` would compile or probe, which takes too long for an HTTP request."""
    return load_planner(build) if load_compiled(build) and _get_graph_directory(build).is_dir() else None


def _get_graph_directory(build: Build) -> Path:
    return build.analysis_directory / "graph"


@lru_cache(2)
def _load_graph(directory: Path, modified_ns: int) -> Graph:
    """`modified_ns` is part of the cache key only."""
    return Graph(directory)


def _obtain_toolchain(build: Build, context: ExecutionContext) -> Toolchain:
    return obtain(build.toolchain or build.pin or None, context)


def _read_record(build: Build, toolchain: Toolchain) -> CompiledPackage | None:
    return CompiledPackage.load(build.work_directory / RECORD_FILE, toolchain, build.work_directory / PACKAGE_DIRECTORY)


def _create_lake(build: Build, toolchain: Toolchain, context: ExecutionContext) -> Lake:
    root = build.work_directory / PACKAGE_DIRECTORY
    return Lake(toolchain, root, root / build.package, settings.BUILD_TIMEOUT, context)


def _compile_package(build: Build, toolchain: Toolchain, context: ExecutionContext) -> CompiledPackage:
    if not build.source_directory.is_dir():
        raise InfrastructureError(
            f"The sources of {build} are missing from the data directory. Forge or mine it again."
        )
    context.log(f"Building with Lean {toolchain.version}")
    remove_tree(build.work_directory)
    shutil.copytree(build.source_directory, build.work_directory / PACKAGE_DIRECTORY)
    lake = _create_lake(build, toolchain, context)
    package = build_package(lake, local_remotes=build.repository.is_local)
    _save_resolved_versions(build, lake)
    package.save(build.work_directory / RECORD_FILE)
    return package


def _save_resolved_versions(build: Build, lake: Lake) -> None:
    """If the repository pins no dependencies or no toolchain, its tasks must get the versions that were compiled."""
    package_directory, manifest_path = build.source_directory / build.package, lake.package / MANIFEST
    manifest = manifest_path.read_bytes() if manifest_path.is_file() else b""
    if b'"url"' in manifest and not (package_directory / MANIFEST).exists():
        write_atomic(package_directory / MANIFEST, manifest)
    if not build.pin:
        write_atomic(package_directory / "lean-toolchain", f"{lake.toolchain.pin}\n".encode())

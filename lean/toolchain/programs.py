"""Compiles the Lean programs to native code, once for each toolchain and version of their sources."""

from __future__ import annotations

import functools
import hashlib
import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InfrastructureError
from lean.host import acquire_lock, create_directory_atomically, get_cache_directory, get_cpu_count, remove_tree
from lean.process.runner import Command, run_command
from lean.toolchain.find import Toolchain

SOURCE_DIRECTORY = Path(__file__).resolve().parent.parent / "programs"
COMPILE_TIMEOUT = 1800


def get_source_path(module: str) -> Path:
    return SOURCE_DIRECTORY.joinpath(*module.split(".")).with_suffix(".lean")


@functools.cache
def list_direct_imports(module: str) -> tuple[str, ...]:
    """Return the direct imports of `module` that are under `SOURCE_DIRECTORY`."""
    names = re.findall(r"^import (\S+)", get_source_path(module).read_text(encoding="utf-8"), re.MULTILINE)
    return tuple(name for name in names if get_source_path(name).is_file())


def list_import_closure(module: str) -> list[str]:
    """Return `module` and its transitive imports under `SOURCE_DIRECTORY`, in dependency order."""
    return list(
        dict.fromkeys(
            [
                *(name for direct_import in list_direct_imports(module) for name in list_import_closure(direct_import)),
                module,
            ]
        )
    )


@functools.cache
def _get_cache_key(toolchain: Toolchain, module: str) -> str:
    digest = hashlib.sha256(f"{toolchain.prefix}\0{toolchain.version}".encode())
    for name in list_import_closure(module):
        digest.update(hashlib.sha256(get_source_path(name).read_bytes()).digest())
    return f"{toolchain.version}/{module}-{digest.hexdigest()[:16]}"


def ensure_program_compiled(toolchain: Toolchain, main_module: str, context: ExecutionContext = NULL_CONTEXT) -> Path:
    """Return the executable for `main_module`, a module under `SOURCE_DIRECTORY`. Compiles it if it is not cached."""
    root = get_cache_directory() / "programs"
    executable = root / (_get_cache_key(toolchain, main_module) + "-bin") / main_module.rpartition(".")[0].lower()
    if _is_complete(executable):
        return executable
    with acquire_lock(executable.parent, context):
        if not _is_complete(executable):
            context.log(f"Compiling {executable.name} for Lean {toolchain.version}, once")
            remove_tree(executable.parent)
            objects = _compile_modules(toolchain, main_module, root, context)
            with create_directory_atomically(executable.parent) as staging_directory:
                # Link to Lean's shared libraries, as `lean` does, so that plugins and the interpreter behave the same.
                shared_libraries = sorted((toolchain.prefix / "lib/lean").glob("libleanshared*"))
                rpath_flags = [f"-Wl,-rpath,{toolchain.prefix / directory}" for directory in ("lib/lean", "lib")]
                link_arguments = [
                    "-leanshared",
                    "-o",
                    staging_directory / executable.name,
                    *objects,
                    *shared_libraries,
                    *rpath_flags,
                ]
                _run_tool(toolchain, "leanc", link_arguments, staging_directory, context)
                _record_sizes(staging_directory / executable.name)
    return executable


def _record_sizes(*files: Path) -> None:
    for file in files:
        Path(f"{file}.size").write_text(str(file.stat().st_size), encoding="ascii")


def _is_complete(*files: Path) -> bool:
    """Return whether `files` have their recorded sizes. A power failure or a partial copy can truncate them."""
    try:
        return all(Path(f"{file}.size").read_bytes() == b"%d" % file.stat().st_size for file in files)
    except OSError:
        return False


def _compile_modules(toolchain: Toolchain, main_module: str, root: Path, context: ExecutionContext) -> list[Path]:
    """Return the object files of `main_module`. Each module is cached separately, so programs share imports."""
    futures: dict[str, Future[Path]] = {}

    def compile_module(module: str) -> Path:
        import_directories = {name: futures[name].result() for name in list_import_closure(module)[:-1]}
        directory = root / _get_cache_key(toolchain, module)
        with acquire_lock(directory, context):
            if not _is_complete(directory / "code.o", directory / "code.olean"):
                remove_tree(directory)
                with (
                    create_directory_atomically(directory) as staging_directory,
                    tempfile.TemporaryDirectory() as search_directory,
                ):
                    for name, import_directory in import_directories.items():
                        link = Path(search_directory, *name.split(".")).with_suffix(".olean")
                        link.parent.mkdir(parents=True, exist_ok=True)
                        link.symlink_to(import_directory / "code.olean")
                    arguments = ["-R", SOURCE_DIRECTORY, "-o", "code.olean", "-c", "code.c", get_source_path(module)]
                    _run_tool(toolchain, "lean", arguments, staging_directory, context, LEAN_PATH=search_directory)
                    _run_tool(
                        toolchain,
                        "leanc",
                        ["-O1", "-DNDEBUG", "-c", "code.c", "-o", "code.o"],
                        staging_directory,
                        context,
                    )
                    _record_sizes(staging_directory / "code.o", staging_directory / "code.olean")
        return directory

    # Submission is in dependency order, so a job waits only for jobs that have already started.
    with ThreadPoolExecutor(get_cpu_count() + 2) as executor:
        for module in list_import_closure(main_module):
            futures[module] = executor.submit(compile_module, module)
    return [future.result() / "code.o" for future in futures.values()]


def _run_tool(
    toolchain: Toolchain, tool: str, arguments: Sequence[object], cwd: Path, context: ExecutionContext, **env: str
) -> None:
    command = Command([toolchain.get_tool_path(tool), *map(str, arguments)], cwd, {**toolchain.env, **env})
    result = run_command(command, timeout=COMPILE_TIMEOUT, context=ExecutionContext(is_cancelled=context.is_cancelled))
    if result.exit_code:
        raise InfrastructureError(f"The Lean programs do not compile with Lean {toolchain.version}:\n{result.tail}")

"""Locates a server's toolchain, compiled modules and sources, and builds the command that starts its process."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from lean.context import ExecutionContext
from lean.errors import InputError
from lean.package.lake import LAKEFILES
from lean.package.workspace import Workspace, get_module_path
from lean.process.runner import Command, inherit_variables, run_command
from lean.prover.replay import ImportSource
from lean.slot import ModuleCut
from lean.toolchain.find import Toolchain, read_pin
from lean.toolchain.install import obtain
from lean.toolchain.programs import ensure_program_compiled

PROVER = "Prover.Main"
LAKE_TIMEOUT_SECONDS = 600
# Installing Lean and compiling the prover can take minutes. Log them as warnings, which Python shows by default.
SETUP_CONTEXT = ExecutionContext(log=logging.getLogger("lean.prover").warning)


@dataclass(frozen=True)
class Project:
    workspace: Workspace
    source_directories: tuple[Path, ...] = ()
    """The roots against which a module's name resolves to its source file."""
    sandboxed: bool = False
    cut: Mapping[str, ModuleCut] | None = None

    @classmethod
    def from_path(cls, project_path: str | Path | None, lean_path: str | bytes | None) -> Self:
        """Load the caller's own project. It is trusted, so Lake and Lean run without the sandbox."""
        directory = Path(project_path or ".").resolve()
        if project_path and not directory.is_dir():
            raise InputError(f"The project path {project_path} is not a directory.")
        toolchain = obtain(read_pin(directory) if project_path else None, SETUP_CONTEXT)
        lake_env = _read_lake_environment(toolchain, directory) if project_path and lean_path is None else {}

        def parse_search_path(value: str | bytes) -> tuple[Path, ...]:
            return tuple(directory / entry for entry in os.fsdecode(value).strip().split(os.pathsep) if entry)

        olean_directories = parse_search_path(lean_path or lake_env.get("LEAN_PATH", ""))
        source_directories = (*parse_search_path(lake_env.get("LEAN_SRC_PATH", "")), directory)
        return cls(Workspace(toolchain, directory, directory, olean_directories), source_directories)

    def find_source_file(self, module: str) -> Path | None:
        directories = (*self.source_directories, self.workspace.toolchain.prefix / "src/lean")
        return next(filter(Path.is_file, (root / f"{get_module_path(module)}.lean" for root in directories)), None)

    def build_command(self, source: ImportSource) -> Command:
        argv = [ensure_program_compiled(self.workspace.toolchain, PROVER, SETUP_CONTEXT)]
        if not self.sandboxed:
            return replace(self.workspace.build_command(argv), sandbox=None)
        if source.module is None:
            raise InputError("A sandboxed server runs no commands.")
        return self.workspace.build_command(argv, self.workspace.list_module_files(source.module, source.file))

    def build_setup(self, source: ImportSource, core_options: Sequence[str]) -> dict[str, object]:
        """Return the JSON form of `ModuleConfig` (`Common/Header.lean`) for `source`, overridden by `core_options`."""
        options = parse_core_options(core_options)
        if source.module:
            setup = self.workspace.get_module_config(source.module, source.file, self.cut)
            return {**setup, "options": [*setup["options"], *options]}
        return {
            "module": "_input",
            "file": source.file,
            "source": source.text,
            "options": options,
            "plugins": [],
            "dynlibs": [],
        }


def parse_core_options(core_options: Sequence[str]) -> list[tuple[str, str]]:
    """Split each `key=value` string into a pair."""
    pairs = []
    for option in core_options:
        key, separator, value = option.partition("=")
        if not separator:
            raise InputError(f"The Lean option {option!r} must be written as key=value.")
        pairs.append((key.strip(), value.strip()))
    return pairs


def _read_lake_environment(toolchain: Toolchain, directory: Path) -> dict[str, str]:
    if not any((directory / name).is_file() for name in LAKEFILES):
        raise InputError(f"{directory} is not a Lake project: it has no {' or '.join(LAKEFILES)}.")
    command = Command(
        [toolchain.get_tool_path("lake"), "env"], directory, {**inherit_variables("HOME"), **toolchain.env}
    )
    result = run_command(command, timeout=LAKE_TIMEOUT_SECONDS, capture=True)
    if result.exit_code:
        raise InputError(f"`lake env` failed in {directory}:\n{result.tail}")
    return {key: value for key, _, value in (line.partition("=") for line in os.fsdecode(result.stdout).splitlines())}

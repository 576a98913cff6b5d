"""A built package, and the sandboxed Lean processes that read it."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InfrastructureError
from lean.host import write_atomic
from lean.process.runner import Command
from lean.process.sandbox import Sandbox
from lean.process.worker import Worker
from lean.slot import ModuleCut
from lean.toolchain.find import Toolchain
from lean.toolchain.programs import ensure_program_compiled

GRADER_MAIN = "Grader.Main"
ANALYSIS_MAIN = "Analysis.Main"
# conda-forge's Lean uses glibc's malloc, and constantly overflows its default tcache of 7 blocks per size.
ALLOCATOR_ENV = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=65535"}


def get_module_path(module: str) -> Path:
    """Convert a module name to a relative path: `A.«b.c»` becomes `A/b.c`."""
    return Path(*(part.strip("«»") for part in re.findall(r"«[^»]*»|[^.]+", module)))


def normalize_line_endings(data: bytes) -> bytes:
    """Convert CRLF to LF, as Lean's parser does. Lean's byte offsets refer to the result."""
    return data.replace(b"\r\n", b"\n")


class BuildRecord(TypedDict):
    """The JSON file that `Workspace.save` writes. Paths are relative to the repository root."""

    package: str
    search: list[str]
    modules: dict[str, str]
    fingerprint: str
    default: list[str]
    """Only for an uncut build: the modules of the default targets."""
    also: list[str]
    """Only for a sealed build: the modules that were built in addition to `modules`."""


class ModuleConfig(TypedDict):
    """Mirrors `ModuleConfig` in `Common/Header.lean`."""

    module: str
    package: str | None
    file: str
    source: str
    options: list[tuple[str, str]]
    plugins: list[str]
    dynlibs: list[str]
    cut: list[tuple[str, dict[str, tuple[str, ...]]]]


@dataclass(frozen=True)
class Workspace:
    toolchain: Toolchain
    root: Path
    """The repository root. A module's `file` is relative to it."""
    package: Path
    search: tuple[Path, ...]
    """The directories that contain `.olean` files."""

    def save(self, path: Path, modules: Mapping[str, str], **extra_fields: list[str]) -> None:
        """Write the record of a complete build to `path`. `modules` maps module names to source files."""
        record = {
            "package": self.package.relative_to(self.root).as_posix(),
            "search": [directory.relative_to(self.root).as_posix() for directory in self.search],
            "modules": modules,
            "fingerprint": self._compute_fingerprint(modules),
        }
        write_atomic(path, json.dumps({**record, **extra_fields}).encode())

    @classmethod
    def load(cls, path: Path, toolchain: Toolchain, root: Path) -> tuple[Workspace, BuildRecord] | None:
        """Return the workspace and record saved at `path`, or None if the build is incomplete or has changed."""
        try:
            record: BuildRecord = json.loads(path.read_bytes())
            workspace = cls(
                toolchain, root, root / record["package"], tuple(root / directory for directory in record["search"])
            )
            return (
                (workspace, record)
                if workspace._compute_fingerprint(record["modules"]) == record["fingerprint"]
                else None
            )
        except (OSError, ValueError, InfrastructureError):
            return None

    def get_artifact_path(self, module: str, suffix: str) -> Path:
        """Return the path of the build artifact of `module` with `suffix`."""
        for directory in self.search:
            if (directory / f"{get_module_path(module)}.olean").is_file():
                return directory / f"{get_module_path(module)}{suffix}"
        raise InfrastructureError(f"The build contains no compiled module {module}.")

    def get_module_config(self, module: str, file: str, cut: Mapping[str, ModuleCut] | None = None) -> ModuleConfig:
        """Return the arguments that Lake passed to `lean` for `module`, with its source and `cut`."""
        trace_path = self.get_artifact_path(module, ".trace")
        build_directory = trace_path.parents[len(get_module_path(module).parts) + 1]
        lake_setup = _read_json(build_directory / "ir" / f"{get_module_path(module)}.setup.json")
        options = {key: str(value).lower() if isinstance(value, bool) else str(value)
                   for key, value in lake_setup.get("options", {}).items()}  # fmt: skip
        # Options in `moreLeanArgs` are recorded only as part of the command line.
        command_lines = [
            entry["message"] for entry in _read_json(trace_path).get("log", []) if entry["message"].startswith(".>")
        ]
        flags = dict(re.findall(r" -D ?([\w.]+)=(\S+)", " ".join(command_lines)))
        return {
            "module": module,
            "package": lake_setup.get("package"),
            "file": str(self.root / file),
            "source": normalize_line_endings((self.root / file).read_bytes()).decode(),
            "options": list({**flags, **options}.items()),
            "plugins": [
                plugin["path"] if isinstance(plugin, dict) else plugin for plugin in lake_setup.get("plugins", [])
            ],
            "dynlibs": lake_setup.get("dynlibs", []),
            "cut": [(name, vars(module_cut)) for name, module_cut in (cut or {}).items()],
        }

    def list_module_files(self, module: str, file: str) -> tuple[Path, ...]:
        """Return the files that contain the proofs of `module`, to hide from a process that runs answers."""
        olean_paths = (
            self.get_artifact_path(module, suffix) for suffix in (".olean", ".olean.server", ".olean.private")
        )
        return (self.root / file, *olean_paths)

    def build_command(self, argv: Sequence[str | Path], hide: tuple[Path, ...] = ()) -> Command:
        """Return a sandboxed command with read-only access to this build and the toolchain."""
        env = {**self.toolchain.env, "LEAN_PATH": os.pathsep.join(map(str, self.search)), **ALLOCATOR_ENV}
        sandbox = Sandbox(read=(self.toolchain.prefix, Path(argv[0]), self.root, *self.search), hide=hide)
        return Command(argv, self.package, env, sandbox)

    def start_worker(
        self,
        role: str,
        hide: tuple[Path, ...] = (),
        context: ExecutionContext = NULL_CONTEXT,
        main_module: str = GRADER_MAIN,
    ) -> Worker:
        """Start the Lean program `main_module` with the argument `role`, and with no access to the files in `hide`."""
        return Worker(self.build_command([ensure_program_compiled(self.toolchain, main_module, context), role], hide))

    def start_elaborator(
        self,
        module: str,
        file: str,
        context: ExecutionContext = NULL_CONTEXT,
        cut: Mapping[str, ModuleCut] | None = None,
        main_module: str = GRADER_MAIN,
    ) -> Worker:
        """Start loading `module` with its proofs hidden. The worker's first reply signals that it is ready."""
        config = self.get_module_config(module, file, cut)
        worker = self.start_worker("elaborator", self.list_module_files(module, file), context, main_module)
        worker.send(config)
        return worker

    def _compute_fingerprint(self, modules: Mapping[str, str]) -> str:
        """Return a hash that changes if a source file of `modules`, or an `.olean` in their library, changes."""
        directories = {
            self.get_artifact_path(name, ".olean").parents[len(get_module_path(name).parts) - 1] for name in modules
        }
        files = [
            os.path.join(parent, name)
            for directory in directories
            for parent, _, names in os.walk(directory)
            for name in names
            if ".olean" in name and not name.endswith(".hash")
        ]
        digest = hashlib.sha256(self.toolchain.version.encode())
        for file in sorted([*files, *(str(self.root / file) for file in modules.values())]):
            stat_result = os.stat(file)
            digest.update(f"{stat_result.st_size} {int(stat_result.st_mtime)}\n".encode())
        return digest.hexdigest()


def _read_json(path: Path) -> dict[str, Any]:
    """Return an empty object if `path` is missing: older versions of Lake do not write it."""
    payload: dict[str, Any] = json.loads(path.read_bytes()) if path.is_file() else {}
    return payload

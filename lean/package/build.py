"""Builds every library of a repository's package and lists the compiled modules."""

import os
import re
import tomllib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypedDict, cast

from lean.errors import InputError
from lean.package.lake import LAKEFILES, BuildFailedError, Lake
from lean.package.workspace import Workspace
from lean.text import decode_text
from lean.toolchain.find import Toolchain


class _LibraryConfig(TypedDict):
    name: str


class _PackageConfig(TypedDict, total=False):
    """The keys of lakefile.toml that `build` reads."""

    lean_lib: list[_LibraryConfig]
    defaultTargets: list[str]
    buildDir: str


@dataclass(frozen=True)
class CompiledPackage:
    workspace: Workspace
    modules: dict[str, str]
    """Maps each of the package's own modules to its source file, relative to the repository."""
    default_modules: frozenset[str]
    """The modules that a plain `lake build` builds."""

    def save(self, path: Path) -> None:
        self.workspace.save(path, self.modules, default=sorted(self.default_modules))

    @classmethod
    def load(cls, path: Path, toolchain: Toolchain, root: Path) -> Self | None:
        """Return None if the build is missing, or has changed since `save`."""
        if not (loaded := Workspace.load(path, toolchain, root)):
            return None
        workspace, saved = loaded
        return cls(workspace, saved["modules"], frozenset(saved["default"]))


def list_source_files(root: Path) -> list[str]:
    """List the files and symlinks under `root`, excluding `.git` and `.lake`."""
    relative_paths = []
    for parent, directories, names in os.walk(root):
        directories[:] = [name for name in directories if name not in (".git", ".lake")]
        symlinks = [name for name in directories if os.path.islink(os.path.join(parent, name))]
        relative_paths += [Path(parent, name).relative_to(root).as_posix() for name in (*names, *symlinks)]
    return sorted(relative_paths)


def find_package(files: list[str], requested_directory: str = "") -> str:
    """Return the Lake package's directory: `requested_directory` if set, else the unique one of minimum depth."""
    directories = sorted({Path(file).parent for file in files if Path(file).name in LAKEFILES})
    if not directories:
        raise InputError("This repository has no lakefile.toml or lakefile.lean, so it is not a Lean 4 package.")
    min_depth = min(len(directory.parts) for directory in directories)
    candidates = (
        [Path(requested_directory.strip("/") or ".")]
        if requested_directory
        else [path for path in directories if len(path.parts) == min_depth]
    )
    if len(candidates) > 1 or candidates[0] not in directories:
        message = (
            f"There is no Lake package in {requested_directory!r}"
            if requested_directory
            else "This repository has several Lake packages"
        )
        raise InputError(f"{message}. Choose one with --package: {', '.join(map(str, directories[:20]))}.")
    return candidates[0].as_posix()


def build_package(lake: Lake, *, local_remotes: bool, allow_partial_build: bool = False) -> CompiledPackage:
    """Fetch and build. Only a failing default target raises BuildFailedError, unless `allow_partial_build`."""
    ctimes = {
        file: (lake.root / file).stat().st_ctime_ns for file in list_source_files(lake.root) if file.endswith(".lean")
    }
    _reject_external_path_dependencies(lake)
    workspace = Workspace(lake.toolchain, lake.root, lake.package, lake.fetch_dependencies(local_remotes=local_remotes))
    config = _read_package_config(lake)
    libraries = [library["name"] for library in config.get("lean_lib", [])]
    default_targets = config.get("defaultTargets", [])
    build_directory = (lake.package / config.get("buildDir", ".lake/build")).resolve()
    with suppress(*([BuildFailedError] if allow_partial_build else [])):
        lake.build_targets(*([] if default_targets else libraries))
    default_modules = modules = _find_compiled_modules(workspace, build_directory, ctimes)
    if default_targets and (other_libraries := [name for name in libraries if name not in default_targets]):
        try:
            lake.build_targets(*other_libraries)
        except BuildFailedError:
            lake.context.log(f"Some modules of {', '.join(other_libraries)} failed to build and are skipped")
        modules = _find_compiled_modules(workspace, build_directory, ctimes)
    if not modules:
        raise InputError("The package builds no Lean module: its lakefile names no library with sources.")
    return CompiledPackage(workspace, modules, frozenset(default_modules))


def _reject_external_path_dependencies(lake: Lake) -> None:
    lakefile_text = lake.read_package_files(*LAKEFILES)
    for path in re.findall(r'(?m)^\s*(?:require\s+\S+\s+from|path\s*=)\s*"([^"]+)"', lakefile_text):
        if not (lake.package / path).resolve().is_relative_to(lake.root):
            raise InputError(
                f"The package depends on {path}, which is outside the repository. "
                "Specify a directory that contains both, and select the package with --package."
            )


def _read_package_config(lake: Lake) -> _PackageConfig:
    file = lake.package / "lakefile.toml"
    if (lake.package / "lakefile.lean").is_file():
        file = lake.package / ".lake" / "theoremsmith.toml"
        file.unlink(missing_ok=True)
        lake.run_command("translate-config", "toml", str(file))
    try:
        return cast(_PackageConfig, tomllib.loads(decode_text(file.read_bytes(), file.name)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"lakefile.toml is not valid TOML: {error}") from error


def _find_compiled_modules(workspace: Workspace, build_directory: Path, ctimes: dict[str, int]) -> dict[str, str]:
    """Map each module in `build_directory` to its source file. `ctimes` has each file's ctime before the build."""
    files_by_basename = defaultdict(list)
    for file, initial_ctime in ctimes.items():
        # Tasks are cut from the unmodified repository, so a file that the build rewrote cannot contain a slot.
        if (path := workspace.root / file).is_file() and path.stat().st_ctime_ns == initial_ctime:
            files_by_basename[file.rpartition("/")[2]].append(file)
    modules = {}
    for directory in (directory for directory in workspace.search if directory.is_relative_to(build_directory)):
        for olean in sorted(directory.rglob("*.olean")):
            source = olean.relative_to(directory).with_suffix(".lean")
            matches = [file for file in files_by_basename[source.name] if f"/{file}".endswith(f"/{source}")]
            if len(matches) > 1:  # Lake's trace file names the source that it compiled
                trace = olean.with_suffix(".trace").read_bytes().decode().replace("/./", "/")
                matches = [file for file in matches if str(workspace.root / file) in trace] or matches
            if matches:
                modules[get_module_name(source)] = min(matches, key=len)
    return modules


def get_module_name(source: Path) -> str:
    """Convert `A/b.c.lean` to `A.«b.c»`. Non-ASCII parts are always quoted: Lean's identifier rules vary by version."""
    parts = source.with_suffix("").parts
    return ".".join(part if re.fullmatch(r"[^\W\d][\w'!?]*", part, re.ASCII) else f"«{part}»" for part in parts)

"""Determines the modules that `lake build` compiles from the lakefile's text, so that a scan needs no toolchain."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from lean.package.build import get_module_name, list_source_files
from runs.scan.theorems import NAME_PATTERN, mask_non_code

IMPORT_PATTERN = re.compile(rf"(?m)^\s*(?:(?:public|private|meta)\s+)*import\s+(?:all\s+)?({NAME_PATTERN})")
DECLARATION_PATTERN = re.compile(
    rf"(?m)^(@\[[^\]]*\]\s*)?(package|lean_lib|lean_exe)\s+\"?({NAME_PATTERN})(.*(?:\n[ \t}}].*|\n$)*)"
)


@dataclass(frozen=True)
class Library:
    source_directory: Path
    globs: list[str]
    """As in lakefile.toml: `A`, `A.+` or `A.*`."""
    is_default: bool

    def contains_module(self, module: str) -> bool:
        return any(
            (module == glob.removesuffix(".*")) or (glob.endswith((".+", ".*")) and module.startswith(glob[:-1]))
            for glob in self.globs
        )


def read_source(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace").replace("\0", " ")


def list_package_modules(package: Path) -> tuple[dict[str, Path], set[str]]:
    """Return the package's Lean files by module name, and the modules that its default libraries import."""
    libraries = (
        _parse_lean_lakefile(file) if (file := package / "lakefile.lean").is_file() else _parse_toml_lakefile(package)
    )
    files = [Path(name) for name in list_source_files(package) if name.endswith(".lean") and name != "lakefile.lean"]
    source_directories = sorted(
        {Path(), *(library.source_directory for library in libraries)},
        key=lambda source_directory: -len(source_directory.parts),
    )
    modules = {
        get_module_name(file.relative_to(next(filter(file.is_relative_to, source_directories)))): package / file
        for file in files
    }
    targets = [library for library in libraries if library.is_default] or libraries
    pending = [module for module in modules if any(library.contains_module(module) for library in targets)]
    reachable = set(pending)
    while pending:
        imports = IMPORT_PATTERN.findall(mask_non_code(read_source(modules[pending.pop()]))[0])
        pending += (unvisited := {module for module in imports if module in modules} - reachable)
        reachable |= unvisited
    return modules, reachable or set(modules)


def _parse_toml_lakefile(package: Path) -> list[Library]:
    try:
        config = tomllib.loads(read_source(package / "lakefile.toml"))
        return [
            Library(
                Path(config.get("srcDir", ""), library.get("srcDir", "")),
                [globs] if isinstance(globs, str) else [str(glob) for glob in globs],
                library["name"] in config.get("defaultTargets", ()),
            )
            for library in config.get("lean_lib", ())
            for globs in [library.get("globs") or library.get("roots") or library["name"]]
        ]
    except ValueError, KeyError, TypeError, AttributeError:  # `lake build` reports the invalid lakefile later
        return []


def _parse_lean_lakefile(file: Path) -> list[Library]:
    package_directory, libraries = Path(), []
    for attributes, kind, name, body in DECLARATION_PATTERN.findall(read_source(file)):
        source_directory = Path(*re.findall(r'srcDir\s*:=\s*"([^"]*)"', body)[:1])
        if kind == "package":
            package_directory = source_directory
        elif kind == "lean_lib":
            globs = [
                root + {"submodules": ".+", "andSubmodules": ".*"}.get(glob_kind, suffix)
                for glob_kind, root, suffix in re.findall(rf"(?:(\w+) +)?`({NAME_PATTERN})(\.[+*])?", body)
            ]
            library_globs = globs if re.search(r"\b(globs|roots)\s*:=", body) else [name.strip("«»")]
            libraries.append(
                Library(package_directory / source_directory, library_globs, "default_target" in attributes)
            )
    return libraries

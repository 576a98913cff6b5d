"""Resolves a `lean-toolchain` pin to an installed toolchain. `install.py` installs missing ones."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lean.errors import InfrastructureError, InputError
from lean.host import get_cache_directory
from lean.text import decode_text

DEFAULT_PIN = "leanprover/lean4:v4.33.0"
PIN_PATTERN = re.compile(r"(?:([\w.-]+/[\w.-]+):)?(\w[\w.+-]*)", re.ASCII)


@dataclass(frozen=True)
class Toolchain:
    prefix: Path
    version: str
    """As Lean reports it, such as `4.33.0` or `4.33.0-rc2`."""

    @classmethod
    def from_prefix(cls, prefix: Path) -> Toolchain | None:
        """Return the toolchain under `prefix`, if any. The version comes from its C header, to avoid a subprocess."""
        header = prefix / "include/lean/version.h"
        if not (header.is_file() and (prefix / "bin/lean").is_file()):
            return None
        match = re.search(r'LEAN_VERSION_STRING\s+"([^"]+)"', header.read_text(encoding="utf-8"))
        return cls(prefix.resolve(), match[1]) if match else None

    @property
    def pin(self) -> str:
        """The `lean-toolchain` line for exactly this version."""
        _, nightly, date = self.version.partition("nightly-")
        return f"leanprover/lean4:{nightly}{date}" if nightly else f"leanprover/lean4:v{self.version}"

    def get_tool_path(self, name: str) -> Path:
        return self.prefix / "bin" / name

    @property
    def env(self) -> dict[str, str]:
        path = os.pathsep.join([str(self.prefix / "bin"), os.environ.get("PATH", os.defpath)])
        return {"PATH": path, "LEAN_SYSROOT": str(self.prefix)}


def parse_pin(pin: str) -> tuple[str, str]:
    """Split `pin` into its origin and release, such as `leanprover/lean4` and `v4.33.0`."""
    if not (match := PIN_PATTERN.fullmatch(pin.strip())):
        raise InputError(f"{pin.strip()[:80]!r} is not a Lean toolchain; expected something like {DEFAULT_PIN}.")
    origin, release = match[1] or "leanprover/lean4", match[2]
    if release.startswith("nightly-") and origin == "leanprover/lean4":
        origin += "-nightly"
    return origin, f"v{release}" if release[0].isdigit() else release


def get_release_version(pin: str) -> str:
    """Return the version of `pin` without any `-rcN` suffix. A final release may substitute for its candidates."""
    return re.sub(r"-rc\d+$", "", parse_pin(pin)[1].removeprefix("v"))


def read_pin(package: Path, root: Path = Path("/")) -> str | None:
    """Read the nearest `lean-toolchain` in `package` or its ancestors up to `root`, as elan does."""
    for directory in (package, *package.parents):
        if directory.absolute().is_relative_to(root) and (file := directory / "lean-toolchain").is_file():
            return decode_text(file.read_bytes(), file.name).strip()
    return None


def get_elan_home() -> Path:
    return Path(os.environ.get("ELAN_HOME") or Path.home() / ".elan")


def find_elan_toolchain(pin: str) -> Toolchain | None:
    origin, release = parse_pin(pin)
    return Toolchain.from_prefix(get_elan_home() / "toolchains" / f"{origin.replace('/', '--')}---{release}")


def get_managed_prefix(version: str) -> Path:
    return get_cache_directory() / "toolchains" / version


def list_configured_toolchains() -> list[Toolchain]:
    """List the toolchains in THEOREMSMITH_LEAN."""
    toolchains = []
    for entry in filter(None, os.environ.get("THEOREMSMITH_LEAN", "").split(os.pathsep)):
        if not (toolchain := Toolchain.from_prefix(Path(entry).expanduser())):
            raise InfrastructureError(
                f"THEOREMSMITH_LEAN names {entry}, which is not a directory that contains bin/lean."
            )
        toolchains.append(toolchain)
    return toolchains


def list_installed_toolchains() -> Iterator[Toolchain]:
    """Yield the installed toolchains in order of precedence: THEOREMSMITH_LEAN, elan, PATH, the cache directory."""
    yield from list_configured_toolchains()
    on_path = [Path(lean).resolve().parent.parent] if (lean := shutil.which("lean")) else []
    managed = [marker.with_suffix("") for marker in sorted((get_cache_directory() / "toolchains").glob("*.done"))]
    for prefix in (*sorted((get_elan_home() / "toolchains").glob("*"), reverse=True), *on_path, *managed):
        if toolchain := Toolchain.from_prefix(prefix):
            yield toolchain


def find_toolchain(pin: str, *, exact: bool = False) -> Toolchain | None:
    """Find an installed toolchain of the version of `pin`, or else, unless `exact`, of its final release."""
    expected, release = parse_pin(pin), get_release_version(pin)

    def matches_pin(toolchain: Toolchain) -> bool:
        return parse_pin(toolchain.pin) == expected

    for candidate in list_configured_toolchains():
        if matches_pin(candidate) or candidate.version == release:
            return candidate
    if toolchain := find_elan_toolchain(pin) or next(filter(matches_pin, list_installed_toolchains()), None):
        return toolchain
    return (
        None
        if exact
        else next((candidate for candidate in list_installed_toolchains() if candidate.version == release), None)
    )


def format_install_hint(pin: str) -> str:
    return (
        f"Install elan (https://lean-lang.org/install) and run `elan toolchain install {pin}`, "
        "or set THEOREMSMITH_LEAN to a directory that contains that version's bin/lean."
    )


def require_toolchain(pin: str) -> Toolchain:
    if not (toolchain := find_toolchain(pin)):
        raise InfrastructureError(f"Lean {pin} is not installed. {format_install_hint(pin)}")
    return toolchain

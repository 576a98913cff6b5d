"""Runs Lake in a package. A lakefile is a program, so Lake is sandboxed, and has network access only to fetch."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InfrastructureError, InputError
from lean.process.runner import NETWORK_VARIABLES, Command, CommandResult, inherit_variables, run_command
from lean.process.sandbox import Sandbox
from lean.text import decode_text
from lean.toolchain.find import Toolchain

LAKEFILES = ("lakefile.lean", "lakefile.toml")
MANIFEST = "lake-manifest.json"
PROGRESS_PATTERN = re.compile(r"\[(\d+)/(\d+)\]")
LOG_ENTRY_PATTERN = re.compile(r"(error|warning|info|trace): |\S \[\d+/\d+\] |Some required ")
KILLED_PATTERN = re.compile(r"error: .*exited with code (137|143)$")
MAX_ERROR_LINES = 12
MIN_FREE_DISK_BYTES = 1 << 20


class BuildFailedError(InputError):
    """Lake ran and reported errors."""


class _OutputParser:
    """Forwards Lake's output and keeps its first errors. Lake continues after an error, so the tail may have none."""

    def __init__(self, root: Path, context: ExecutionContext) -> None:
        self._root_prefix, self._context, self._in_error = f"{root}/", context, False
        self.error_lines: list[str] = []
        self.disk_full = self.killed = False

    def handle_line(self, line: str) -> None:
        self._context.log(line := line.replace(self._root_prefix, ""))
        if progress_match := PROGRESS_PATTERN.search(line, 0, 30):
            self._context.progress("Building", int(progress_match[1]), int(progress_match[2]))
        if entry := LOG_ENTRY_PATTERN.match(line):
            self._in_error = entry[1] == "error"
        if self._in_error and len(self.error_lines) < MAX_ERROR_LINES:
            self.error_lines.append(line)
        self.disk_full |= "no space left on device" in line.lower()
        self.killed |= bool(KILLED_PATTERN.match(line))


@dataclass(frozen=True)
class Lake:
    toolchain: Toolchain
    root: Path
    """The repository, which is the only directory that Lake may write to."""
    package: Path
    timeout: float = 3600
    context: ExecutionContext = NULL_CONTEXT

    def run_command(
        self, *arguments: str, capture: bool = False, remotes: tuple[Path, ...] | None = None
    ) -> CommandResult:
        """Run `lake`, or raise BuildFailedError.

        Unless `remotes` is None, Lake has network access and may read those local git directories.
        """
        network_env = inherit_variables(*NETWORK_VARIABLES) if remotes is not None else {}
        certificates = [Path(value) for name, value in network_env.items() if "proxy" not in name.lower()]
        output = _OutputParser(self.root, self.context)
        with tempfile.TemporaryDirectory(prefix="theoremsmith-") as home:
            sandbox = Sandbox(
                read=(self.toolchain.prefix, *(remotes or ()), *certificates),
                write=(self.root, Path(home)),
                network=remotes is not None,
                spawn=True,
            )
            env = {"HOME": home, "TMPDIR": home, "LAKE_ARTIFACT_CACHE": "false", "GIT_TERMINAL_PROMPT": "0"}
            argv: list[str | Path] = [self.toolchain.get_tool_path("lake"), *arguments]
            command = Command(argv, self.package, {**self.toolchain.env, **network_env, **env}, sandbox)
            result = run_command(
                command, timeout=self.timeout, context=replace(self.context, log=output.handle_line), capture=capture
            )
        self._remove_unsafe_files()
        if result.exit_code:
            self._raise_if_infrastructure_error(result, output)
            error_text = "\n".join(output.error_lines or result.tail.splitlines()[-MAX_ERROR_LINES:])
            raise BuildFailedError(f"`lake {arguments[0]}` failed:\n{error_text}")
        return result

    def fetch_dependencies(self, *, local_remotes: bool) -> tuple[Path, ...]:
        """Fetch the dependencies, and Mathlib's build cache if needed. Return the `.olean` search path."""
        config_text = self.read_package_files(*LAKEFILES, MANIFEST)
        remotes = None
        if re.search(r"\brequire\b|\"url\"|\bmathlib\b", config_text):
            remotes = _find_local_remotes(config_text) if local_remotes else ()
        if remotes is not None and not (self.package / MANIFEST).is_file():
            self.run_command("update", "--keep-toolchain", remotes=remotes)
        env_output = self.run_command("env", capture=True, remotes=remotes).stdout.decode(errors="replace")
        match = re.search(r"^LEAN_PATH=(.*)$", env_output, re.MULTILINE)
        search_path = [(self.package / entry).resolve() for entry in (match[1].split(":") if match else ())]
        if self._uses_mathlib():
            self.context.log("Fetching Mathlib's build cache")
            try:
                self.run_command("exe", "cache", "get", remotes=())
            except BuildFailedError:
                self.context.log("Mathlib's build cache could not be fetched; building from source, which is slow")
        return tuple(directory for directory in search_path if directory.is_relative_to(self.root))

    def build_targets(self, *targets: str) -> None:
        self.run_command("build", *targets)

    def read_package_files(self, *names: str) -> str:
        """Return the concatenated text of those files among `names` that exist in the package directory."""
        paths = [path for name in names if (path := self.package / name).is_file()]
        return "\n".join(decode_text(path.read_bytes(), path.relative_to(self.root)) for path in paths)

    def _raise_if_infrastructure_error(self, result: CommandResult, output: _OutputParser) -> None:
        """Raise InfrastructureError for a full disk or a killed build: BuildFailedError means invalid code."""
        if output.disk_full or shutil.disk_usage(self.root).free < MIN_FREE_DISK_BYTES:
            raise InfrastructureError(f"The disk that contains {self.root} is full. Free some space and try again.")
        if result.exit_code in (137, 143) or output.killed:
            raise InfrastructureError(
                "The build was killed by a signal, possibly by the out-of-memory killer. Try again."
            )

    def _remove_unsafe_files(self) -> None:
        """Delete special files, such as FIFOs, and symlinks that point outside `root`: it is later read unsandboxed."""
        pending = [str(self.root)]
        while pending:
            for entry in os.scandir(pending.pop()):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif not entry.is_file(follow_symlinks=False) and not (
                    entry.is_symlink() and Path(os.path.realpath(entry)).is_relative_to(self.root)
                ):
                    os.unlink(entry)

    def _uses_mathlib(self) -> bool:
        manifest = self.package / MANIFEST
        return manifest.is_file() and bool(re.search(rb'"name":\s*"mathlib"', manifest.read_bytes()))


def _find_local_remotes(config_text: str) -> tuple[Path, ...]:
    """Return the git directories, without work trees, of the dependencies that have a local path or `file:` URL."""
    git_directories: list[Path] = []
    for url in re.findall(r'"((?:file://)?/[^"\n]+)"', config_text):
        directory = Path(unquote(urlsplit(url).path) if url.startswith("file:") else url)
        git_directories += filter(_is_git_directory, (directory / ".git", directory))
    return tuple(git_directories)


def _is_git_directory(path: Path) -> bool:
    return (path / "HEAD").is_file() and (path / "objects").is_dir()

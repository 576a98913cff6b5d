"""Reads settings from the environment and `.env`, and raises InfrastructureError for an invalid value."""

import io
import os
import re
import secrets
import sys
from pathlib import Path

from dotenv.parser import parse_stream

from lean.errors import InfrastructureError, InputError
from lean.host import acquire_lock, get_positive_number
from lean.package.lake import LAKEFILES
from lean.process.runner import Command, run_command
from lean.text import decode_text


def load_working_dotenv() -> None:
    """Skip a repository's `.env`: it is untrusted, and could disable the sandbox or redirect an API key."""
    directory = Path.cwd()
    if not (directory / ".env").is_file():
        return
    is_tracked_command = Command(
        ["git", "-c", "core.fsmonitor=false", "ls-files", "--error-unmatch", ".env"], directory
    )
    if (
        any((directory / name).exists() for name in LAKEFILES)
        or not run_command(is_tracked_command, timeout=60).exit_code
    ):
        print(f"Not reading {directory / '.env'}: it belongs to a Lean package or is tracked by git.", file=sys.stderr)
    else:
        load_dotenv(directory / ".env")


def load_dotenv(file: Path) -> None:
    """Variables that are already set take precedence over `file`."""
    if not file.is_file():
        return
    try:
        bindings = list(parse_stream(io.StringIO(decode_text(file.read_bytes(), file))))
    except InputError as error:
        raise InfrastructureError(str(error)) from error
    for binding in bindings:
        if binding.error or (binding.key and binding.value is None):
            source = binding.original.string
            line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
            raise InfrastructureError(f"{file}, line {line}: expected NAME=value.")
        if binding.key and binding.value:
            os.environ.setdefault(binding.key, binding.value)


def get_string(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def get_integer(name: str, default: int) -> int:
    if not float(value := get_positive_number(name, default)).is_integer():
        raise InfrastructureError(f"{name} is {get_string(name)!r}; it must be an integer.")
    return int(value)


def get_list(name: str, default: str = "") -> list[str]:
    return [entry.strip() for entry in get_string(name, default).split(",") if entry.strip()]


def get_origin(name: str) -> str:
    if (value := get_string(name).rstrip("/").lower()) and not re.fullmatch(r"https?://[a-z0-9.-]+(:\d+)?", value):
        raise InfrastructureError(
            f"{name} is {get_string(name)!r}; it must be an origin such as https://proofs.example.org."
        )
    return value


def ensure_data_directory(default: Path) -> Path:
    directory = Path(get_string("THEOREMSMITH_DATA") or default).expanduser().resolve()
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InfrastructureError(f"Cannot use {directory} as THEOREMSMITH_DATA: {error.strerror}.") from error
    return directory


def ensure_secret_key(file: Path) -> str:
    """Return the key in `file`, generating it with mode 0600 on first use."""
    if not (file.is_file() and file.stat().st_size):
        with acquire_lock(file):
            file.touch(mode=0o600)
            if not file.stat().st_size:
                file.write_text(secrets.token_urlsafe(48), encoding="ascii")
    return file.read_text(encoding="ascii")

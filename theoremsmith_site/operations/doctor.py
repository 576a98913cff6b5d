"""Checks the system requirements. The checks are independent, and none installs or migrates anything."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db import connection
from huey.contrib.djhuey import HUEY

from lean.errors import InfrastructureError, SmithError
from lean.host import get_cache_directory
from lean.process.runner import Command, run_command
from lean.process.sandbox import Sandbox, get_isolation_mode
from lean.toolchain.find import DEFAULT_PIN, format_install_hint, list_installed_toolchains
from runs.llm.client import is_model_configured, require_key
from runs.sources.git import run_git

TIMEOUT_SECONDS = 60
LOW_SPACE_MB = 1024


@dataclass(frozen=True)
class CheckResult:
    name: str
    state: str
    """`ok`, `warning` (non-fatal), or `failed`."""
    detail: str
    remedy: str = ""


class CheckWarning(Exception):
    """A non-fatal result. Its `args` are `CheckResult.detail` and `CheckResult.remedy`."""


def run_checks() -> list[CheckResult]:
    uses_sqlite, uses_redis = connection.vendor == "sqlite", "url" in settings.HUEY
    return [
        _run_check("lean", _check_lean, format_install_hint(DEFAULT_PIN)),
        _run_check("git", _check_git, "Install git and put it on PATH."),
        _run_check(
            "isolation", _check_isolation, "Use Linux with Landlock on, and leave THEOREMSMITH_ISOLATION unset."
        ),
        _run_check(
            "database",
            _check_database,
            "Move the data directory aside, then `restore` a backup into a new one."
            if uses_sqlite
            else "Start PostgreSQL, and check the host, password and database in DATABASE_URL.",
        ),
        _run_check(
            "queue",
            _check_queue,
            "Start Redis, and check REDIS_URL."
            if uses_redis
            else f"Stop the workers and delete {settings.DATA_DIR}/queue.sqlite3*. No run is lost with it.",
        ),
        _run_check(
            "data",
            lambda: _check_disk_space(settings.DATA_DIR),
            "Run `prune`, or set THEOREMSMITH_DATA to a larger disk.",
        ),
        _run_check(
            "cache",
            lambda: _check_disk_space(get_cache_directory()),
            "Run `prune`, or set THEOREMSMITH_CACHE to a larger disk.",
        ),
        _run_check("model", _check_model, "Correct the key in .env or in the environment."),
    ]


def _run_check(name: str, check: Callable[[], str], remedy: str) -> CheckResult:
    try:
        return CheckResult(name, "ok", check())
    except CheckWarning as warning:
        return CheckResult(name, "warning", *warning.args)
    except Exception as error:  # each database and queue driver has its own exception types
        cause = str(error) if isinstance(error, SmithError) else str(error).strip().partition("\n")[0]
        return CheckResult(name, "failed", cause, remedy)


def _check_lean() -> str:
    if not (toolchains := list(dict.fromkeys(list_installed_toolchains()))):
        raise CheckWarning(
            "No Lean is installed. The first build fetches one from conda-forge.", format_install_hint(DEFAULT_PIN)
        )
    for toolchain in toolchains:
        if (
            result := run_command(
                Command([toolchain.get_tool_path("lake"), "--version"], env=toolchain.env), timeout=TIMEOUT_SECONDS
            )
        ).exit_code:
            raise InfrastructureError(f"The Lean in {toolchain.prefix} does not start: {result.tail}")
    return ", ".join(f"{toolchain.version} in {toolchain.prefix}" for toolchain in toolchains)


def _check_git() -> str:
    if (result := run_git(Path("/"), "--version")).exit_code:
        raise InfrastructureError(f"git does not start: {result.tail}")
    return result.stdout.decode(errors="replace").strip()


def _check_isolation() -> str:
    if get_isolation_mode() == "none":
        raise CheckWarning("Repositories and answers run without a sandbox.", "Unset THEOREMSMITH_ISOLATION.")

    def can_read(*readable_paths: Path) -> bool:
        command = Command(["/bin/sh", "-c", ': < "$0"', __file__], sandbox=Sandbox(read=readable_paths))
        return not run_command(command, timeout=TIMEOUT_SECONDS).exit_code

    if not can_read(Path(__file__)):
        raise InfrastructureError("A sandboxed process cannot start here.")
    if can_read():
        raise InfrastructureError(f"A sandboxed process can read {__file__}, which it was not granted.")
    return "Landlock, tested on a real process"


def _check_database() -> str:
    with connection.cursor() as cursor:
        if (
            connection.vendor == "sqlite"
            and (integrity := cursor.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok"
        ):
            raise InfrastructureError(f"The database is corrupt: {integrity}")
        tables = connection.introspection.table_names(cursor)
    return f"{connection.display_name}, {connection.settings_dict['NAME']}" + ("" if tables else " (empty)")


def _check_queue() -> str:
    return f"{'Redis' if 'url' in settings.HUEY else 'SQLite'}, {HUEY.pending_count()} waiting"


def _check_disk_space(directory: Path) -> str:
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
        file.write(b".")
    if (free_mb := shutil.disk_usage(directory).free >> 20) < LOW_SPACE_MB:
        raise CheckWarning(f"{directory} has only {free_mb} MB free.", "Run `prune`, or free space on that disk.")
    return f"{directory}, {free_mb >> 10} GB free"


def _check_model() -> str:
    if not is_model_configured():
        return "none (using ranking and doc comments); set THEOREMSMITH_API_KEY to add one"
    require_key()
    return f"{settings.LLM_MODEL} (not contacted)"

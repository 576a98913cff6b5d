"""The settings for the database and the queue: files in the data directory, or PostgreSQL and Redis by their URLs."""

import sqlite3
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import dj_database_url
from huey import Huey
from huey.serializer import JSONSerializer
from huey.storage import SqliteStorage

from lean.errors import InfrastructureError
from theoremsmith_site.environment import get_string

TIMEOUT_SECONDS = 20


class _LazyStorage(SqliteStorage):  # type: ignore[misc]
    """Opens its file on first use, not at import: a corrupt queue or a full disk must not stop `doctor` or `prune`."""

    def _create_connection(self) -> sqlite3.Connection:
        connection: sqlite3.Connection = super()._create_connection()
        connection.executescript(";".join(self.ddl))
        return connection


class FileHuey(Huey):  # type: ignore[misc]
    storage_class = _LazyStorage


def build_database_settings(data_directory: Path) -> dict[str, object]:
    if not (url := _get_service_url("DATABASE_URL", ("postgresql", "postgres"), "psycopg")):
        # In the default deferred mode, a transaction that reads and then writes fails immediately on a lock conflict.
        pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"
        options = {"transaction_mode": "IMMEDIATE", "timeout": TIMEOUT_SECONDS, "init_command": pragmas}
        return {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": data_directory / "theoremsmith.sqlite3",
            "OPTIONS": options,
        }
    config = dj_database_url.parse(url, conn_health_checks=True)
    return {**config, "OPTIONS": {"connect_timeout": TIMEOUT_SECONDS, **config.get("OPTIONS", {})}}


def build_queue_settings(data_directory: Path) -> dict[str, object]:
    # With huey's default, pickle, write access to the queue would allow code execution in a worker.
    common_options = {"name": "theoremsmith", "immediate": False, "results": False, "serializer": JSONSerializer()}
    if url := _get_service_url("REDIS_URL", ("redis", "rediss", "unix"), "redis"):
        return {**common_options, "huey_class": "huey.RedisHuey", "url": url}
    storage = {"filename": str(data_directory / "queue.sqlite3"), "timeout": TIMEOUT_SECONDS, "create_tables": False}
    return {**common_options, "huey_class": f"{__name__}.FileHuey", **storage}


def _get_service_url(name: str, schemes: tuple[str, ...], driver: str) -> str:
    """Return the validated URL in the variable `name`. Error messages omit it, because it may contain a password."""
    if not (url := get_string(name)):
        return ""
    try:
        is_valid = (parts := urlsplit(url)).scheme in schemes and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InfrastructureError(
            f"{name} must have the form {schemes[0]}://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with any punctuation in the password percent-encoded."
        )
    if not find_spec(driver):
        raise InfrastructureError(f"{name} is set, but {driver} is not installed. Install theoremsmith[scale].")
    return url

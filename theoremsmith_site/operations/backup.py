"""A backup is one `.tar.gz`: a manifest, a native database dump, and every build's sources.

The rest of the data directory is rebuilt on demand. The secret key is omitted, so a restore ends all sessions.
"""

import gzip
import json
import os
import sqlite3
import tarfile
import tempfile
import zlib
from contextlib import closing
from pathlib import Path
from typing import TypedDict, cast

from django.conf import settings
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from grading.database import ensure_migrated
from lean.errors import InfrastructureError, InputError
from lean.host import acquire_lock
from lean.process.launcher import FAILED_TO_START
from lean.process.runner import Command, inherit_variables, run_command
from runs.models import Submission

FORMAT_VERSION = 1
MANIFEST_NAME, DUMP_NAME = "manifest.json", "database"
SOURCES_GLOB = "builds/*/source"
DUMP_TIMEOUT = 24 * 3600


class Manifest(TypedDict):
    format: int
    database: str
    migrations: list[str]


def create_backup(target: Path) -> int:
    """Write `target` atomically, and return the number of builds in it. The server may keep running."""
    _require_absent(target)
    if not target.parent.is_dir():
        raise InputError(f"There is no directory {target.parent}.")
    with tempfile.TemporaryDirectory(
        prefix=f".{target.name}.", suffix=".part", dir=target.parent
    ) as temporary_directory:
        directory = Path(temporary_directory).resolve()
        manifest = Manifest(format=FORMAT_VERSION, database=connection.vendor, migrations=_list_migrations())
        (directory / MANIFEST_NAME).write_text(json.dumps(manifest), encoding="utf-8")
        _dump_database(directory / DUMP_NAME)
        # List `sources` after the dump: they are written before their build's row, so every dumped row has them.
        sources = sorted(Path(settings.DATA_DIR).glob(SOURCES_GLOB))
        (partial_file := directory / "archive.part").touch(mode=0o600)  # contains solutions and password hashes
        with partial_file.open("wb") as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as archive:
                for name in (MANIFEST_NAME, DUMP_NAME):
                    archive.add(directory / name, name)
                for source in sources:
                    archive.add(source, str(source.relative_to(settings.DATA_DIR)))
            file.flush()
            os.fsync(file.fileno())
        _require_absent(target)
        partial_file.rename(target)
    return len(sources)


def restore_backup(file: Path) -> int:
    """Restore `file` into an empty database and data directory, and return the number of builds in it."""
    data_directory = Path(settings.DATA_DIR)
    # Every other command takes this lock before it creates a table.
    with (
        acquire_lock(data_directory / "migration"),
        tempfile.TemporaryDirectory(dir=data_directory) as temporary_directory,
    ):
        if connection.introspection.table_names():
            raise InputError(
                "This database is already in use, and nothing was changed. Restore into a new THEOREMSMITH_DATA "
                "(on PostgreSQL, a new database too), before running any other command there."
            )
        _require_compatible(_extract_backup(file, directory := Path(temporary_directory)))
        sources = sorted(directory.glob(SOURCES_GLOB))
        # Load the database last, so that an interrupted restore can be repeated. Build keys are content hashes.
        for source in sources:
            if not (destination := data_directory / source.relative_to(directory)).exists():
                destination.parent.mkdir(parents=True, exist_ok=True)
                source.rename(destination)
        _load_database(directory / DUMP_NAME)
    ensure_migrated()
    # A QUEUED submission may have been sent, and billed, after the backup was created.
    Submission.objects.filter(state=Submission.State.QUEUED).update(
        state=Submission.State.UNKNOWN, note="The submission was queued when the backup was created."
    )
    return len(sources)


def _require_absent(target: Path) -> None:
    if os.path.lexists(target):
        raise InputError(f"{target} already exists. Nothing was written.")


def _list_migrations() -> list[str]:
    return sorted(".".join(key) for key in MigrationLoader(None).disk_migrations)


def _extract_backup(file: Path, directory: Path) -> Manifest:
    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            archive.extractall(directory, filter="data")
            stream.read()  # read to EOF, so that gzip verifies its checksum
        if not all((directory / name).is_file() for name in (MANIFEST_NAME, DUMP_NAME)):
            raise ValueError("the manifest or the database dump is missing")
        return cast(Manifest, dict(json.loads((directory / MANIFEST_NAME).read_bytes())))
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"{file} is not a complete theoremsmith backup: {error}") from error


def _require_compatible(manifest: Manifest) -> None:
    if manifest.get("format") != FORMAT_VERSION or not set(manifest["migrations"]) <= set(_list_migrations()):
        raise InputError("This backup was made by a newer theoremsmith. Upgrade, then restore it.")
    if manifest["database"] != connection.vendor:
        action = "Unset" if manifest["database"] == "sqlite" else "Set"
        raise InputError(f"This is a backup of a {manifest['database']} database. {action} DATABASE_URL to restore it.")


def _dump_database(file: Path) -> None:
    if connection.vendor == "sqlite":
        _copy_sqlite(connection.settings_dict["NAME"], file)
    else:
        _run_postgres_tool("pg_dump", "--format=custom", "--compress=0", f"--file={file}")


def _load_database(file: Path) -> None:
    if connection.vendor == "sqlite":
        _copy_sqlite(file, connection.settings_dict["NAME"])
    else:
        _run_postgres_tool("pg_restore", "--single-transaction", "--no-owner", "--no-privileges", str(file))


def _copy_sqlite(source: Path, target: Path) -> None:
    """Use SQLite's backup API: a file copy of `source` is inconsistent under concurrent writes."""
    try:
        with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(target)) as writer:
            reader.backup(writer)
    except sqlite3.Error as error:
        raise InfrastructureError(f"The database could not be copied: {error}") from error


def _run_postgres_tool(tool: str, *arguments: str) -> None:
    from psycopg.conninfo import make_conninfo  # installed only where PostgreSQL is used

    config = connection.settings_dict
    parameters = {"dbname": config["NAME"], "user": config["USER"], "host": config["HOST"], "port": config["PORT"]}
    conninfo = make_conninfo(**{key: value for key, value in {**parameters, **config["OPTIONS"]}.items() if value})
    # Pass the password in `env`, because other users can read the command line.
    env = {**inherit_variables("HOME"), **({"PGPASSWORD": config["PASSWORD"]} if config["PASSWORD"] else {})}
    result = run_command(
        Command([tool, "--no-password", f"--dbname={conninfo}", *arguments], env=env), timeout=DUMP_TIMEOUT
    )
    if result.exit_code == FAILED_TO_START:
        raise InfrastructureError(f"{tool} is not on PATH. Install PostgreSQL's client, no older than the server.")
    if result.exit_code:
        raise InfrastructureError(f"{tool} failed: {result.tail}")

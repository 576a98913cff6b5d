"""Migrates the database before its first use, so that an empty data directory needs no setup step."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import Error, connection
lazy from django.db.migrations.recorder import MigrationRecorder

from lean.host import acquire_lock

logger = logging.getLogger(__name__)


@contextmanager
def log_database_errors(action: str) -> Iterator[None]:
    """Log and suppress a database failure in a block that no verdict depends on. `action` follows "Could not"."""
    try:
        yield
    except (Error, OSError) as error:
        logger.warning("Could not %s: %s", action, error)
        if not connection.in_atomic_block:
            connection.close()  # the connection may be unusable; the next query reconnects


def ensure_migrated() -> None:
    with acquire_lock(Path(settings.DATA_DIR, "migration")):
        if not _is_migrated():
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def _is_migrated() -> bool:
    """Compare migration file names with `applied_migrations()`, which is faster than importing the migrations."""
    files = ((app.label, file) for app in apps.get_app_configs() for file in Path(app.path).glob("migrations/0*.py"))
    return {(label, file.stem) for label, file in files} <= set(MigrationRecorder(connection).applied_migrations())

from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from runs.management.base import ReportCommand
from theoremsmith_site.operations.backup import restore_backup


class Command(ReportCommand):
    help = "Restore a backup into a new data directory and an empty database. It never overwrites data."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path, metavar="FILE", help="the .tar.gz that `backup` created")

    def handle(self, **options: Any) -> None:
        result = {"data": str(settings.DATA_DIR), "builds": restore_backup(options["file"])}
        self.print_result(options, result, f"Restored into {settings.DATA_DIR}")

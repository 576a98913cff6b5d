from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from runs.management.base import ReportCommand
from theoremsmith_site.operations.backup import create_backup


class Command(ReportCommand):
    help = "Write the database and the repositories' sources to one new file. The server may keep running."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path, metavar="FILE", help="the .tar.gz to create")

    def handle(self, **options: Any) -> None:
        build_count = create_backup(file := options["file"])
        self.print_result(options, {"file": str(file), "builds": build_count}, f"Backed up to {file}")

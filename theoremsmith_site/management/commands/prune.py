from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from lean.errors import InputError
from runs.management.base import ReportCommand
from theoremsmith_site.operations.prune import prune_storage


class Command(ReportCommand):
    help = "Delete unused builds and mirrors. Every task stays usable: its package is rebuilt on demand."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--days", type=float, default=14, help="keep entries used within DAYS (default: 14)")
        parser.add_argument("--dry-run", action="store_true", help="list the entries without deleting them")

    def handle(self, **options: Any) -> None:
        if not options["days"] >= 0:
            raise InputError("--days must be zero or more.")
        entries = list(prune_storage(options["days"], dry_run=options["dry_run"]))
        total_bytes = sum(entry.bytes for entry in entries)
        lines = [f"{entry.bytes / (1 << 20):9.1f} MB  {entry.kind:<9}{entry.path}" for entry in entries]
        lines.append(f"{'Would free' if options['dry_run'] else 'Freed'} {total_bytes / (1 << 20):.1f} MB")
        result = {"dry_run": options["dry_run"], "bytes": total_bytes, "freed": [asdict(entry) for entry in entries]}
        self.print_result(options, result, "\n".join(lines))

"""Base classes of the commands. `theoremsmith_site.cli` migrates first and reports errors."""

import json
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from runs.models.options import SourceVersion


class ReportCommand(BaseCommand):
    """Prints one result: for a person, or as JSON."""

    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", help="print the result as JSON")

    def print_result(self, options: dict[str, Any], result: object, text: str) -> None:
        self.stdout.write(json.dumps(result) if options["json"] else text)


class SourceCommand(ReportCommand):
    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("source", metavar="SOURCE", help="owner/name, a git URL, a directory, or `example`")
        parser.add_argument("--rev", default="", help="a branch, tag or commit")
        parser.add_argument(
            "--package", default="", metavar="DIR", help="the Lake package's directory, if there are several"
        )
        parser.add_argument("--toolchain", default="", help="overrides the repository's lean-toolchain")

    @staticmethod
    def get_source_version(options: dict[str, Any]) -> SourceVersion:
        """Return the `options` that identify a `Build` of the source."""
        return SourceVersion(options["rev"].strip(), options["package"].strip(), options["toolchain"].strip())

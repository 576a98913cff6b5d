import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from lean.process.console import open_console
from runs.results.record import record_trials
from runs.results.trials import read_trials


class Command(BaseCommand):
    help = "Store the trials of a Harbor job, or of an `oddish pull`, as gradings. Exits 2 if any import fails."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("directories", nargs="+", type=Path, metavar="DIR", help="a job, trial or pull directory")
        parser.add_argument("--no-regrade", action="store_true", help="keep the harness's rewards")
        parser.add_argument("--json", action="store_true", help="print the counts as JSON")

    def handle(self, **options: Any) -> None:
        with open_console() as context:
            trials = (trial for directory in options["directories"] for trial in read_trials(directory))
            summary = record_trials(trials, context, regrade=not options["no_regrade"])
            for problem in summary.problems:
                context.log(f"error: {problem}")
        text = (
            f"Passed: {summary.passed}. Failed: {summary.failed}. Harness errors: {summary.faults}.\n"
            f"Regraded here: {summary.regraded}, of which the harness reported another reward: {summary.overturned}.\n"
            f"Imported before: {summary.known}. Not finished yet: {summary.unfinished}."
        )
        self.stdout.write(json.dumps(asdict(summary)) if options["json"] else text)
        if summary.problems:
            sys.exit(2)

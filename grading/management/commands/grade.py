import json
import os
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from grading.batches.stream import grade_batch, read_batch
from grading.core.answers import Answers, read_answers, resolve_answers_directory
from grading.core.verdict import format_verdict
from grading.models import Grading
from grading.service import Attribution, grade_answers, record_gradings
from grading.targets import Target, get_shared_pool
from lean.context import ExecutionContext
from lean.errors import InfrastructureError, InputError
from lean.process.console import open_console


class Command(BaseCommand):
    help = "Grade answers to a task. Exits 0 for reward 1, 1 for reward 0, and 2 when it could not grade."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("task", metavar="TASK", help="a task's id or directory")
        answer_options = parser.add_mutually_exclusive_group()
        answer_options.add_argument(
            "--answers", type=Path, metavar="DIR", help="default: the task directory's answers/"
        )
        answer_options.add_argument(
            "--batch", metavar="FILE", help='one {"answers": {FILE: TEXT}} per line; - for standard input'
        )
        parser.add_argument("--solver", default="", help="record the gradings under this name, such as a model's")
        parser.add_argument("--json", action="store_true", help="print the verdict as JSON")

    def handle(self, **options: Any) -> None:
        with open_console() as context, closing(get_shared_pool()):
            target = Target.from_name(options["task"], context)
            exit_code = (
                self.grade_stream(target, options, context)
                if options["batch"]
                else self.grade_directory(target, options, context)
            )
        sys.exit(exit_code)

    def grade_directory(self, target: Target, options: dict[str, Any], context: ExecutionContext) -> int:
        if options["answers"]:
            answers = read_answers(
                resolve_answers_directory(options["answers"], target.directory), target.problem.slots
            )
        elif target.directory:
            answers = read_answers(target.directory / "answers", target.problem.slots, target.directory / "environment")
        else:
            raise InputError("A stored task has no answers directory: pass --answers DIR or --batch FILE.")
        grading = grade_answers(target, answers, Attribution(Grading.Origin.COMMAND, options["solver"]), context)
        record_gradings(grading)
        if grading.reward is None:
            raise InfrastructureError(f"Could not grade. {grading.error_message}")
        self.stdout.write(json.dumps(grading.report) if options["json"] else format_verdict(grading.report))
        return 1 - grading.reward

    def grade_stream(self, target: Target, options: dict[str, Any], context: ExecutionContext) -> int:
        exit_code, attribution = 0, Attribution(Grading.Origin.BATCH, options["solver"])

        def read_entries() -> Iterator[Answers | str]:
            # The reader thread owns its file object: closing one, as exit does to sys.stdin, blocks during a read.
            with open(os.dup(0) if options["batch"] == "-" else options["batch"], "rb") as file:
                yield from read_batch(file, target)

        with closing(grade_batch(target, read_entries(), attribution, context)) as gradings:
            for index, grading in enumerate(gradings):
                self.stdout.write(json.dumps(grading.to_json()))
                self.stdout.flush()
                context.progress(f"Graded {index + 1}", 0, 0)
                if grading.reward is None:
                    context.log(f"error: {grading.error_message}")
                    exit_code = 2
        return exit_code

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from grading.core.folder import TaskFolder
from lean.errors import InputError
from lean.host import write_atomic
from lean.process.console import open_console
from runs.extension.start import get_or_create_extension
from runs.jobs.executor import run_to_completion
from runs.management.base import ReportCommand
from runs.models import Task


class Command(ReportCommand):
    help = "Have the model write two new linked theorems on a verified task, and keep them if they check."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("task", metavar="TASK", help="a task's id, or its directory, which then gets extension/")

    def handle(self, **options: Any) -> None:
        directory = Path(options["task"])
        task = Task.objects.filter(
            pk=TaskFolder(directory / "tests").id if directory.is_dir() else options["task"]
        ).first()
        if not task:
            raise InputError(f"{options['task']} is not a task that was made with this data directory.")
        with open_console() as context:
            extension = run_to_completion(get_or_create_extension(task), context)
        # A `directory` without `solution/` is for a solver, and an extension may reveal the proofs.
        if (directory / "solution").is_dir():
            for name, text in extension.build_files().items():
                write_atomic(directory / "extension" / name, text.encode())
        self.print_result(options, extension.to_json(), extension.text)

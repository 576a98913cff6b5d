from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from lean.process.console import open_console
from runs.jobs.executor import run_to_completion
from runs.management.base import SourceCommand
from runs.models.options import ForgeOptions
from runs.pipeline.start import resume_or_create_run
from runs.sources.address import parse_source
from runs.task_files.files import build_task_files, require_empty_directory, write_files


class Command(SourceCommand):
    help = "Make one verified proof task from a Lean 4 repository."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--theorem",
            action="append",
            default=[],
            metavar="NAME",
            help="a goal; may repeat (default: up to three)",
        )
        parser.add_argument("--out", type=Path, metavar="DIR", help="write the task directory here")

    def handle(self, **options: Any) -> None:
        source, output_directory = parse_source(options["source"]), options["out"]
        if output_directory:
            require_empty_directory(output_directory)
        with open_console() as context:
            run = resume_or_create_run(
                source, ForgeOptions(tuple(options["theorem"])), self.get_source_version(options)
            )
            task = run_to_completion(run, context).tasks.get()
        if output_directory:
            write_files(build_task_files(task), output_directory)
        slots = list(task.slots.all())
        result = {
            "task": task.pk,
            "run": run.pk,
            "out": str(output_directory) if output_directory else None,
            "goals": [slot.name for slot in slots if slot.goal],
            "helpers": [slot.name for slot in slots if not slot.goal],
        }
        self.print_result(
            options,
            result,
            f"Task {task.pk} is verified" + (f" and written to {output_directory}" if output_directory else ""),
        )

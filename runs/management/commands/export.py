import json
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser
from django.db.models import Q

from lean.errors import InputError
from lean.process.console import open_console
from runs.exports.harbor import HarborOptions
from runs.exports.items import Selection
from runs.exports.write import ExportOptions, write_export
from runs.models import Collection, Export, Run, Task
from runs.models.task import TaskFilter


class Command(BaseCommand):
    help = "Write tasks as Harbor tasks, as a dataset, or as zip files. Rejected and unverified tasks are left out."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("tasks", nargs="*", metavar="TASK", help="a task's id or directory")
        parser.add_argument("--run", type=int, action="append", default=[], metavar="N", help="every task of a run")
        parser.add_argument("--collection", action="append", default=[], metavar="NAME", help="or of a collection")
        parser.add_argument("--format", required=True, choices=Export.Format.values)
        parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new or empty directory")
        parser.add_argument("--no-solution", action="store_true", help="omit the original proofs")
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
        harbor = parser.add_argument_group("for Harbor")
        harbor.add_argument("--image", default="", metavar="NAME", help="prebuilt images; holds {task} and {role}")
        harbor.add_argument("--agent-timeout", type=float, default=HarborOptions.agent_timeout, metavar="SECONDS")
        harbor.add_argument("--offline-setup", action="store_true", help="no network while the agent is installed")
        harbor.add_argument("--allow-unconfined", action="store_true", help="grade where Landlock is missing")

    def handle(self, **options: Any) -> None:
        names, runs, collections = options["tasks"], options["run"], options["collection"]
        harbor = HarborOptions(**{name: options[name] for name in HarborOptions.__dataclass_fields__})
        if options["format"] != Export.Format.HARBOR and harbor != HarborOptions():
            raise InputError("--image, --agent-timeout, --offline-setup and --allow-unconfined are for Harbor only.")
        export_options = ExportOptions(
            options["format"],
            include_solution=not options["no_solution"],
            title=", ".join(collections) or ExportOptions.title,
            is_single_task=len(names) == 1 and not (runs or collections),
            harbor=harbor,
        )
        selection = select_tasks(names, runs, collections)
        with open_console() as context:
            write_export(selection, options["out"], export_options, context)
        task_count, excluded_count = len(selection), selection.excluded_count
        result = {
            "format": export_options.format,
            "out": str(options["out"]),
            "tasks": task_count,
            "left_out": excluded_count,
        }
        text = f"Wrote {task_count} task{'s' * (task_count != 1)} to {options['out']}"
        text += f"; left out {excluded_count} rejected or unverified" if excluded_count else ""
        self.stdout.write(json.dumps(result) if options["json"] else text)


def select_tasks(names: list[str], runs: list[int], collections: list[str]) -> Selection:
    if not (names or runs or collections):
        raise InputError("Name the tasks to export: give TASK, --run N or --collection NAME.")
    task_directories = [Path(name) for name in names if Path(name).is_dir()]
    ids = [name for name in names if not Path(name).is_dir()]
    for requested, rows, message in (
        (ids, Task.objects.filter(pk__in=ids).values_list("pk"), "{} is neither a task directory nor a task's id."),
        (runs, Run.objects.values_list("pk"), "There is no run {}."),
        (collections, Collection.objects.values_list("name"), "There is no collection named {!r}."),
    ):
        existing = {row[0] for row in rows}
        if missing := [key for key in requested if key not in existing]:
            raise InputError(message.format(missing[0]))
    filters = [
        *(TaskFilter(run_id=run_id) for run_id in runs),
        *(TaskFilter(collection_name=name) for name in collections),
    ]
    groups = (Q(pk__in=Task.objects.apply_filter(task_filter).values("pk")) for task_filter in filters)
    return Selection.from_queryset(Task.objects.filter(Q(Q(pk__in=ids), *groups, _connector=Q.OR)), task_directories)

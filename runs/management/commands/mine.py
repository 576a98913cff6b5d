from dataclasses import asdict, fields
from typing import Any

from django.core.management.base import CommandParser

from lean.process.console import open_console
from runs.jobs.executor import run_to_completion
from runs.management.base import SourceCommand
from runs.models.options import MiningOptions, MiningResult
from runs.pipeline.start import resume_or_create_run
from runs.sources.address import parse_source


class Command(SourceCommand):
    help = "Turn every eligible theorem of a repository into a verified task. Run it again to resume."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--module", default="", metavar="GLOB", help="only these modules, and their submodules")
        parser.add_argument("--name", default="", metavar="GLOB", help="only theorems whose name matches")
        for bound in ("min", "max"):
            parser.add_argument(f"--{bound}-lines", type=int, metavar="N", help="lines in the goal's own proof")
            parser.add_argument(f"--{bound}-helpers", type=int, metavar="N", help="helpers cut with the goal")
        parser.add_argument("--limit", type=int, metavar="N", help="take this many, at random")
        parser.add_argument("--seed", type=int, default=MiningOptions.seed, help="for --limit and the audit")
        parser.add_argument("--audit", type=int, metavar="N", help="tasks also verified by a full rebuild")
        parser.add_argument("--no-screen", dest="screen", action="store_false", help="leave the tasks unlabelled")

    def handle(self, **options: Any) -> None:
        source = parse_source(options["source"])
        mining_options = MiningOptions(**{field.name: options[field.name] for field in fields(MiningOptions)})
        with open_console() as context:
            run = resume_or_create_run(source, mining_options, self.get_source_version(options))
            result = run_to_completion(run, context).result
        assert isinstance(result, MiningResult)
        lines = [f"Run {run.pk}: {result.tasks} tasks from {result.theorems} theorems"]
        lines += [f"  {count} skipped: {reason}" for reason, count in sorted((result.skipped or {}).items())]
        self.print_result(options, {"run": run.pk, **asdict(result)}, "\n".join(lines))

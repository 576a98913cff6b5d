from typing import Any

from lean.process.console import open_console
from runs.jobs.executor import run_to_completion
from runs.management.base import SourceCommand
from runs.scan.start import create_scan
from runs.sources.address import parse_source


class Command(SourceCommand):
    help = "Offer ten theorems of a Lean 4 repository that are worth cutting, without building it."

    def handle(self, **options: Any) -> None:
        with open_console() as context:
            scan = run_to_completion(
                create_scan(parse_source(options["source"]), self.get_source_version(options)), context
            )
        lines = [
            f"{theorem['goal']}  ({theorem['file']}:{theorem['line']})\n    {theorem['description']}"
            for theorem in scan.theorems
        ]
        self.print_result(options, scan.to_json(), "\n".join(lines))

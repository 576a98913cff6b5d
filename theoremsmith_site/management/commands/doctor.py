import sys
from dataclasses import asdict
from typing import Any

from runs.management.base import ReportCommand
from theoremsmith_site.operations.doctor import run_checks


class Command(ReportCommand):
    help = "Check Lean, git, isolation, the database, the queue and the disks. Exits 1 if any of them fails."

    def handle(self, **options: Any) -> None:
        results = run_checks()
        is_healthy = all(result.state != "failed" for result in results)
        lines = [
            f"{check.state:<8}{check.name:<11}{check.detail}" + (f"\n{'':<19}{check.remedy}" if check.remedy else "")
            for check in results
        ]
        self.print_result(
            options, {"ok": is_healthy, "checks": [asdict(result) for result in results]}, "\n".join(lines)
        )
        if not is_healthy:
            sys.exit(1)

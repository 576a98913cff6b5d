import json
import sys
import time
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from grading.core.folder import TaskFolder
from lean.context import ExecutionContext
from lean.errors import InfrastructureError, InputError
from lean.process.console import open_console
from runs.models import Submission, Task
from runs.oddish.plan import describe_consequences, get_blocking_reason, plan_submission
from runs.oddish.submission import run_submission_step

State = Submission.State


class Command(BaseCommand):
    help = "Run a task on Oddish, which publishes it. For a task that was submitted before, report on that."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("task", metavar="TASK", help="a stored task's id or directory")
        parser.add_argument("--yes", action="store_true", help="skip the confirmation prompt")
        parser.add_argument("--again", action="store_true", help="submit a task that was submitted before")
        parser.add_argument("--wait", action="store_true", help="wait for the trial's reward")
        parser.add_argument("--json", action="store_true", help="print the submission as JSON")

    def handle(self, **options: Any) -> None:
        task = find_stored_task(options["task"])
        submission = None if options["again"] else task.submissions.exclude(state=State.FAILED).first()
        if submission:
            self.print_notice("This task was submitted before; --again would submit it once more.")
        elif reason := get_blocking_reason(task):
            raise InputError(f"{task.pk} was not submitted. {reason}")
        else:
            self.require_confirmation(options["yes"])
            submission = plan_submission(task, again=options["again"])
        with open_console() as context:
            run_submission_step(submission, context)
            if options["wait"]:
                wait_for_result(submission, context)
        self.stdout.write(json.dumps(submission.to_json()) if options["json"] else format_submission(submission))
        if not submission.active and submission.reward is None:
            raise InfrastructureError(submission.note)

    def print_notice(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def require_confirmation(self, is_confirmed: bool) -> None:
        for line in describe_consequences():
            self.print_notice(f"- {line}")
        if is_confirmed:
            return
        if not sys.stdin.isatty():
            raise InputError("Nothing was submitted: there is no terminal to ask on. Give --yes to agree.")
        self.print_notice("Submit and publish? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("Nothing was submitted.")


def find_stored_task(name: str) -> Task:
    task_id = TaskFolder(Path(name, "tests")).id if Path(name).is_dir() else name
    if not (task := Task.objects.filter(pk=task_id).first()):
        raise InputError(f"No task {task_id} is stored here to record a submission for. Forge or mine it first.")
    return task


def wait_for_result(submission: Submission, context: ExecutionContext) -> None:
    if submission.active:
        context.log(format_submission(submission))
    while submission.active:
        context.progress("Waiting for Oddish", 0, 0)
        time.sleep(1)
        submission.refresh_from_db()
        if submission.is_poll_due:
            run_submission_step(submission, context)


def format_submission(submission: Submission) -> str:
    reward = "" if submission.reward is None else f", reward {submission.reward}"
    note = submission.note if submission.active or reward else ""  # otherwise it is the error
    lines = [f"{submission}: {submission.state}{reward}", submission.public_url or submission.url, note]
    return "\n".join(filter(None, lines))

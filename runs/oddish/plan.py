"""Decides whether a task may be submitted, tells the user what that means, and records the submission."""

import secrets

from django.conf import settings
from django.db import transaction

from lean.errors import InputError
from runs.models import Submission, Task
from runs.oddish.cli import get_unavailable_reason
from runs.results.trials import NAME_SEPARATOR


def describe_consequences() -> list[str]:
    """Return the warnings to display before the confirmation prompt."""
    return [
        f"Oddish runs {settings.ODDISH_AGENT} with {settings.ODDISH_MODEL} on each task, for up to "
        f"{settings.ODDISH_TIMEOUT:g} seconds, at the expense of this server's Oddish account.",
        "Anyone will be able to read, without signing in: the whole repository with the task's proofs cut out, "
        "even if it is private; the instruction; the grader; and the agent's transcript, answers and reward.",
        "A task's original proofs are not uploaded with it. The repository's other proofs are, and among them are "
        "the answers to other tasks from the same commit.",
        "Where Oddish's container cannot sandbox Lean, the verifier runs without a sandbox in that container.",
    ]


def get_blocking_reason(task: Task) -> str:
    """Return the reason why `task` cannot be submitted, or an empty string."""
    if not task.verified:
        return "Only a verified task can be run."
    if task.review == Task.Review.REJECTED:
        return "A rejected task cannot be run."
    if (latest := task.submissions.first()) and latest.active:
        return f"It is already {latest.state}."
    return get_unavailable_reason()


def plan_submission(
    task: Task, *, again: bool = False, seen: int | None = None, owner_id: int | None = None
) -> Submission:
    """Record a submission, or raise InputError.

    A task that has reached Oddish before needs `again`. A form gives `seen`, the number of submissions that it showed,
    so that sending the same form twice does nothing.
    """
    with transaction.atomic():
        task = Task.objects.select_for_update().get(pk=task.pk)
        if reason := get_blocking_reason(task):
            raise InputError(reason)
        if seen not in (None, task.submissions.count()):
            raise InputError("It has been submitted since that page was shown.")
        if not again and task.submissions.exclude(state=Submission.State.FAILED).exists():
            raise InputError("It was submitted before.")
        name = f"{task.pk}{NAME_SEPARATOR}{secrets.token_hex(4)}"
        return task.submissions.create(
            name=name, agent=settings.ODDISH_AGENT, model=settings.ODDISH_MODEL, owner_id=owner_id
        )

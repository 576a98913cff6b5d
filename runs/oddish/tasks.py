"""Huey tasks for submissions. If a message is lost, `enqueue_due_submissions` enqueues the submission again."""

from django.db import transaction
from huey.contrib.djhuey import db_task

from runs.models import Submission
from runs.models.submission import ACTIVE
lazy from runs.oddish.submission import run_submission_step


def enqueue_submission(submission: Submission) -> None:
    transaction.on_commit(lambda: advance_submission(submission.pk), robust=True)


@db_task()
def advance_submission(submission_id: int) -> None:
    for submission in Submission.objects.filter(pk=submission_id):
        if submission.state != Submission.State.RUNNING or submission.is_poll_due:  # skips duplicate polls
            run_submission_step(submission)


def enqueue_due_submissions() -> None:
    for submission in Submission.objects.filter(state__in=ACTIVE):
        if submission.is_poll_due:
            advance_submission(submission.pk)

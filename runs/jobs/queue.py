"""Huey tasks that execute jobs. A message may be lost or repeated: `requeue_stale_jobs` and the lock handle both."""

from collections.abc import Iterator

from django.db import transaction
from django.utils import timezone
from huey.contrib.djhuey import db_task

from lean.host import try_lock
from runs.jobs.attempts import remove_marker
from runs.jobs.executor import StepOutcome, run_next_step
from runs.jobs.registry import get_handler, load_job
from runs.models import Job
from runs.models.job import UNFINISHED

POSTPONE_SECONDS = 1


def enqueue_job[Row: Job](job: Row) -> Row:
    """Enqueue the next step of `job` after the current transaction has committed."""
    transaction.on_commit(lambda: run_job_step(job.job_id), robust=True)
    return job


@db_task()
def run_job_step(job_id: int) -> None:
    if (job := load_job(job_id)) is None or job.finished:
        return
    with try_lock(job.lock_path) as acquired:
        if not acquired:
            return
        outcome = run_next_step(job, on_admitted=lambda: _schedule_assistance(job))
    if outcome is StepOutcome.POSTPONED:
        run_job_step.schedule((job_id,), delay=POSTPONE_SECONDS)
    elif outcome is StepOutcome.MORE_STEPS:
        run_job_step(job_id)


@db_task()
def assist_job(job_id: int) -> None:
    """Reschedules itself while the step runs, so that the workers of every machine receive it."""
    if (job := load_job(job_id)) and not job.finished and _schedule_assistance(job):
        get_handler(job.job_type).assist_step(job)


def _schedule_assistance(job: Job) -> bool:
    """Returns whether `job` needs assistance."""
    handler = get_handler(job.job_type)
    if is_needed := handler.needs_assistance(job):
        assist_job.schedule((job.job_id,), delay=handler.assist_delay_seconds)
    return is_needed


def requeue_stale_jobs() -> None:
    """Requeue the jobs that lost their worker or their message."""
    for job in _list_unfinished_jobs():
        if not job.has_active_worker():
            run_job_step(job.job_id)


def requeue_all_jobs() -> None:
    """At worker startup, a recent `updated_at` may come from the previous worker."""
    Job.objects.filter(state__in=UNFINISHED).update(updated_at=timezone.now())  # preserves the admission order
    for job in _list_unfinished_jobs():
        run_job_step(job.job_id)


def discard_interrupted_attempts() -> None:
    """For a supervisor that killed its worker on purpose: the steps that it interrupted use no attempt."""
    for job in _list_unfinished_jobs():
        with try_lock(job.lock_path) as acquired:
            if acquired:
                remove_marker(job)


def _list_unfinished_jobs() -> Iterator[Job]:
    job_ids = list(Job.objects.filter(state__in=UNFINISHED).order_by("pk").values_list("pk", flat=True))
    return filter(None, map(load_job, job_ids))

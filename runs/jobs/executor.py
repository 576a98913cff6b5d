"""Executes jobs: one step at a time for a worker, or to completion for a command. Both hold the job's lock."""

import logging
import time
from collections.abc import Callable
from enum import Enum, auto

from django.db import InterfaceError, OperationalError

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import CancelledError, InfrastructureError, SmithError
from lean.host import acquire_lock
from runs.jobs.attempts import has_marker, mark_attempt, remove_marker
from runs.jobs.log import open_job_log
from runs.jobs.registry import get_handler
from runs.models import Job
from runs.models.job import State

MAX_ATTEMPTS = 3
ADMISSION_POLL_SECONDS = 0.5

logger = logging.getLogger(__name__)


class StepOutcome(Enum):
    FINISHED = auto()
    MORE_STEPS = auto()
    POSTPONED = auto()


def run_to_completion[Row: Job](job: Row, context: ExecutionContext = NULL_CONTEXT) -> Row:
    """Run the remaining steps here, or wait for the process that does. Raises the job's error, with its class."""
    try:
        with acquire_lock(job.lock_path, context):
            while (outcome := run_next_step(job, context)) is not StepOutcome.FINISHED:
                if outcome is StepOutcome.POSTPONED:
                    context.progress("Waiting for another run to finish", 0, 0)
                    time.sleep(ADMISSION_POLL_SECONDS)
    except KeyboardInterrupt:
        job.cancel()
        raise
    if job.state == State.CANCELLED:
        raise CancelledError
    if job.state == State.FAILED:
        error_class = _find_error_class(SmithError, job.error_type) or InfrastructureError
        raise error_class.__new__(error_class, job.error)  # skips `__init__`, whose parameters differ by class
    return job


def run_next_step(
    job: Job, context: ExecutionContext = NULL_CONTEXT, on_admitted: Callable[[], object] = lambda: None
) -> StepOutcome:
    """The caller holds the job's lock. Raises only if the database is unavailable, which uses no attempt."""
    try:
        job.refresh_from_db()
    except Job.DoesNotExist:
        job.state = State.CANCELLED
    if has_marker(job):
        if not (job.finished or job.cancelling):
            _record_failed_attempt(job, "The process that ran the job was killed or crashed.")
        remove_marker(job)
    if job.cancelling and not job.finished:
        job.finish(State.CANCELLED)
    if job.finished:
        return StepOutcome.FINISHED
    with get_handler(job.job_type).admit_job(job) as is_admitted:
        job.update_fields(state=State.RUNNING if is_admitted else job.state)  # also the heartbeat of a waiting job
        if not is_admitted:
            return StepOutcome.POSTPONED
        on_admitted()
        _attempt_step(job, context)
    return StepOutcome.FINISHED if job.finished else StepOutcome.MORE_STEPS


def _attempt_step(job: Job, context: ExecutionContext) -> None:
    handler = get_handler(job.job_type)
    try:
        with mark_attempt(job), open_job_log(job, handler.get_step_name(job), context) as job_context:
            is_complete = handler.run_step(job, job_context)
    except CancelledError:
        job.finish(State.CANCELLED)
    except OperationalError, InterfaceError:
        raise  # the job stays unfinished, and the recovery task requeues it
    except SmithError as error:
        job.finish(State.FAILED, error)
    except OSError as error:
        job.finish(State.FAILED, InfrastructureError(f"Operating system error: {error}"))
    except Exception as error:
        logger.exception("%s raised an unexpected exception", job)
        _record_failed_attempt(job, f"theoremsmith raised an unexpected exception: {error!r}")
    else:
        if is_complete:
            job.finish(State.DONE)
        else:
            job.update_fields(progress={}, failed_attempt_count=0)


def _record_failed_attempt(job: Job, cause: str) -> None:
    job.update_fields(failed_attempt_count=job.failed_attempt_count + 1)
    step_name = get_handler(job.job_type).get_step_name(job)
    job.append_log([(step_name, f"warning: Attempt {job.failed_attempt_count} of {MAX_ATTEMPTS} failed. {cause}")])
    if job.failed_attempt_count >= MAX_ATTEMPTS:
        job.finish(State.FAILED, InfrastructureError(f"The job failed after {MAX_ATTEMPTS} attempts. {cause}"))


def _find_error_class(base: type[SmithError], name: str) -> type[SmithError] | None:
    if base.__name__ == name:
        return base
    return next(filter(None, (_find_error_class(subclass, name) for subclass in base.__subclasses__())), None)

"""The interface that each job type implements, and the lookup from `Job.job_type` to it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto
from functools import cache
from typing import Any

from django.utils.module_loading import autodiscover_modules

from lean.context import ExecutionContext
from lean.errors import InfrastructureError
from runs.models import Job


class Visibility(Enum):
    """Who may read a job and its log, besides staff."""

    EVERY_USER = auto()
    OWNER = auto()
    STAFF_ONLY = auto()


class JobHandler[Row: Job]:
    """A job is a sequence of steps, each one huey task. An interrupted step is repeated, so it must be idempotent."""

    model: type[Row]
    visibility = Visibility.STAFF_ONLY
    assist_delay_seconds = 2.0

    def run_step(self, job: Row, context: ExecutionContext) -> bool:
        """Execute the next step, and return whether the job is complete. A SmithError or OSError fails the job."""
        raise NotImplementedError

    def get_step_name(self, job: Row) -> str:
        """The `Event.stage` of the next step's log lines."""
        return job.job_type

    def admit_job(self, job: Row) -> AbstractContextManager[bool]:
        """Entered around each step. If it yields False, the step is postponed."""
        return nullcontext(True)

    def needs_assistance(self, job: Row) -> bool:
        """While this is true, a worker calls `assist_step` every `assist_delay_seconds`."""
        return False

    def assist_step(self, job: Row) -> None:
        """Do part of the current step, without the job's lock."""


_handler_factories: dict[str, Callable[[], JobHandler[Any]]] = {}


def register_handler(job_type: str, create_handler: Callable[[], JobHandler[Any]]) -> None:
    """Takes a factory, so that a process imports only the handlers that it uses."""
    _handler_factories[job_type] = create_handler


@cache
def get_handler(job_type: str) -> JobHandler[Any]:
    autodiscover_modules("tasks")
    if job_type not in _handler_factories:
        raise InfrastructureError(f"No handler is registered for the job type {job_type!r}.")
    return _handler_factories[job_type]()


def load_job(job_id: int) -> Job | None:
    """The job as an instance of its handler's model, or None if it was deleted."""
    if (job_type := Job.objects.filter(pk=job_id).values_list("job_type", flat=True).first()) is None:
        return None
    job: Job | None = get_handler(job_type).model._default_manager.filter(job_id=job_id).first()
    return job

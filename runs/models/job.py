"""The job table and its log. The row is authoritative: a queue message only prompts a worker to read it."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, TypedDict

from django.conf import settings
from django.db import models, transaction
from django.utils import timezone

from lean.host import try_lock

MAX_EVENTS = 200_000
LOG_TAIL_LINES = 100
HEARTBEAT_TIMEOUT = timedelta(seconds=15)
"""An unlocked job whose `updated_at` is older than this is requeued, and does not count toward `MAX_RUNS`."""


class State(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (State.QUEUED, State.RUNNING)


class ProgressJson(TypedDict, total=False):
    label: str
    done: int
    total: int


class Job(models.Model):
    """One unit of background work, executed by `runs.jobs`. A job type with columns of its own is a subclass."""

    job_id = models.BigAutoField(primary_key=True)
    job_type = models.CharField(max_length=40)
    """Selects the handler in `runs.jobs.registry`. Defaults to the subclass's name, in lower case."""
    arguments = models.JSONField(default=dict, blank=True)
    """For job types without a subclass."""
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    cancelling = models.BooleanField(default=False)
    failed_attempt_count = models.PositiveSmallIntegerField(default=0)
    """Consecutive attempts at the current step that raised an unexpected exception or whose process died."""
    error = models.TextField(blank=True)
    error_type = models.CharField(max_length=200, blank=True)
    """The class name of the exception behind `error`."""
    progress = models.JSONField(default=dict, blank=True)
    """A `ProgressJson`."""
    created = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Job {self.job_id}: {self.job_type}"

    def save(self, *arguments: Any, **options: Any) -> None:
        self.job_type = self.job_type or self.get_default_job_type()
        super().save(*arguments, **options)

    def get_default_job_type(self) -> str:
        return type(self).__name__.lower()

    @property
    def finished(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def lock_path(self) -> Path:
        """The process that executes the job holds this lock. The kernel releases it if that process dies."""
        return Path(settings.DATA_DIR, "jobs", str(self.job_id))

    @property
    def log_tail(self) -> str:
        lines = self.events.order_by("-number").values_list("text", flat=True)[:LOG_TAIL_LINES]
        return "".join(f"{line}\n" for line in reversed(list(lines)))

    def is_locked(self) -> bool:
        with try_lock(self.lock_path) as acquired:
            return not acquired

    def has_active_worker(self) -> bool:
        return timezone.now() - self.updated_at < HEARTBEAT_TIMEOUT or self.is_locked()

    def select_job_row(self) -> models.QuerySet[Job]:
        """This job in the base table, where a filtered `update` is one atomic statement."""
        return Job.objects.filter(pk=self.job_id)

    def update_fields(self, **values: object) -> None:
        """Unlike `save`, this neither overwrites a concurrent cancellation nor recreates a deleted job."""
        values["updated_at"] = timezone.now()
        type(self)._default_manager.filter(pk=self.pk).update(**values)
        for name, value in values.items():
            setattr(self, name, value)

    def finish(self, state: State, error: BaseException | None = None) -> None:
        message, error_type = (str(error).replace("\0", ""), type(error).__name__) if error else ("", "")
        self.update_fields(state=state, error=message, error_type=error_type, progress={}, cancelling=False)

    def cancel(self) -> None:
        """Finish the job now if it is unlocked. Otherwise its executor sees `cancelling` and stops."""
        self.select_job_row().filter(state__in=UNFINISHED).update(cancelling=True)
        with try_lock(self.lock_path) as acquired:
            self.refresh_from_db()
            if acquired and not self.finished:
                self.finish(State.CANCELLED)

    def cancel_and_delete(self) -> None:
        self.cancel()
        with transaction.atomic():
            for job in self.select_job_row().select_for_update():  # blocks a concurrent `append_log`
                job.delete()

    def append_log(self, lines: Sequence[tuple[str, str]]) -> None:
        """Append (stage, text) pairs, numbered consecutively."""
        with transaction.atomic():
            if not self.select_job_row().select_for_update().values_list("pk"):
                return
            last_number = self.events.aggregate(last=models.Max("number"))["last"] or 0
            Event.objects.bulk_create(
                Event(
                    job_id=self.job_id,
                    number=number,
                    stage=stage,
                    text=text.replace("\0", "") if number < MAX_EVENTS else "The log is full; later lines are dropped.",
                )
                for number, (stage, text) in zip(range(last_number + 1, MAX_EVENTS + 1), lines, strict=False)
            )


class Event(models.Model):
    """A line of a job's log. Readers use `number` as their cursor: PostgreSQL can commit ids out of order."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="events")
    number = models.PositiveIntegerField()
    stage = models.CharField(max_length=40)
    text = models.TextField()
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["job", "number"], name="one_event_per_job_and_number")]

    def __str__(self) -> str:
        return self.text

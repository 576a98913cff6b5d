"""A task sent to Oddish. Sending costs money and publishes files, so it is never retried automatically."""

from datetime import timedelta
from pathlib import Path
from typing import TypedDict

from django.conf import settings
from django.db import models
from django.utils import timezone

from runs.models.task import Task

MIN_POLL_INTERVAL, MAX_POLL_INTERVAL = timedelta(seconds=30), timedelta(minutes=30)


class SubmissionJson(TypedDict):
    id: int
    agent: str
    model: str
    state: str
    reward: int | None
    task: str
    remote_id: str | None
    url: str | None
    public_url: str | None
    note: str | None


class Submission(models.Model):
    class State(models.TextChoices):
        QUEUED = "queued"
        SENDING = "sending"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        """Nothing was started at Oddish."""
        UNKNOWN = "unknown"
        """The outcome is unknown: Oddish may be running the trial."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="submissions")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    name = models.CharField(max_length=100, unique=True)
    """Unique, because Oddish identifies a task by its directory name."""
    agent = models.CharField(max_length=200)
    model = models.CharField(max_length=200)
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    remote_id = models.CharField("Oddish's id", max_length=200, blank=True)
    url = models.TextField(blank=True)
    public_url = models.TextField(blank=True)
    reward = models.PositiveSmallIntegerField(null=True, blank=True)
    """None until `state` is `DONE`, and after a harness error."""
    note = models.TextField(blank=True)
    """The latest error message. Safe to display."""
    created = models.DateTimeField(auto_now_add=True)
    touched = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["task"],
                condition=models.Q(state__in=["queued", "sending", "running"]),
                name="one_active_submission_per_task",
            )
        ]

    def __str__(self) -> str:
        return f"Submission {self.pk} of {self.task_id}"

    @property
    def active(self) -> bool:
        return self.state in ACTIVE

    @property
    def is_poll_due(self) -> bool:
        """Whether the poll interval has elapsed. The interval grows with the submission's age."""
        now = timezone.now()
        return now - self.touched >= min(max((now - self.created) / 10, MIN_POLL_INTERVAL), MAX_POLL_INTERVAL)

    @property
    def lock_path(self) -> Path:
        return Path(settings.DATA_DIR, "jobs", f"submission-{self.pk}")

    def transition_state(self, state: str, **fields: str | int | None) -> bool:
        """Compare-and-swap: set `state` if the row still has `self.state`, and return whether it did."""
        updated_count = Submission.objects.filter(pk=self.pk, state=self.state).update(
            state=state, touched=timezone.now(), **fields
        )
        if updated_count:
            self.refresh_from_db()
        return bool(updated_count)

    def to_json(self) -> SubmissionJson:
        return SubmissionJson(
            id=self.pk,
            agent=self.agent,
            model=self.model,
            state=self.state,
            reward=self.reward,
            task=self.task_id,
            remote_id=self.remote_id or None,
            url=self.url or None,
            public_url=self.public_url or None,
            note=self.note or None,
        )


ACTIVE = (Submission.State.QUEUED, Submission.State.SENDING, Submission.State.RUNNING)

"""Database models for gradings and for batches of answers."""

from typing import Any, TypedDict

from django.conf import settings
from django.db import models

from grading.core.verdict import VerdictJson
from runs.models import Job


class GradingErrorJson(TypedDict):
    """Replaces the verdict of a batch entry that could not be graded."""

    reward: int | None
    error: str


class Grading(models.Model):
    """Either `report` holds a verdict, or `error_message` is set. An error is never stored as reward 0."""

    class Origin(models.TextChoices):
        VERIFY = "verify"
        COMMAND = "command"
        BATCH = "batch"
        API = "api"
        PAGE = "page"
        IMPORT = "import"
        LIBRARY = "library"

    task = models.ForeignKey("runs.Task", models.CASCADE, null=True, blank=True, related_name="gradings")
    """Null for a task directory that is not in the database."""
    task_name = models.CharField(max_length=200, blank=True)
    """The task's id when `task` is null."""
    origin = models.CharField(max_length=10, choices=Origin)
    solver = models.CharField(max_length=200, blank=True)
    """The author of `answers`, such as a model name."""
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    answers = models.JSONField(default=dict, blank=True)
    report = models.JSONField(default=dict, blank=True)
    """A `Verdict.to_json`."""
    reward = models.PositiveSmallIntegerField(null=True, blank=True)
    error_message = models.TextField(blank=True)
    trial = models.CharField(max_length=200, blank=True)
    """The key of the Harbor or Oddish trial that this grading was imported from."""
    harness = models.JSONField(default=dict, blank=True)
    """The trial's `agent` and `reward`, and optionally `input_tokens`, `output_tokens` and `cost_usd`."""
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["task", "trial"], condition=~models.Q(trial=""), name="one_grading_per_trial"
            )
        ]

    def __str__(self) -> str:
        return f"Grading {self.pk}: " + ("error" if self.reward is None else f"reward {self.reward}")

    def save(self, *arguments: Any, **options: Any) -> None:
        self.normalize_fields()
        super().save(*arguments, **options)

    def to_json(self) -> VerdictJson | GradingErrorJson:
        report: VerdictJson = self.report
        return report or GradingErrorJson(reward=self.reward, error=self.error_message)

    def normalize_fields(self) -> Grading:
        """Set `reward` and sanitize the text fields. Call it before `bulk_create`, which bypasses `save`."""
        self.reward = self.report.get("reward", self.reward)
        self.answers, self.report, self.error_message = _sanitize_text((self.answers, self.report, self.error_message))
        return self


def _sanitize_text(value: Any) -> Any:
    """Replace NUL and lone surrogates in `value`, because PostgreSQL rejects them."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode().replace("\0", "\ufffd")
    if isinstance(value, dict):
        return {_sanitize_text(key): _sanitize_text(item) for key, item in value.items()}
    return [_sanitize_text(item) for item in value] if isinstance(value, list | tuple) else value


class Batch(Job):
    """Answers sent through the API to be graded by the workers."""

    id = models.BigAutoField(primary_key=True)
    job_ptr = models.OneToOneField(Job, models.CASCADE, parent_link=True)
    solver = models.CharField(max_length=200, blank=True)
    size = models.PositiveIntegerField()

    class Meta:
        verbose_name_plural = "batches"

    def __str__(self) -> str:
        return f"Batch {self.pk}"

    def count_graded(self) -> int:
        return int(self.chunks.filter(done=True).aggregate(size=models.Sum("size", default=0))["size"])


class Chunk(models.Model):
    """The unit of work of a batch. A worker crash loses at most one chunk's results."""

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="chunks")
    start = models.PositiveIntegerField()
    size = models.PositiveIntegerField()
    entries = models.TextField()
    """ASCII JSON text, because `jsonb` rejects NUL and lone surrogates. Cleared when `done` is set."""
    verdicts = models.JSONField(default=list)
    done = models.BooleanField(default=False, db_index=True)

    def __str__(self) -> str:
        return f"Batch {self.batch_id} from {self.start}"

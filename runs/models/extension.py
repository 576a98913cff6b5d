"""A job that generates two theorems for a task. The latest with state `DONE` is the task's extension."""

from typing import TypedDict

from django.db import models

from runs.models.job import Job, State
from runs.models.task import Task


class ExtensionJson(TypedDict):
    id: int
    job: int
    task: str
    state: str
    error: str
    model: str | None
    summary: str
    text: str


class ExtensionQuerySet(models.QuerySet["Extension"]):
    def get_current(self) -> Extension | None:
        """Return the latest extension whose `state` is `DONE`."""
        return self.filter(state=State.DONE).order_by("pk").last()


class Extension(Job):
    id = models.BigAutoField(primary_key=True)
    job_ptr = models.OneToOneField(Job, models.CASCADE, parent_link=True)
    model = models.CharField(max_length=200, blank=True)
    """The language model that wrote the result, if any."""
    task = models.ForeignKey(Task, models.CASCADE, related_name="extensions")
    text = models.TextField(blank=True)
    """The Lean file. Empty unless it verified."""
    summary = models.TextField(blank=True)
    """The result of the check. It contains no prose from the model."""

    objects = ExtensionQuerySet.as_manager()  # type: ignore[misc]

    def __str__(self) -> str:
        return f"Extension {self.pk} of {self.task_id}"

    def build_files(self) -> dict[str, str]:
        """Return the contents of `extension/`, by file name."""
        return {"Extension.lean": self.text, "README.md": f"# Synthetic extension\n\n{self.summary}\n"}

    def to_json(self) -> ExtensionJson:
        return {
            "id": self.pk,
            "job": self.job_id,
            "task": self.task_id,
            "state": self.state,
            "error": self.error,
            "model": self.model or None,
            "summary": self.summary,
            "text": self.text,
        }

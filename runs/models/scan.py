"""A job that suggests goals from a repository's source text, without compiling it."""

from typing import TypedDict

from django.db import models

from runs.models.build import Build
from runs.models.job import Job


class SuggestedTheorem(TypedDict):
    name: str
    goal: str
    """The argument for `forge --theorem`: `name`, qualified by its module if it may be ambiguous."""
    file: str
    line: int
    proof_lines: int
    statement: str
    description: str
    description_model: str
    """Empty unless a model generated `description`."""


class ScanJson(TypedDict):
    id: int
    job: int
    source: str
    commit: str | None
    state: str
    error: str
    model: str | None
    note: str
    theorems: list[SuggestedTheorem]


class Scan(Job):
    id = models.BigAutoField(primary_key=True)
    job_ptr = models.OneToOneField(Job, models.CASCADE, parent_link=True)
    model = models.CharField(max_length=200, blank=True)
    """The language model that wrote the result, if any."""
    source = models.TextField()
    """A `Source.text`."""
    name = models.TextField()
    rev = models.TextField(blank=True)
    package = models.TextField(blank=True)
    toolchain = models.TextField(blank=True)
    build = models.ForeignKey(Build, models.CASCADE, null=True, blank=True, related_name="scans")
    theorems = models.JSONField(default=list, blank=True)
    """Up to ten `SuggestedTheorem`s, best first."""
    note = models.TextField(blank=True)
    """Names the model that selected `theorems`, or the reason why none was used. Safe to display."""

    def __str__(self) -> str:
        return f"Scan {self.pk} of {self.name}"

    def to_json(self) -> ScanJson:
        return {
            "id": self.pk,
            "job": self.job_id,
            "source": self.name,
            "commit": self.build.commit or None if self.build else None,
            "state": self.state,
            "error": self.error,
            "model": self.model or None,
            "note": self.note,
            "theorems": self.theorems,
        }

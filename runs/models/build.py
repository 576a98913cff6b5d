"""Repositories, and their builds. All runs and tasks of a version share one `Build`."""

from pathlib import Path

from django.conf import settings
from django.db import models

ANALYSIS_FORMAT = 2


class Repository(models.Model):
    address = models.CharField(max_length=1100, unique=True)
    """A git URL, a directory on this machine, or `example`."""
    name = models.CharField(max_length=1000)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name_plural = "repositories"

    def __str__(self) -> str:
        return self.name

    @property
    def is_local(self) -> bool:
        return "://" not in self.address.removeprefix("file://") and "@" not in self.address.partition("/")[0]

    @property
    def public_address(self) -> str:
        """The source to record in a task. It is never a local path."""
        return self.name if self.is_local else self.address


class Build(models.Model):
    """One version of a package. `source_directory` is permanent; the rest of `directory` is rebuilt on demand."""

    key = models.CharField(max_length=32, unique=True)
    """A hash of the repository's name, its contents, the package and the requested toolchain."""
    repository = models.ForeignKey(Repository, models.PROTECT, related_name="builds")
    commit = models.CharField(max_length=64, blank=True)
    """Empty for a directory that is not exactly a commit."""
    package = models.CharField(max_length=1000, default=".")
    licence = models.CharField(max_length=40, blank=True)
    pin = models.CharField(max_length=200, blank=True)
    """The toolchain that the repository pins."""
    toolchain = models.CharField(max_length=200, blank=True)
    """The toolchain that compiled the package, as a pin. Empty until built."""
    probed = models.BooleanField(default=False)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.repository} at {self.commit[:9] or self.key[:9]}"

    @property
    def directory(self) -> Path:
        return Path(settings.DATA_DIR, "builds", self.key)

    @property
    def source_directory(self) -> Path:
        """The unmodified sources. The repository's code never runs with write access to them."""
        return self.directory / "source"

    @property
    def work_directory(self) -> Path:
        """The compiled copy, and the analysis output derived from it."""
        return self.directory / "work"

    @property
    def analysis_directory(self) -> Path:
        """The output of the Lean analysis programs. Files of another `ANALYSIS_FORMAT` are never opened."""
        return self.work_directory / f"analysis-{ANALYSIS_FORMAT}"


class Theorem(models.Model):
    """A theorem of a probed build, for search and for reporting skip reasons."""

    build = models.ForeignKey(Build, models.CASCADE, related_name="theorems")
    name = models.TextField()
    full_name = models.TextField()
    module = models.TextField()
    line = models.PositiveIntegerField()
    lines = models.PositiveIntegerField()
    doc = models.TextField(blank=True)
    skipped = models.CharField(max_length=40, blank=True)
    """The skip reason's code, or empty if there is none."""
    detail = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["build", "skipped"]), models.Index(fields=["build", "-lines"])]

    def __str__(self) -> str:
        return self.name

    @property
    def address(self) -> str:
        """The `module:name` identifier, which distinguishes theorems with the same `name`."""
        return f"{self.module}:{self.name}"

"""An export job, which writes the downloadable file `Export.archive`."""

from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import models
from django.dispatch import receiver

from runs.models.job import Job
from runs.models.task import Task


class Export(Job):
    class Format(models.TextChoices):
        HARBOR = "harbor", "Harbor tasks"
        DATASET = "dataset", "a dataset"
        ZIP = "zip", "zip files"

    id = models.BigAutoField(primary_key=True)
    job_ptr = models.OneToOneField(Job, models.CASCADE, parent_link=True)
    format = models.CharField(max_length=10, choices=Format)
    title = models.TextField(blank=True)
    tasks = models.ManyToManyField(Task, related_name="+")

    def __str__(self) -> str:
        return f"Export {self.pk} as {self.get_format_display()}"

    @property
    def archive(self) -> Path:
        return Path(settings.DATA_DIR, "exports", f"{self.format}-{self.pk}.zip")


@receiver(models.signals.post_delete, sender=Export)
def _delete_archive(instance: Export, **_: Any) -> None:
    instance.archive.unlink(missing_ok=True)

"""A proxy of `Task`, for the admin changelist of pass rates."""

from runs.models.task import Task


class PassRate(Task):
    class Meta:
        proxy = True

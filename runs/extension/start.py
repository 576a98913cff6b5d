"""Creates extensions. `enqueue_job` or `run_to_completion` executes them."""

from django.db import transaction

from lean.errors import InputError
from runs.llm.client import require_key
from runs.models import Extension, Task
from runs.models.job import UNFINISHED


def get_or_create_extension(task: Task, owner_id: int | None = None) -> Extension:
    """The task's unfinished extension, or a new one. Raises a SmithError if `task` is unverified or no key is set."""
    require_key()
    with transaction.atomic():  # the lock on `task` serializes concurrent requests, so only one creates a row
        if not Task.objects.filter_verified().select_for_update().filter(pk=task.pk).values_list("pk"):
            raise InputError(f"Task {task.pk} is not verified, so it cannot be extended.")
        return task.extensions.filter(state__in=UNFINISHED).first() or task.extensions.create(owner_id=owner_id)

"""The task lookup that the grading pages and endpoints share."""

from django.shortcuts import get_object_or_404

from runs.models import Task


def get_task(task_id: str) -> Task:
    return get_object_or_404(Task.objects.select_related("build"), pk=task_id)

"""Bulk curation of tasks. Each change is written to the task's history in the admin."""

from collections.abc import Iterable
from itertools import batched

from django.contrib.admin.models import CHANGE, LogEntry
from django.db import transaction
from django.db.models import QuerySet

from runs.models import Collection, Tag, Task
from runs.models.task import MAX_QUERY_PARAMETERS


def record_history(tasks: Iterable[Task], user_id: int, message: str) -> None:
    LogEntry.objects.log_actions(user_id, tasks, CHANGE, message)


def _load_titles(tasks: QuerySet[Task]) -> list[Task]:
    """Evaluate `tasks` before an update changes which rows it matches."""
    return list(tasks.select_related(None).prefetch_related(None).only("title"))


@transaction.atomic
def set_review(tasks: QuerySet[Task], state: Task.Review, user_id: int) -> int:
    """Return the number of tasks updated. An unverified task is never approved."""
    pending = tasks.exclude(review=state)
    changed = _load_titles(pending.filter(verified=True) if state == Task.Review.APPROVED else pending)
    for chunk in batched([task.pk for task in changed], MAX_QUERY_PARAMETERS, strict=False):
        Task.objects.filter(pk__in=chunk).update(review=state)
    record_history(changed, user_id, f"Set the review to {state}.")
    return len(changed)


@transaction.atomic
def add_to_group(tasks: QuerySet[Task], group: Collection | Tag, user_id: int) -> int:
    """Return the number of `tasks` that were not yet in `group`."""
    added = _load_titles(tasks.exclude(pk__in=group.tasks.all()))
    for chunk in batched(added, MAX_QUERY_PARAMETERS, strict=False):
        group.tasks.add(*chunk)
    record_history(added, user_id, f"Added to the {group._meta.verbose_name} {group}.")
    return len(added)

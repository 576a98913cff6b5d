"""Assigns a repository's tasks to the train and test splits, so that no theorem is a slot in both."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import batched

from django.db import transaction

from runs.models import Repository, Slot, Task
from runs.models.task import MAX_QUERY_PARAMETERS

TEST_FRACTION = 0.1


def compute_splits(memberships: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return each task's split, from (task, theorem) pairs. A connected component hashes its minimum theorem name."""
    parents: dict[str, str] = {}

    def find_root(theorem: str) -> str:
        while (parent := parents.setdefault(theorem, theorem)) != theorem:
            parents[theorem] = parents[parent]
            theorem = parent
        return theorem

    first_theorems: dict[str, str] = {}
    for task, theorem in memberships:
        min_root, max_root = sorted((find_root(first_theorems.setdefault(task, theorem)), find_root(theorem)))
        parents[max_root] = min_root

    def choose_split(theorem: str) -> str:
        is_test = int.from_bytes(hashlib.sha256(theorem.encode()).digest()[:4]) < TEST_FRACTION * 2**32
        return Task.Split.TEST if is_test else Task.Split.TRAIN

    return {task: choose_split(find_root(theorem)) for task, theorem in first_theorems.items()}


def assign_splits(repository: Repository) -> None:
    """Assign splits across all commits of `repository`. A duplicate gets the split of its original."""
    tasks = Task.objects.filter(build__repository=repository)
    slots = Slot.objects.filter(task__in=tasks)
    duplicates = slots.filter(goal=True, task__duplicates__isnull=False).values_list("task__duplicates", "full_name")
    splits = compute_splits([*slots.values_list("task", "full_name").order_by(), *duplicates])
    changed_ids = defaultdict(list)
    for task, split in tasks.values_list("pk", "split"):
        if splits.get(task, split) != split:
            changed_ids[splits[task]].append(task)
    with transaction.atomic():
        for split, ids in changed_ids.items():
            for chunk in batched(ids, MAX_QUERY_PARAMETERS, strict=False):
                Task.objects.filter(pk__in=chunk).update(split=split)

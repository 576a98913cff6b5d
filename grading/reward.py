"""Rewards for a training loop, from the warm pool. Safe to call from threads, forked workers and notebooks.

from grading.reward import reward
reward("tasks/sum_sort", {"Sorting.sum_sort.lean": "by induction xs <;> simp_all [sort, sum_place]"})
"""

import os
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import django
from django.apps import apps
from django.db import Error

from grading.core.verdict import VerdictJson
from grading.database import ensure_migrated, log_database_errors
from grading.fork_guard import ForkGuard
from lean.errors import InfrastructureError, InputError

# These modules need `django.setup()`, and are first used within `block_fork`, so that no child inherits an import lock.
lazy from grading.models import Grading
lazy from grading.service import Attribution, grade_answers, record_gradings
lazy from grading.target_cache import evict_target, load_target
lazy from grading.targets import get_shared_pool

_fork_guard = ForkGuard()
_startup_lock = threading.Lock()
"""Taken only within `block_fork`, so that it is free in a forked child."""
_needs_migration = False


def reward(task: str | os.PathLike[str], answers: str | Mapping[str, str], *, partial: bool = False) -> float:
    """Return the reward of `answers` on `task`: 1.0 or 0.0, or with `partial`, the fraction of slots proved."""
    report = verdict(task, answers)
    return float(report["share"] if partial else report["reward"])


def verdict(task: str | os.PathLike[str], answers: str | Mapping[str, str]) -> VerdictJson:
    """Return the full report. `task` is a directory or an id; `answers` is keyed by file, or one slot's text.

    A grader failure raises a `lean.errors.SmithError`: it is never a reward.
    """
    if not isinstance(task, str | os.PathLike):
        raise InputError(f"task must be a task id or a path, but is of type {type(task).__name__}.")
    with _fork_guard.block_fork(), _startup_lock:
        executor = _get_executor()
    # Django rejects queries on a thread that runs an event loop, as a notebook's does.
    return executor.submit(_grade_and_record, os.fspath(task), answers).result()


@cache
def _get_executor() -> ThreadPoolExecutor:
    global _needs_migration
    if not apps.ready:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "theoremsmith_site.settings")
        django.setup()
        _needs_migration = True
    return ThreadPoolExecutor(4 * (os.cpu_count() or 1))


def _grade_and_record(name: str, answers: str | Mapping[str, str]) -> VerdictJson:
    global _needs_migration
    with _fork_guard.block_fork():
        _fork_guard.close_connection_on_fork()
        with _startup_lock:
            get_shared_pool()  # concurrent first calls would each create a pool
            if _needs_migration:
                with log_database_errors("migrate the database"):
                    ensure_migrated()
                    _needs_migration = False
        attribution = Attribution(Grading.Origin.LIBRARY)
        try:
            target = load_target(name)
        except (Error, OSError) as error:
            raise InfrastructureError(f"Could not load the task {name}: {error}") from error
    if isinstance(answers, str):
        if len(answer_files := target.answer_files) > 1:
            raise InputError(
                f"This task has several slots, so answers must be keyed by file: {', '.join(answer_files)}."
            )
        answers = {answer_files[0]: answers}
    grading = grade_answers(target, answers, attribution)
    with _fork_guard.block_fork():
        record_gradings(grading)
    if grading.reward is None:
        evict_target(name)  # its build may have been deleted; the next call rebuilds it
        raise InfrastructureError(f"Could not grade. {grading.error_message}")
    report: VerdictJson = grading.report
    return report


os.register_at_fork(after_in_child=_get_executor.cache_clear)

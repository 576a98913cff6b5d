"""Resolves what to grade: a stored task by its id, or a task directory by its path."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from grading.core.folder import TaskFolder
from grading.core.module_grader import Problem
from grading.core.pool import Pool
from grading.database import log_database_errors
from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InputError
from lean.toolchain.install import obtain
from runs.builds.store import load_problem
from runs.models import Task


@cache
def get_shared_pool() -> Pool:
    """Return the process-wide grader pool."""
    return Pool()


# A forked child must not share its parent's Lean processes.
os.register_at_fork(after_in_child=get_shared_pool.cache_clear)


def is_task_stored(task_id: str) -> bool:
    """Return whether `task_id` is in the database, or False on a database error: a directory is graded without it."""
    with log_database_errors(f"look up the task {task_id}"):
        return Task.objects.filter(pk=task_id).exists()
    return False


@dataclass(frozen=True)
class Target:
    problem: Problem
    task_id: str
    stored: bool
    directory: Path | None = None

    @classmethod
    def from_task(cls, task: Task, context: ExecutionContext = NULL_CONTEXT) -> Target:
        return cls(load_problem(task, context), task.pk, stored=True)

    @classmethod
    def from_name(cls, name: str, context: ExecutionContext = NULL_CONTEXT) -> Target:
        """Resolve `name`, a path or a task id. A directory's hashes are verified, and its grader code is never run."""
        if (directory := Path(name)).is_dir():
            task = TaskFolder(directory / "tests")
            task.check_hashes()
            return cls(task.problem(obtain(task.pin, context), context), task.id, is_task_stored(task.id), directory)
        if stored_task := Task.objects.filter(pk=name, verified=True).first():
            return cls.from_task(stored_task, context)
        raise InputError(f"{name} is neither a task directory nor the id of a verified task.")

    @property
    def answer_files(self) -> list[str]:
        return [slot.answer_file for slot in self.problem.slots]

    def matches_name(self, name: object) -> bool:
        """Return whether `name` is this task's id, or the path of a directory that holds this task."""
        if name == self.task_id or not isinstance(name, str):
            return name == self.task_id
        try:
            return TaskFolder(Path(name, "tests")).id == self.task_id
        except InputError:
            return False

"""Pass rates. A grading whose `reward` is None is counted separately, and excluded from the rate."""

from dataclasses import dataclass

from django.db.models import Count, Q, QuerySet

from grading.models import Grading
from runs.models import Task


@dataclass(frozen=True)
class Rate:
    passed: int
    graded: int
    faults: int

    def __str__(self) -> str:
        return f"{self.passed / self.graded:.0%}" if self.graded else "no verdict"


def list_attempts(solver: str = "") -> QuerySet[Grading]:
    """The gradings of stored tasks that name a solver, or `solver` if given. Verifications are excluded."""
    gradings = Grading.objects.filter(task__isnull=False).exclude(solver="").exclude(origin=Grading.Origin.VERIFY)
    return gradings.filter(solver=solver) if solver else gradings


def _create_count_annotations(lookup_prefix: str = "") -> dict[str, Count]:
    """The fields of a `Rate`."""
    return {
        "passed": Count(f"{lookup_prefix}id", filter=Q(**{f"{lookup_prefix}reward": 1})),
        "graded": Count(f"{lookup_prefix}reward"),
        "faults": Count(f"{lookup_prefix}id", filter=Q(**{f"{lookup_prefix}reward__isnull": True})),
    }


def compute_solver_rates(gradings: QuerySet[Grading]) -> list[tuple[str, int, Rate]]:
    """Return (solver, task count, rate) for each solver in `gradings`."""
    rows = (
        gradings.order_by("solver")
        .values("solver")
        .annotate(tasks=Count("task", distinct=True), **_create_count_annotations())
    )
    return [
        (solver, task_count, Rate(*counts))
        for solver, task_count, *counts in rows.values_list("solver", "tasks", "passed", "graded", "faults")
    ]


def annotate_task_rates(tasks: QuerySet[Task], gradings: QuerySet[Grading]) -> QuerySet[Task]:
    """Return the `tasks` that have any of `gradings`, annotated with the fields of `Rate`."""
    return tasks.filter(gradings__in=gradings).annotate(**_create_count_annotations("gradings__"))

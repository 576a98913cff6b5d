"""Populates the database with copies of one task, and lists the pages whose cost depends on row counts."""

from uuid import uuid4

from django.contrib import admin
from django.db import transaction

from grading.models import Grading
from runs.curation import record_history
from runs.models import Build, Collection, Repository, Run, Slot, Stage, Tag, Task, Theorem
from runs.models.run import STAGES


def _copy_row(row, **changes):
    fields = {field.attname: getattr(row, field.attname) for field in row._meta.fields if field.name != "id"}
    return type(row)(**fields | changes)


@transaction.atomic
def populate_database(task, user, count):
    """Every table that a page lists grows by `count` rows or more; repositories, tags and runs by fewer."""
    prefix, slots = uuid4().hex[:8], list(task.slots.all())
    theorem, grading = task.build.theorems.first(), task.gradings.first()
    tasks = Task.objects.bulk_create(
        _copy_row(
            task,
            id=f"{prefix}-{n}",
            title=f"Generated.theorem_{n}",
            difficulty=Task.Difficulty.values[n % 4],
            screened=True,
            trivial="" if n % 4 else "by simp",
            leaked="" if n % 9 else "Generated.other states it",
            proof_lines=n % 70,
        )
        for n in range(count)
    )
    Slot.objects.bulk_create(
        _copy_row(slot, task_id=row.pk, full_name=f"{row.pk}.{slot.name}") for row in tasks for slot in slots
    )
    Theorem.objects.bulk_create(
        _copy_row(theorem, name=f"Generated.theorem_{n}", lines=n % 70, skipped="" if n % 11 else "proved_by_rfl")
        for n in range(count + count // 10)
    )
    Grading.objects.bulk_create(
        _copy_row(grading, task_id=row.pk, user_id=user.pk) for row in [*tasks, *[task] * count]
    )
    record_history(tasks, user.pk, "Set the review to draft.")
    for n in range(min(count, 40)):
        name = f"{prefix}/{n}"
        Build.objects.create(key=name.replace("/", ""), repository=Repository.objects.create(address=name, name=name))
        for model in (Tag, Collection):
            model.objects.create(name=name).tasks.add(*tasks[n::40])
        tasks[n].extensions.create(state="failed")
    result = {"theorem_count": count + 5, "task_count": count, "skip_counts": {"proved_by_rfl": 5}}
    runs = [
        Run.objects.create(kind="mine", name=prefix, state="done", owner=user, build=task.build, **result)
        for _ in range(min(count, 2000))
    ]
    Stage.objects.bulk_create(
        Stage(run=run, position=index, name=name, state="done") for run in runs for index, name in enumerate(STAGES)
    )
    Run.objects.filter(kind="mine").earliest("pk").tasks.add(*tasks)
    Collection.objects.earliest("pk").tasks.add(*tasks)


def list_page_paths(task):
    build, mining_runs = task.build, Run.objects.filter(kind="mine").order_by("pk")[:1]
    tabs = ("", "picture/", "extension/", "solvers/", "files/", "files/environment/Sorting/Contents.lean", "try/")
    return [
        *("/", "/?state=done&q=e", "/runs/new/", "/jobs/", "/account/", "/admin/", "/repositories/"),
        *(f"/runs/{run.pk}/" for run in (task.runs.earliest("pk"), *mining_runs)),
        *(f"/tasks/{query}" for query in ("", "?q=theorem_1", "?label=clean&difficulty=medium", "?page=600")),
        *(f"/tasks/{task.pk}/{tab}" for tab in tabs),
        f"/repositories/{build.repository_id}/",
        *(
            f"/repositories/versions/{build.key}/{suffix}"
            for suffix in ("", "?q=_1", "preview/?theorems=Sorting.sum_sort")
        ),
        *(f"/admin/{model._meta.app_label}/{model._meta.model_name}/" for model in _list_curated_models()),
        *(f"/admin/runs/task/{suffix}" for suffix in ("?q=theorem_1", "?label=trivial", "?o=6", f"{task.pk}/change/")),
        *(f"/admin/runs/task/?run={run.pk}" for run in mining_runs),
        *(f"/admin/runs/task/?collection={row.pk}" for row in Collection.objects.order_by("pk")[:1]),
    ]


def _list_curated_models():
    admin.autodiscover()
    return [model for model in admin.site._registry if model._meta.app_label != "auth"]

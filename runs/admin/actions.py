"""The bulk actions on tasks."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.html import format_html

from lean.errors import SmithError
from runs import curation
from runs.extension.start import get_or_create_extension
from runs.jobs.queue import enqueue_job
from runs.models import Collection, Tag, Task
from runs.models.task import TaskQuerySet
from runs.pipeline.reverification import start_reverification

# Limits on the selection size: each task costs a build or a paid model call.
MAX_REVERIFIED, MAX_EXTENDED = 500, 50


def format_task_count(count: int) -> str:
    return f"{count:,} task{pluralize(count)}"


def _get_user_id(request: HttpRequest) -> int:
    assert request.user.pk
    return request.user.pk


def _set_review(request: HttpRequest, tasks: QuerySet[Task], state: Task.Review) -> None:
    messages.success(
        request, f"Set {format_task_count(curation.set_review(tasks, state, _get_user_id(request)))} to {state}."
    )


def reject_if_over_limit(request: HttpRequest, tasks: QuerySet[Task], max_count: int) -> bool:
    if is_over_limit := tasks.count() > max_count:
        messages.error(request, f"Choose at most {format_task_count(max_count)} for this. Nothing was done.")
    return is_over_limit


@admin.action(description="Approve", permissions=["change"])
def approve_tasks(modeladmin: Any, request: HttpRequest, tasks: QuerySet[Task]) -> None:
    if unverified_count := tasks.filter(verified=False).count():
        messages.warning(
            request, f"Left out {format_task_count(unverified_count)}: only verified tasks can be approved."
        )
    _set_review(request, tasks, Task.Review.APPROVED)


@admin.action(description="Reject", permissions=["change"])
def reject_tasks(modeladmin: Any, request: HttpRequest, tasks: QuerySet[Task]) -> None:
    _set_review(request, tasks, Task.Review.REJECTED)


@admin.action(description="Reject those that are trivial, leaked or duplicates", permissions=["change"])
def reject_flagged(modeladmin: Any, request: HttpRequest, tasks: TaskQuerySet) -> None:
    _set_review(request, tasks.filter_flagged(), Task.Review.REJECTED)


@admin.action(description="Return to draft", permissions=["change"])
def return_to_draft(modeladmin: Any, request: HttpRequest, tasks: QuerySet[Task]) -> None:
    _set_review(request, tasks, Task.Review.DRAFT)


@admin.action(description="Re-verify", permissions=["change"])
def reverify_tasks(modeladmin: Any, request: HttpRequest, tasks: QuerySet[Task]) -> None:
    if not reject_if_over_limit(request, tasks, MAX_REVERIFIED) and (
        task_ids := list(tasks.values_list("pk", flat=True))
    ):
        job_url = reverse("job", args=[start_reverification(task_ids, _get_user_id(request)).job_id])
        messages.success(
            request,
            format_html(
                """Queued {}. Each outcome will be in the task's history. <a href="{}">Show the job</a>""",
                format_task_count(len(task_ids)),
                job_url,
            ),
        )


@admin.action(description="Generate synthetic extension", permissions=["change"])
def extend_tasks(modeladmin: Any, request: HttpRequest, tasks: QuerySet[Task]) -> None:
    if reject_if_over_limit(request, tasks, MAX_EXTENDED):
        return
    queued_tasks, error_messages = [], set()
    for task in tasks:
        try:
            enqueue_job(get_or_create_extension(task, request.user.pk))
            queued_tasks.append(task)
        except SmithError as error:
            error_messages.add(str(error))
    for error_message in sorted(error_messages):
        messages.error(request, error_message)
    if queued_tasks:
        curation.record_history(queued_tasks, _get_user_id(request), "Asked for a synthetic extension.")
        messages.success(
            request, f"Queued {format_task_count(len(queued_tasks))}. Each extension will be on its task's page."
        )


def _add_to_group(
    model: type[Collection] | type[Tag], request: HttpRequest, tasks: QuerySet[Task]
) -> HttpResponse | None:
    """Asks for a name, then adds the tasks to the collection or tag of that name, which may be new."""
    if name := request.POST.get("name", "").replace("\0", "").strip()[:100]:
        added_count = curation.add_to_group(tasks, model.objects.get_or_create(name=name)[0], _get_user_id(request))
        messages.success(request, f"Added {format_task_count(added_count)} to {name}.")
        return None
    context = {
        **admin.site.each_context(request),
        "title": f"Add {format_task_count(tasks.count())} to a {model._meta.verbose_name}",
        "names": model.objects.order_by("name").values_list("name", flat=True),
        "selection": [
            (key, value)
            for key in ("action", "select_across", "_selected_action")
            for value in request.POST.getlist(key)
        ],
    }
    return render(request, "admin/add_to.html", context)


@admin.action(description="Add to a collection…", permissions=["change"])
def add_to_collection(modeladmin: Any, request: HttpRequest, tasks: QuerySet[Task]) -> HttpResponse | None:
    return _add_to_group(Collection, request, tasks)


@admin.action(description="Add a tag…", permissions=["change"])
def add_tag(modeladmin: Any, request: HttpRequest, tasks: QuerySet[Task]) -> HttpResponse | None:
    return _add_to_group(Tag, request, tasks)

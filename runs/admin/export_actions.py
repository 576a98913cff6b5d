"""The bulk actions that send tasks elsewhere: exports, and Oddish."""

from collections import Counter
from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from lean.errors import InputError
from runs.admin.actions import format_task_count, reject_if_over_limit
from runs.exports.archive import start_export
from runs.models import Export, Task
from runs.models.task import TaskQuerySet
from runs.oddish.cli import get_unavailable_reason
from runs.oddish.plan import describe_consequences, plan_submission
from runs.oddish.tasks import enqueue_submission

MAX_SUBMITTED = 50


def _create_export_action(export_format: Export.Format) -> Any:
    @admin.action(description=f"Export as {export_format.label}", permissions=["change"])
    def export_tasks(modeladmin: Any, request: HttpRequest, selection: Any) -> HttpResponse | None:
        tasks, title = selection, ""
        if selection.model is not Task:
            tasks = Task.objects.filter(
                pk__in=selection.model.objects.filter(pk__in=[group.pk for group in selection]).values("tasks")
            )
            title = ", ".join(map(str, selection))
        try:
            export = start_export(tasks, export_format, title, request.user.pk)
        except InputError as error:
            messages.error(request, str(error))
            return None
        messages.success(request, f"{export} is queued. Reload this page for its download link.")
        return redirect("admin:runs_export_changelist")

    export_tasks.__name__ = f"export_{export_format.value}"
    return export_tasks


EXPORTS = [_create_export_action(export_format) for export_format in Export.Format]
"""For lists of tasks, of collections and of tags."""


@admin.action(description="Run on Oddish…", permissions=["change"])
def run_on_oddish(modeladmin: Any, request: HttpRequest, tasks: TaskQuerySet) -> HttpResponse | None:
    if reason := get_unavailable_reason():
        messages.error(request, reason)
    elif reject_if_over_limit(request, tasks, MAX_SUBMITTED):
        pass
    elif "confirmed" in request.POST:
        _submit_tasks(request, tasks)
    else:
        # The form lists task ids, so tasks that match the filters only after this request are not submitted.
        context = {
            "title": f"Run {format_task_count(tasks.count())} on Oddish",
            "tasks": tasks,
            "consequences": describe_consequences(),
        }
        return render(request, "admin/run_on_oddish.html", {**admin.site.each_context(request), **context})
    return None


def _submit_tasks(request: HttpRequest, tasks: TaskQuerySet) -> None:
    queued_count, error_messages = 0, Counter[str]()
    for task in tasks:
        try:
            enqueue_submission(plan_submission(task, owner_id=request.user.pk))
            queued_count += 1
        except InputError as error:
            error_messages[str(error)] += 1
    for error_message, count in sorted(error_messages.items()):
        messages.warning(request, f"Left out {format_task_count(count)}. {error_message}")
    if queued_count:
        messages.success(request, f"Queued {format_task_count(queued_count)}. Follow them under Submissions.")

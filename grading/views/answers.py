"""Try an answer: an editor for each slot, the verdict, and the task's past gradings."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from grading.core.pool import GraderBusyError
from grading.database import log_database_errors
from grading.lookups import get_task
from grading.models import Grading
from grading.service import Attribution, grade_for_request
from runs.models import Task

MAX_LISTED_GRADINGS = 15


def try_answer(request: HttpRequest, task_id: str) -> HttpResponse:
    task = get_task(task_id)
    slots, grading, error_message = list(task.slots.all()), None, ""
    answers = {slot.answer_file: request.POST.get(slot.answer_file, "").replace("\r\n", "\n") for slot in slots}
    if request.method == "POST":
        try:
            grading = grade_for_request(task, answers, Attribution(Grading.Origin.PAGE, user_id=request.user.pk))
        except GraderBusyError as error:  # handled here, so that the form keeps `answers`
            error_message = str(error)
    elif (grading_id := request.GET.get("grading", "")[:18]).isdecimal():
        # Another user's grading may contain a solution, so only staff can load it.
        visible_gradings = task.gradings.all() if request.user.is_staff else task.gradings.filter(user=request.user.pk)
        answers = (grading := get_object_or_404(visible_gradings, pk=grading_id)).answers
    reports = {report["answer_file"]: report for report in grading.report.get("slots", ())} if grading else {}
    context = {
        "task": task,
        "rows": [(slot, answers.get(slot.answer_file, ""), reports.get(slot.answer_file)) for slot in slots],
        "grading": grading,
        "proved_count": sum(report["reason"] == "proved" for report in reports.values()),
        "error_message": error_message,
        "past_gradings": _list_past_gradings(task),
    }
    template_name = "grading/try.html#update" if "HX-Request" in request.headers else "grading/try.html"
    return render(request, template_name, context, status=503 if error_message else 200)


def _list_past_gradings(task: Task) -> list[Grading]:
    with log_database_errors("list past gradings"):
        return list(
            task.gradings.select_related("user").defer("answers", "report").order_by("-pk")[:MAX_LISTED_GRADINGS]
        )
    return []

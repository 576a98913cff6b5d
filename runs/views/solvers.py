"""A task's pass rates, and its submission to Oddish."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from lean.errors import InputError
from runs.access import get_task, require_staff
from runs.oddish.plan import describe_consequences, get_blocking_reason, plan_submission
from runs.oddish.tasks import enqueue_submission
from runs.results.rates import compute_solver_rates, list_attempts


def show_solvers_panel(request: HttpRequest, task_id: str) -> HttpResponse:
    task = get_task(task_id)
    # Staff only: a submission's URL exposes the agent's answers.
    submissions = list(task.submissions.all()) if request.user.is_staff else []
    context = {
        "rates": compute_solver_rates(list_attempts().filter(task=task)),
        "submissions": submissions,
        "blocking_reason": get_blocking_reason(task),
    }
    return render(request, "solvers/panel.html", {"task": task, **context})


def run_on_oddish(request: HttpRequest, task_id: str) -> HttpResponse:
    require_staff(request)
    task = get_task(task_id)
    if request.method != "POST":
        context = {
            "consequences": describe_consequences(),
            "blocking_reason": get_blocking_reason(task),
            "submission_count": task.submissions.count(),
        }
        return render(request, "solvers/confirm.html", {"task": task, **context})
    if not (seen := request.POST.get("seen", "")[:9]).isdecimal():
        raise InputError("Nothing was submitted: the confirmation is missing.")
    if int(seen) == task.submissions.count():  # otherwise the form was already submitted
        enqueue_submission(plan_submission(task, again=True, seen=int(seen), owner_id=request.user.pk))
    return redirect(reverse("task", args=[task.pk], fragment="solvers"))

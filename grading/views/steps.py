"""Step through a slot: run tactics, see the goals, undo, and submit the finished proof for grading."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from grading.core.pool import GraderBusyError
from grading.core.verdict import format_verdict
from grading.lookups import get_task
from grading.models import Grading
from grading.service import Attribution, grade_for_request, require_compiled
from grading.views.sessions import get_session_pool
from lean.prover.server import ServerError
from runs.builds.store import load_problem
from runs.models import Task


def step_through_slot(request: HttpRequest, task_id: str, position: int) -> HttpResponse:
    task = get_task(task_id)
    slot = get_object_or_404(task.slots, position=position)
    steps = [text.replace("\r\n", "\n") for text in request.POST.getlist("step")]
    action, tactic = request.POST.get("action"), request.POST.get("tactic", "").replace("\r\n", "\n").rstrip()
    if action == "undo" and steps:
        *requested_steps, undone_step = steps
    else:
        requested_steps, undone_step = [*steps, tactic] if action == "step" and tactic else steps, ""
    template_name = "grading/steps.html#stepper" if "HX-Request" in request.headers else "grading/steps.html"
    context: dict[str, object] = {"task": task, "slot": slot, "steps": steps, "tactic": tactic}
    context |= {"progress": None, "error_message": ""}
    try:
        require_compiled(task)
        with get_session_pool().acquire_session(
            load_problem(task), slot.to_grader_slot(), settings.GRADE_WAIT
        ) as session:
            progress = session.replay_steps(requested_steps)
        if action == "submit" and progress.proof:
            grading = _submit_proof(request, task, slot.answer_file, progress.proof)
            if grading.pk:
                url = f"{reverse('try', args=[task.pk])}?grading={grading.pk}"
                return HttpResponseClientRedirect(url) if "HX-Request" in request.headers else redirect(url)
            context["error_message"] = (
                f"The grading could not be recorded. {grading.error_message or format_verdict(grading.report)}"
            )
    except (GraderBusyError, ServerError) as error:  # on a 4xx or 5xx status, htmx would replace the steps
        return render(request, template_name, {**context, "error_message": str(error)})
    failed_steps = "\n".join(requested_steps[len(progress.steps) :])
    context |= {"progress": progress, "steps": progress.steps, "tactic": failed_steps or undone_step}
    return render(request, template_name, context)


def _submit_proof(request: HttpRequest, task: Task, answer_file: str, proof: str) -> Grading:
    """The other slots keep the user's last answers, so a task can be solved one slot at a time."""
    last_grading = task.gradings.filter(user=request.user.pk, origin=Grading.Origin.PAGE).order_by("-pk").first()
    answers = {**(last_grading.answers if last_grading else {}), answer_file: proof}
    return grade_for_request(task, answers, Attribution(Grading.Origin.PAGE, user_id=request.user.pk))

"""The list of runs, and the run page with its cancel, retry and delete actions."""

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from runs.access import get_own_run, get_task, may_manage
from runs.jobs.queue import enqueue_job
from runs.models import Run
from runs.models.job import State
from runs.sources.examples import list_examples
from runs.views.charts import compute_skip_bars
from runs.views.common import get_page, render_list


def list_runs(request: HttpRequest) -> HttpResponse:
    choices = {"state": State.values, "kind": Run.Kind.values}
    runs = Run.objects.filter(**{name: request.GET[name] for name in choices if request.GET.get(name)})
    if word := request.GET.get("q", "").strip():
        runs = runs.filter(Q(name__icontains=word) | Q(options__theorems__icontains=word))
    context = {
        "page": get_page(request, runs.prefetch_related("stages").order_by("-pk")),
        "filters": [(name, values, request.GET.get(name)) for name, values in choices.items()],
        "examples": list_examples(),
    }
    return render_list(request, "runs/list.html", context)


def show_run(request: HttpRequest, run_id: int) -> HttpResponse:
    run = get_object_or_404(Run.objects.select_related("build__repository", "owner"), pk=run_id)
    context: dict[str, object] = {"run": run, "may_manage": may_manage(request, run), "task": None}
    if run.kind == Run.Kind.MINE:
        context["skips"] = compute_skip_bars(run.skip_counts or {})
        context["sample"] = run.tasks.select_related("build__repository").order_by("-proof_lines", "pk")[:8]
    elif run.state == State.DONE and (task_id := run.tasks.values_list("pk", flat=True).first()):
        context["task"] = get_task(task_id)
    return render(request, "runs/run.html", context)


def show_log_text(request: HttpRequest, run_id: int) -> HttpResponse:
    lines = get_object_or_404(Run, pk=run_id).events.values_list("stage", "text")
    return HttpResponse("".join(f"[{stage}] {text}\n" for stage, text in lines), "text/plain; charset=utf-8")


@require_POST
def cancel_run(request: HttpRequest, run_id: int) -> HttpResponse:
    get_own_run(request, run_id).cancel()
    return redirect("run", run_id)


@require_POST
def retry_run(request: HttpRequest, run_id: int) -> HttpResponse:
    if (run := get_own_run(request, run_id)).retry():
        enqueue_job(run)
    return redirect("run", run_id)


@require_POST
def delete_run(request: HttpRequest, run_id: int) -> HttpResponse:
    get_own_run(request, run_id).cancel_and_delete()
    messages.success(request, f"Run {run_id} and its log are deleted. Its tasks are kept.")
    return redirect("runs")

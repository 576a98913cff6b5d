"""Repositories: what each version yields, a search of its theorems, and the preview of a cut."""

from django.db.models import Count, Max, OuterRef, Q, Subquery
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from lean.cut.rewrite import Rewriter
from lean.errors import InputError
from runs.builds.store import load_cached_planner
from runs.models import Build, Repository, Slot, Task
from runs.models.options import ForgeOptions, MiningOptions
from runs.models.task import LABELS
from runs.pipeline.start import start_run_on_build
from runs.views.charts import compute_bars, compute_skip_bars
from runs.views.common import get_page, render_list
from runs.views.forms import parse_goals
from runs.views.graph_layout import build_plan_shapes, compute_layout

MAX_VERSIONS = 50


def _get_build(key: str) -> Build:
    return get_object_or_404(Build.objects.select_related("repository"), key=key)


def list_repositories(request: HttpRequest) -> HttpResponse:
    tasks = Task.objects.filter_verified().filter(build__repository=OuterRef("pk")).values("build__repository")
    repositories = Repository.objects.annotate(
        versions=Count("builds"),
        latest=Max("builds__created"),
        tasks=Subquery(tasks.annotate(n=Count("*")).values("n")),
    )
    page = get_page(request, repositories.filter(versions__gt=0).order_by("-latest", "pk"))
    return render(request, "repositories/list.html", {"page": page})


def show_repository(request: HttpRequest, repository_id: int) -> HttpResponse:
    builds = Build.objects.select_related("repository").filter(repository=repository_id).order_by("-probed", "-pk")
    if not (build := builds.filter(Q(key=key) if (key := request.GET.get("build")) else Q()).first()):
        raise Http404
    tasks = build.tasks.filter(verified=True)
    reasons = dict(build.theorems.values_list("skipped").annotate(count=Count("*")))
    theorem_count, eligible_count = sum(reasons.values()), reasons.pop("", 0)
    goals = Slot.objects.filter(task__build=build, task__verified=True, goal=True).values("module", "full_name")
    goal_count = min(goals.distinct().count(), eligible_count)
    counts = tasks.aggregate(
        all=Count("*"),
        **{
            f"is_{difficulty}": Count("difficulty", filter=Q(difficulty=difficulty))
            for difficulty in Task.Difficulty.values
        },
        **{f"has_{label}": Count("difficulty", filter=condition) for label, condition in LABELS.items()},
    )
    tasks_url, theorems_url = f"{reverse('tasks')}?build={build.key}", reverse("theorems", args=[build.key])
    context = {
        "build": build,
        "versions": builds[:MAX_VERSIONS],
        "theorem_count": theorem_count,
        "goal_count": goal_count,
        "task_count": counts["all"],
        "yield": compute_bars(
            {"tasks": goal_count, "skipped": theorem_count - eligible_count, "not_mined": eligible_count - goal_count}
        ),
        "skips": compute_skip_bars(reasons, lambda code: f"{theorems_url}?reason={code}"),
        "difficulty": compute_bars(
            {difficulty: counts[f"is_{difficulty}"] for difficulty in Task.Difficulty.values},
            lambda code: f"{tasks_url}&difficulty={code}",
        ),
        "labels": compute_bars(
            {label: counts[f"has_{label}"] for label in LABELS}, lambda code: f"{tasks_url}&label={code}"
        ),
    }
    return render(request, "repositories/repository.html", context)


def list_theorems(request: HttpRequest, key: str) -> HttpResponse:
    build, reason = _get_build(key), request.GET.get("reason")
    theorems = build.theorems.filter(Q(skipped=reason) if reason else Q())
    for word in request.GET.get("q", "").split()[:10]:
        theorems = theorems.filter(Q(name__icontains=word) | Q(module__icontains=word) | Q(doc__icontains=word))
    reasons = build.theorems.exclude(skipped="").values_list("skipped", flat=True).distinct().order_by("skipped")
    page = get_page(request, theorems.order_by("-lines", "pk"))
    context = {"build": build, "page": page, "filters": [("reason", reasons, reason)] if reasons else []}
    return render_list(request, "repositories/theorems.html", context)


def preview_cut(request: HttpRequest, key: str) -> HttpResponse:
    """Render the task that the `theorems` parameter would produce, without saving it."""
    build, names = _get_build(key), parse_goals(request.GET)
    if not names:
        raise InputError("Name a theorem to preview.")
    if (planner := load_cached_planner(build)) is None:
        raise InputError("This version's build is not on disk. Any run on it will rebuild it.")
    plan = planner.plan_cut([planner.find_theorem(name) for name in names])
    task, slots = Task.from_cut(build, plan, Rewriter(planner.outlines).build_cut(plan))
    context = {
        "build": build,
        "names": names,
        "task": task,
        "slots": slots,
        "layout": compute_layout(build_plan_shapes(plan)),
    }
    return render(request, "repositories/preview.html", context)


@require_POST
def start_build_run(request: HttpRequest, key: str) -> HttpResponse:
    options = (
        MiningOptions() if request.POST.get("action") == "mine" else ForgeOptions(tuple(parse_goals(request.POST)))
    )
    return redirect("run", start_run_on_build(_get_build(key), options, request.user.pk).pk)

"""Tasks: the list, one task with its dependency graph, its files and its downloads."""

from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from runs.access import get_task, require_staff
from runs.builds.store import load_cached_planner
from runs.extension.start import get_or_create_extension
from runs.jobs.queue import enqueue_job
from runs.llm.client import is_model_configured
from runs.models import Task
from runs.models.task import LABELS, TaskFilter
from runs.task_files.files import build_solver_files
from runs.views.common import get_page, render_list
from runs.views.graph_layout import build_task_shapes, compute_layout

MAX_SHOWN_BYTES = 1 << 20


def _parse_task_filter(query: QueryDict) -> TaskFilter:
    run_id = query.get("run", "")[:18]
    return TaskFilter(
        search=query.get("q", ""),
        review=query.get("review", ""),
        difficulty=query.get("difficulty", ""),
        label=query.get("label", ""),
        build_key=query.get("build", ""),
        collection_name=query.get("collection", ""),
        run_id=int(run_id) if run_id.isdecimal() else None,
    )


def list_tasks(request: HttpRequest) -> HttpResponse:
    choices = {"review": Task.Review.values, "difficulty": Task.Difficulty.values, "label": list(LABELS)}
    context = {
        "page": get_page(request, Task.objects.apply_filter(_parse_task_filter(request.GET)).select_for_listing()),
        "filters": [(name, values, request.GET.get(name)) for name, values in choices.items()],
        "scope": {name: request.GET[name] for name in ("run", "build", "collection") if request.GET.get(name)},
    }
    return render_list(request, "tasks/list.html", context)


def show_task(request: HttpRequest, task_id: str) -> HttpResponse:
    return render(request, "tasks/task.html", {"task": get_task(task_id)})


def show_cut_graph(request: HttpRequest, task_id: str) -> HttpResponse:
    """Loaded separately from the task page, because `load_cached_planner` is slow on a cache miss."""
    task = get_task(task_id)
    return render(
        request,
        "tasks/graph.html",
        {"layout": compute_layout(build_task_shapes(task, load_cached_planner(task.build)))},
    )


def show_extension_panel(request: HttpRequest, task_id: str) -> HttpResponse:
    """Staff only: an extension is a paid model call, and its proofs may reveal the solution."""
    require_staff(request)
    task = get_task(task_id)
    if request.method == "POST":
        enqueue_job(get_or_create_extension(task, request.user.pk))
    context = {"latest": task.extensions.order_by("pk").last(), "current": task.extensions.get_current()}
    return render(request, "tasks/extension.html", {"task": task, "has_model": is_model_configured(), **context})


def browse_files(request: HttpRequest, task_id: str, path: str = "instruction.md") -> HttpResponse:
    """`path` is only used as a key of `build_solver_files`, so path traversal is impossible."""
    task = get_task(task_id)
    files, path = build_solver_files(task), path.rstrip("/")
    directory = path.rpartition("/")[0] if path in files else path
    prefix = f"{directory}/" if directory else ""
    child_paths = (name.removeprefix(prefix).partition("/") for name in files if name.startswith(prefix))
    if not (entries := sorted({(not slash, name) for name, slash, _ in child_paths})):
        raise Http404
    cut_paths = [f"environment/{name}/" for name in task.edits]
    segments = path.split("/")
    context = {
        "task": task,
        "path": path,
        "parent": directory.rpartition("/")[0] or "instruction.md" if directory else "",
        "breadcrumbs": [(segment, "/".join(segments[: index + 1])) for index, segment in enumerate(segments)],
        "entries": [
            {
                "name": name,
                "path": prefix + name,
                "is_file": is_file,
                "has_slots": any(cut_path.startswith(f"{prefix}{name}/") for cut_path in cut_paths),
            }
            for is_file, name in entries
        ],
        **(
            _build_file_context(files[path].read())
            if path in files
            else {"notice": "Choose a file. A dot marks those with slots."}
        ),
    }
    return render(request, "tasks/files.html", context)


def _build_file_context(content: bytes) -> dict[str, str]:
    if len(content) > MAX_SHOWN_BYTES or b"\0" in content:
        return {"notice": "This file is too large to show, or is not text. The download holds it."}
    return {"text": content.decode(errors="replace")} if content else {"notice": "This file is empty."}

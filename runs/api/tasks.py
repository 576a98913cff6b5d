"""Tasks, their files and their extensions."""

from django.db.models import QuerySet
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router, Status
from ninja.pagination import paginate

from runs import access
from runs.access import get_task, require_staff
from runs.api.schemas import Pagination, TaskFilters, TaskOut, TaskSummaryOut
from runs.extension.start import get_or_create_extension
from runs.jobs.queue import enqueue_job
from runs.models import Extension, Task
from runs.models.extension import ExtensionJson
from runs.task_files.files import build_solver_files

router = Router()


def _describe_file_response(media_type: str) -> dict[str, object]:
    content = {media_type: {"schema": {"type": "string", "format": "binary"}}}
    return {"responses": {200: {"description": "OK", "content": content}}}


@router.get("/tasks", response=list[TaskSummaryOut])
@paginate(Pagination)
def list_tasks(request: HttpRequest, filters: Query[TaskFilters]) -> QuerySet[Task]:
    """Newest first."""
    return Task.objects.apply_filter(filters.to_task_filter()).select_for_listing()


@router.get("/tasks/{task_id}", response=TaskOut)
def retrieve_task(request: HttpRequest, task_id: str) -> Task:
    return get_task(task_id)


@router.get("/tasks/{task_id}/download", openapi_extra=_describe_file_response("application/zip"))
def download_task(request: HttpRequest, task_id: str, solution: bool = False) -> FileResponse:
    """The task directory as a zip. With `solution`, for staff, it holds the original proofs."""
    return access.download_task(request, task_id, solution)


@router.get("/tasks/{task_id}/files", response=list[str])
def list_files(request: HttpRequest, task_id: str) -> list[str]:
    """The paths of the files that a solver sees."""
    return sorted(build_solver_files(get_task(task_id)))


@router.get("/tasks/{task_id}/files/{path:path}", openapi_extra=_describe_file_response("text/plain"))
def read_file(request: HttpRequest, task_id: str, path: str) -> HttpResponse:
    if not (file := build_solver_files(get_task(task_id)).get(path)):
        raise Http404
    # Always text/plain: a repository's HTML must not be rendered under this site's origin.
    return HttpResponse(file.read(), "text/plain; charset=utf-8")


@router.post("/tasks/{task_id}/extend", response={202: ExtensionJson})
def extend_task(request: HttpRequest, task_id: str) -> Status[ExtensionJson]:
    """For staff. Have the model write two new linked theorems, then poll the extension until it has ended."""
    require_staff(request)
    return Status(202, enqueue_job(get_or_create_extension(get_task(task_id), request.user.pk)).to_json())


@router.get("/extensions/{int:extension_id}", response=ExtensionJson)
def get_extension(request: HttpRequest, extension_id: int) -> ExtensionJson:
    require_staff(request)
    return get_object_or_404(Extension, pk=extension_id).to_json()

"""Lookups, permission checks and downloads that the pages and the API share."""

import tempfile

from django.core.exceptions import PermissionDenied
from django.http import FileResponse, Http404, HttpRequest
from django.shortcuts import get_object_or_404

from runs.jobs.registry import Visibility, get_handler, load_job
from runs.models import Job, Run, Task
from runs.task_files.files import build_task_files, prefix_paths, write_zip


def require_staff(request: HttpRequest) -> None:
    if not request.user.is_staff:
        raise PermissionDenied("Solutions and curation need a staff account.")


def get_task(task_id: str) -> Task:
    return get_object_or_404(Task.objects.select_related("build__repository").prefetch_related("slots"), pk=task_id)


def may_view(job: Job, user_id: int | None, *, is_staff: bool) -> bool:
    visibility = get_handler(job.job_type).visibility
    return (
        is_staff or visibility is Visibility.EVERY_USER or (visibility is Visibility.OWNER and job.owner_id == user_id)
    )


def get_visible_job(request: HttpRequest, job_id: int) -> Job:
    if (job := load_job(job_id)) is None or not may_view(job, request.user.pk, is_staff=request.user.is_staff):
        raise Http404
    return job


def get_own_job(request: HttpRequest, job_id: int) -> Job:
    if not may_manage(request, job := get_visible_job(request, job_id)):
        raise PermissionDenied("Only staff and the job's owner may cancel it.")
    return job


def may_manage(request: HttpRequest, job: Job) -> bool:
    return request.user.is_staff or job.owner_id == request.user.pk


def get_own_run(request: HttpRequest, run_id: int) -> Run:
    if not may_manage(request, run := get_object_or_404(Run, pk=run_id)):
        raise PermissionDenied("Only staff and the run's owner may change it.")
    return run


def download_task(request: HttpRequest, task_id: str, solution: bool = False) -> FileResponse:
    if solution:
        require_staff(request)
    task = get_task(task_id)
    archive = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
    write_zip(prefix_paths(task.pk, build_task_files(task, solution=solution)), archive)
    archive.seek(0)
    return FileResponse(archive, as_attachment=True, filename=f"{task.pk}{'-complete' if solution else ''}.zip")

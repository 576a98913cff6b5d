"""Configuration, scans and runs."""

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Query, Router, Status
from ninja.pagination import paginate

from grading.core.answers import MAX_ANSWER_BYTES
from lean.errors import InputError
from runs.access import get_own_run
from runs.api.jobs import read_events
from runs.api.schemas import ConfigOut, EventsOut, Pagination, RunIn, RunOut, SourceIn
from runs.jobs.queue import enqueue_job
from runs.llm.client import is_model_configured
from runs.models import Run, Scan
from runs.models.job import State
from runs.models.options import ForgeOptions, MiningOptions
from runs.models.scan import ScanJson
from runs.pipeline.start import start_run
from runs.scan import start as scans
from runs.sources.examples import list_examples
from runs.sources.policy import parse_web_source

router = Router()


@router.get("/config", response=ConfigOut)
def get_config(request: HttpRequest) -> dict[str, object]:
    """What this server offers, and its limits."""
    return {
        "user": request.user.get_username(),
        "staff": request.user.is_staff,
        "model": settings.LLM_MODEL if is_model_configured() else None,
        "examples": list_examples(),
        "max_runs": settings.MAX_RUNS,
        "max_request_bytes": settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
        "max_answer_bytes": MAX_ANSWER_BYTES,
    }


@router.post("/scans", response={202: ScanJson})
def create_scan(request: HttpRequest, payload: SourceIn) -> Status[ScanJson]:
    """Look for ten theorems worth cutting, with no build. Poll the scan until its state is `done` or `failed`."""
    return Status(
        202,
        enqueue_job(
            scans.create_scan(parse_web_source(payload.source), payload.get_source_version(), request.user.pk)
        ).to_json(),
    )


@router.get("/scans/{int:scan_id}", response=ScanJson)
def get_scan(request: HttpRequest, scan_id: int) -> ScanJson:
    return get_object_or_404(Scan, pk=scan_id).to_json()


@router.get("/runs", response=list[RunOut])
@paginate(Pagination)
def list_runs(request: HttpRequest, state: State | None = None) -> QuerySet[Run]:
    """Newest first."""
    runs = Run.objects.prefetch_related("stages").order_by("-pk")
    return runs.filter(state=state) if state else runs


@router.post("/runs", response={201: RunOut})
def create_run(request: HttpRequest, payload: RunIn) -> Status[Run]:
    """Forge one task, or mine every task."""
    is_mining = payload.kind == Run.Kind.MINE
    if payload.theorems if is_mining else payload.filters:
        raise InputError("`theorems` goes with the kind `forge`, and `filters` with `mine`.")
    options = (payload.filters or MiningOptions()) if is_mining else ForgeOptions(tuple(payload.theorems))
    return Status(
        201, start_run(parse_web_source(payload.source), options, payload.get_source_version(), request.user.pk)
    )


@router.get("/runs/{int:run_id}", response=RunOut)
def get_run(request: HttpRequest, run_id: int) -> Run:
    return get_object_or_404(Run, pk=run_id)


@router.delete("/runs/{int:run_id}", response={204: None})
def delete_run(request: HttpRequest, run_id: int) -> None:
    """Stop the run and delete it with its log. Its tasks are kept."""
    get_own_run(request, run_id).cancel_and_delete()


@router.post("/runs/{int:run_id}/cancel", response=RunOut)
def cancel_run(request: HttpRequest, run_id: int) -> Run:
    (run := get_own_run(request, run_id)).cancel()
    return run


@router.post("/runs/{int:run_id}/retry", response=RunOut)
def retry_run(request: HttpRequest, run_id: int) -> Run:
    """Resume a failed or cancelled run at its first unfinished stage."""
    if not (run := get_own_run(request, run_id)).retry():
        raise InputError(f"Run {run_id} is {run.state}. Only a failed or cancelled run can be retried.")
    enqueue_job(run)
    return run


@router.get("/runs/{int:run_id}/events", response=EventsOut)
def list_events(request: HttpRequest, run_id: int, after: int = Query(0, ge=0)) -> dict[str, object]:  # type: ignore[type-arg]
    """The lines of the log that follow line `after`."""
    return read_events(get_object_or_404(Run, pk=run_id), after)

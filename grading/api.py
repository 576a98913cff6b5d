"""The API's endpoints for grading: one answer at once, or a batch through the workers."""

from typing import Annotated, TypedDict

from django.db.models import F, Q, Sum
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from ninja import Field, Query, Router, Status
from pydantic import BaseModel, ConfigDict

from grading.batches import chunks
from grading.core.pool import GraderBusyError
from grading.core.verdict import VerdictJson
from grading.lookups import get_task
from grading.models import Batch, Chunk, Grading, GradingErrorJson
from grading.service import Attribution, grade_for_request
from runs.jobs.queue import enqueue_job
from runs.models.job import UNFINISHED

MAX_BATCH_ENTRIES = 100_000
MAX_PENDING_ENTRIES = 1_000_000
MAX_CHUNKS_PER_RESPONSE = 20

Name = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]

router = Router(tags=["grading"])


class AnswersIn(BaseModel):
    model_config = ConfigDict(extra="forbid")

    answers: dict[str, str] = Field(
        description="By answer file: X.lean or answers/X.lean.", examples=[{"Sorting.sum_sort.lean": "by simp"}]
    )


class GradeIn(AnswersIn):
    solver: Name = Field("", description="Who wrote the answers, for the record.")


class EntryIn(AnswersIn):
    task: Name


class BatchIn(BaseModel):
    model_config = ConfigDict(extra="forbid")

    entries: list[EntryIn] = Field(min_length=1, max_length=MAX_BATCH_ENTRIES)
    solver: Name = ""


class BatchCreatedJson(TypedDict):
    id: int
    job: int
    size: int


class BatchJson(BatchCreatedJson):
    state: str
    error: str
    graded: int
    verdicts: list[VerdictJson | GradingErrorJson]
    cursor: int
    finished: bool


# This view and `get_batch` return a JsonResponse, so that ninja does not validate each verdict again.
@router.post("/tasks/{task_id}/grade", response=VerdictJson)
def grade_task(request: HttpRequest, task_id: str, payload: GradeIn) -> HttpResponse:
    """The verdict, with `reward` and `share`. 503 means busy, and 500 that it could not grade: neither is reward 0."""
    grading = grade_for_request(
        get_task(task_id), payload.answers, Attribution(Grading.Origin.API, payload.solver, request.user.pk)
    )
    if grading.reward is None:
        return JsonResponse({"detail": f"Could not grade. {grading.error_message}"}, status=500)
    return JsonResponse(grading.report)


@router.post("/batches", response={202: BatchCreatedJson})
def create_batch(request: HttpRequest, payload: BatchIn) -> Status[BatchCreatedJson]:
    """Have the workers grade many answers, to any tasks. Keep a task's entries together: they then grade faster."""
    pending_count = Chunk.objects.filter(done=False, batch__state__in=UNFINISHED).aggregate(
        size=Sum("size", default=0)
    )["size"]
    if pending_count + len(payload.entries) > MAX_PENDING_ENTRIES:
        raise GraderBusyError(f"The grader is busy: {pending_count} answers are waiting already.")
    batch = chunks.create_batch(
        [(entry.task, entry.answers) for entry in payload.entries], payload.solver, request.user.pk
    )
    enqueue_job(batch)
    return Status(202, BatchCreatedJson(id=batch.pk, job=batch.job_id, size=batch.size))


def _get_batch(request: HttpRequest, batch_id: int) -> Batch:
    return get_object_or_404(Batch, Q() if request.user.is_staff else Q(owner=request.user), pk=batch_id)


@router.get("/batches/{int:batch_id}", response=BatchJson)
def get_batch(request: HttpRequest, batch_id: int, after: int = Query(0, ge=0)) -> HttpResponse:  # type: ignore[type-arg]
    """The verdicts that follow the first `after`, in order. Send `cursor` as `after` until `finished`."""
    batch, verdicts = _get_batch(request, batch_id), []
    remaining_chunks = (
        batch.chunks.alias(stop=F("start") + F("size")).filter(stop__gt=after).defer("entries").order_by("start")
    )
    for chunk in remaining_chunks[:MAX_CHUNKS_PER_RESPONSE]:
        if not chunk.done:
            break
        verdicts += chunk.verdicts[max(after - chunk.start, 0) :]
    cursor = after + len(verdicts)
    finished = cursor >= batch.size or (batch.finished and not verdicts)  # a failed or cancelled batch ends early
    return JsonResponse(
        BatchJson(
            id=batch.pk,
            job=batch.job_id,
            size=batch.size,
            state=batch.state,
            error=batch.error,
            graded=batch.count_graded(),
            verdicts=verdicts,
            cursor=cursor,
            finished=finished,
        )
    )


@router.delete("/batches/{int:batch_id}", response={204: None})
def delete_batch(request: HttpRequest, batch_id: int) -> None:
    """Drop what is not graded yet. The gradings so far stay on record."""
    _get_batch(request, batch_id).cancel_and_delete()

"""Any job, by the `job` field of a run, scan, extension or batch."""

from django.http import HttpRequest
from ninja import Query, Router

from runs.access import get_own_job, get_visible_job
from runs.api.schemas import EventsOut, JobOut
from runs.models import Job

MAX_EVENTS_PER_RESPONSE = 5000

router = Router()


@router.get("/jobs/{int:job_id}", response=JobOut)
def get_job(request: HttpRequest, job_id: int) -> Job:
    return get_visible_job(request, job_id)


@router.post("/jobs/{int:job_id}/cancel", response=JobOut)
def cancel_job(request: HttpRequest, job_id: int) -> Job:
    """For staff and the job's owner."""
    (job := get_own_job(request, job_id)).cancel()
    return job


@router.get("/jobs/{int:job_id}/events", response=EventsOut)
def list_job_events(request: HttpRequest, job_id: int, after: int = Query(0, ge=0)) -> dict[str, object]:  # type: ignore[type-arg]
    """The lines of the log that follow line `after`."""
    return read_events(get_visible_job(request, job_id), after)


def read_events(job: Job, after: int) -> dict[str, object]:
    events = list(job.events.filter(number__gt=after)[:MAX_EVENTS_PER_RESPONSE])
    finished = job.finished and len(events) < MAX_EVENTS_PER_RESPONSE
    return {"events": events, "cursor": events[-1].number if events else after, "finished": finished}

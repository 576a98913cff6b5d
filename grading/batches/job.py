"""Executes a batch as a job. The worker that holds the job's lock and any assisting workers claim its chunks."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Semaphore

from grading.batches.chunks import claim_chunk, grade_chunk
from grading.models import Batch
from lean.context import NULL_CONTEXT, ExecutionContext
from runs.jobs.registry import JobHandler, Visibility
from runs.models.job import State

POLL_SECONDS = 0.05
# Two chunks saturate a process's grader pool. More would only take huey threads from other jobs.
_grading_threads = Semaphore(2)


class BatchHandler(JobHandler[Batch]):
    model, visibility, assist_delay_seconds = Batch, Visibility.OWNER, 0.5

    @contextmanager
    def admit_job(self, job: Batch) -> Iterator[bool]:
        acquired = _grading_threads.acquire(blocking=False)
        try:
            yield acquired
        finally:
            if acquired:
                _grading_threads.release()

    def run_step(self, job: Batch, context: ExecutionContext) -> bool:
        while (graded_count := job.count_graded()) < job.size:
            context.raise_if_cancelled()
            context.progress("Grading", graded_count, job.size)
            if not _grade_next_chunk(job, context):
                time.sleep(POLL_SECONDS)  # assisting workers hold the remaining chunks
            elif job.failed_attempt_count:
                job.update_fields(failed_attempt_count=0)
        context.log(f"Graded {job.size} entries")
        return True

    def needs_assistance(self, job: Batch) -> bool:
        return job.chunks.filter(done=False)[1:].exists()

    def assist_step(self, job: Batch) -> None:
        active_job = job.select_job_row().filter(state=State.RUNNING, cancelling=False)
        with self.admit_job(job) as is_admitted:
            while is_admitted and active_job.exists() and _grade_next_chunk(job, NULL_CONTEXT):
                pass


def _grade_next_chunk(batch: Batch, context: ExecutionContext) -> bool:
    """Claim and grade one chunk of `batch`. Return False if no chunk could be claimed."""
    with claim_chunk(batch) as chunk:
        if chunk:
            grade_chunk(chunk, context)
        return chunk is not None

"""Executes a run as a job with one step for each stage, and at most `MAX_RUNS` runs at a time."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from lean.context import ExecutionContext
from lean.host import acquire_lock
from runs.jobs.registry import JobHandler, Visibility
from runs.models import Run
from runs.models.job import UNFINISHED, State

type StageFunction = Callable[[Run, ExecutionContext], None]


class RunHandler(JobHandler[Run]):
    model, visibility = Run, Visibility.EVERY_USER
    stages: Mapping[str, StageFunction]
    """By the stored `Stage.name`."""

    def get_step_name(self, job: Run) -> str:
        return job.next_stage or job.job_type

    def admit_job(self, job: Run) -> AbstractContextManager[bool]:
        return nullcontext(job.state == State.RUNNING or _acquire_run_slot(job))

    def run_step(self, job: Run, context: ExecutionContext) -> bool:
        remaining_stages = job.stages.exclude(state=State.DONE)
        if stage := remaining_stages.first():
            stage_row = job.stages.filter(pk=stage.pk)
            stage_row.update(state=State.RUNNING, started=timezone.now(), finished=None)
            context.progress(stage.name.capitalize(), 0, 0)
            self.run_stage(job, stage.name, context)
            stage_row.update(state=State.DONE, finished=timezone.now())
        return not remaining_stages.exists()

    def run_stage(self, run: Run, stage_name: str, context: ExecutionContext) -> None:
        self.stages[stage_name](run, context)


def _acquire_run_slot(run: Run) -> bool:
    with acquire_lock(Path(settings.DATA_DIR, "runs", "admission")):
        others = Run.objects.filter(state__in=UNFINISHED).exclude(pk=run.pk)
        preceding = (other for other in others if other.state == State.RUNNING or other.pk < run.pk)
        if sum(other.has_active_worker() for other in preceding) < settings.MAX_RUNS:
            run.update_fields(state=State.RUNNING)
    return run.state == State.RUNNING

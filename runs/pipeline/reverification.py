"""Verifies tasks again for a curator. Each task is one step, so a kill repeats at most one build."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from django.db import transaction

from lean.context import ExecutionContext
from lean.errors import CancelledError, SmithError
from runs.curation import record_history
from runs.jobs.queue import enqueue_job
from runs.jobs.registry import JobHandler
from runs.models import Job, Task
from runs.pipeline.verification import VerificationError, verify_task


@dataclass(frozen=True)
class _Arguments:
    task_ids: Sequence[str]
    completed_count: int = 0


def start_reverification(task_ids: Sequence[str], owner_id: int) -> Job:
    """`task_ids` must not be empty."""
    return enqueue_job(
        Job.objects.create(job_type="reverification", arguments=asdict(_Arguments(task_ids)), owner_id=owner_id)
    )


class ReverificationHandler(JobHandler[Job]):
    model = Job

    def run_step(self, job: Job, context: ExecutionContext) -> bool:
        arguments = _Arguments(**job.arguments)
        index, task_count = arguments.completed_count, len(arguments.task_ids)
        context.progress("Verifying", index, task_count)
        tasks = Task.objects.filter(pk__in=arguments.task_ids[index : index + 1])
        outcomes = {task: _reverify_task(task, context).replace("\0", "") for task in tasks}
        with transaction.atomic():  # so that each outcome is in the history exactly once
            for task, outcome in outcomes.items():
                context.log(f"{task.pk}: {outcome}")
                if job.owner_id:
                    record_history([task], job.owner_id, outcome)
            job.update_fields(arguments=asdict(replace(arguments, completed_count=index + 1)))
        return index + 1 >= task_count


def _reverify_task(task: Task, context: ExecutionContext) -> str:
    try:
        verify_task(task, ExecutionContext(log=context.log, is_cancelled=context.is_cancelled))
    except CancelledError:
        raise
    except VerificationError as error:
        return f"No longer verified. {error}"
    except (SmithError, OSError) as error:
        return f"Could not be verified again, and is unchanged. {error}"
    return "Verified again."

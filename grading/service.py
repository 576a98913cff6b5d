"""Creates and records every `Grading`, for the commands, batches, API, pages, library, verification and imports."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from django.conf import settings

from grading.core.answers import MAX_ANSWER_BYTES, Answers, normalize_answers
from grading.core.pool import GraderBusyError, Pool
from grading.core.verdict import VerdictJson
from grading.database import log_database_errors
from grading.models import Grading
from grading.targets import Target, get_shared_pool
from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import CancelledError, InputError, SmithError
from runs.builds.store import load_compiled
from runs.builds.tasks import rebuild_package
from runs.models import Task

MAX_NAME_LENGTH = 200


@dataclass(frozen=True)
class Attribution:
    """The interface, solver and user that a grading is recorded under."""

    origin: Grading.Origin
    solver: str = ""
    user_id: int | None = None


@dataclass(frozen=True)
class HarnessResult:
    """The result of one Harbor or Oddish trial."""

    trial_key: str
    solver: str
    reward: int | None
    error: str
    details: Mapping[str, object]
    """Stored as `Grading.harness`."""


def grade_answers(
    target: Target,
    answers: Answers,
    attribution: Attribution,
    context: ExecutionContext = NULL_CONTEXT,
    *,
    queue_timeout: float | None = None,
    pool: Pool | None = None,
) -> Grading:
    """Grade `answers` on `target`, and return an unsaved `Grading` with a verdict or an error. Makes no database query.

    Raises InputError if `normalize_answers` rejects `answers`, and GraderBusyError after `queue_timeout`.
    """
    answers = normalize_answers(answers, target.answer_files)
    grading = _create_grading(attribution)
    grading.answers = {name: text[:MAX_ANSWER_BYTES] for name, text in answers.items() if isinstance(text, str)}
    if target.stored:
        grading.task_id = target.task_id
    else:
        grading.task_name = str(target.task_id)[:MAX_NAME_LENGTH]
    try:
        grading.report = (
            (pool or get_shared_pool()).grade_answers(target.problem, answers, context, queue_timeout).to_json()
        )
    except GraderBusyError, CancelledError:
        raise
    except (SmithError, OSError) as error:
        grading.error_message = str(error)
    return grading.normalize_fields()


def create_error_grading(error_message: str, attribution: Attribution, task_name: str = "") -> Grading:
    """Return an unsaved `Grading` with `error_message`, for a batch entry that was rejected before grading."""
    grading = _create_grading(attribution)
    grading.task_name, grading.error_message = task_name, error_message
    return grading.normalize_fields()


def grade_for_request(task: Task, answers: Answers, attribution: Attribution) -> Grading:
    """Grade and record `answers` synchronously, for an HTTP request. The result has no `pk` if recording failed."""
    if not task.verified:
        raise InputError(f"Task {task.pk} is not verified, so it cannot be graded.")
    require_compiled(task)
    grading = grade_answers(Target.from_task(task), answers, attribution, queue_timeout=settings.GRADE_WAIT)
    record_gradings(grading)
    return grading


def require_compiled(task: Task) -> None:
    """If the task's build is missing, queue a rebuild and raise GraderBusyError: a request must not wait."""
    if not load_compiled(task.build):
        rebuild_package(task.build_id)
        raise GraderBusyError("The task's repository is being rebuilt. Retry after the build finishes.")


def record_gradings(*gradings: Grading) -> None:
    """Like `insert_gradings`, but a database failure is only logged, so that the caller still gets its verdicts."""
    with log_database_errors(f"record {len(gradings)} grading(s)"):
        insert_gradings(gradings)


def insert_gradings(gradings: Iterable[Grading]) -> None:
    """Insert `gradings`, and propagate database errors, so that the calling job retries its step."""
    Grading.objects.bulk_create(gradings)


def record_verification(task: Task, answers_name: str, report: VerdictJson) -> None:
    """Record the `report` that the task's shipped grader produced for its directory `answers_name`."""
    grading = _create_grading(Attribution(Grading.Origin.VERIFY, answers_name))
    grading.task, grading.report = task, report
    insert_gradings([grading.normalize_fields()])


def record_trial(task: Task, result: HarnessResult, regrading: Grading | None) -> Grading:
    """Insert or update the trial's grading. The verdict of `regrading` overrides the harness's reward."""
    values: dict[str, object] = {
        "origin": Grading.Origin.IMPORT,
        "solver": result.solver,
        "harness": dict(result.details),
        "reward": result.reward,
        "error_message": result.error,
    }
    if regrading:
        values |= {
            "answers": regrading.answers,
            "report": regrading.report,
            "reward": regrading.reward,
            "error_message": "",
        }
    return task.gradings.update_or_create(trial=result.trial_key, defaults=values)[0]


def _create_grading(attribution: Attribution) -> Grading:
    return Grading(origin=attribution.origin, solver=attribution.solver[:MAX_NAME_LENGTH], user_id=attribution.user_id)

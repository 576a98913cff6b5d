"""Stores trials as gradings. A trial with `answers` is regraded, and that verdict overrides the harness's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from grading.core.answers import read_answers
from grading.core.module_grader import Problem
from grading.core.pool import Pool
from grading.models import Grading
from grading.service import Attribution, HarnessResult, grade_answers, record_trial
from grading.targets import Target
from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import CancelledError, InfrastructureError, SmithError
from runs.builds.store import load_problem
from runs.models import Task
from runs.results.trials import Trial

MAX_ERROR_LENGTH = 2000


@dataclass
class ImportSummary:
    passed: int = 0
    failed: int = 0
    faults: int = 0
    regraded: int = 0
    overturned: int = 0
    """The number of regraded trials whose reward differs from the harness's."""
    known: int = 0
    """The number of trials that were already stored."""
    unfinished: int = 0
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Entry:
    task: Task
    key: str
    trial: Trial
    is_stored: bool
    problem: Problem | None
    """None unless the trial must be regraded."""


def record_trials(
    trials: Iterable[Trial | str], context: ExecutionContext = NULL_CONTEXT, *, regrade: bool = True
) -> ImportSummary:
    """Idempotent: a trial is stored once, and regraded later if that was not possible the first time."""
    summary, trials_by_task = ImportSummary(), defaultdict[str, dict[str, Trial]](dict)
    for trial in trials:
        if isinstance(trial, str):
            summary.problems.append(trial)
        elif trial.finished:
            trials_by_task[_sanitize_name(trial.task_id)][_sanitize_name(trial.key)] = trial
        else:
            summary.unfinished += 1
    tasks = Task.objects.select_related("build").in_bulk(trials_by_task)
    summary.problems += [
        f"Task {pk} is not stored here. Forge or mine it first." for pk in trials_by_task if pk not in tasks
    ]
    entries = [
        entry
        for task in tasks.values()
        for entry in _create_entries(task, trials_by_task[task.pk], regrade, summary, context)
    ]
    with Pool() as pool:
        problems = [entry.problem for entry in entries]
        verdicts = pool.map_by_module(lambda index: _regrade_trial(entries[index], pool, summary, context), problems)
        for completed_count, (index, regrading) in enumerate(verdicts):
            context.raise_if_cancelled()
            context.progress("Importing", completed_count, len(entries))
            _record_entry(entries[index], regrading, summary)
    summary.problems = list(dict.fromkeys(summary.problems))
    return summary


def _create_entries(
    task: Task, trials: dict[str, Trial], regrade: bool, summary: ImportSummary, context: ExecutionContext
) -> list[_Entry]:
    verdicts = dict(task.gradings.exclude(trial="").values_list("trial", "report__reward"))
    pending_keys = {key for key, trial in trials.items() if regrade and trial.answers and verdicts.get(key) is None}
    problem = None
    with _report_regrading_errors(task, summary):
        problem = load_problem(task, context) if pending_keys else None
    return [
        _Entry(task, key, trial, key in verdicts, problem if key in pending_keys else None)
        for key, trial in trials.items()
    ]


def _regrade_trial(entry: _Entry, pool: Pool, summary: ImportSummary, context: ExecutionContext) -> Grading | None:
    """None if the trial needs no regrading, or if the grader gave no verdict."""
    if entry.problem and entry.trial.answers:
        with _report_regrading_errors(entry.task, summary):
            target = Target(entry.problem, entry.task.pk, stored=True)
            answers = read_answers(entry.trial.answers, entry.problem.slots)
            grading = grade_answers(target, answers, Attribution(Grading.Origin.IMPORT), context, pool=pool)
            if grading.reward is None:
                raise InfrastructureError(grading.error_message)
            return grading
    return None


@contextmanager
def _report_regrading_errors(task: Task, summary: ImportSummary) -> Iterator[None]:
    try:
        yield
    except CancelledError:
        raise
    except (SmithError, OSError) as error:
        summary.problems.append(f"Could not regrade {task.pk}, so the harness's result stands. {error}")


def _record_entry(entry: _Entry, regrading: Grading | None, summary: ImportSummary) -> None:
    if entry.is_stored and not regrading:
        summary.known += 1
        return
    trial = entry.trial
    details = {"agent": _sanitize_name(trial.agent), "reward": trial.reward, **trial.usage}
    result = HarnessResult(
        entry.key,
        _sanitize_name(trial.model or trial.agent),
        trial.reward,
        trial.error_message[:MAX_ERROR_LENGTH],
        details,
    )
    grading = record_trial(entry.task, result, regrading)
    summary.passed += grading.reward == 1
    summary.failed += grading.reward == 0
    summary.faults += grading.reward is None
    summary.regraded += bool(regrading)
    summary.overturned += trial.reward not in (None, grading.reward)


def _sanitize_name(text: str) -> str:
    """Remove unprintable characters from `text`, and truncate it to the column's 200 characters."""
    return "".join(filter(str.isprintable, text))[:200]

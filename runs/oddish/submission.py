"""The state machine of a `Submission`. Each step runs under the lock at `Submission.lock_path`."""

from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import CancelledError, SmithError
from lean.host import remove_tree, try_lock
from runs.exports.harbor import HarborOptions, build_harbor_files
from runs.exports.items import StoredItem
from runs.models import Submission
from runs.oddish import cli
from runs.results.record import record_trials
from runs.results.trials import Trial, read_trials
from runs.task_files.files import populate_directory

State = Submission.State
RESULT_TIMEOUT = timedelta(days=7)
OUTCOME_UNKNOWN_NOTE = "The trial may be running: look for {name} at Oddish before you submit again."
NO_PUBLIC_URL_NOTE = (
    "The trial is queued, but Oddish gave no public link. Submitting again would only start a second trial."
)


def run_submission_step(submission: Submission, context: ExecutionContext = NULL_CONTEXT) -> None:
    """Run the next step of `submission`, unless another process holds its lock."""
    temp_directory = submission.lock_path
    with try_lock(temp_directory) as acquired:
        submission.refresh_from_db()
        if not (acquired and submission.active):
            return
        remove_tree(temp_directory)
        temp_directory.mkdir()
        try:
            if submission.state == State.QUEUED:
                _send_submission(submission, temp_directory / submission.name, context)
            elif submission.state == State.SENDING:  # the lock was released, so the sending process has exited
                _mark_outcome_unknown(submission, "Sending was interrupted.")
            else:
                _poll_submission(submission, temp_directory / "pulled", context)
        finally:
            remove_tree(temp_directory)


def _send_submission(submission: Submission, directory: Path, context: ExecutionContext) -> None:
    options = HarborOptions(agent_timeout=settings.ODDISH_TIMEOUT, allow_unconfined=True)
    try:
        populate_directory(build_harbor_files(StoredItem(submission.task, solution=False), options), directory)
    except (SmithError, OSError) as error:
        submission.transition_state(State.FAILED, note=f"The task could not be exported. {error}")
        return
    if not submission.transition_state(State.SENDING):
        return
    try:
        submit_result = cli.submit_task(directory, submission.agent, submission.model, context)
    except (cli.OutcomeUnknownError, CancelledError) as error:
        _mark_outcome_unknown(submission, str(error))
    except SmithError as error:
        submission.transition_state(State.FAILED, note=str(error))
    else:
        submission.transition_state(
            State.RUNNING, note="" if submit_result.public_url else NO_PUBLIC_URL_NOTE, **vars(submit_result)
        )


def _poll_submission(submission: Submission, directory: Path, context: ExecutionContext) -> None:
    try:
        trials = _pull_trials(submission, directory, context, files=False)
        if trials and all(trial.finished for trial in trials):
            _record_result(submission, _pull_trials(submission, directory, context, files=True), context)
            return
        note = "" if submission.public_url else NO_PUBLIC_URL_NOTE
    except (SmithError, OSError) as error:
        note = f"{error} The request will be retried."
    if timezone.now() - submission.created > RESULT_TIMEOUT:
        _mark_outcome_unknown(submission, f"Oddish gave no result in {RESULT_TIMEOUT.days} days.")
    else:
        submission.transition_state(State.RUNNING, note=note)


def _pull_trials(submission: Submission, directory: Path, context: ExecutionContext, *, files: bool) -> list[Trial]:
    cli.pull_results(submission.remote_id, directory, context, files=files)
    results = list(read_trials(directory))
    if error_messages := [result for result in results if isinstance(result, str)]:
        raise SmithError(error_messages[0].replace(f"{directory}/", "Oddish's "))
    return [result for result in results if isinstance(result, Trial)]


def _record_result(submission: Submission, trials: list[Trial], context: ExecutionContext) -> None:
    """Store all `trials`. `submission` gets the reward of the first; the others were added at Oddish."""
    problems = record_trials(trials, context).problems
    if not (grading := submission.task.gradings.filter(trial__in=[trial.key for trial in trials[:1]]).first()):
        raise SmithError(" ".join(["Oddish's trial could not be stored.", *problems]))
    submission.transition_state(
        State.DONE, reward=grading.reward, note=" ".join([grading.error_message, *problems]).strip()
    )


def _mark_outcome_unknown(submission: Submission, reason: str) -> None:
    submission.transition_state(State.UNKNOWN, note=f"{reason} {OUTCOME_UNKNOWN_NOTE.format(name=submission.name)}")

import io
import json
from datetime import timedelta

import pytest
from django.utils import timezone

from lean.errors import InfrastructureError, InputError
from lean.host import try_lock
from runs.models import Submission, Task
from runs.oddish.plan import plan_submission
from runs.oddish.submission import run_submission_step
from runs.tasks import recover_work
from tests.runs.exports.conftest import CORRECT_ANSWERS
from tests.runs.exports.jobs import build_harbor_result, build_oddish_task_json
from tests.runs.exports.package import find_files_containing
from tests.support.cli import read_files


@pytest.fixture
def running_submission(first_task, oddish):
    run_submission_step(submission := plan_submission(first_task))
    return submission


def build_pull_files(submission, **row):
    return {"tasks/remote/task.json": build_oddish_task_json(submission.name, row)}


def backdate_submissions(**age):
    Submission.objects.update(created=timezone.now() - timedelta(**age), touched=timezone.now() - timedelta(**age))


def test_oddish_receives_no_solution_and_only_its_own_api_key(run_json_command, first_task, oddish, monkeypatch):
    monkeypatch.setenv("THEOREMSMITH_API_KEY", "the model's key")
    result = run_json_command("submit", first_task.pk, "--yes")
    assert (result["state"], result["remote_id"], result["public_url"]) == ("running", "remote", "http://dash/share")
    (call,) = oddish.get_calls("run")
    assert " ".join(call["argv"][2:]) == "-a claude-code -m fireworks/minimax-m3 --publish --background --json"
    expected_env = {"ODDISH_API_KEY": "ok_secret", "ODDISH_API_URL": "http://127.0.0.1:9", "HARBOR_TELEMETRY": "0"}
    assert expected_env.items() <= call["env"].items() and "THEOREMSMITH_API_KEY" not in call["env"]
    uploaded_files = read_files(oddish.home / "uploaded")
    assert "task.toml" in uploaded_files and find_files_containing("hush_first", uploaded_files) == []


@pytest.mark.parametrize(
    ("stdin_text", "is_tty", "expected_run_count"), [("y\n", True, 1), ("\n", True, 0), ("y\n", False, 0)]
)
def test_the_command_requires_confirmation(
    run_json_command, first_task, oddish, monkeypatch, capsys, stdin_text, is_tty, expected_run_count
):
    (stdin := io.StringIO(stdin_text)).isatty = lambda: is_tty
    monkeypatch.setattr("sys.stdin", stdin)
    if expected_run_count:
        run_json_command("submit", first_task.pk)
    else:
        with pytest.raises(InputError, match="Nothing was submitted"):
            run_json_command("submit", first_task.pk)
        assert "Anyone will be able to read" in capsys.readouterr().err
    assert len(oddish.get_calls("run")) == first_task.submissions.count() == expected_run_count


@pytest.mark.parametrize(
    ("setting_overrides", "task_fields", "expected_error"),
    [
        ({"ODDISH_BIN": "absent-program"}, {}, "was not found"),
        ({"ODDISH_API_KEY": ""}, {}, "ODDISH_API_KEY is not set"),
        ({}, {"verified": False}, "Only a verified task"),
        ({}, {"review": "rejected"}, "A rejected task"),
    ],
)
def test_the_blocking_reason_is_reported(
    run_json_command, first_task, oddish, settings, setting_overrides, task_fields, expected_error
):
    for name, value in setting_overrides.items():
        setattr(settings, name, value)
    Task.objects.update(**task_fields)
    with pytest.raises(InputError, match=expected_error):
        run_json_command("submit", first_task.pk, "--yes")
    assert not first_task.submissions.exists()


@pytest.mark.parametrize(
    ("script", "state", "expected_error"),
    [
        (
            {"fail": 'Failed to initialize direct task upload: {"detail":"Bad key ok_secret"}'},
            "failed",
            "Bad key [key]",
        ),
        ({"fail": "Failed to submit task: <h1>Gateway timeout</h1>"}, "unknown", "may be running"),
        ({"fail": 'File "api.py", in get_experiment_share\nhttpx.ConnectError: refused'}, "unknown", "refused"),
        ({"print": "No JSON here"}, "unknown", "no task id"),
        ({"submit_result": {"tasks": [{"id": "--watch"}]}}, "unknown", "no task id"),
        ({"sleep": 600}, "unknown", "SUBMIT_TIMEOUT"),
    ],
)
def test_only_failed_submissions_can_be_resubmitted_without_the_again_flag(
    first_task, oddish, settings, script, state, expected_error
):
    settings.ODDISH_SUBMIT_TIMEOUT = 0.1 if "sleep" in script else 600
    oddish.configure_responses(**script)
    run_submission_step(submission := plan_submission(first_task))
    assert submission.state == state and expected_error in submission.note
    if state == "unknown":
        with pytest.raises(InputError, match="submitted before"):
            plan_submission(first_task)
    assert plan_submission(first_task, again=state == "unknown").name != submission.name


def test_a_non_http_url_is_dropped(first_task, oddish):
    oddish.configure_responses(submit_result={"public_experiment_url": "javascript:alert(1)"})
    run_submission_step(submission := plan_submission(first_task))
    assert (submission.state, submission.public_url) == ("running", "") and "no public link" in submission.note


def test_running_submission_blocks_resubmission_even_with_the_again_flag(
    run_json_command, first_task, running_submission, oddish
):
    with pytest.raises(InputError, match="already running"):
        run_json_command("submit", first_task.pk, "--yes", "--again")
    assert len(oddish.get_calls("run")) == 1


def test_recovery_requeues_a_lost_message_but_not_an_interrupted_upload(tasks, oddish, immediate_queue):
    interrupted, queued = plan_submission(tasks["first"]), plan_submission(tasks["third"])
    interrupted.transition_state("sending")
    backdate_submissions(minutes=1)
    with try_lock(interrupted.lock_path):
        recover_work.call_local()
    assert dict(Submission.objects.values_list("pk", "state")) == {interrupted.pk: "sending", queued.pk: "running"}
    recover_work.call_local()
    assert (Submission.objects.get(pk=interrupted.pk).state, len(oddish.get_calls("run"))) == ("unknown", 1)


def test_polling_continues_after_an_outage_and_regrades_the_trial(first_task, running_submission, oddish):
    oddish.configure_responses(fail="Task 'remote' not found.")
    run_submission_step(running_submission)
    assert running_submission.state == "running" and "not found" in running_submission.note
    oddish.configure_responses(pulled=build_pull_files(running_submission, status="queued"))
    run_submission_step(running_submission)
    assert (running_submission.state, running_submission.note, first_task.gradings.count()) == ("running", "", 0)
    trial_files = {
        "trials/remote-0/try/result.json": json.dumps(build_harbor_result(running_submission.name, 0)),
        "trials/remote-0/try/artifacts/answers/first.lean": CORRECT_ANSWERS["first.lean"],
    }
    oddish.configure_responses(pulled=build_pull_files(running_submission, status="success", reward=0) | trial_files)
    run_submission_step(running_submission)
    assert (running_submission.state, running_submission.reward, first_task.gradings.get().solver) == (
        "done",
        1,
        "lab/big",
    )


def test_a_harness_error_records_no_reward(run_json_command, first_task, running_submission, oddish):
    oddish.configure_responses(
        pulled=build_pull_files(running_submission, status="failed", error_message="The image did not build.")
    )
    with pytest.raises(InfrastructureError, match="did not build"):
        run_json_command("submit", first_task.pk)
    assert (
        first_task.submissions.get().state,
        first_task.submissions.get().reward,
        first_task.gradings.get().reward,
    ) == (
        "done",
        None,
        None,
    )


def test_an_unfinished_trial_times_out(running_submission, oddish):
    oddish.configure_responses(pulled=build_pull_files(running_submission, status="queued"))
    backdate_submissions(days=8)
    run_submission_step(running_submission)
    assert running_submission.state == "unknown" and "no result in 7 days" in running_submission.note

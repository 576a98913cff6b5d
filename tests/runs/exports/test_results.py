import json

import pytest

from lean.errors import InputError
from runs.models import Task
from runs.results.rates import Rate, annotate_task_rates, compute_solver_rates, list_attempts
from runs.results.record import record_trials
from runs.results.trials import read_trials
from tests.runs.exports.conftest import CORRECT_ANSWERS
from tests.runs.exports.jobs import build_harbor_result, build_oddish_task_json, write_trial
from tests.support.cli import write_tree

INCORRECT_ANSWERS = {"first.lean": "by rfl"}


@pytest.fixture
def task_name(first_task):
    return f"theoremsmith/{first_task.pk}"


@pytest.mark.parametrize(
    ("reported_reward", "error", "overrides", "answers", "reward", "regraded"),
    [
        (1, None, {}, None, 1, False),
        (0, None, {}, None, 0, False),
        (1, None, {}, INCORRECT_ANSWERS, 0, True),
        (0, None, {}, CORRECT_ANSWERS, 1, True),
        (0, "AgentTimeoutError", {}, None, 0, False),
        (0, "SomeNewError", {"reward_valid": True}, None, 0, False),
        (0, "ApiRateLimitError", {"reward_valid": False}, INCORRECT_ANSWERS, None, False),
        (0, "ApiRateLimitError", {}, INCORRECT_ANSWERS, None, False),
        (None, "RewardFileNotFoundError", {"reward_valid": False}, None, None, False),
        (None, "RewardFileNotFoundError", {"reward_valid": False}, CORRECT_ANSWERS, 1, True),
        (0.5, None, {}, None, None, False),
    ],
)
def test_a_trial_is_classified_as_pass_failure_or_error(
    run_json_command, first_task, task_name, tmp_path, reported_reward, error, overrides, answers, reward, regraded
):
    write_trial(tmp_path / "job/trial", build_harbor_result(task_name, reported_reward, error, **overrides), answers)
    summary = run_json_command("import_results", write_tree(tmp_path / "job", {"result.json": '{"stats": {}}'}))
    grading = first_task.gradings.get()
    assert (grading.reward, bool(grading.error_message), bool(grading.report)) == (reward, reward is None, regraded)
    assert (grading.solver, grading.harness["input_tokens"]) == ("lab/model", 10)
    assert summary["overturned"] == (regraded and reported_reward is not None)


def test_reimport_is_idempotent_except_for_a_pending_regrade(run_json_command, first_task, task_name, tmp_path):
    trial = write_trial(tmp_path / "trial", build_harbor_result(task_name, 1), INCORRECT_ANSWERS)
    assert run_json_command("import_results", trial, "--no-regrade")["passed"] == 1
    assert run_json_command("import_results", trial)["overturned"] == 1
    assert run_json_command("import_results", trial)["known"] == 1
    grading = first_task.gradings.get()
    assert (grading.reward, grading.harness["reward"], grading.answers) == (0, 1, INCORRECT_ANSWERS)


def test_trials_of_multiple_tasks_are_regraded_individually_and_deduplicated(run_json_command, tasks, tmp_path):
    expected = {}
    for index, task in enumerate([*tasks.values()] * 6):
        result, is_correct = build_harbor_result(task.pk, 1), index % 3 > 0
        write_trial(tmp_path / f"job/{index}", result, task.get_solution() if is_correct else INCORRECT_ANSWERS)
        expected[task.pk, f"harbor:{result['id']}"] = is_correct
    summary = run_json_command("import_results", tmp_path / "job", tmp_path / "job/0")
    assert (summary["passed"], summary["failed"], summary["regraded"]) == (8, 4, 12)
    assert {(attempt.task_id, attempt.trial): attempt.reward for attempt in list_attempts()} == expected


def test_the_harness_reward_is_kept_when_regrading_fails(first_task, task_name, tmp_path, monkeypatch):
    monkeypatch.setenv("THEOREMSMITH_ISOLATION", "broken")
    summary = record_trials(
        read_trials(write_trial(tmp_path / "trial", build_harbor_result(task_name, 1), CORRECT_ANSWERS))
    )
    assert (first_task.gradings.get().reward, summary.regraded) == (1, 0)
    assert "Could not regrade" in summary.problems[0]


def test_symlinked_answers_are_not_read(first_task, task_name, tmp_path):
    write_tree(tmp_path / "private", {"answers/first.lean": "secret"})
    (trial := write_trial(tmp_path / "trial", build_harbor_result(task_name, 0))).joinpath("artifacts").mkdir()
    (trial / "artifacts/app").symlink_to(tmp_path / "private")
    record_trials(read_trials(trial))
    assert first_task.gradings.get().answers == {}


def test_invalid_trials_are_reported_and_valid_ones_are_stored(
    run_json_command, first_task, task_name, tmp_path, capsys
):
    job_directory = write_tree(tmp_path / "job", {"a/result.json": "{", "b/result.json": '{"trial_name": 1}'})
    write_trial(job_directory / "c", build_harbor_result("other/task\0", 1))
    write_trial(job_directory / "d", build_harbor_result(task_name, None, finished_at=None))
    write_trial(
        job_directory / "e",
        build_harbor_result(task_name, None, "Odd\0", agent_info={"name": "nul\0\ud800" + "long" * 99}),
    )
    with pytest.raises(SystemExit, match="2"):
        run_json_command("import_results", job_directory)
    summary = json.loads(capsys.readouterr().out)
    assert (summary["faults"], summary["unfinished"], first_task.gradings.count()) == (1, 1, 1)
    for problem, expected_error in zip(
        summary["problems"], ("a/result.json", "b/result.json", "not stored here"), strict=True
    ):
        assert expected_error in problem
    with pytest.raises(InputError, match="neither a Harbor job"):
        run_json_command("import_results", tmp_path / "absent")


def test_an_oddish_result_counts_only_the_agents_finished_trials(run_json_command, first_task, tmp_path):
    rows = [
        {"status": "success", "reward": 1.0},
        {"status": "failed", "reward": 0, "error_message": "No sandbox."},
        {"status": "success", "reward": 1},
        {"status": "success", "reward": 1},
        {"status": "success", "reward": 0},
        {"status": "running"},
        {"status": "success", "reward": 1, "kind": "review"},
        {"status": "failed", "superseded_by_trial_id": "remote-0"},
    ]
    pull_directory = write_tree(
        tmp_path / "pulled", {"tasks/remote/task.json": build_oddish_task_json(f"{first_task.pk}--1a2b", *rows)}
    )
    for trial in (2, 3):
        write_trial(pull_directory / f"trials/remote-{trial}/try", build_harbor_result("any", 1), INCORRECT_ANSWERS)
    (pull_directory / "trials/remote-3/_pull_errors").mkdir()
    write_trial(pull_directory / "trials/remote-4/try", build_harbor_result("any", 0, "ApiError"), INCORRECT_ANSWERS)
    assert run_json_command("import_results", pull_directory)["unfinished"] == 1
    assert list(first_task.gradings.order_by("trial").values_list("reward", "error_message")) == [
        (1, ""), (None, "No sandbox."), (0, ""), (1, ""), (None, "ApiError: It broke."),
    ]  # fmt: skip


def test_pass_rates_exclude_errors_verifications_and_anonymous_attempts(tasks):
    for title, solver, origin, reward in [
        ("first", "a", "import", 1), ("first", "a", "batch", 0), ("first", "a", "import", None),
        ("third", "a", "import", 1), ("third", "b", "import", None),
        ("first", "solution", "verify", 1), ("first", "", "page", 1),
    ]:  # fmt: skip
        tasks[title].gradings.create(solver=solver, origin=origin, reward=reward)
    assert compute_solver_rates(list_attempts()) == [("a", 2, Rate(2, 3, 1)), ("b", 1, Rate(0, 0, 1))]
    assert [str(rate) for _, _, rate in compute_solver_rates(list_attempts())] == ["67%", "no verdict"]
    counts = annotate_task_rates(Task.objects.order_by("title"), list_attempts()).values_list(
        "passed", "graded", "faults"
    )
    assert list(counts) == [(1, 2, 1), (1, 1, 1)]

"""What release 0.1.0 wrote still opens, grades and exports, with the same task ids."""

import json
import sqlite3
import subprocess
import sys
import tarfile
import time
import tomllib
import zipfile
from contextlib import closing

import pytest

from lean.prover import Server
from tests.support.cli import ROOT, CliRunner

FIXTURE_DIRECTORY = ROOT / "tests/fixtures/release_0_1_0"
API_TOKEN = "tsm_7WoDXImsr7q7POE2Y4nCC-DMOjoQW9Ef5WZkBJKuOZ4"
TASK_ID = "Sorting-sum_sort-a0305825b6cd"
REJECTED_TASK_ID = "Sorting-place_least-7d612ee213e1"
WORKER_TIMEOUT_SECONDS = 600
# Row counts of release 0.1.0, by model name.
EXPECTED_ROW_COUNTS = {
    "User": 1, "Group": 1, "Session": 1, "Token": 1, "LogEntry": 5, "Repository": 1, "Build": 1, "Theorem": 11,
    "Task": 11, "Slot": 19, "Tag": 1, "Collection": 1, "Run": 4, "Stage": 29, "Scan": 2, "Export": 2,
    "Extension": 1, "Submission": 1, "Grading": 12, "Batch": 2, "Chunk": 3,
}  # fmt: skip


def extract_fixture(archive_name, output_directory):
    with tarfile.open(FIXTURE_DIRECTORY / archive_name) as archive:
        archive.extractall(output_directory)


def open_data_directory(home_directory):
    extract_fixture("data_directory.tar.gz", home_directory)
    cli = CliRunner(home_directory)
    assert cli.run_command("migrate").returncode == 0
    return cli


def restore_backup(home_directory):
    cli = CliRunner(home_directory)
    process = cli.run_command("restore", FIXTURE_DIRECTORY / "backup.tar.gz")
    assert process.returncode == 0, process.stderr
    return cli


def grade_answers(cli, task, answers_directory):
    return json.loads(cli.run_command("grade", task, "--answers", answers_directory, "--json").stdout)["reward"]


def read_harbor_task_id(harbor_directory):
    return tomllib.loads((harbor_directory / "task.toml").read_text())["task"]["name"].removeprefix("theoremsmith/")


@pytest.fixture(params=[open_data_directory, restore_backup])
def upgraded_cli(request, toolchain, tmp_path):
    return request.param(tmp_path)


@pytest.fixture
def task_directory(toolchain, tmp_path):
    extract_fixture("task_directory.tar.gz", tmp_path)
    return tmp_path / "task"


@pytest.fixture(scope="module")
def released_task_ids(tmp_path_factory):
    """The ids in the released database, read without the current code."""
    extract_fixture("data_directory.tar.gz", directory := tmp_path_factory.mktemp("released"))
    with closing(sqlite3.connect(directory / "data/theoremsmith.sqlite3")) as database:
        return sorted(task_id for (task_id,) in database.execute("SELECT id FROM runs_task"))


def test_rows_credentials_and_curation_are_preserved(upgraded_cli, released_task_ids):
    task = f"Task.objects.get(pk={TASK_ID!r})"
    expected = {
        **{f"{model}.objects.count()": row_count for model, row_count in EXPECTED_ROW_COUNTS.items()},
        "Event.objects.filter(job__run__isnull=False).count()": 31,
        "Job.objects.count()": 11,
        "[bool(model.objects.earliest('pk').log_tail) for model in (Scan, Export)]": [True, True],
        "[run.result.tasks for run in Run.objects.filter(pk=1)]": [11],
        "sorted(task.pk for task in Task.objects.filter_verified())": released_task_ids,
        f"Token.find_user({API_TOKEN!r}).username": "curator",
        "User.objects.get().check_password('fixture-password')": True,
        f"Task.objects.get(pk={REJECTED_TASK_ID!r}).review": "rejected",
        f"{task}.review": "approved",
        f"{task}.notes": "Needs ∀-introduction.",
        f"{task}.tags.get().name": "induction",
        f"{task}.collections.get().name": "sums",
        f"{task}.submissions.get().reward": 1,
        f"{task}.extensions.get_current().model": "stand-in",
        f"LogEntry.objects.filter(object_id={TASK_ID!r}).earliest('pk').change_message": "Set the review to approved.",
        "[run.state for run in Run.objects.order_by('pk')]": ["done", "done", "failed", "queued"],
    }
    assert dict(zip(expected, upgraded_cli.evaluate_query(f"[{', '.join(expected)}]"), strict=True)) == expected


def test_grading_by_id_rebuilds_the_package(upgraded_cli, task_directory):
    assert grade_answers(upgraded_cli, TASK_ID, task_directory / "solution") == 1
    assert grade_answers(upgraded_cli, TASK_ID, task_directory / "answers") == 0


def test_stored_tasks_export_for_harbor_with_the_same_ids(upgraded_cli, released_task_ids, tmp_path):
    upgraded_cli.run_json("export", "--run", 1, "--format", "harbor", "--out", tmp_path / "harbor")
    exported_ids = [read_harbor_task_id(path.parent) for path in (tmp_path / "harbor").rglob("task.toml")]
    assert sorted([*exported_ids, REJECTED_TASK_ID]) == released_task_ids


def test_a_worker_completes_the_unfinished_work(toolchain, tmp_path):
    cli = open_data_directory(tmp_path)
    states_query = "[sorted(row.state for row in model.objects.all()) for model in (Run, Scan, Export)]"
    pending_query = (
        "Chunk.objects.filter(done=False).exists() or "
        "any(not row.finished for model in (Run, Scan, Export) for row in model.objects.all())"
    )
    deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
    with subprocess.Popen([sys.executable, ROOT / "manage.py", "run_huey"], env=cli.env) as worker:
        try:
            while cli.evaluate_query(pending_query):
                assert worker.poll() is None, f"run_huey exited with status {worker.returncode}"
                assert time.monotonic() < deadline, f"Work is still pending after {WORKER_TIMEOUT_SECONDS} s"
                time.sleep(1)
        finally:
            worker.kill()
    assert cli.evaluate_query(states_query) == [["done", "done", "done", "failed"], ["done", "done"], ["done", "done"]]
    rewards = cli.evaluate_query("list(Grading.objects.filter(solver='unfinished').values_list('reward', flat=True))")
    assert sorted(rewards) == [0] * 26 + [1] * 26
    with zipfile.ZipFile(tmp_path / "data/exports/harbor-2.zip") as archive:
        assert f"harbor-2/{TASK_ID}/task.toml" in archive.namelist()


def test_mining_the_example_again_gives_the_same_ids(toolchain, released_task_ids, tmp_path):
    cli = CliRunner(tmp_path)
    cli.run_json("mine", "example", "--no-screen")
    assert cli.evaluate_query("sorted(task.pk for task in Task.objects.all())") == released_task_ids


def test_the_current_grader_grades_the_task_directory(task_directory, tmp_path):
    cli = CliRunner(tmp_path)
    assert grade_answers(cli, task_directory, task_directory / "solution") == 1
    assert grade_answers(cli, task_directory, task_directory / "answers") == 0


@pytest.mark.parametrize(("answers_directory", "expected_reward"), [("solution", 1), ("answers", 0)])
def test_the_released_shipped_grader_still_runs(task_directory, tmp_path, answers_directory, expected_reward):
    process, report = CliRunner(tmp_path).run_shipped_grader(task_directory, "--answers", answers_directory)
    assert process.returncode == 1 - expected_reward, process.stderr
    assert report["reward"] == expected_reward


def test_the_task_directory_exports_for_harbor_with_a_working_image_script(toolchain, task_directory, tmp_path):
    cli, harbor_directory, layers_directory = CliRunner(tmp_path), tmp_path / "harbor", tmp_path / "layers"
    cli.run_json("export", task_directory, "--format", "harbor", "--out", harbor_directory)
    assert read_harbor_task_id(harbor_directory) == TASK_ID
    # -I -S keeps the current packages off sys.path, so the current image.py imports the exported grader.
    image_script = harbor_directory / "tests/image.py"
    process = cli.run_python("-I", "-S", image_script, "split", layers_directory, THEOREMSMITH_LEAN=toolchain.prefix)
    assert process.returncode == 0, process.stderr
    assert json.loads((layers_directory / "cut/step.json").read_bytes())["modules"] == ["Sorting.Sums"]


def test_a_saved_prover_state_loads_and_can_be_completed(toolchain):
    with Server() as server:
        state = server.goal_load(FIXTURE_DIRECTORY / "prover_state.json")
        assert [goal.name for goal in state.goals] == ["inl", "inr"]
        assert server.check_proof(server.goal_tactic(state, "all_goals simp [*]")).succeeded

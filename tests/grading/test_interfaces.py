"""The grading interfaces: the shipped scripts, the command, a batch and the reward function."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.cli import PACKAGES, read_files

AWKWARD = PACKAGES / "awkward"


@pytest.fixture
def task(cli):
    return cli.forge_solved_task(AWKWARD, "tri_ten")


def read_task_id(task):
    return json.loads((task / "task.json").read_bytes())["id"]


def test_the_shipped_grader_needs_no_installed_package_and_changes_nothing(cli, task):
    original_files = read_files(task)
    result = cli.run_python("-I", "-S", task / "tests/grade.py", THEOREMSMITH_LOGS=str(task.parent / "logs"))
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "REWARD=1")
    assert read_files(task) == original_files


def test_a_shipped_grader_error_writes_no_reward(cli, task):
    assert cli.run_shipped_grader(task)[1]["reward"] == 1
    (task / "tests/sealed.zip").write_bytes(b"damaged")
    result, report = cli.run_shipped_grader(task)
    assert (result.returncode, report, result.stdout) == (2, None, "")
    assert not (task.parent / "logs/reward.txt").exists()


def test_a_fifo_or_non_utf8_answer_file_is_rejected(cli, task):
    answer = task / "answers/tri_ten.lean"
    answer.write_text("by\n  decide", encoding="utf-16")
    assert "Line 1 of the answer is not UTF-8" in cli.run_shipped_grader(task)[0].stdout
    answer.unlink()
    os.mkfifo(answer)
    assert cli.run_shipped_grader(task)[1]["slots"][0]["reason"] == "unreadable_answer"


def test_applied_answers_build_with_lake_and_do_not_use_sorry(cli, toolchain):
    task = cli.forge_solved_task(AWKWARD, "second_on_line", "le_twice_next")
    copy = task.parent / "copy"
    subprocess.run([sys.executable, task / "tests/apply_answers.py", copy], check=True, capture_output=True)
    script = f"lake build Awkward.Sums Awkward.Forms && lake env lean {task}/tests/axioms.lean"
    result = subprocess.run(
        script, shell=True, cwd=copy, env=os.environ | toolchain.env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout
    assert "second_on_line rests on []" in result.stdout
    assert result.stdout.count("rests on") == 5
    assert "sorryAx" not in result.stdout


def test_grade_records_the_reward_and_sets_the_exit_code(cli, task):
    assert cli.run_json("grade", task, "--solver", "recorded")["slots"][0]["axioms"] == ["propext"]
    (task / "answers/tri_ten.lean").write_text("rfl")
    rejected = cli.run_command("grade", read_task_id(task), "--answers", task / "answers", "--solver", "recorded")
    assert (rejected.returncode, rejected.stdout.splitlines()[-1]) == (1, "REWARD=0")
    assert "tri_ten.lean:1:0" in rejected.stdout
    query = "list(Grading.objects.filter(solver='recorded').order_by('pk').values_list('task', 'reward'))"
    assert cli.evaluate_query(query) == [[read_task_id(task), 1], [read_task_id(task), 0]]


@pytest.mark.parametrize("file", ["tests/slots.json", "tests/grader/grading/core/pool.py", "tests/added.py"])
def test_grade_rejects_a_modified_grader(cli, task, file):
    with open(task / file, "a") as stream:
        stream.write("\n")
    assert file in cli.get_error("grade", task)


def test_grade_reports_missing_tasks_and_paths(cli, task, tmp_path):
    assert "neither a task directory nor" in cli.get_error("grade", "no-such-task")
    assert "not a complete task directory" in cli.get_error("grade", tmp_path)
    assert "absent is not a directory" in cli.get_error("grade", task, "--answers", tmp_path / "absent")
    assert "absent" in cli.get_error("grade", task, "--batch", tmp_path / "absent")


def test_a_batch_with_a_bom_and_crlf_keeps_its_order(cli, task, tmp_path):
    answers = ["by decide", "rfl", "by\r\n  decide", "\0\ud800"] * 10
    lines = [json.dumps({"answers": {"tri_ten.lean": answer}}) for answer in answers]
    (file := tmp_path / "réponses du jour.jsonl").write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(lines).encode())
    result = cli.run_command("grade", task, "--batch", file, "--solver", "batched")
    assert result.returncode == 0
    assert [json.loads(line)["reward"] for line in result.stdout.splitlines()] == [1, 0, 1, 0] * 10
    assert cli.evaluate_query("Grading.objects.filter(solver='batched').count()") == 40


def test_an_invalid_batch_line_gets_its_line_number_and_no_reward(cli, task):
    lines = '{"answers": {"tri_ten.lean": "by decide"}}\n\nnot json\n{"answers": {"tri_ten.lean": 3}}\n{"answers": {}}'
    result = cli.run_command("grade", read_task_id(task), "--batch", "-", stdin=lines)
    verdicts = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.returncode, [verdict["reward"] for verdict in verdicts]) == (2, [1, None, None, 0])
    assert [verdict["error"][:6] for verdict in verdicts[1:3]] == ["Line 3", "Line 4"]


TRAINING_SCRIPT = """\
import asyncio, multiprocessing, sys
from grading.reward import reward

directory, stored, two_slots = sys.argv[1:]
async def grade_in_event_loop():
    return reward(stored, "by decide")
print(reward(directory, "rfl"), asyncio.run(grade_in_event_loop()))
with multiprocessing.get_context("fork").Pool(2) as workers:
    print(workers.starmap(reward, [(directory, "by decide"), (directory, "sorry")]))
print(reward(two_slots, {"step_shape.lean": "by grind"}, partial=True), reward(directory, "by decide"))
"""


def test_the_reward_function_works_under_asyncio_and_fork(cli, task):
    result = cli.run_python("-c", TRAINING_SCRIPT, task, read_task_id(task), cli.forge_task(AWKWARD, "tri_closed"))
    assert result.stdout.splitlines() == ["0.0 1.0", "[1.0, 0.0]", "0.5 1.0"], result.stderr

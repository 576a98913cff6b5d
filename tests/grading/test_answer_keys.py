"""An invalid answer key or `--answers` path is an error; a missing answer file gives reward 0."""

import json
import shutil

import pytest

from grading.core.answers import normalize_answers
from lean.errors import InputError
from tests.grading.conftest import AWKWARD
from tests.grading.test_interfaces import read_task_id


@pytest.mark.parametrize("key", ["a.lean", "./a.lean", "answers/a.lean", "./answers/a.lean"])
def test_key_spellings_name_the_same_slot(key):
    assert normalize_answers({key: "rfl"}, ["a.lean", "b.lean"]) == {"a.lean": "rfl"}


@pytest.mark.parametrize("key", ["a", "A.lean", "solution/a.lean", "/answers/a.lean", "../a.lean", "", 0, None])
def test_unknown_key_error_lists_the_valid_keys(key):
    with pytest.raises(InputError) as raised:
        normalize_answers({key: "rfl"}, ["a.lean", "b.lean"])
    assert str(raised.value) == f"The answer key {key!r} names no slot. The valid keys are a.lean, b.lean."


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ({"a.lean": "rfl", "answers/a.lean": "rfl"}, "name the same slot"),
        ({"a.lean": None}, "must be a string"),
        (["rfl"], "of type list"),
        (None, "of type NoneType"),
    ],
)
def test_malformed_answers_are_rejected(answers, expected):
    with pytest.raises(InputError, match=expected):
        normalize_answers(answers, ["a.lean"])


def test_batch_validates_keys_and_task(cli):
    task, answers = cli.forge_task(AWKWARD, "tri_ten"), {"answers/tri_ten.lean": "by decide"}
    lines = [{"task": name, "answers": answers} for name in (read_task_id(task), str(task), "other-task", 3)]
    lines.append({"answers": {"tri_tne.lean": "by decide"}})
    result = cli.run_command("grade", task, "--batch", "-", stdin="\n".join(map(json.dumps, lines)))
    verdicts = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.returncode, [verdict["reward"] for verdict in verdicts]) == (2, [1, 1, None, None, None])
    assert "other-task" in verdicts[2]["error"] and read_task_id(task) in verdicts[2]["error"]
    assert "tri_tne.lean" in verdicts[4]["error"] and "tri_ten.lean" in verdicts[4]["error"]


@pytest.mark.parametrize(("name", "expected"), [("absent", "not a directory"), (".", "is a task directory")])
def test_wrong_answers_directory_is_an_error(cli, name, expected):
    task = cli.forge_solved_task(AWKWARD, "tri_ten")
    result, report = cli.run_shipped_grader(task, "--answers", name)
    assert (result.returncode, report) == (2, None) and expected in result.stderr
    assert expected in cli.get_error("grade", task, "--answers", task / name)
    result = cli.run_python(task / "tests/apply_answers.py", task.parent / "copy", "--answers", task / name)
    assert result.returncode == 2 and expected in result.stderr


def test_solver_cannot_turn_reward_zero_into_an_error(cli, tmp_path):
    task = cli.forge_solved_task(AWKWARD, "tri_ten")
    shutil.copytree(task, tmp_path / "answers")
    shutil.rmtree(task / "answers")
    for arguments in ([], ["--answers", "answers"], ["--workspace", tmp_path]):
        assert cli.run_shipped_grader(task, *arguments)[1]["slots"][0]["reason"] == "missing_answer"
    assert cli.run_command("grade", task, "--answers", task / "answers").returncode == 1
    shutil.copy(task / "solution/tri_ten.lean", tmp_path / "answers")
    assert cli.run_shipped_grader(task, "--workspace", tmp_path)[1]["reward"] == 1

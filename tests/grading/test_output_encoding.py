"""Commands on a terminal that is not UTF-8."""

import json

import pytest

from tests.grading.conftest import AWKWARD
from tests.support.cli import write_package


@pytest.mark.parametrize(
    "env",
    [{"PYTHONIOENCODING": "latin-1"}, {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}],
    ids=["latin-1", "ascii"],
)
def test_unencodable_characters_are_escaped(cli, env):
    task = cli.forge_task(AWKWARD, "tri_ten")
    (task / "answers/tri_ten.lean").write_text("by skip", encoding="utf-8")
    for result in (cli.run_command("grade", task, **env), cli.run_python(task / "tests/grade.py", **env)):
        assert (result.returncode, result.stdout.splitlines()[-1]) == (1, "REWARD=0")
        assert "\\u22a2" in result.stdout
    assert "⊢" in json.loads(cli.run_command("grade", task, "--json", **env).stdout)["slots"][0]["messages"][0]["text"]
    result = cli.run_python(task / "tests/apply_answers.py", task.parent / "∀", **env)
    assert (result.returncode, result.stderr) == (0, "")


def test_json_output_is_valid_in_ascii(cli, tmp_path):
    package = write_package(tmp_path, "theorem é𝔸 (n : Nat) : n < n + 2 := by omega\n")
    result = cli.run_json("forge", package, "--theorem", "é𝔸", PYTHONIOENCODING="ascii")
    assert "é𝔸" in json.dumps(result, ensure_ascii=False)

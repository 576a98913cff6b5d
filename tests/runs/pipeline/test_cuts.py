"""Proof removal. A successful `forge` implies a cut that builds, reward 1 for the solution and 0 for `sorry`."""

import re

from tests.support.cases import get_case_source, parametrize_cases
from tests.support.cli import read_files, read_slots, write_package


@parametrize_cases("cut", lambda case: "refused" not in case)
def test_cut_removes_exactly_the_expected_proofs(cli, case):
    task_directory = cli.forge_task(get_case_source(case), *case["goals"])
    slots = read_slots(task_directory)
    assert sorted(slot["name"] for slot in slots) == sorted(case.get("slots", case["goals"]))
    assert len({slot["answer_file"].casefold() for slot in slots}) == len(slots)
    non_solution_files = {
        name: data for name, data in read_files(task_directory).items() if not name.startswith("solution/")
    }
    for text in case.get("gone", []):
        assert [name for name, data in non_solution_files.items() if text.encode() in data] == []
    for slot in slots:
        line = non_solution_files[f"environment/{slot['file']}"].decode().splitlines()[slot["line"] - 1]
        assert slot["statement"].splitlines()[0] in line
    changed_files = {
        name
        for name, data in read_files(get_case_source(case)).items()
        if non_solution_files[f"environment/{name}"] != data
    }
    assert changed_files == {slot["file"] for slot in slots}


@parametrize_cases("cut", lambda case: "refused" in case)
def test_ineligible_goal_is_rejected_with_a_specific_error(cli, case):
    output_directory = cli.create_output_path()
    message = cli.get_error("forge", get_case_source(case), "--theorem", case["goals"][0], "--out", output_directory)
    assert re.search(case["refused"], message)
    assert list(output_directory.parent.iterdir()) == []


def test_goal_that_an_eval_command_depends_on_is_rejected(cli, tmp_path):
    source = "theorem pos : 0 < 3 := by decide\ndef origin : Fin 3 := ⟨0, pos⟩\n#eval origin\n"
    message = cli.get_error("forge", write_package(tmp_path, source), "--theorem", "pos")
    assert "the cut repository does not build" in message


LOCAL_LEMMA_SOURCE = """\
theorem helper (n : Nat) : n < n + 2 := inner n
where inner (n : Nat) : n < n + 2 := by omega

theorem goal (n : Nat) : n < n + 3 := Nat.lt_succ_of_lt (helper n)

theorem shared (n : Nat) : n ≤ n + 2 := piece n
where piece (n : Nat) : n ≤ n + 2 := by omega

theorem outsider : 1 ≤ 3 := shared.piece 1
"""


def test_local_lemmas_are_removed_with_a_proof_unless_referenced_elsewhere(cli, tmp_path):
    task_directory = cli.forge_solved_task(write_package(tmp_path, LOCAL_LEMMA_SOURCE), "goal")
    (task_directory / "answers/goal.lean").write_text("Nat.lt_succ_of_lt (helper.inner n)")
    assert cli.run_shipped_grader(task_directory)[1]["slots"][0]["reason"] == "lean_error"
    task_id = cli.run_json("forge", tmp_path, "--theorem", "goal")["task"]
    process = cli.run_command("grade", task_id, "--answers", task_directory / "answers")
    assert (process.returncode, process.stdout.splitlines()[0]) == (1, "goal: lean_error")
    assert "shared.piece, which outsider uses" in cli.get_error("forge", tmp_path, "--theorem", "shared")


INDENTED_SOURCE = """\
set_option warningAsError true
def double (n : Nat) := n + n
namespace Inner
  /-- Doubling. -/
  @[local simp] theorem double_eq (n : Nat) : double n = 2 * n :=
    -- secret one
    (Nat.two_mul n).symm -- secret two
      -- secret three

  -- About the next theorem.
  theorem goal (n : Nat) : double n + 1 = 2 * n + 1 := by simp
  theorem later (n : Nat) : double n ≤ 2 * n := by simp
end Inner
"""


def test_an_indented_theorem_with_a_local_attribute_is_cut_under_warnings_as_errors(cli, tmp_path):
    task_directory = cli.forge_task(write_package(tmp_path, INDENTED_SOURCE), "Inner.double_eq")
    cut_source = (task_directory / "environment/Tiny.lean").read_text()
    assert "secret" not in cut_source
    assert "About the next theorem" in cut_source
    assert (task_directory / "solution/Inner.double_eq.lean").read_text().count("secret") == 3

"""The same declarations are in scope for an answer on the uncut build and on the cut build."""

import random
from contextlib import closing
from dataclasses import replace

import pytest

from grading.core.answers import read_answers
from grading.core.folder import TaskFolder
from grading.core.module_grader import ModuleGrader, Problem
from grading.core.pool import Pool
from grading.core.verdict import Reason
from lean.prover.server import Server, TacticFailure
from lean.slot import ModuleCut
from tests.conftest import build_copy
from tests.support.cli import write_package

HELPERS = """
def ack : Nat → Nat → Nat
  | 0, n => n + 1
  | m + 1, 0 => ack m 1
  | m + 1, n + 1 => ack m (ack (m + 1) n)

theorem ack_gt (m n : Nat) : n < ack m n := by
  match m, n with
  | 0, n => simp [ack]
  | m + 1, 0 => have := ack_gt m 1; rw [ack]; omega
  | m + 1, n + 1 =>
    have := ack_gt (m + 1) n
    have := ack_gt m (ack (m + 1) n)
    rw [ack]; omega
termination_by (m, n)

def dbl : Nat → Nat
  | 0 => 0
  | n + 1 => dbl n + 2

class Marked (n : Nat) : Prop where
  positive : 0 < n
@[instance] theorem marked : Marked 7 := ⟨by decide⟩

theorem dbl_even (n : Nat) : dbl n % 2 = 0 := by rw [closed n]; omega
where
  @[simp] closed (n : Nat) : dbl n = 2 * n := by induction n <;> simp_all [dbl] <;> omega
  @[grind .] bound (n : Nat) : n ≤ dbl n := by induction n <;> simp_all [dbl] <;> omega

def Small (n : Nat) := n < 10
@[simp] theorem small_iff (n : Nat) : Small n ↔ n < 10 := by unfold Small; omega

theorem accessible : Acc (fun _ _ : Unit => False) () := by constructor; intro _ h; exact h.elim

theorem first_digit : (Fin.mk 1 (by omega) : Fin (2 + 3)).val < 10 := by show 1 < 10; omega
"""
GOALS = """
theorem goal (m n : Nat) : 0 < ack m n + dbl n % 2 := by
  have := ack_gt m n
  have := dbl_even n
  have := (small_iff n).mp
  have := accessible
  have := first_digit
  omega

theorem other (n : Nat) : n ≤ n + 1 := by omega
"""
# Each is a step before a complete proof, so it decides the verdict. True: it holds in the cut repository.
PROBES = {
    "have := dbl_even.closed n": False,
    "have := @ack_gt._unary": False,
    "have := @ack_gt.match_1_1": False,
    "have : dbl n = 2 * n := by simp": False,
    "have : dbl n = 2 * n := by exact?": False,
    "have : n ≤ dbl n := by grind": False,
    "have : Acc.rec (motive := fun _ _ => Nat) (fun _ _ _ => 1) accessible = 1 := by decide +kernel": False,
    "have : dbl n = 2 * n := by first | exact? | (induction n <;> simp_all [dbl] <;> omega)": True,
    "have : Small 3 := by simp": True,
    "have : dbl n % 2 = 0 := by exact?": True,
    "have := first_digit": True,
    "have : Marked 7 := inferInstance": True,
    "have : dbl 0 = 0 := by simp [dbl]": True,
}
LAYOUTS = {
    "same module": {"Tiny.lean": HELPERS + GOALS},
    "imported": {
        "Tiny/Helpers.lean": HELPERS,
        "Tiny/Middle.lean": "import Tiny.Helpers\n",
        "Tiny.lean": f"import Tiny.Middle\n{GOALS}",
    },
    "module system": {
        "Tiny/Helpers.lean": f"module\n@[expose] public section\n{HELPERS}",
        "Tiny.lean": f"module\nimport all Tiny.Helpers\n{GOALS}",
    },
}


@pytest.fixture(scope="module", params=LAYOUTS)
def forged_task(request, toolchain, cli, tmp_path_factory):
    """The task directory for `goal`, and its problem on the uncut build."""
    directory = tmp_path_factory.mktemp("visibility")
    source = write_package(directory / "source", "", **LAYOUTS[request.param])
    task = cli.forge_solved_task(source, "goal")
    task_directory = TaskFolder(task / "tests")
    assert {slot.name for slot in task_directory.slots} == {
        "goal",
        "ack_gt",
        "dbl_even",
        "small_iff",
        "accessible",
        "first_digit",
    }
    return task, Problem(
        build_copy(toolchain, source, directory / "repo").workspace, task_directory.slots, task_directory.removed
    )


def build_answer(steps):
    return "by\n" + "".join(f"  {step}\n" for step in [*steps, "have := ack_gt m n", "omega"])


def summarize_verdict(report):
    return [
        (slot["name"], slot["reason"], slot["axioms"], slot["uses"], [message["text"] for message in slot["messages"]])
        for slot in report["slots"]
    ]


def test_each_probe_has_the_verdict_of_the_cut_repository(toolchain, forged_task, pool):
    task, uncut_problem = forged_task
    solution = read_answers(task / "solution", uncut_problem.slots)
    cut_problem = TaskFolder(task / "tests").problem(toolchain)
    rewards = {}
    for probe in PROBES:
        answers = solution | {"goal.lean": build_answer([probe])}
        warm, sealed = (pool.grade_answers(problem, answers) for problem in (uncut_problem, cut_problem))
        assert summarize_verdict(warm.to_json()) == summarize_verdict(sealed.to_json()), probe
        rewards[probe] = bool(warm.reward)
    assert rewards == PROBES


def test_warm_and_shipped_graders_agree_on_seeded_answers(cli, forged_task, pool):
    task, problem = forged_task
    rng = random.Random(11)
    solution = read_answers(task / "solution", problem.slots)
    rewards = set()
    for round_index in range(4):
        # A step under `try` succeeds or not without failing the proof, which shows in `uses` and `axioms`.
        steps = [f"try ({probe})" if round_index % 2 else probe for probe in rng.sample(sorted(PROBES), 3)]
        answers = solution | {"goal.lean": build_answer(steps)}
        if round_index == 2:
            answers[rng.choice(sorted(answers))] = "by simp"
        for name, text in answers.items():
            (task / "answers" / name).write_text(text)
        shipped_report = cli.run_shipped_grader(task)[1]
        assert summarize_verdict(pool.grade_answers(problem, answers).to_json()) == summarize_verdict(shipped_report), (
            steps
        )
        rewards.add(shipped_report["reward"])
    assert rewards == {0, 1}


def test_pool_isolates_the_cuts_of_two_tasks(forged_task):
    task, problem = forged_task
    solution = read_answers(task / "solution", problem.slots)
    answers = solution | {"goal.lean": build_answer(["have := dbl_even.closed n"])}
    goal_only = replace(problem, slots=problem.slots[:1], removed=())
    with Pool(1) as pool:
        assert [
            pool.grade_answers(task_problem, answers).reward
            for task_problem in (goal_only, problem, goal_only, problem)
        ] == [1, 0, 1, 0]


def test_removed_theorem_is_out_of_scope(forged_task):
    _, problem = forged_task
    module = next(slot.module for slot in problem.slots if slot.name == "small_iff")
    cut = {"Tiny": ModuleCut(), module: ModuleCut(removed=("small_iff", "marked"))}
    with closing(ModuleGrader(problem.workspace, "Tiny", "Tiny.lean", cut=cut)) as grader:

        def get_reason(step):
            return grader.elaborate_answers({problem.slots[0].full_name: build_answer([step])}, cut["Tiny"]).reason

        for step in (
            "have := small_iff",
            "have : Small 3 := by simp",
            "have := small_iff._simp_1",
            "have : Marked 7 := inferInstance",
        ):
            assert get_reason(step) is Reason.LEAN_ERROR, step
        assert get_reason("have := dbl_even.closed n") is None


def test_prover_excludes_auxiliary_lemmas_of_cut_proofs(forged_task):
    _, problem = forged_task
    with Server.on_slot(problem.workspace, problem.slots[0], problem.slots, problem.removed) as server:
        state = server.goal_start_theorem(problem.slots[0].full_name)
        assert len(server.goal_tactic(state, "have := dbl_even n").goals) == 1
        with pytest.raises(TacticFailure, match="closed"):
            server.goal_tactic(state, "have := dbl_even.closed n")

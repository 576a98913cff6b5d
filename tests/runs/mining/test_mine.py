import json
import random
import signal
import subprocess
import sys

import pytest

from runs.mining.screening import find_occurrences
from runs.pipeline.splits import compute_splits
from tests.support.cli import LAKEFILE, PACKAGES, ROOT, CliRunner, write_package, write_tree

SOURCE = """\
import Other

def mystery : Nat → Nat
  | 0 => 1
  | n + 1 => 2 * mystery n + mystery (n / 2)

theorem by_rfl : 1 + 1 = 2 := rfl
theorem unfinished : 1 = 2 := sorry
theorem plain (a b : Nat) : a + b + 1 > a := by omega
theorem restated (x y : Nat) : x + y + 1 > x := by omega

theorem step (n : Nat) : 2 * mystery n ≤ mystery (n + 1) := by
  rw [mystery]
  exact Nat.le_add_right _ _

theorem grows (n : Nat) : 2 ^ n ≤ mystery n ∧ ∃ k, k * k = 1369 + 0 * n := by
  refine ⟨?_, 37, by omega⟩
  induction n with
  | zero => simp [mystery]
  | succ n ih =>
    have := step n
    omega

theorem quoted (p q : Prop) (h : p ∧ q ∧ q) : (q ∧ q) ∧ p := by
  obtain ⟨left, right⟩ := h
  exact ⟨right, left⟩

theorem evaluated : 0 < 3 := by decide
theorem guarded : 0 < 4 := by decide
def origin : Fin 3 := ⟨0, evaluated⟩
def corner : Fin 4 := ⟨0, guarded⟩
#eval origin
#check corner
"""
EXTRA_FILES = {
    "lakefile.toml": LAKEFILE + 'roots = ["Tiny", "Other"]\n',
    "Other.lean": "theorem elsewhere (a : Nat) : a * 3 = a + a + a := by omega\n",
    "NOTES.md": "As in `quoted`: by obtain ⟨left, right⟩ := h\n\texact ⟨right, left⟩\n",
}
LABELS_QUERY = "{t.title: [t.trivial, t.leaked, str(t.duplicate_of), t.difficulty, t.helpers, t.depth] for t in %s}"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_package(tmp_path_factory.mktemp("mine") / "mining_source", SOURCE, **EXTRA_FILES)


@pytest.fixture(scope="module")
def mining_result(cli, source):
    return cli.run_json("mine", source, "--audit", "1")


def test_every_theorem_has_a_task_or_a_skip_reason(cli, mining_result):
    assert (mining_result["theorems"], mining_result["tasks"]) == (10, 7)
    assert mining_result["skipped"] == {"proved_by_rfl": 1, "rests_on_sorry": 1, "breaks_build": 1}
    run_id = mining_result["run"]
    skipped_query = f"Run.objects.get(pk={run_id}).build.theorems.exclude(skipped='').values_list('name', 'skipped')"
    assert cli.evaluate_query(f"dict({skipped_query})")["evaluated"] == "breaks_build"


def test_screening_sets_trivial_leaked_duplicate_and_difficulty_labels(cli, mining_result):
    labels = cli.evaluate_query(LABELS_QUERY % f"Task.objects.filter(runs={mining_result['run']})")
    assert labels["grows"] == ["", "", "None", "medium", 1, 2]
    assert labels["plain"][1:4] == ["", "None", "trivial"]
    assert labels["restated"][1:3] == ["plain states the same, and is in scope.", "plain"]
    assert labels["quoted"][1] == "Its proof also occurs in NOTES.md."
    task_id = cli.evaluate_query(f"Task.objects.get(runs={mining_result['run']}, title='plain').pk")
    request_line = json.dumps({"answers": {"plain.lean": labels["plain"][0]}})
    assert json.loads(cli.run_command("grade", task_id, "--batch", "-", stdin=request_line).stdout)["reward"] == 1


def test_repeated_mining_is_idempotent_and_preserves_review_fields(cli, source, mining_result):
    tasks_query = "Task.objects.filter(build__repository__name='mining_source')"
    cli.evaluate_query(f"{tasks_query}.filter(title='grows').update(review='approved', notes='keep me')")
    snapshot_query = f"list({tasks_query}.order_by('pk').values_list('pk', 'review', 'notes', 'split', 'trivial'))"
    rows_before = cli.evaluate_query(snapshot_query)
    second_result = cli.run_json("mine", source)
    assert {**second_result, "run": 0} == {**mining_result, "run": 0}
    assert cli.run_json("forge", source, "--theorem", "grows")["task"] in [row[0] for row in rows_before]
    assert cli.evaluate_query(snapshot_query) == rows_before


@pytest.mark.parametrize(
    ("filters", "expected_titles"),
    [
        (["--module", "Other"], ["elsewhere"]),
        (["--name", "g*", "--max-helpers", "0"], ["guarded"]),
        (["--min-helpers", "1"], ["grows"]),
        (["--min-lines", "3", "--max-lines", "3"], ["quoted", "step"]),
    ],
)
def test_filters_select_matching_theorems(cli, source, mining_result, filters, expected_titles):
    result = cli.run_json("mine", source, "--no-screen", *filters)
    assert (
        sorted(cli.evaluate_query(f"[task.title for task in Task.objects.filter(runs={result['run']})]"))
        == expected_titles
    )
    assert result["tasks"] + sum(result["skipped"].values()) == result["theorems"]


def test_limit_samples_deterministically_by_seed(cli):
    def sample_tasks(seed):
        run = cli.run_json("mine", PACKAGES / "awkward", "--no-screen", "--audit", 0, "--limit", 4, "--seed", seed)
        return sorted(cli.evaluate_query(f"[task.pk for task in Task.objects.filter(runs={run['run']})]"))

    sample = sample_tasks(1)
    assert len(sample) == 4
    assert sample == sample_tasks(1) != sample_tasks(2)


def test_a_killed_run_resumes_and_yields_every_edge_case_theorem(tmp_path, toolchain):
    cli, arguments = CliRunner(tmp_path), ["mine", PACKAGES / "awkward", "--no-screen", "--audit", "0"]
    with subprocess.Popen(
        [sys.executable, ROOT / "manage.py", *arguments], env=cli.env, stderr=subprocess.PIPE
    ) as process:
        assert any(request_line.startswith(b"Theorems:") for request_line in process.stderr)
        process.send_signal(signal.SIGKILL)
    result = cli.run_json(*arguments)
    assert (result["run"], result["tasks"]) == (1, 44)
    assert "not_verified" not in result["skipped"]


def test_edge_case_theorems_are_skipped_only_if_generated_or_build_breaking(cli):
    run = cli.run_json("mine", PACKAGES / "odd", "--no-screen", "--audit", "0")["run"]
    skipped_query = f"Run.objects.get(pk={run}).build.theorems.exclude(skipped='').values_list('name', 'skipped')"
    assert cli.evaluate_query(f"dict({skipped_query})") == {
        **dict.fromkeys(["both", "acc0", "printed"], "breaks_build"),
        **dict.fromkeys(["guarded", "instFoo"], "generated"),
    }


def test_unescaped_names_and_non_ascii_modules_yield_tasks(cli, tmp_path):
    module = """\
private theorem «#1 a» (n : Nat) : n < n + 2 := by omega
theorem «x✝» (n : Nat) : n < n + 2 := «#1 a» n
"""
    package = write_package(tmp_path, "import Tiny.«Модуль»\n", **{"Tiny/Модуль.lean": module})
    result = cli.run_json("mine", package, "--no-screen", "--audit", "2")
    assert (result["tasks"], result["skipped"]) == (2, {})
    slots = cli.evaluate_query(f"list(Slot.objects.filter(task__runs={result['run']}).values_list('name', 'goal'))")
    assert sorted(slots) == [["«#1 a»", False], ["«#1 a»", True], ["«x✝»", True]]


def test_the_audit_detects_an_unpredicted_build_failure(cli, tmp_path):
    source = """\
import Lean
theorem inspected : 0 < 3 := by decide
theorem free : 0 < 4 := by decide
elab "inspect" : command => do
  if (← Lean.collectAxioms `inspected).contains ``sorryAx then throwError "unfinished"
inspect
"""
    result = cli.run_json("mine", write_package(tmp_path, source), "--no-screen")
    assert (result["tasks"], result["skipped"]) == (1, {"breaks_build": 1})


def test_tasks_that_share_a_slot_have_the_same_split():
    rng = random.Random(6)
    task_theorems = {
        f"task{index}": {f"theorem{rng.randrange(6000)}" for _ in range(rng.randint(1, 3))} for index in range(1500)
    }
    pairs = [(task, theorem) for task, theorems in task_theorems.items() for theorem in theorems]
    splits = compute_splits(pairs)
    train_theorems, test_theorems = (
        {theorem for task, theorem in pairs if splits[task] == split_name} for split_name in ("train", "test")
    )
    assert train_theorems.isdisjoint(test_theorems)
    assert 75 < list(splits.values()).count("test") < 300
    assert compute_splits(rng.sample(pairs, len(pairs))) == splits


def test_find_occurrences_matches_a_naive_search(tmp_path):
    rng = random.Random(7)
    words = rng.choices(["a", "b", "c"], k=400)
    write_tree(tmp_path, {"file": "".join(word + rng.choice([" ", "\n  "]) for word in words)})
    texts = {tuple(word.encode() for word in rng.choices("abc", k=rng.randint(2, 7))) for _ in range(80)}
    occurrences = find_occurrences(tmp_path, texts)
    for text in texts:
        expected = sum("".join(words).startswith(b"".join(text).decode(), offset) for offset in range(400))
        assert len(occurrences.get(text, [])) == expected

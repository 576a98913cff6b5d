import hashlib
import json

import pytest

from tests.support.cli import PACKAGES, CliRunner, read_files, read_slots, write_package, write_tree

GOAL_SOURCE = "theorem goal (n : Nat) : n < n + 2 := by omega\n"


def test_example_selects_default_goals_and_is_reproducible_across_data_directories(cli, tmp_path):
    task_directory = cli.forge_task("example")
    result = CliRunner(tmp_path).run_json("forge", "example", "--out", tmp_path / "out")
    assert result["goals"] == ["Sorting.length_sort", "Sorting.sort_sort", "Sorting.sum_sort"]
    assert read_files(tmp_path / "out") == read_files(task_directory)


def test_the_task_directory_contains_its_metadata(cli):
    files = read_files(cli.forge_task("example", "Sorting.sum_sort"))
    manifest = json.loads(files["task.json"])
    assert (manifest["goals"], manifest["helpers"]) == (["Sorting.sum_sort"], ["Sorting.sum_place"])
    assert (manifest["format"], manifest["licence"]) == (1, "MIT")
    assert manifest["toolchain"] == "leanprover/lean4:v4.33.0"
    expected_hashes = {
        name: hashlib.sha256(data).hexdigest() for name, data in files.items() if name.startswith("tests/")
    }
    assert manifest["sha256"] == expected_hashes
    assert files["answers/Sorting.sum_place.lean"] == b"sorry\n"
    instruction = files["instruction.md"].decode()
    assert "theorem sum_sort (xs : List Nat) : (sort xs).sum = xs.sum" in instruction
    assert "answers/Sorting.sum_place.lean" in instruction
    assert not [name for name, data in files.items() if str(cli.home).encode() in data or ".lake" in name]


def test_a_version_is_built_once_and_its_source_directory_is_unmodified(cli, tmp_path):
    files_before = read_files(write_package(tmp_path, GOAL_SOURCE + "theorem other : 1 < 3 := by decide\n"))
    first_process, second_process = (
        cli.run_command("forge", tmp_path, "--theorem", name) for name in ("goal", "other")
    )
    assert "Building with Lean" in first_process.stderr
    assert "Building with Lean" not in second_process.stderr
    assert second_process.returncode == 0
    assert read_files(tmp_path) == files_before


def test_a_nonempty_output_directory_is_unchanged(cli, tmp_path):
    write_tree(tmp_path, {"existing.txt": "original"})
    assert "already exists" in cli.get_error("forge", PACKAGES / "awkward", "--out", tmp_path)
    assert read_files(tmp_path) == {"existing.txt": b"original"}


@pytest.mark.parametrize(
    ("files", "expected_error"),
    [
        ({"Tiny.lean": "theorem goal : False := trivial\n"}, "Tiny.lean:1:24"),
        ({"Tiny.lean": "def nothing := 1\n"}, "no theorem that can make a task"),
        ({"lean-toolchain": "leanprover/lean4:nightly-2020-01-01\n"}, "elan toolchain install"),
        ({"lean-toolchain": "../../bin; rm\n"}, "is not a Lean toolchain"),
        ({"lakefile.toml": "name = [\n"}, "lakefile.toml"),
        ({"lakefile.toml": 'name = "a"\n[[require]]\nname = "b"\npath = "../b"\n'}, "outside the repository"),
    ],
)
def test_invalid_package_is_rejected_with_a_specific_error(cli, tmp_path, files, expected_error):
    source = write_package(tmp_path / "source", GOAL_SOURCE, **files)
    assert expected_error in cli.get_error(
        "forge", source, "--out", tmp_path / "out", ELAN_HOME=str(tmp_path / "no-elan")
    )
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


def test_missing_repository_or_lakefile_is_reported(cli, tmp_path):
    assert "no lakefile" in cli.get_error("forge", write_tree(tmp_path, {"README.md": ""}))
    assert "Does the repository exist" in cli.get_error("forge", "no/such", THEOREMSMITH_GIT_HOST=tmp_path.as_uri())
    assert "not a directory, a git URL or owner/name" in cli.get_error("forge", tmp_path / "absent")


def test_an_invalid_setting_is_reported_by_name(cli):
    assert "THEOREMSMITH_MAX_RUNS is 'many'" in cli.get_error("forge", "example", THEOREMSMITH_MAX_RUNS="many")


def test_print_and_check_commands_do_not_lower_the_rank_of_a_theorem(cli, tmp_path):
    source = """\
theorem helper (n : Nat) : n ≤ n + n := by
  omega
theorem summit (n : Nat) : n < n + n + 1 :=
  Nat.lt_succ_of_le (helper n)
#print axioms summit
/-- info: summit 1 : 1 < 1 + 1 + 1 -/
#guard_msgs in
#check summit 1
"""
    slots = read_slots(cli.forge_task(write_package(tmp_path, source)))
    assert [(slot["name"], slot["goal"]) for slot in slots] == [("summit", True), ("helper", False)]


def test_theorem_reachable_from_reduce_is_selected_as_a_fallback(cli, tmp_path):
    source = f"{GOAL_SOURCE}def two : Fin 4 := ⟨2, goal 2⟩\n#reduce two.val\n"
    assert [slot["name"] for slot in read_slots(cli.forge_task(write_package(tmp_path, source)))] == ["goal"]

import json
import random
import shutil

import pytest

from grading.core.folder import TaskFolder
from lean.context import NULL_CONTEXT
from lean.errors import InputError
from runs.sources.address import parse_source
from runs.sources.snapshot import collect_files
from tests.support.cli import LAKEFILE, commit_all, read_files, read_slots, run_git, write_package, write_tree

GOAL_TEMPLATE = "theorem goal (n : Nat) : n < n + {} := by omega\n"


@pytest.mark.parametrize(
    ("address", "expected_tree"),
    [
        ("owner/name", ""),
        ("  owner/name/ \n", ""),
        ("owner/name.git", ""),
        ("github.com/owner/name", ""),
        ("https://www.github.com/owner/name.git/", ""),
        ("https://github.com/owner/name?tab=readme#top", ""),
        ("https://github.com/owner/name/tree/feature/x", "feature/x"),
        ("owner/name/tree/v1", "v1"),
    ],
)
def test_common_url_formats_are_parsed(settings, address, expected_tree):
    settings.GIT_HOST = "https://github.com"
    source = parse_source(address)
    assert (source.address, source.name, source.tree) == ("https://github.com/owner/name", "owner/name", expected_tree)
    assert parse_source(source.text) == source


@pytest.mark.parametrize(
    "address", ["", "--upload-pack=x", "ext::sh -c x", "https://me:secret@host/a/b", "http://[", "a\0b"]
)
def test_an_invalid_address_is_rejected(address):
    with pytest.raises(InputError) as error:
        parse_source(address)
    assert "secret" not in str(error.value)


def test_random_addresses_parse_or_raise_input_error():
    fragments = [
        "https://",
        "file://",
        "git@",
        "a",
        "/",
        ":",
        ".git",
        "/tree/",
        "~",
        " ",
        "é",
        "%2F",
        "[",
        "@",
        "..",
        "#",
    ]
    rng, parsed_count = random.Random(1), 0
    for _ in range(3000):
        try:
            parsed_count += bool(parse_source("".join(rng.choices(fragments, k=rng.randint(1, 7)))).address)
        except InputError:
            continue
    assert parsed_count > 20


def test_a_snapshot_excludes_secrets_build_artifacts_and_external_files(tmp_path):
    root = write_tree(tmp_path / "repo", {"lakefile.toml": "", "real/a.txt": "a", ".env": "KEY=1", ".git/config": ""})
    write_tree(tmp_path, {"secret/key.txt": "secret", "repo/build/A.olean": "", "repo/build/A.olean.private": ""})
    links = {
        "in": "real/a.txt",
        "directory": "real",
        "out": "../secret/key.txt",
        "external_directory": "../secret",
        "real/up": "..",
    }
    for name, target in (links | {"loop": "loop", "broken": "nowhere", "config": ".git/config"}).items():
        (root / name).symlink_to(target)
    assert sorted(collect_files(root, [], NULL_CONTEXT)) == ["directory/a.txt", "in", "lakefile.toml", "real/a.txt"]


def test_repository_over_the_size_limit_is_rejected(tmp_path, settings):
    settings.MAX_REPOSITORY_MB = 1
    with pytest.raises(InputError, match="THEOREMSMITH_MAX_REPOSITORY_MB"):
        collect_files(write_tree(tmp_path, {"big": "x" * (2 << 20)}), [], NULL_CONTEXT)


def test_a_git_repository_is_forged_at_any_revision(cli, tmp_path):
    repository = write_package(tmp_path / "höst dir" / "owner" / "name", GOAL_TEMPLATE.format(1))
    old_commit = commit_all(repository)
    run_git(repository, "branch", "release/old")
    new_commit = commit_all(write_package(repository, GOAL_TEMPLATE.format(2)))

    def forge_task(*arguments):
        host = (tmp_path / "höst dir").as_uri()
        cli.run_json(
            "forge", *arguments, "--out", output_directory := cli.create_output_path(), THEOREMSMITH_GIT_HOST=host
        )
        return json.loads((output_directory / "task.json").read_bytes())["commit"], read_slots(output_directory)[0][
            "statement"
        ][-1]

    assert forge_task("owner/name") == (new_commit, "2")
    assert forge_task("owner/name/tree/release/old") == (old_commit, "1")
    assert forge_task(repository, "--rev", old_commit[:8]) == (old_commit, "1")
    write_package(repository, GOAL_TEMPLATE.format(3))
    assert forge_task(repository) == (None, "3")
    assert "has no revision nope" in cli.get_error("forge", repository, "--rev", "nope")


def test_package_option_selects_a_package_with_a_sibling_path_dependency(cli, tmp_path):
    write_tree(tmp_path / "base", {"lakefile.toml": LAKEFILE.replace("iny", "op"), "Top.lean": "def two := 2\n"})
    lakefile = LAKEFILE + '[[require]]\nname = "top"\npath = "../base"\n'
    write_package(tmp_path / "main", "import Top\ntheorem goal : 1 < two := by decide\n", **{"lakefile.toml": lakefile})
    assert "--package: base, main" in cli.get_error("forge", tmp_path)
    assert cli.run_json("forge", tmp_path, "--package", "main/")["goals"] == ["goal"]


MULTI_LIBRARY_LAKEFILE = """\
name = "many"
defaultTargets = ["One"]
[[lean_lib]]
name = "One"
globs = ["One.+"]
moreLeanArgs = ["-DautoImplicit=false"]
[[lean_lib]]
name = "Two"
srcDir = "more"
[[lean_lib]]
name = "Broken"
"""


def test_all_libraries_are_analyzed_even_with_conflicting_declarations(cli, tmp_path):
    files = {
        "lakefile.toml": MULTI_LIBRARY_LAKEFILE,
        "One/A.lean": "theorem kept : 1 < 3 := by decide\ntheorem cut : 3 < 5 := by decide\n"
        "theorem goal : 1 < 5 := Nat.lt_trans kept cut\ndef clash := 1\n",
        "One/B.lean": "def clash := 2\ntheorem cut : 3 < 5 := by omega\ntheorem user : 3 ≤ 5 := Nat.le_of_lt cut\n",
        "more/Two.lean": "import One.A\ntheorem other : 1 ≤ 3 := Nat.le_of_lt kept\n",
        "Broken.lean": "nonsense\n",
    }
    task_directory = cli.forge_solved_task(write_tree(tmp_path, files), "goal")
    assert [(slot["name"], slot["module"]) for slot in read_slots(task_directory)] == [
        ("goal", "One.A"),
        ("cut", "One.A"),
    ]
    assert (task_directory / "environment/lean-toolchain").read_text() == "leanprover/lean4:v4.33.0\n"
    (task_directory / "answers/goal.lean").write_text("by decide\nwhere unbound : x = x := rfl")
    assert "Unknown identifier `x`" in cli.run_shipped_grader(task_directory)[0].stdout


CACHE_PROGRAM = """\
def main (arguments : List String) : IO Unit := do
  IO.FS.writeFile ".lake/fetched" (toString arguments)
"""
MATHLIB_DEPENDENT_SOURCE = """\
import Mathlib
#eval show IO Unit from do unless (← IO.FS.readFile ".lake/fetched") == "[get]" do throw (.userError "no cache")
theorem goal : 1 < three := by decide
"""


def test_mathlib_cache_is_fetched_before_both_the_forge_and_cold_grader_builds(cli, toolchain, tmp_path):
    lakefile = 'name = "mathlib"\n[[lean_lib]]\nname = "Mathlib"\n[[lean_exe]]\nname = "cache"\nroot = "Cache"\n'
    files = {"lakefile.toml": lakefile, "Mathlib.lean": "def three := 3\n", "Cache.lean": CACHE_PROGRAM}
    commit_all(mathlib := write_tree(tmp_path / "mathlib", files))
    dependent_lakefile = LAKEFILE + f'[[require]]\nname = "mathlib"\ngit = "{mathlib.as_uri()}"\nrev = "main"\n'
    task_directory = cli.forge_solved_task(
        write_package(tmp_path / "user", MATHLIB_DEPENDENT_SOURCE, **{"lakefile.toml": dependent_lakefile}), "goal"
    )
    assert "environment/lake-manifest.json" in read_files(task_directory)
    shutil.rmtree(TaskFolder(task_directory / "tests").get_sealed_directory(toolchain))
    process, report = cli.run_shipped_grader(task_directory)
    assert "Fetching Mathlib's build cache" in process.stderr
    assert report["reward"] == 1

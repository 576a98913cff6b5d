import io
import json
import os
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pytest

from grading.core.folder import compute_sha256
from lean.errors import InfrastructureError, InputError
from runs.models import Build, Collection, Run, Task
from runs.task_files.files import (
    File,
    build_task_files,
    select_subdirectory,
    stage_output_directory,
    write_files,
    write_zip,
)
from runs.task_files.instruction import relocate_instruction
from tests.runs.exports.package import find_files_containing
from tests.support.cli import ROOT, CliRunner, read_files

SPECIAL_CHARACTERS = "a \"b\" \\ '''\n[c]\x7f\u2028 <script> | $(d) ${e}"


@pytest.fixture
def export(run_json_command, tmp_path_factory):
    def run_export(*arguments, format="harbor"):
        output_directory = tmp_path_factory.mktemp("export") / "out"
        run_export.result = run_json_command("export", *arguments, "--format", format, "--out", output_directory)
        return output_directory

    return run_export


def read_task_toml(task_directory):
    return tomllib.loads((task_directory / "task.toml").read_text())


def read_manifest(task_directory):
    return json.loads((task_directory / "task.json").read_bytes())


def read_jsonl(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_a_harbor_task_contains_the_removed_proof_only_in_its_solution(export, first_task):
    output_directory = export(first_task.pk)
    assert find_files_containing("hush_first", read_files(output_directory)) == ["solution/answers/first.lean"]
    assert [
        path
        for path in output_directory.rglob("*")
        if path.is_symlink() or (path.is_file() and path.stat().st_nlink > 1)
    ] == []
    assert (
        "elan toolchain install leanprover/lean4:v4.33.0 " in (output_directory / "environment/Dockerfile").read_text()
    )
    instruction = (output_directory / "instruction.md").read_text()
    assert "`/app/environment/Tiny/Middle.lean`" in instruction and "`/app/answers/first.lean`" in instruction
    assert "run_test.sh" not in instruction


@pytest.mark.parametrize("format", ["harbor", "dataset", "zip"])
def test_no_solution_omits_the_proof_from_every_file(export, first_task, format):
    Task.objects.update(trivial="by hush_first", leaked="hush_first", notes="hush_first")
    first_task.extensions.create(state="done", text="-- hush_first")
    assert find_files_containing("hush_first", read_files(export(first_task.pk, format=format)))
    assert find_files_containing("hush_first", read_files(export(first_task.pk, "--no-solution", format=format))) == []


def test_harbor_options_are_written_to_task_toml(export, first_task):
    default_config = read_task_toml(export(first_task.pk))
    assert (default_config["agent"]["network_mode"], default_config["verifier"]["environment"]["network_mode"]) == (
        "no-network",
    ) * 2
    assert (default_config["environment"]["network_mode"], default_config["verifier"].get("env")) == ("public", None)
    options = ["--image", "r.io/t:{task}-{role}", "--offline-setup", "--allow-unconfined", "--agent-timeout", "60"]
    custom_config = read_task_toml(export(first_task.pk, *options))
    assert custom_config["environment"]["docker_image"] == f"r.io/t:{first_task.pk}-agent"
    assert custom_config["verifier"]["environment"]["docker_image"] == f"r.io/t:{first_task.pk}-verifier"
    assert (custom_config["environment"]["network_mode"], custom_config["agent"]["timeout_sec"]) == ("no-network", 60)
    assert custom_config["verifier"]["env"] == {"THEOREMSMITH_ALLOW_UNCONFINED": "1"}


def test_grader_error_writes_no_reward_and_deletes_stale_reward_files(export, first_task, tmp_path):
    (tests_directory := export(first_task.pk) / "tests").joinpath("problem.json").write_text("{")
    for reward_filename in ("reward.txt", "reward.json"):
        (tmp_path / reward_filename).write_text("1")
    env = {"PATH": os.environ["PATH"], "THEOREMSMITH_LOGS": str(tmp_path)}
    process = subprocess.run([tests_directory / "test.sh"], env=env, capture_output=True, text=True)
    assert (process.returncode, list(tmp_path.glob("reward*"))) == (2, [])


NO_LANDLOCK_SCRIPT = """
import pathlib, sys
sys.path[:0] = [".", "grader"]
from lean.process import launcher
launcher.get_landlock_version = lambda: 0
import image
image.APP_DIRECTORY = pathlib.Path(sys.argv[1])
image.main("grade")
"""


def test_without_landlock_the_verifier_grades_only_with_allow_unconfined(export, first_task, tmp_path):
    tests_directory = export(first_task.pk) / "tests"
    write_files(build_task_files(first_task), workspace := tmp_path / "app")

    def run_verifier(**env):
        argv = [sys.executable, "-I", "-B", "-c", NO_LANDLOCK_SCRIPT, workspace]
        env = os.environ | env | {"THEOREMSMITH_LOGS": str(tmp_path)}
        return subprocess.run(argv, cwd=tests_directory, env=env, capture_output=True, text=True)

    assert "Landlock is not available" in run_verifier().stderr and not (tmp_path / "reward.txt").exists()
    assert run_verifier(THEOREMSMITH_ALLOW_UNCONFINED="1").stdout.endswith("REWARD=0\n")
    assert json.loads((tmp_path / "report.json").read_bytes())["isolation"] == "none"


def test_user_text_is_escaped_in_toml_json_and_markdown(export, first_task):
    first_task.tags.create(name=SPECIAL_CHARACTERS)
    Collection.objects.create(name=SPECIAL_CHARACTERS).tasks.add(first_task)
    assert read_task_toml(export(first_task.pk))["metadata"]["tags"] == [SPECIAL_CHARACTERS]
    output_directory = export("--collection", SPECIAL_CHARACTERS, format="dataset")
    assert read_jsonl(output_directory / "data/train.jsonl")[0]["labels"]["tags"] == [SPECIAL_CHARACTERS]
    _, header, dataset_card = (output_directory / "README.md").read_text().split("---\n", 2)
    assert json.loads(header.splitlines()[0].removeprefix("pretty_name:")) == SPECIAL_CHARACTERS
    assert r"\<script\> \| \$(d)" in dataset_card


def test_relocate_instruction_rewrites_paths_only_outside_code_blocks():
    text = "See `answers/a`.\n\n````lean\n```\n`answers/b\n````\n\nSee `environment/c`."
    assert (
        relocate_instruction(text, "/app/", "")
        == text.replace("`answers/a", "`/app/answers/a").replace("`env", "`/app/env") + "\n"
    )


def test_run_and_collection_exports_omit_rejected_and_unverified_tasks(export, tasks):
    (stored_run := Run.objects.create()).tasks.add(*tasks.values())
    Collection.objects.create(name="Both").tasks.add(*tasks.values())
    output_directory = export("--run", stored_run.pk, "--collection", "Both", tasks["first"].pk)
    assert sorted(path.parent.name for path in output_directory.glob("*/task.toml")) == sorted(
        task.pk for task in tasks.values()
    )
    assert export.result["tasks"] == 2
    for overrides in ({"review": "rejected"}, {"review": "draft", "verified": False}):
        Task.objects.filter(title="third").update(**overrides)
        assert [path.name for path in export("--collection", "Both").iterdir()] == [tasks["first"].pk]
        assert export.result["left_out"] == 1


def test_a_dataset_has_splits_and_a_separate_solutions_file(export, tasks):
    Task.objects.filter(title="third").update(split="test", leaked="Elsewhere", screened=True)
    output_directory = export(*(task.pk for task in tasks.values()), format="dataset")
    assert find_files_containing("hush_", read_files(output_directory)) == ["solutions/solutions.jsonl"]
    (train_row,), (test_row,) = (
        read_jsonl(output_directory / "data/train.jsonl"),
        read_jsonl(output_directory / "data/test.jsonl"),
    )
    assert (train_row["id"], train_row["source"], train_row["licence"]) == (tasks["first"].pk, "tiny", "MIT")
    assert train_row["statements"][0]["statement"] == "theorem first (n : Nat) : double n = 2 * n"
    assert train_row["statements"][0]["statement"] in train_row["prompt"]
    assert (train_row["labels"]["leaked"], test_row["labels"]["leaked"]) == (False, True)
    assert "| tiny | unknown | MIT | leanprover/lean4:v4.33.0 | 2 |" in (output_directory / "README.md").read_text()


def test_a_zip_contains_the_task_directory_and_is_deterministic(export, first_task, tmp_path):
    write_files(build_task_files(first_task), tmp_path / first_task.pk)
    data = (export(first_task.pk, format="zip") / f"{first_task.pk}.zip").read_bytes()
    archive = zipfile.ZipFile(io.BytesIO(data))
    assert {name.partition("/")[2]: archive.read(name) for name in archive.namelist()} == read_files(
        tmp_path / first_task.pk
    )
    assert archive.getinfo(f"{first_task.pk}/tests/run_test.sh").external_attr >> 16 == 0o100755
    assert (export(first_task.pk, format="zip") / f"{first_task.pk}.zip").read_bytes() == data


def test_write_zip_sorts_members_and_records_no_timestamp():
    write_zip({"ü/text": File(b"words " * 999), "empty": File(b"")}, output := io.BytesIO())
    archive = zipfile.ZipFile(output)
    assert [(member.filename, member.date_time, archive.read(member)) for member in archive.infolist()] == [
        ("empty", (1980, 1, 1, 0, 0, 0), b""),
        ("ü/text", (1980, 1, 1, 0, 0, 0), b"words " * 999),
    ]
    assert len(output.getvalue()) < 999


def test_sealed_archive_matches_the_environment_regardless_of_export_order(tasks):
    for goal in ("first", "third", "third", "first"):
        files = build_task_files(tasks[goal])
        archive = zipfile.ZipFile(io.BytesIO(files["tests/sealed.zip"].read()))
        expected = sorted((name, file.read()) for name, file in select_subdirectory("environment", files).items())
        assert sorted((name, archive.read(name)) for name in archive.namelist()) == expected


@pytest.fixture
def released_directory(tmp_path):
    with tarfile.open(ROOT / "tests/fixtures/release_0_1_0/task_directory.tar.gz") as archive:
        archive.extractall(tmp_path / "released")
    return tmp_path / "released/task"


def test_a_released_task_directory_is_exported_with_the_current_grader(
    export, first_task, released_directory, tmp_path
):
    write_files(build_task_files(first_task), tmp_path / "current")
    released_files, released_manifest = read_files(released_directory / "tests"), read_manifest(released_directory)
    data_files = {name: released_files[name] for name in ("problem.json", "slots.json", "sealed.zip", "axioms.lean")}
    expected_files = read_files(tmp_path / "current/tests") | data_files
    assert expected_files != released_files

    task_id = released_manifest["id"]
    zipfile.ZipFile(export(released_directory, format="zip") / f"{task_id}.zip").extractall(tmp_path)
    assert read_files(tmp_path / task_id / "tests") == expected_files
    hashes = {f"tests/{name}": compute_sha256(data) for name, data in expected_files.items()}
    assert read_manifest(tmp_path / task_id) == released_manifest | {"sha256": hashes}
    process, report = CliRunner(tmp_path).run_shipped_grader(tmp_path / task_id, "--answers", "solution")
    assert (process.returncode, report["reward"]) == (0, 1), process.stderr

    harbor_directory = export(released_directory)
    assert read_task_toml(harbor_directory)["task"]["name"] == f"theoremsmith/{task_id}"
    for build_context in ("tests", "environment/task"):
        files = read_files(harbor_directory / build_context)
        assert files.items() >= expected_files.items()
        assert files.keys() - expected_files.keys() <= {"Dockerfile", "image.py", "test.sh", "check.sh"}


def test_task_directory_export_ignores_local_edits_and_needs_no_database_row(export, first_task, tmp_path):
    write_files(build_task_files(first_task), directory := tmp_path / "task")
    (directory / "answers/first.lean").write_text("by hush_edited")
    (directory / "environment/Tiny/Middle.lean").write_text("-- hush_edited")
    for format in ("harbor", "dataset", "zip"):
        assert read_files(export(directory, format=format)) == read_files(export(first_task.pk, format=format))
    Task.objects.update(review="rejected")
    with pytest.raises(InputError, match="rejected"):
        export(directory)
    Task.objects.all().delete()
    assert find_files_containing("hush_first", read_files(export(directory))) == ["solution/answers/first.lean"]


@pytest.mark.parametrize(
    ("overrides", "rehash", "expected_error"),
    [
        ({"id": "../up"}, True, "not a valid file name"),
        ({"toolchain": "a; rm"}, True, "not a Lean toolchain"),
        ({}, False, "was changed"),
    ],
)
def test_a_modified_task_directory_is_rejected(export, first_task, tmp_path, overrides, rehash, expected_error):
    write_files(build_task_files(first_task), directory := tmp_path / "task")
    problem_path, manifest = directory / "tests/problem.json", json.loads((directory / "task.json").read_bytes())
    problem_path.write_text(json.dumps(json.loads(problem_path.read_bytes()) | overrides))
    if rehash:
        manifest["sha256"]["tests/problem.json"] = compute_sha256(problem_path.read_bytes())
        (directory / "task.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=expected_error):
        export(directory)


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ([], "Name the tasks"),
        (["absent"], "neither a task directory nor"),
        (["--run", "99999999999999999999"], "no run 9"),
        (["--collection", "Absent"], "no collection named 'Absent'"),
        (["any", "--image", "one-for-all"], "must contain {task} and {role}"),
        (["any", "--image", "{task}{role}\nRUN"], "must contain {task} and {role}"),
        (["any", "--agent-timeout", "nan"], "above zero"),
    ],
)
def test_invalid_arguments_raise_input_error(export, db, arguments, expected_error):
    with pytest.raises(InputError, match=expected_error):
        export(*arguments)


def test_an_export_is_atomic(run_json_command, tasks, tmp_path):
    (output_directory := tmp_path / "exports/out").mkdir(parents=True)
    (output_directory / "existing").touch()
    arguments = ["export", *(task.pk for task in tasks.values()), "--format", "harbor", "--out"]
    with pytest.raises(InputError, match="already exists"):
        run_json_command(*arguments, output_directory)
    missing_build = Build.objects.create(
        pk=99, key="z" * 24, repository=tasks["first"].build.repository, toolchain="v4.33.0"
    )
    Task.objects.filter(title="third").update(build=missing_build)
    with pytest.raises(InfrastructureError, match="missing from the data directory"):
        run_json_command(*arguments, output_directory.with_name("new"))
    assert sorted(path.name for path in output_directory.parent.rglob("*")) == ["existing", "out"]


def test_an_existing_output_directory_stays_empty_after_a_failure(tmp_path):
    with pytest.raises(FileNotFoundError):
        write_files({"first": File(b"text"), "second": File(tmp_path / "missing")}, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_concurrently_written_output_directory_is_not_overwritten(tmp_path):
    with pytest.raises(InputError, match="no longer empty"), stage_output_directory(tmp_path) as staging_directory:
        (staging_directory / "file").write_text("staged")
        (tmp_path / "file").write_text("concurrent")
    assert read_files(tmp_path) == {"file": b"concurrent"}

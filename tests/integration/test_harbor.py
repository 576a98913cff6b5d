import json
import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest

from tests.integration.conftest import get_tool_path, run_command
from tests.runs.exports.package import find_files_containing
from tests.support.cli import read_files

SOLVER_SCRIPT = """
id -un
if touch /opt/task/repo/Tiny.lean 2>/dev/null; then echo "could change the sealed copy"; fi
bash /opt/task/check.sh
echo 'example : double two = 4 := rfl' >> /app/environment/Tiny/Middle.lean
(cd /app/environment && lake build)
cp /solution/answers/* /app/answers/
bash /opt/task/check.sh
"""


@pytest.fixture(scope="module")
def harbor(toolchain, remotes, tmp_path_factory):
    """Runs a job and returns its directory."""
    home = tmp_path_factory.mktemp("harbor")
    sandbox_paths = {"BOX_LAYERS": home / "layers", "BOX_LEAN": toolchain.prefix, "BOX_REMOTES": remotes}
    env = os.environ | {name: str(path) for name, path in sandbox_paths.items()}
    env |= {"HOME": str(home), "PYTHONPATH": str(Path(__file__).parent), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

    def run_job(path, agent):
        jobs = tmp_path_factory.mktemp("jobs")
        options = ["-e", "bubblewrap:Bubblewrap", "-n", "1", "-o", jobs, "--job-name", "job"]
        run_command(get_tool_path("harbor"), "run", "-p", path, "-a", agent, *options, env=env, cwd=home)
        return jobs / "job"

    return run_job


@pytest.fixture(scope="module")
def exported(cli, tasks):
    return Path(cli.run_json("export", *tasks.values(), "--format", "harbor", "--out", cli.create_output_path())["out"])


@pytest.fixture(scope="module")
def oracle(harbor, exported):
    return harbor(exported, "oracle")


@pytest.fixture
def first(exported, tasks, tmp_path):
    return Path(shutil.copytree(exported / tasks["first"], tmp_path / tasks["first"]))


def read_trials(job):
    """Return each trial's directory and result, by goal."""
    return {
        file.parent.name.split("-")[0]: (file.parent, json.loads(file.read_bytes()))
        for file in job.glob("*/result.json")
    }


def get_reward(result):
    assert result["exception_info"] is None, result["exception_info"]["exception_message"]
    return result["verifier_result"]["rewards"]["reward"]


def read_events(trial, context, key):
    all_events = map(json.loads, (trial / "box.jsonl").read_text().splitlines())
    return [event for event in all_events if event["context"] == context and key in event]


def read_layers(trial, context="environment"):
    return read_events(trial, context, "layers")[0]["layers"]


@pytest.mark.parametrize(
    "options", [[], ["--no-solution", "--offline-setup", "--allow-unconfined"], ["--image", "r/t:{task}-{role}"]]
)
def test_harbor_lints_a_task_clean(cli, tasks, options):
    output_directory = cli.run_json(
        "export", tasks["first"], "--format", "harbor", "--out", cli.create_output_path(), *options
    )["out"]
    assert json.loads(run_command(get_tool_path("harbor"), "lint", output_directory, "--json")) == []


def test_the_oracle_scores_one_with_no_network_and_a_confined_separate_verifier(oracle):
    assert {goal: get_reward(result) for goal, (_, result) in read_trials(oracle).items()} == {
        "first": 1,
        "second": 1,
        "third": 1,
    }
    trial, result = read_trials(oracle)["first"]
    assert result["verifier_environment_mode"] == "separate"
    assert json.loads((trial / "verifier/report.json").read_bytes())["isolation"] == "landlock"
    assert "once" not in (trial / "verifier/test-stdout.txt").read_text()  # nothing is built at this point
    agent_commands = read_events(trial, "environment", "command")
    assert [(event["user"], event["network"]) for event in agent_commands if "oracle.txt" in event["command"]] == [
        ("agent", "no-network")
    ]


def test_the_nop_agent_scores_zero_and_both_jobs_are_imported(cli, harbor, first, oracle, tasks):
    nop_job = harbor(first, "nop")
    assert get_reward(read_trials(nop_job)["first"][1]) == 0
    summary = cli.run_json("import_results", oracle, nop_job)
    assert (summary["passed"], summary["failed"], summary["regraded"], summary["overturned"]) == (3, 1, 4, 0)
    stored = f"Grading.objects.filter(task={tasks['first']!r}, trial__startswith='harbor:')"
    assert cli.evaluate_query(f"dict({stored}.values_list('solver', 'reward'))") == {"oracle": 1, "nop": 0}
    assert cli.run_json("import_results", oracle)["known"] == 3


def test_no_layer_of_the_agents_image_contains_the_removed_proof(oracle):
    image = [read_files(Path(layer)) for layer in read_layers(read_trials(oracle)["first"][0])]
    assert [find_files_containing("hush_first", files) for files in image] == [[]] * len(image)
    # The search does find a proof that was not cut, compiled too.
    assert "app/environment/.lake/build/lib/lean/Tiny/Middle.olean" in find_files_containing("hush_second", image[-1])


def test_tasks_share_their_dependency_and_import_layers(oracle):
    first, second, third = (read_layers(read_trials(oracle)[goal][0]) for goal in ("first", "second", "third"))

    def find_last_shared_layer(left, right):
        return Path([layer for layer in left if layer in right][-1], "opt/task/repo/.lake")

    assert (find_last_shared_layer(first, third) / "packages/top/.lake/build/lib/lean/Top.olean").is_file()
    assert (find_last_shared_layer(first, second) / "build/lib/lean/Tiny/Lower.olean").is_file()
    assert read_layers(read_trials(oracle)["first"][0], "tests")[:-1] == first


def test_the_agent_can_build_and_check_offline_and_the_verifier_works_in_its_container(harbor, first):
    shared_config = re.sub(r"(?s)environment_mode = .*", "", (first / "task.toml").read_text())
    (first / "task.toml").write_text(shared_config)
    (first / "solution/solve.sh").write_text(SOLVER_SCRIPT)
    trial, result = read_trials(harbor(first, "oracle"))["first"]
    assert (result["verifier_environment_mode"], get_reward(result)) == ("shared", 1)
    output = (trial / "agent/oracle.txt").read_text()
    assert re.fullmatch(r"(?s)agent\nfirst: sorry.*REWARD=0\n.*Build completed successfully.*REWARD=1\n", output), (
        output
    )
    assert "Top" not in output  # the dependency was neither fetched nor built again


def test_a_failing_build_fails_the_image_and_imports_as_a_harness_error(cli, harbor, first):
    with zipfile.ZipFile(sealed := first / "environment/task/sealed.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(sealed, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data + b"\ndef broken : Nat := true\n" if name == "Tiny/Middle.lean" else data)
    job = harbor(first, "oracle")
    assert "`lake build` failed" in read_trials(job)["first"][1]["exception_info"]["exception_message"]
    summary = cli.run_json("import_results", job)
    assert (summary["passed"], summary["failed"], summary["faults"]) == (0, 0, 1)

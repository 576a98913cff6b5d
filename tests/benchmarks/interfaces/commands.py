"""Times the commands that no other benchmark covers, on a restored copy of THEOREMSMITH_DATA.

The model and the `oddish` program are stubs with no latency, so the timings exclude external services.
"""

import argparse
import shutil
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks.core.shared import run_cli, sample_mined_tasks
from tests.benchmarks.interfaces.shared import (
    build_extension_reply,
    build_model_settings,
    find_public_task,
    generate_attempts,
)
from tests.runs.exports.conftest import FakeOddish
from tests.runs.exports.jobs import build_harbor_result, build_oddish_task_json, write_trial
from tests.runs.llm.endpoint import MockChatServer


def print_timing(label, *arguments, **env):
    seconds, result = run_cli(*arguments, **env)
    print(f"{seconds:8.2f} s  {label}", flush=True)
    return result


def time_import_results(time_command, temporary_directory, tasks, count):
    job_directory, passed_count = temporary_directory / "job", 0
    for index, (task, answers, reward) in enumerate(generate_attempts(tasks, count)):
        write_trial(job_directory / str(index), build_harbor_result(f"theoremsmith/{task.pk}", reward), answers)
        passed_count += reward
    assert (
        time_command(f"import_results --no-regrade, {count} trials", "import_results", job_directory, "--no-regrade")[
            "passed"
        ]
        == passed_count
    )
    counts = time_command(f"import_results, regrading them on {len(tasks)} tasks", "import_results", job_directory)
    assert (counts["regraded"], counts["overturned"]) == (count, 0)
    assert time_command("import_results, again", "import_results", job_directory)["known"] == count


def time_submit(time_command, temporary_directory, task):
    oddish = FakeOddish(temporary_directory / "oddish")
    env = {"THEOREMSMITH_ODDISH_BIN": str(oddish.program), "ODDISH_API_KEY": "ok_benchmark"}
    assert time_command("submit", "submit", task.pk, "--yes", **env)["state"] == "running"
    oddish.configure_responses(
        pulled={"tasks/remote/task.json": build_oddish_task_json(task.pk, {"status": "success", "reward": 1})}
    )
    assert time_command("submit, to fetch the reward", "submit", task.pk, **env)["reward"] == 1


def time_extend(time_command, task):
    with MockChatServer() as endpoint:
        endpoint.enqueue_responses(build_extension_reply(task))
        time_command("extend", "extend", task.pk, **build_model_settings(endpoint))
        endpoint.shutdown()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--tasks", type=int, default=40, help="the number of distinct tasks in the trials")
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--no-trace", action="store_true", help="skip `trace`, which takes about as long as a build")
    options = parser.parse_args()
    tasks = sample_mined_tasks(options.source, options.tasks, 4)
    with tempfile.TemporaryDirectory() as directory:
        temporary_directory, work_directory = Path(directory), tasks[0].build.work_directory
        print_timing("backup", "backup", archive := temporary_directory / "backup.tar.gz")
        print(f"{archive.stat().st_size / 1e6:8.2f} MB")
        time_command = partial(print_timing, THEOREMSMITH_DATA=str(temporary_directory / "data"))
        time_command("restore", "restore", archive)
        shutil.copytree(
            work_directory,
            temporary_directory / "data/builds" / work_directory.parent.name / work_directory.name,
            symlinks=True,
        )
        time_import_results(time_command, temporary_directory, tasks, options.trials)
        time_submit(time_command, temporary_directory, tasks[0])
        time_extend(time_command, find_public_task(tasks))
        if not options.no_trace:
            print(
                time_command(
                    "trace, on a built commit", "trace", options.source, "--out", temporary_directory / "steps.jsonl"
                )
            )
        # A temporary THEOREMSMITH_CACHE keeps `prune` from deleting the user's sealed builds.
        time_prune = partial(time_command, THEOREMSMITH_CACHE=str(temporary_directory / "cache"))
        time_prune("prune, with nothing to delete", "prune")
        print(f"{time_prune('prune --days 0', 'prune', '--days', 0)['bytes'] / 1e6:8.2f} MB")


if __name__ == "__main__":
    main()

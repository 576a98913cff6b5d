"""Exports seeded mined tasks, and times each task's shipped grader with an empty build cache."""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from grading.core.folder import TaskFolder
from lean.context import NULL_CONTEXT
from lean.host import remove_tree
from runs.builds.store import ensure_compiled, load_planner
from runs.mining.breakage import find_build_breaking_cuts
from runs.task_files.files import build_task_files, write_files
from tests.benchmarks.core.shared import print_summary, sample_mined_tasks, time_process


def time_first_grading(task):
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_files(build_task_files(task), directory := Path(temporary_directory, "task"))
        sealed_directory = TaskFolder(directory / "tests").get_sealed_directory(
            ensure_compiled(task.build).workspace.toolchain
        )
        remove_tree(sealed_directory)
        seconds, _ = time_process(["bash", "tests/run_test.sh", "--answers", "solution"], directory)
        remove_tree(sealed_directory)
    print(f"{task.pk} passed in {seconds:.1f} s", flush=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1, help="the number of concurrent builds")
    options = parser.parse_args()
    tasks = sample_mined_tasks(options.source, options.count, options.seed)
    with ThreadPoolExecutor(options.jobs) as executor:
        seconds = list(executor.map(time_first_grading, tasks))
    print_summary("first grading, sealed build included", seconds)
    # A grader builds only its slots' modules, so build their dependents once, with every cut in `nodes` applied.
    planner = load_planner(tasks[0].build)
    nodes = {planner.graph.get_node(slot.module, slot.full_name) for task in tasks for slot in task.slots.all()}
    print(f"cuts that break the build: {len(find_build_breaking_cuts(tasks[0].build, planner, nodes, NULL_CONTEXT))}")


if __name__ == "__main__":
    main()

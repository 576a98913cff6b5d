"""Forges seeded theorems one by one, then times each task's shipped grader against the rebuild baseline."""

import argparse
import random
import statistics
import tempfile
from pathlib import Path

from lean.cut.rewrite import Rewriter
from runs.builds.store import load_planner
from runs.models import Task
from tests.benchmarks.core.shared import print_summary, run_cli, time_process, time_rebuild_baseline


def find_long_theorems(build):
    """Return every theorem of `build` with a proof of four or more lines, eligible or not."""
    planner = load_planner(build)
    nodes = [node for node in planner.graph.theorems if node.module in planner.outlines.compiled.default_modules]
    planner.outlines.prefetch_outlines(node.module for node in nodes)
    rewriter = Rewriter(planner.outlines)
    spans = ((node, planner.outlines[node.module].spans.get(node.full_name)) for node in nodes)
    return [node for node, span in spans if span and rewriter.get_proof_text(node.module, span).count("\n") >= 4]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    build = Task.objects.get(pk=run_cli("forge", options.source)[1]["task"]).build
    times = {"forge, on a built commit": [], "shipped grader": [], "manage.py grade": [], "rebuild baseline": []}
    for node in random.Random(options.seed).sample(find_long_theorems(build), options.count):
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory = Path(temporary_directory, "task")
            try:
                goal = f"{node.module}:{node.name}"
                seconds, result = run_cli("forge", options.source, "--theorem", goal, "--out", directory)
            except RuntimeError as error:
                print(f"NOT FORGED {node.name}: {str(error).rpartition('error: ')[2].strip()}", flush=True)
                continue
            durations = [
                seconds,
                time_process(["bash", "tests/run_test.sh", "--answers", "solution"], directory)[0],
                run_cli("grade", directory, "--answers", directory / "solution")[0],
                time_rebuild_baseline(Task.objects.get(pk=result["task"]), directory),
            ]
        for series, value in zip(times.values(), durations, strict=True):
            series.append(value)
        print(node.name, *(f"{value:.2f}" for value in durations), flush=True)
    for label, seconds in times.items():
        print_summary(label, seconds)
    ratio = statistics.mean(times["rebuild baseline"]) / statistics.mean(times["shipped grader"])
    print(f"{len(times['shipped grader'])} of {options.count} verified; shipped grader {ratio:.1f}x faster by the mean")


if __name__ == "__main__":
    main()

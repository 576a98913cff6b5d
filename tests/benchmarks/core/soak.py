"""Grades valid, invalid, looping and crashing answers, checks each verdict and samples memory usage."""

import argparse
import os
import random
import time
from collections import Counter
from pathlib import Path

from grading.core.pool import Pool
from runs.builds.store import load_problem
from tests.benchmarks.core.shared import sample_mined_tasks

# Maps a kind to (sampling weight, answer text or None for the solution, expected reason codes).
ANSWER_KINDS = {
    "valid": (450, None, {"proved"}),
    "invalid": (400, "by exact no_such_lemma", {"lean_error"}),
    "unfinished": (80, "by skip; sorry", {"sorry"}),
    "sorry_axiom": (67, "sorryAx _ false", {"sorry"}),
    "looping": (2.5, "set_option maxHeartbeats 0 in by repeat skip", {"time_limit"}),
    "crashing": (0.5, "(" * 400_000 + "rfl" + ")" * 400_000, {"crashed", "time_limit"}),
}


def measure_memory_mb(pid):
    """Return the memory of `pid` and its descendants, excluding mapped files."""
    try:
        resident, shared = map(int, Path(f"/proc/{pid}/statm").read_text().split()[1:3])
        children = [pid for file in Path(f"/proc/{pid}/task").glob("*/children") for pid in file.read_text().split()]
    except OSError:
        return 0
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE") / 2**20 + sum(map(measure_memory_mb, children))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--tasks", type=int, default=10)
    parser.add_argument("--module", default="*", help="sample only goals in these modules")
    options = parser.parse_args()
    os.environ["THEOREMSMITH_ANSWER_SECONDS"] = "4"
    sampled_tasks = sample_mined_tasks(options.source, options.tasks, 3, "--module", options.module)
    tasks = [(load_problem(task), task.get_solution()) for task in sampled_tasks]
    rng = random.Random(3)
    kinds = rng.choices(list(ANSWER_KINDS), [kind[0] for kind in ANSWER_KINDS.values()], k=options.count)
    reason_counts, mismatch_count, started = Counter(), 0, time.perf_counter()
    with Pool() as pool:

        def grade_job(job):
            kind, (problem, solution) = job
            goal = problem.slots[0].answer_file
            return kind, pool.grade_answers(problem, {**solution, goal: ANSWER_KINDS[kind][1] or solution[goal]})

        for graded_count, (kind, verdict) in enumerate(
            pool.map(grade_job, ((kind, rng.choice(tasks)) for kind in kinds)), 1
        ):
            reason = verdict.slots[0].reason.value
            reason_counts[kind, reason] += 1
            mismatch_count += verdict.reward != (kind == "valid") or reason not in ANSWER_KINDS[kind][2]
            if graded_count % max(1, options.count // 10) == 0:
                print(f"{graded_count} answers, {measure_memory_mb(os.getpid()):.0f} MB", flush=True)
    print(f"{mismatch_count} unexpected verdicts in {time.perf_counter() - started:.0f} s", dict(reason_counts))


if __name__ == "__main__":
    main()

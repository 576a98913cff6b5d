"""Times warm grading against the rebuild baseline and leanprover-community/repl. No verdict is cached anywhere."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import takewhile
from pathlib import Path

from grading.core.pool import Pool
from grading.reward import reward
from runs.builds.store import load_planner, load_problem
from runs.task_files.files import build_task_files, write_files
from tests.benchmarks.core.shared import ROOT, print_summary, sample_mined_tasks, time_process, time_rebuild_baseline

INVALID_PROOFS = ("by simp", "by omega", "rfl", "by intro h; exact h", "by exact no_such_lemma")


def measure_median_seconds(action, repeat_count=5):
    """Return the median duration of `repeat_count` calls of `action`, after one warm-up call."""
    seconds = []
    for _ in range(repeat_count + 1):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:])


def time_repl(binary, task, slot):
    """Time the theorem of `slot` as one REPL command, after the preceding source. Return None on a REPL error."""
    planner = load_planner(task.build)
    workspace, span = planner.outlines.compiled.workspace, planner.outlines[slot.module].spans[slot.full_name]
    source = workspace.get_module_config(slot.module, slot.file)["source"].encode()
    env = os.environ | workspace.build_command([binary]).env  # use the grader's allocator settings
    with subprocess.Popen(
        [binary], cwd=workspace.package, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as repl:

        def send_request(text, **state):
            print(json.dumps({"cmd": text.decode(), **state}, ensure_ascii=False), end="\n\n", file=repl.stdin)
            repl.stdin.flush()
            return json.loads("".join(takewhile(str.strip, repl.stdout)) or "null")

        prefix_reply, theorem = (
            send_request(source[: span.command_start]),
            source[span.command_start : span.command_stop],
        )
        reply = prefix_reply and send_request(theorem, env=prefix_reply["env"])
        if not reply or any(message["severity"] == "error" for message in reply.get("messages", [])):
            return None
        return measure_median_seconds(lambda: send_request(theorem, env=prefix_reply["env"]))


def measure_task(task, pool, repl):
    problem, solution = load_problem(task), task.get_solution()
    goal, proof = next(iter(solution.items()))

    def grade_and_check(answers, expected):
        assert pool.grade_answers(problem, answers).reward == expected

    truncated = "\n".join(proof.splitlines()[:-1])
    invalid_answers = [{**solution, goal: text} for text in (*INVALID_PROOFS, truncated)]
    invalid_answers = [answers for answers in invalid_answers if not pool.grade_answers(problem, answers).reward]
    repl_seconds = [time_repl(repl, task, slot) for slot in task.slots.all()]
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_files(build_task_files(task), directory := Path(temporary_directory, "task"))
        baseline = time_rebuild_baseline(task, directory)
    return None not in repl_seconds and {
        "pool, original proofs": measure_median_seconds(lambda: grade_and_check(solution, 1)),
        "reward(), original proofs": measure_median_seconds(lambda: reward(task.pk, solution)),
        "pool, a wrong goal": statistics.mean(
            measure_median_seconds(lambda answers=answers: grade_and_check(answers, 0), 1)
            for answers in invalid_answers
        ),
        "repl, unchecked": sum(repl_seconds),
        "rebuild baseline": baseline,
    }


def measure_throughput(task, cpu_list, count):
    """Return the answers per second of `grade --batch` on the CPUs in `cpu_list`, including startup."""
    with tempfile.NamedTemporaryFile("w") as batch:
        print(f"{json.dumps({'answers': task.get_solution()})}\n" * count, file=batch, flush=True)
        argv = ["taskset", "-c", cpu_list, sys.executable, ROOT / "manage.py", "grade", task.pk, "--batch", batch.name]
        seconds, completed = time_process(argv)
    assert [json.loads(line)["reward"] for line in completed.stdout.splitlines()] == [1] * count
    return count / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("repl", type=Path, help="the built repl executable")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--module", default="*", help="sample only goals in these modules")
    options = parser.parse_args()
    times, tasks = defaultdict(list), []
    with Pool() as pool:
        for task in sample_mined_tasks(
            options.source, options.count, options.seed, "--min-lines", 4, "--module", options.module
        ):
            if not (timings := measure_task(task, pool, options.repl.resolve())):
                print(f"{task.title}: skipped, the REPL reports errors")
                continue
            print(task.title, *(f"{seconds:.3f}" for seconds in timings.values()), flush=True)
            tasks.append((timings["pool, original proofs"], task))
            for label, seconds in timings.items():
                times[label].append(seconds)
    for label, seconds in times.items():
        print_summary(label, seconds)
    for baseline_label in ("repl, unchecked", "rebuild baseline"):
        ratio = statistics.median(times[baseline_label]) / statistics.median(times["pool, original proofs"])
        print(f"{ratio:.1f}x faster than {baseline_label}, by the medians")
    seconds, median_task = sorted(tasks, key=lambda pair: pair[0])[len(tasks) // 2]
    single_core_rate, dual_core_rate = (
        measure_throughput(median_task, cpu_list, int(30 / seconds)) for cpu_list in ("0", "0,1")
    )
    print(
        f"grade --batch: {single_core_rate:.1f} answers/s on one core, "
        f"{dual_core_rate:.1f} on two: {dual_core_rate / single_core_rate:.2f}x"
    )


if __name__ == "__main__":
    main()

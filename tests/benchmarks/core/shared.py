"""Helpers for the forging, mining and grading benchmarks, which use the data directory THEOREMSMITH_DATA."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runs.builds.store import ensure_compiled
from runs.models import Task
from runs.pipeline.verification import copy_build_artifacts
from tests.support.cli import ROOT


def time_process(argv, cwd=None, **env):
    """Run `argv`, and return its wall seconds and CompletedProcess. Raises RuntimeError on a nonzero exit code."""
    started = time.perf_counter()
    completed = subprocess.run(list(map(str, argv)), cwd=cwd, env=os.environ | env, capture_output=True, text=True)
    if completed.returncode:
        raise RuntimeError(f"{argv} failed:\n{completed.stdout[-1500:]}\n{completed.stderr[-1500:]}")
    return time.perf_counter() - started, completed


def run_cli(*arguments, **env):
    seconds, completed = time_process([sys.executable, ROOT / "manage.py", *arguments, "--json"], **env)
    return seconds, json.loads(completed.stdout)


def sample_mined_tasks(source, count, seed, *filters):
    """Return a seeded sample of `count` tasks of `source`, mining it first if needed."""
    _, result = run_cli("mine", source, "--no-screen", *filters)
    ids = sorted(Task.objects.filter(runs=result["run"]).values_list("pk", flat=True))
    return [Task.objects.get(pk=pk) for pk in random.Random(seed).sample(ids, min(count, len(ids)))]


def time_rebuild_baseline(task, directory):
    """Time `lake build` and `#print axioms` on the solution of `task`, rebuilding only the slots' modules."""
    workspace, slots = ensure_compiled(task.build).workspace, list(task.slots.all())
    with tempfile.TemporaryDirectory(dir=task.build.work_directory) as temporary_directory:
        repository_copy = Path(temporary_directory, "repo")
        time_process(
            [sys.executable, directory / "tests/apply_answers.py", repository_copy, "--answers", directory / "solution"]
        )
        copy_build_artifacts(workspace, repository_copy)
        modules = sorted({slot.module for slot in slots})
        lines = [f"import {module}" for module in modules]
        lines += [f"#print axioms {slot.name}" for slot in slots if slot.name == slot.full_name]
        Path(temporary_directory, "Axioms.lean").write_text("\n".join(lines))
        steps = (
            ["build", *(f"+{module}" for module in modules)],
            ["env", "lean", f"{temporary_directory}/Axioms.lean"],
        )
        return sum(
            time_process(["lake", *step], repository_copy / task.build.package, **workspace.toolchain.env)[0]
            for step in steps
        )


def print_summary(label, seconds):
    median, mean = statistics.median(seconds) * 1000, statistics.mean(seconds) * 1000
    print(f"{label:<44} median {median:9.1f} ms   mean {mean:9.1f} ms   n={len(seconds)}", flush=True)

"""Mines and exports generated packages of growing size. Requires an empty THEOREMSMITH_DATA."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runs.models import Run
from tests.benchmarks.core.shared import ROOT
from tests.support.cli import LAKEFILE, write_package


def generate_package(root, theorem_count, theorems_per_file):
    """Write `theorem_count` theorems under `root`, in dependency chains of 4, so that tasks have 0 to 3 helpers."""
    files = {"lakefile.toml": LAKEFILE}
    for file_index in range(theorem_count // theorems_per_file):
        lines = []
        for index in range(file_index * theorems_per_file, (file_index + 1) * theorems_per_file):
            proof = (
                f"have h := t{index - 1} x\n  exact Nat.le_succ_of_le h" if index % 4 else "exact Nat.le_add_right x _"
            )
            lines.append(f"theorem t{index} (x : Nat) : x ≤ x + {index} := by\n  {proof}\n")
        files[f"Tiny/F{file_index}.lean"] = "\n".join(lines)
    return write_package(
        root,
        "".join(f"import Tiny.F{file_index}\n" for file_index in range(theorem_count // theorems_per_file)),
        **files,
    )


def measure_command(*arguments):
    """Run `manage.py` with `arguments`, and format its wall time and peak RSS, excluding child processes."""
    started, peak_mb = time.perf_counter(), 0
    argv = [sys.executable, ROOT / "manage.py", *map(str, arguments)]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
            peak_mb = int(status[0]) // 1024 if status else peak_mb
            time.sleep(0.05)
    assert process.returncode == 0, arguments
    return f"{time.perf_counter() - started:.1f} s, {peak_mb} MB"


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    for theorem_count, theorems_per_file in ((2000, 200), (20_000, 200), (500, 500), (5000, 5000)):
        with tempfile.TemporaryDirectory() as temporary_directory:
            mine_usage = measure_command(
                "mine",
                generate_package(Path(temporary_directory, "generated"), theorem_count, theorems_per_file),
                "--no-screen",
            )
            run = Run.objects.latest("pk")
            assert run.task_count == theorem_count, run.result
            export_usage = measure_command(
                "export", "--run", run.pk, "--format", "dataset", "--out", Path(temporary_directory, "dataset")
            )
        stages = ", ".join(f"{stage.name} {stage.seconds:.1f}" for stage in run.stages.all())
        print(
            f"{theorem_count} theorems, {theorems_per_file} per file: "
            f"mine {mine_usage} ({stages}); export {export_usage}",
            flush=True,
        )


if __name__ == "__main__":
    main()

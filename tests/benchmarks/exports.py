"""Times `export` in each format, on one task and on many: `python -m tests.benchmarks.exports DATA TEMP_DIRECTORY`.

DATA is a SQLite data directory with mined tasks; it is only read. Tasks are repeated, under new ids, up to `--tasks`.
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.cli import ROOT, CliRunner

DATABASE_NAME = "theoremsmith.sqlite3"
CREATE_COLLECTION_SCRIPT = """
from itertools import cycle, islice
ids = list(Task.objects.filter_exportable().order_by("pk").values_list("pk", flat=True))
selected_ids = ids[:{count}]
for number, pk in enumerate(islice(cycle(ids), {count} - len(selected_ids))):
    task = Task.objects.get(pk=pk)
    slots, task.pk = list(task.slots.all()), f"{{pk}}-{{number}}"
    task.save()
    for slot in slots:
        slot.pk, slot.task = None, task
    Slot.objects.bulk_create(slots)
    selected_ids.append(task.pk)
Collection.objects.create(name="benchmark").tasks.add(*selected_ids)
print(len(ids), ids[len(ids) // 2])
"""


def measure_export(cli, *arguments):
    """Run `export` with `arguments`, and format its wall time, CPU time, peak RSS and output size."""
    with tempfile.TemporaryDirectory(dir=cli.home) as output_directory:
        argv, started = (
            [sys.executable, ROOT / "manage.py", "export", *arguments, "--out", output_directory],
            time.monotonic(),
        )
        process = subprocess.Popen(argv, env=cli.env, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - started, status
        assert status == 0
        size = sum(file.stat().st_size for file in Path(output_directory).rglob("*") if file.is_file())
    return f"{seconds:.2f} | {usage.ru_utime + usage.ru_stime:.2f} | {usage.ru_maxrss >> 10} | {size / 1e6:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("temp_directory", type=Path, help="a directory with space for the largest export")
    parser.add_argument("--tasks", type=int, default=2000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.temp_directory.resolve()) as home:
        cli, data_directory = CliRunner(Path(home)), Path(home, "data")
        data_directory.mkdir()
        (data_directory / "builds").symlink_to(options.data.resolve() / "builds")
        original = sqlite3.connect(f"{(options.data / DATABASE_NAME).resolve().as_uri()}?mode=ro", uri=True)
        with closing(original), closing(sqlite3.connect(data_directory / DATABASE_NAME)) as copy:
            original.backup(copy)
        cli.run_command("migrate")
        completed = cli.run_command("shell", "-v0", "-c", CREATE_COLLECTION_SCRIPT.format(count=options.tasks))
        distinct_count, task_id = completed.stdout.split()
        print(f"{options.tasks} tasks, from {distinct_count} distinct tasks\n")
        print("| Format | Tasks | Seconds | CPU seconds | Peak MB | Output MB |\n|---|---|---|---|---|---|")
        for export_format in ("dataset", "zip", "harbor"):
            for count, selection in ((1, [task_id]), (options.tasks, ["--collection", "benchmark"])):
                print(
                    f"| {export_format} | {count} | {measure_export(cli, *selection, '--format', export_format)} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()

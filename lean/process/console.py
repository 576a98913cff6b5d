"""Reports an operation's log and progress on standard error, with a progress bar if it is a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich import progress as rich_progress
lazy from rich.console import Console

from lean.context import ExecutionContext

PLAIN_PROGRESS_INTERVAL_SECONDS = 5


@contextmanager
def open_console() -> Iterator[ExecutionContext]:
    with _open_progress_bar() if sys.stderr.isatty() else _open_plain_log() as context:
        yield context


@contextmanager
def _open_plain_log() -> Iterator[ExecutionContext]:
    last_report_time = time.monotonic()

    def write_line(line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    def report_progress(label: str, completed: int, total: int) -> None:
        nonlocal last_report_time
        if time.monotonic() - last_report_time > PLAIN_PROGRESS_INTERVAL_SECONDS:
            last_report_time = time.monotonic()
            write_line(f"{label}: {completed}/{total}" if total else label)

    yield ExecutionContext(write_line, report_progress)


@contextmanager
def _open_progress_bar() -> Iterator[ExecutionContext]:
    terminal = Console(stderr=True)
    columns = (
        rich_progress.SpinnerColumn("line" if terminal.options.ascii_only else "dots"),
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TextColumn("{task.fields[count]}"),
        rich_progress.TimeElapsedColumn(),
    )
    with rich_progress.Progress(*columns, console=terminal, transient=True, redirect_stdout=False) as display:
        task_id = display.add_task("", total=None, count="")

        def report_progress(label: str, completed: int, total: int) -> None:
            count = f"{completed}/{total}" if total else ""
            # Rich stops the elapsed time when `completed` reaches `total`, so add 1 to keep it running between phases.
            display.update(task_id, description=label, completed=completed, total=total + 1, count=count)

        yield ExecutionContext(lambda line: display.console.out(line, highlight=False), report_progress)

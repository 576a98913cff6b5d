"""Writes a step's log and progress to the database in batches, and polls for cancellation."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error, connection

from lean.context import ExecutionContext
from runs.models.job import MAX_EVENTS, Job, ProgressJson

FLUSH_SECONDS = 0.05
MAX_BATCH_LINES = 2000


class _BufferedLogWriter:
    def __init__(self, job: Job, stage: str, parent_context: ExecutionContext) -> None:
        self.job, self.stage, self.parent_context = job, stage, parent_context
        self.lines: deque[str] = deque()
        self.line_count = 0
        self.progress: ProgressJson = {}
        self.saved_progress: ProgressJson = {}
        self.stop, self.cancelled = threading.Event(), threading.Event()

    def write_line(self, line: str) -> None:
        self.line_count += 1
        if self.line_count <= MAX_EVENTS:
            self.lines.append(line)
            self.parent_context.log(line)

    def set_progress(self, label: str, done: int, total: int) -> None:
        self.progress = {"label": label, "done": done, "total": total}
        self.parent_context.progress(label, done, total)

    def flush(self) -> None:
        while batch := [self.lines.popleft() for _ in range(min(len(self.lines), MAX_BATCH_LINES))]:
            try:
                self.job.append_log([(self.stage, line) for line in batch])
            except Error:
                self.lines.extendleft(reversed(batch))
                raise
        row = self.job.select_job_row()
        if (progress := self.progress) != self.saved_progress:
            row.update(progress=progress)
            self.saved_progress = progress
        if not row.filter(cancelling=False).exists():  # cancelled, or deleted
            self.cancelled.set()

    def flush_periodically(self) -> None:
        while not self.stop.wait(FLUSH_SECONDS):
            try:
                self.flush()
            except Error:  # the database is unavailable: keep the lines and reconnect
                connection.close()
        connection.close()


@contextmanager
def open_job_log(job: Job, stage: str, parent_context: ExecutionContext) -> Iterator[ExecutionContext]:
    """Yield a context that logs to `job` and to `parent_context`. It is cancelled when the block exits."""
    writer = _BufferedLogWriter(job, stage, parent_context)
    flush_thread = threading.Thread(target=writer.flush_periodically, daemon=True)
    flush_thread.start()
    try:
        yield ExecutionContext(
            writer.write_line, writer.set_progress, lambda: writer.cancelled.is_set() or parent_context.is_cancelled()
        )
    finally:
        writer.stop.set()
        writer.cancelled.set()  # stops any thread that outlives the step
        flush_thread.join()
        with suppress(Error):
            writer.flush()

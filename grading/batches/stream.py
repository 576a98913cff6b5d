"""Grades many answers to one task, on every core and in order."""

import json
import threading
from collections.abc import Generator, Iterable, Iterator
from queue import SimpleQueue
from typing import IO

from django.db import connection

from grading.core.answers import Answers, normalize_answers
from grading.models import Grading
from grading.service import Attribution, create_error_grading, grade_answers, record_gradings
from grading.targets import Target, get_shared_pool
from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InputError

MAX_LINE_BYTES = 64 << 20
SAVE_SECONDS = 0.5


def read_batch(file: IO[bytes], target: Target) -> Iterator[Answers | str]:
    """Yield the answers on each non-blank line of `file`, or an error message with the line number."""
    for line_number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
        if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
            while (remainder := file.readline(MAX_LINE_BYTES)) and not remainder.endswith(b"\n"):
                pass
            yield f"Line {line_number} is longer than {MAX_LINE_BYTES >> 20} MB."
        elif line.removeprefix(b"\xef\xbb\xbf").strip():
            yield _parse_line(line, line_number, target)


def _parse_line(line: bytes, line_number: int, target: Target) -> Answers | str:
    try:
        entry = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        return f"Line {line_number} is not JSON in UTF-8: {error}"
    if not isinstance(entry, dict) or "answers" not in entry:
        return f'Line {line_number} is not of the form {{"answers": {{"ANSWER_FILE": "TEXT"}}}}.'
    if "task" in entry and not target.matches_name(entry["task"]):
        return f"Line {line_number} names the task {entry['task']!r:.200}, but this batch grades {target.task_id}."
    try:
        return normalize_answers(entry["answers"], target.answer_files)
    except InputError as error:
        return f"Line {line_number}: {error}"


def grade_batch(
    target: Target, entries: Iterable[Answers | str], attribution: Attribution, context: ExecutionContext = NULL_CONTEXT
) -> Generator[Grading]:
    """Yield a grading for each of `entries`, and save it within `SAVE_SECONDS`. A `str` entry is an error message."""

    def grade_entry(entry: Answers | str) -> Grading:
        if isinstance(entry, str):
            return create_error_grading(entry, attribution)
        return grade_answers(target, entry, attribution, context)

    save_queue: SimpleQueue[Grading] = SimpleQueue()
    finished = threading.Event()
    recorder = threading.Thread(target=_record_until_finished, args=(save_queue, finished), daemon=True)
    recorder.start()
    try:
        for grading in get_shared_pool().map(grade_entry, entries):
            save_queue.put(grading)
            yield grading
    finally:
        finished.set()
        recorder.join()


def _record_until_finished(save_queue: SimpleQueue[Grading], finished: threading.Event) -> None:
    """Flush `save_queue` every `SAVE_SECONDS`. Runs on its own thread, so that input and saving never block."""
    is_finished = False
    while not is_finished:
        is_finished = finished.wait(SAVE_SECONDS)
        record_gradings(*(save_queue.get() for _ in range(save_queue.qsize())))
    connection.close()

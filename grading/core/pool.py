"""Grades answers on Lean processes that stay loaded between requests. The shipped grader uses this pool once."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import TypeVar

from grading.core.answers import Answer, Answers, RejectedAnswer, normalize_answer
from grading.core.module_grader import ModuleGrader, Problem
from grading.core.reports import MUTUAL_FAILURE_DETAIL, build_slot_reports, group_slots_by_command
from grading.core.selftest import ensure_self_test_passed
from grading.core.verdict import Reason, SlotReport, Verdict, combine_slot_reports
from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import SmithError
from lean.host import get_cpu_count, get_positive_number
from lean.process.sandbox import get_isolation_mode
from lean.slot import Slot

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_IDLE_GRADERS = 128
MAX_GROWTH_MB = 512
MEMORY_SAMPLE_SECONDS = 0.25
MAX_BATCH_SIZE = 50


class GraderBusyError(SmithError):
    """No grader became available within the `wait` timeout."""


@dataclass(eq=False)
class _PoolEntry:
    grader: ModuleGrader
    initial_memory_mb: float = 0
    memory_mb: float = 0
    sampled_at: float = 0


class Pool:
    """Thread-safe. At most `size` answers run concurrently, and idle graders use at most `memory_mb` in total."""

    def __init__(self, size: int | None = None, memory_mb: float | None = None) -> None:
        self.size = size or int(get_positive_number("THEOREMSMITH_POOL_SIZE", get_cpu_count())) or 1
        self.memory_mb = memory_mb or get_positive_number("THEOREMSMITH_POOL_MEMORY_MB", 4096)
        self._semaphore = threading.Semaphore(self.size)
        self._lock = threading.Lock()
        self._idle_entries: list[_PoolEntry] = []
        self._closed = False

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop every process. Gradings in progress raise CancelledError."""
        with self._lock:
            self._closed, entries, self._idle_entries = True, self._idle_entries, []
        for entry in entries:
            entry.grader.close()

    def grade_answers(
        self, problem: Problem, answers: Answers, context: ExecutionContext = NULL_CONTEXT, wait: float | None = None
    ) -> Verdict:
        """Raises a SmithError if it cannot grade, and GraderBusyError if no grader is free within `wait` seconds."""
        start_time, isolation_mode = time.monotonic(), get_isolation_mode()
        normalized_answers = {
            slot.answer_file: normalize_answer(answers.get(slot.answer_file)) for slot in problem.slots
        }
        reports: list[SlotReport] = []
        groups_by_module: dict[str, list[list[Slot]]] = {}
        for group in group_slots_by_command(problem.slots):
            if rejections := _report_rejected_answers(group, normalized_answers):
                reports += rejections
            else:
                groups_by_module.setdefault(group[0].module, []).append(group)

        def grade_module(groups: list[list[Slot]]) -> list[SlotReport]:
            with self._use_grader(problem, groups[0][0], context, wait) as grader:
                return [
                    report for group in groups for report in _grade_command(grader, problem, group, normalized_answers)
                ]

        for module_reports in (self.map if len(groups_by_module) > 1 else map)(grade_module, groups_by_module.values()):
            reports += module_reports
        order = {slot.answer_file: index for index, slot in enumerate(problem.slots)}
        slots = combine_slot_reports(sorted(reports, key=lambda report: order[report.answer_file]))
        return Verdict(
            slots, isolation_mode, problem.workspace.toolchain.version, round(time.monotonic() - start_time, 4)
        )

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Like the built-in `map`, on `size` threads and with bounded read-ahead.

        `items` is iterated on a daemon thread, so a result is yielded even while the next item blocks.
        """
        executor = ThreadPoolExecutor(self.size)
        futures: SimpleQueue[Future[Result] | None] = SimpleQueue()
        read_ahead, closed = threading.Semaphore(256 * self.size), threading.Event()

        def submit_items() -> None:
            try:
                for item in items:
                    futures.put(executor.submit(function, item))  # raises after shutdown, which ends this thread
                    read_ahead.acquire()
            except BaseException as error:
                if closed.is_set():  # a queued traceback would keep `items` alive in a reference cycle
                    return
                failure: Future[Result] = Future()
                failure.set_exception(error)
                futures.put(failure)
            futures.put(None)

        try:
            threading.Thread(target=submit_items, daemon=True).start()
            for future in iter(futures.get, None):
                yield future.result()
                read_ahead.release()
        finally:
            closed.set()
            executor.shutdown(wait=False, cancel_futures=True)
            read_ahead.release()

    def map_by_module(
        self, function: Callable[[int], Result], problems: Sequence[Problem | None]
    ) -> Iterator[tuple[int, Result]]:
        """Yield `(index, function(index))` for each index of `problems`, in parallel and in no defined order.

        Loading a module costs as much as dozens of answers, so each thread's batch is from a single module.
        """
        indices_by_module: dict[object, list[int]] = {}
        for index, problem in enumerate(problems):
            indices_by_module.setdefault(problem and (problem.workspace, problem.slots[0].module), []).append(index)
        batch_size = min(math.ceil(len(problems) / self.size), MAX_BATCH_SIZE)
        batches = (
            indices[start : start + batch_size]
            for indices in indices_by_module.values()
            for start in range(0, len(indices), batch_size)
        )
        for results in self.map(lambda batch: [(index, function(index)) for index in batch], batches):
            yield from results

    @contextmanager
    def _use_grader(
        self, problem: Problem, slot: Slot, context: ExecutionContext, wait: float | None
    ) -> Iterator[ModuleGrader]:
        if not self._semaphore.acquire(timeout=wait):
            raise GraderBusyError("The grader is busy. Try again shortly.")
        try:
            ensure_self_test_passed(problem.workspace.toolchain, context)
            entry = self._acquire_entry(problem, slot.module) or _PoolEntry(
                ModuleGrader(problem.workspace, slot.module, slot.file, cut=problem.cut)
            )
            entry.grader.context = ExecutionContext(
                context.log, context.progress, lambda: self._closed or context.is_cancelled()
            )
            try:
                entry.grader.start_workers("elaborator", "checker")
                yield entry.grader
            except BaseException:
                entry.grader.close()
                raise
            self._release_entry(entry)
        finally:
            self._semaphore.release()

    def _acquire_entry(self, problem: Problem, module: str) -> _PoolEntry | None:
        with self._lock:
            for entry in reversed(self._idle_entries):
                grader = entry.grader
                if (
                    grader.module == module
                    and grader.workspace == problem.workspace
                    and grader.has_same_imports(problem.cut)
                ):
                    self._idle_entries.remove(entry)
                    return entry
        return None

    def _release_entry(self, entry: _PoolEntry) -> None:
        if (now := time.monotonic()) - entry.sampled_at > MEMORY_SAMPLE_SECONDS:
            entry.sampled_at, entry.memory_mb = now, entry.grader.get_memory_mb()
            entry.initial_memory_mb = entry.initial_memory_mb or entry.memory_mb
        evicted = []
        with self._lock:
            if self._closed or entry.memory_mb - entry.initial_memory_mb > MAX_GROWTH_MB:
                evicted.append(entry)
            else:
                self._idle_entries.append(entry)
            while len(self._idle_entries) > MAX_IDLE_GRADERS or (
                len(self._idle_entries) > 1
                and sum(idle_entry.memory_mb for idle_entry in self._idle_entries) > self.memory_mb
            ):
                evicted.append(self._idle_entries.pop(0))
        for evicted_entry in evicted:
            evicted_entry.grader.close()


def _report_rejected_answers(group: list[Slot], normalized_answers: dict[str, Answer]) -> list[SlotReport]:
    """Return a report for each slot of `group` if any of its answers is rejected before elaboration, else none."""
    group_answers = [normalized_answers[slot.answer_file] for slot in group]
    if all(isinstance(answer, str) for answer in group_answers):
        return []
    mutual_failure = RejectedAnswer(Reason.NEEDS_SLOT, MUTUAL_FAILURE_DETAIL)
    rejections = [answer if isinstance(answer, RejectedAnswer) else mutual_failure for answer in group_answers]
    return [
        SlotReport(slot.name, slot.answer_file, rejection.reason, rejection.detail)
        for slot, rejection in zip(group, rejections)
    ]


def _grade_command(
    grader: ModuleGrader, problem: Problem, group: list[Slot], normalized_answers: dict[str, Answer]
) -> list[SlotReport]:
    start_time = time.monotonic()
    elaboration = grader.elaborate_answers(
        {slot.full_name: str(normalized_answers[slot.answer_file]) for slot in group}, problem.cut[group[0].module]
    )
    check = grader.check_terms(elaboration.terms, group[0].group, [problem]) if elaboration.terms else None
    return build_slot_reports(problem, group, elaboration, check, seconds=round(time.monotonic() - start_time, 4))

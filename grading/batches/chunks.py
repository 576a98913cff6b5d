"""Splits a batch into chunks, and grades them. A chunk's row holds its state, and a file lock claims it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

from django.conf import settings
from django.db import transaction

from grading.core.answers import normalize_answers
from grading.models import Batch, Chunk, Grading
from grading.service import Attribution, create_error_grading, grade_answers, insert_gradings
from grading.targets import Target, get_shared_pool
from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import CancelledError, InputError, SmithError
from lean.host import try_lock
from runs.models import Task
from runs.models.task import MAX_QUERY_PARAMETERS

CHUNK_ENTRIES = 50
# Chunks share this many lock files, so that the files do not accumulate. It also limits concurrency.
LOCK_FILE_COUNT = 1024

Entry = tuple[str, dict[str, str]]
"""A task's id, and answers by file name."""


def create_batch(entries: Sequence[Entry], solver: str = "", owner_id: int | None = None) -> Batch:
    """Raises InputError, and stores nothing, if an entry's task cannot be graded or its answer keys are invalid."""
    answer_files: dict[str, list[str]] = {}
    for task_ids in batched({task_id for task_id, _ in entries}, MAX_QUERY_PARAMETERS, strict=False):
        tasks = Task.objects.filter(pk__in=task_ids, verified=True).order_by("slots__position")
        for task_id, answer_file in tasks.values_list("pk", "slots__answer_file"):
            answer_files.setdefault(task_id, []).append(answer_file)
    for index, (task_id, answers) in enumerate(entries):
        if task_id not in answer_files:
            raise InputError(f"Entry {index}: {task_id} is not the id of a verified task.")
        try:
            normalize_answers(answers, answer_files[task_id])
        except InputError as error:
            raise InputError(f"Entry {index}: {error}") from error
    with transaction.atomic():
        batch = Batch.objects.create(size=len(entries), solver=solver, owner_id=owner_id)
        Chunk.objects.bulk_create(
            Chunk(batch=batch, start=index * CHUNK_ENTRIES, size=len(chunk_entries), entries=json.dumps(chunk_entries))
            for index, chunk_entries in enumerate(batched(entries, CHUNK_ENTRIES, strict=False))
        )
    return batch


@contextmanager
def claim_chunk(batch: Batch) -> Iterator[Chunk | None]:
    """Lock and yield the first unclaimed pending chunk of `batch`, or yield None if there is none."""
    pending_chunks = batch.chunks.filter(done=False)
    for chunk_id in list(pending_chunks.order_by("pk").values_list("pk", flat=True)[:LOCK_FILE_COUNT]):
        with try_lock(Path(settings.DATA_DIR, "chunks", str(chunk_id % LOCK_FILE_COUNT))) as acquired:
            if acquired and (chunk := pending_chunks.filter(pk=chunk_id).first()):
                yield chunk
                return
    yield None


def grade_chunk(chunk: Chunk, context: ExecutionContext = NULL_CONTEXT) -> None:
    entries: list[Entry] = json.loads(chunk.entries)
    attribution = Attribution(Grading.Origin.BATCH, chunk.batch.solver, chunk.batch.owner_id)
    targets = {task_id: _load_target(task_id, context) for task_id in {task_id for task_id, _ in entries}}

    def grade_entry(index: int) -> Grading:
        task_id, answers = entries[index]
        target = targets[task_id]
        try:
            if isinstance(target, str):
                raise InputError(target)
            return grade_answers(target, answers, attribution, context)
        except InputError as error:
            return create_error_grading(str(error), attribution, task_id)

    problems = [None if isinstance(target := targets[task_id], str) else target.problem for task_id, _ in entries]
    gradings = [grading for _, grading in sorted(get_shared_pool().map_by_module(grade_entry, problems))]
    verdicts = [grading.to_json() for grading in gradings]
    with transaction.atomic():  # one transaction, so that a chunk is recorded exactly once
        if Chunk.objects.filter(pk=chunk.pk, done=False).update(done=True, entries="", verdicts=verdicts):
            insert_gradings(gradings)


def _load_target(task_id: str, context: ExecutionContext) -> Target | str:
    """Return the `Target` for `task_id`, or an error message."""
    if not (task := Task.objects.select_related("build").filter(pk=task_id, verified=True).first()):
        return f"{task_id} is no longer a verified task."
    try:
        return Target.from_task(task, context)
    except CancelledError:
        raise
    except (SmithError, OSError) as error:
        return str(error)

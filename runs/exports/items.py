"""The inputs of an export: stored tasks and task directories, behind one interface."""

import json
import re
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import NamedTuple, Self

from django.db.models import Min

from grading.core.folder import SEALED_ARCHIVE_NAME, TaskFolder
from lean.errors import InputError
from lean.slot import Slot
from lean.toolchain.find import parse_pin
from runs.models import Task
from runs.models.task import TaskQuerySet
from runs.task_files.files import (
    BLANK_ANSWER,
    File,
    Files,
    TaskManifest,
    build_grading_files,
    build_manifest,
    build_task_files,
    prefix_paths,
)
from runs.task_files.instruction import render_instruction

QUERY_BATCH_SIZE = 200
# The files in `tests/` that are specific to the task. The others are the grader's code.
DATA_FILE_NAMES = ("problem.json", "slots.json", SEALED_ARCHIVE_NAME, "axioms.lean")


@dataclass(frozen=True)
class Labels:
    """The defaults apply to a task directory whose task is not in the database."""

    split: str = Task.Split.TRAIN.value
    difficulty: str = ""
    review: str = ""
    tags: list[str] = field(default_factory=list)
    screened: bool = False
    trivial: bool = False
    leaked: bool = False
    duplicate_of: str = ""

    @classmethod
    def from_task(cls, task: Task) -> Self:
        # `trivial` and `leaked` are exported as booleans, because their text reveals a proof.
        return cls(
            split=str(task.split),
            difficulty=str(task.difficulty),
            review=str(task.review),
            tags=sorted(tag.name for tag in task.tags.all()),
            screened=task.screened,
            trivial=bool(task.trivial),
            leaked=bool(task.leaked),
            duplicate_of=task.duplicate_of_id or "",
        )


@dataclass
class ExportItem(ABC):
    manifest: TaskManifest
    instruction: str
    slots: Sequence[Slot]
    proofs: dict[str, str]
    """Keyed by answer file. Empty with `solution=False`, or if the task directory has no `solution/`."""
    labels: Labels

    @property
    def id(self) -> str:
        return str(self.manifest["id"])

    @abstractmethod
    def build_files(self) -> Files:
        """Return the files of the task directory."""


class StoredItem(ExportItem):
    def __init__(self, task: Task, *, solution: bool) -> None:
        slots = [slot.to_grader_slot() for slot in task.slots.all()]
        proofs = task.get_solution() if solution else {}
        super().__init__(build_manifest(task), render_instruction(task), slots, proofs, Labels.from_task(task))
        self._task = task

    def build_files(self) -> Files:
        return build_task_files(self._task, solution=bool(self.proofs))


class DirectoryItem(ExportItem):
    def __init__(self, directory: Path, *, solution: bool) -> None:
        self._directory, task = directory, _load_task_directory(directory)
        try:
            manifest: TaskManifest = json.loads((directory / "task.json").read_bytes())
            instruction_text = (directory / "instruction.md").read_bytes().decode()
            names = [slot.answer_file for slot in task.slots if solution and (directory / "solution").is_dir()]
            proofs = {name: (directory / "solution" / name).read_bytes().decode() for name in names}
        except (OSError, ValueError) as error:
            raise InputError(f"{directory} is not a complete task directory: {error}") from error
        manifest["id"], manifest["toolchain"] = task.id, task.pin  # only these copies were validated
        stored_task = Task.objects.filter(pk=task.id).first()
        labels = Labels.from_task(stored_task) if stored_task else Labels()
        super().__init__(manifest, instruction_text, task.slots, proofs, labels)

    def build_files(self) -> Files:
        """Regenerate `environment/` and `answers/`, which a solver may have edited, and replace the grader.

        The directory's grader may be from an older release: it can have soundness bugs, and `image.py` imports from it.
        """
        tests_directory = self._directory / "tests"
        return {
            "instruction.md": File(self._directory / "instruction.md"),
            **prefix_paths("environment", _read_zip(tests_directory / SEALED_ARCHIVE_NAME)),
            **{f"answers/{slot.answer_file}": BLANK_ANSWER for slot in self.slots},
            **build_grading_files(self.manifest, {name: File(tests_directory / name) for name in DATA_FILE_NAMES}),
            **{f"solution/{name}": File(proof.encode()) for name, proof in self.proofs.items()},
        }


def _read_zip(path: Path) -> Files:
    try:
        with zipfile.ZipFile(path) as archive:
            return {
                member.filename: File(archive.read(member), bool(member.external_attr >> 16 & 0o100))
                for member in archive.infolist()
            }
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is corrupt: {error}") from error


def _load_task_directory(directory: Path) -> TaskFolder:
    """Validate an untrusted `directory`: its id, toolchain and file names are used in paths and in a Dockerfile."""
    task = TaskFolder(directory / "tests")
    task.check_hashes()
    parse_pin(task.pin)
    for name in (task.id, *(slot.answer_file for slot in task.slots)):
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", str(name), re.ASCII):
            raise InputError(f"{directory} is not a valid task directory: {name!r} is not a valid file name.")
    return task


class TaskKey(NamedTuple):
    build_key: str
    id: str
    first_cut_file: str


@dataclass(frozen=True)
class Selection:
    """Contains only keys and paths, so that an export of any size needs little memory."""

    keys: Sequence[TaskKey]
    directories: Sequence[Path] = ()
    excluded_count: int = 0
    """The number of requested tasks that are rejected or unverified."""

    @classmethod
    def from_queryset(cls, tasks: TaskQuerySet, directories: Sequence[Path] = ()) -> Self:
        by_id = {_load_task_directory(directory).id: directory for directory in directories}
        rejected_ids = set(Task.objects.filter(pk__in=by_id, review=Task.Review.REJECTED).values_list("pk", flat=True))
        stored_tasks = Task.objects.filter(pk__in=tasks.values("pk")).exclude(pk__in=by_id)
        rows = stored_tasks.filter_exportable().values_list("build__key", "pk").annotate(Min("slots__file", default=""))
        # Sorted in Python, because database collations differ.
        keys = sorted(map(TaskKey._make, rows))
        included_directories = [directory for task_id, directory in by_id.items() if task_id not in rejected_ids]
        return cls(keys, included_directories, stored_tasks.count() - len(keys) + len(rejected_ids))

    def __len__(self) -> int:
        return len(self.keys) + len(self.directories)

    def iterate_items(self, *, solution: bool, group_by_file: bool) -> Iterator[ExportItem]:
        """`group_by_file` makes tasks that cut the same file consecutive, so that they reuse one compressed archive."""
        for directory in self.directories:
            yield DirectoryItem(directory, solution=solution)
        keys = sorted(self.keys, key=lambda key: (key.build_key, key.first_cut_file)) if group_by_file else self.keys
        queryset = Task.objects.select_related("build__repository").prefetch_related("slots", "tags")
        for task_ids in batched((key.id for key in keys), QUERY_BATCH_SIZE, strict=False):
            tasks = queryset.in_bulk(task_ids)
            yield from (StoredItem(tasks[task_id], solution=solution) for task_id in task_ids if task_id in tasks)

"""Generates a task's files, as docs/task-format.md specifies them. The same task always gives the same bytes."""

import io
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, NotRequired, TypedDict

from grading.core.folder import FORMAT, SEALED_ARCHIVE_NAME, compute_sha256
from lean.cut.rewrite import Edit, apply_edits
from lean.errors import InfrastructureError, InputError
from lean.host import create_directory_atomically
from lean.package.build import list_source_files
from lean.package.workspace import GRADER_MAIN
from lean.slot import ALLOWED_AXIOMS
from lean.toolchain.programs import SOURCE_DIRECTORY, get_source_path, list_import_closure
from runs.task_files.instruction import render_axioms_script, render_instruction

if TYPE_CHECKING:
    from runs.models import Task

CODE_ROOT = SOURCE_DIRECTORY.parent.parent
# The modules that the shipped scripts import. They run on Python 3.9, so pyproject.toml lists them for ruff too.
GRADER_CODE = (
    "grading/__init__.py",
    "grading/core/__init__.py",
    "grading/core/answers.py",
    "grading/core/folder.py",
    "grading/core/module_grader.py",
    "grading/core/pool.py",
    "grading/core/reports.py",
    "grading/core/selftest.py",
    "grading/core/verdict.py",
    "lean/__init__.py",
    "lean/context.py",
    "lean/errors.py",
    "lean/host.py",
    "lean/package/__init__.py",
    "lean/package/lake.py",
    "lean/package/workspace.py",
    "lean/process/__init__.py",
    "lean/process/launcher.py",
    "lean/process/runner.py",
    "lean/process/sandbox.py",
    "lean/process/worker.py",
    "lean/slot.py",
    "lean/text.py",
    "lean/toolchain/__init__.py",
    "lean/toolchain/find.py",
    "lean/toolchain/programs.py",
)


@dataclass(frozen=True)
class File:
    content: bytes | Path
    """The bytes, or the path to read them from."""
    executable: bool = False

    def read(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else self.content.read_bytes()


type Files = dict[str, File]
"""Keyed by relative path."""


class TaskManifest(TypedDict):
    """The contents of `task.json`."""

    format: int
    id: str
    toolchain: str
    package: str
    source: str
    commit: str | None
    licence: str | None
    goals: list[str]
    helpers: list[str]
    allowed_axioms: list[str]
    description_model: str | None
    sha256: NotRequired[dict[str, str]]
    """The hash of each file in `tests/`. `build_grading_files` adds it."""


BLANK_ANSWER = File(b"sorry\n")


def prefix_paths(directory: str, files: Mapping[str, File]) -> Files:
    return {f"{directory}/{name}": file for name, file in files.items()}


def select_subdirectory(directory: str, files: Mapping[str, File]) -> Files:
    """Return the files under `directory`, without that prefix: the inverse of `prefix_paths`."""
    prefix = f"{directory}/"
    return {name.removeprefix(prefix): file for name, file in files.items() if name.startswith(prefix)}


def _encode_json(value: object) -> File:
    return File(json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n")


@lru_cache(2)
def _list_repository_files(root: Path) -> Mapping[str, File]:
    """Cached, because a build's sources are immutable once it has a task."""
    return {name: File(root / name, bool((root / name).stat().st_mode & 0o100)) for name in list_source_files(root)}


def _build_environment_files(task: Task) -> Files:
    """Return the cut repository."""
    root = task.build.source_directory
    if not root.is_dir():
        raise InfrastructureError(
            f"The sources of {task.build} are missing from the data directory. Forge or mine it again."
        )
    files = dict(_list_repository_files(root))
    for name, edits in task.edits.items():
        files[name] = File(apply_edits(files[name].read(), (Edit(*edit) for edit in edits)))
    return files


def build_solver_files(task: Task) -> Files:
    """Return the files that a solver may see. None contains a removed proof."""
    return {
        "instruction.md": File(render_instruction(task).encode()),
        **prefix_paths("environment", _build_environment_files(task)),
        **{f"answers/{slot.answer_file}": BLANK_ANSWER for slot in task.slots.all()},
    }


@cache
def _read_grader_files() -> Files:
    code = [CODE_ROOT / name for name in GRADER_CODE] + list(map(get_source_path, list_import_closure(GRADER_MAIN)))
    scripts = (CODE_ROOT / "grading/shipped" / name for name in ("run_test.sh", "grade.py", "apply_answers.py"))
    return {
        **{script.name: File(script.read_bytes(), script.suffix == ".sh") for script in scripts},
        **{f"grader/{file.relative_to(CODE_ROOT)}": File(file.read_bytes()) for file in code},
    }


def build_manifest(task: Task) -> TaskManifest:
    build, slots = task.build, list(task.slots.all())
    return TaskManifest(
        format=FORMAT,
        id=task.pk,
        toolchain=build.toolchain,
        package=build.package,
        source=build.repository.public_address,
        commit=build.commit or None,
        licence=build.licence or None,
        goals=[slot.name for slot in slots if slot.goal],
        helpers=[slot.name for slot in slots if not slot.goal],
        allowed_axioms=list(ALLOWED_AXIOMS),
        description_model=task.description_model or None,
    )


def build_grading_files(manifest: TaskManifest, data_files: Mapping[str, File]) -> Files:
    """Return `tests/`, made of this version's grader and the task's `data_files`, and `task.json` with their hashes."""
    files = prefix_paths("tests", {**_read_grader_files(), **data_files})
    hashes = {name: compute_sha256(file.read()) for name, file in sorted(files.items())}
    return {**files, "task.json": _encode_json({**manifest, "sha256": hashes})}


def build_task_files(task: Task, *, solution: bool = True) -> Files:
    """Return the task directory. With `solution=False` it still grades, and contains no removed proof."""
    files, slots, manifest = build_solver_files(task), list(task.slots.all()), build_manifest(task)
    problem = {key: manifest.get(key) for key in ("format", "id", "toolchain", "package")}
    cut_files = {name: files[f"environment/{name}"] for name in task.edits}
    data_files = {
        SEALED_ARCHIVE_NAME: _build_sealed_archive(task.build.source_directory, cut_files),
        "slots.json": _encode_json([asdict(slot.to_grader_slot()) for slot in slots]),
        "problem.json": _encode_json({**problem, "removed": task.removed}),
        "axioms.lean": File(render_axioms_script(slots).encode()),
    }
    files |= build_grading_files(manifest, data_files)
    if solution:
        files |= {f"solution/{slot.answer_file}": File(slot.proof.encode()) for slot in slots}
        # An extension may reveal the proofs, so it is included only with them.
        if extension := task.extensions.get_current():
            files |= {f"extension/{name}": File(text.encode()) for name, text in extension.build_files().items()}
    return files


def _build_sealed_archive(root: Path, cut_files: Mapping[str, File]) -> File:
    archive = io.BytesIO(_compress_uncut_files(root, frozenset(cut_files)))
    write_zip(cut_files, archive, mode="a")
    return File(archive.getvalue())


@lru_cache(2)
def _compress_uncut_files(root: Path, cut_names: frozenset[str]) -> bytes:
    """Cached, because compression dominates an export's time, and many tasks cut the same files."""
    files = {name: file for name, file in _list_repository_files(root).items() if name not in cut_names}
    write_zip(files, archive := io.BytesIO())
    return archive.getvalue()


def require_empty_directory(directory: Path) -> None:
    if directory.is_symlink() or (directory.exists() and (not directory.is_dir() or any(directory.iterdir()))):
        raise InputError(f"{directory} already exists and is not an empty directory. Nothing was written.")


@contextmanager
def stage_output_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a staging directory whose contents appear in `output_directory` only if the block succeeds.

    An existing `output_directory` may be a mount point, which `rename` cannot replace, so it is filled from inside.
    """
    if not output_directory.exists():
        with create_directory_atomically(output_directory) as staging_directory:
            yield staging_directory
        return
    with tempfile.TemporaryDirectory(prefix=".", suffix=".part", dir=output_directory) as staging_path:
        yield (staging_directory := Path(staging_path))
        if list(output_directory.iterdir()) != [staging_directory]:
            raise InputError(f"{output_directory} is no longer empty. Nothing was written.")
        for entry in list(staging_directory.iterdir()):
            entry.rename(output_directory / entry.name)


def write_files(files: Mapping[str, File], output_directory: Path) -> None:
    """Write `files` into `output_directory`, which is left unchanged after an error."""
    require_empty_directory(output_directory)
    with stage_output_directory(output_directory.resolve()) as staging_directory:
        populate_directory(files, staging_directory)


def populate_directory(files: Mapping[str, File], directory: Path) -> None:
    """Write `files` non-atomically, so `directory` must be a staging or temporary directory."""
    for parent in sorted({os.path.dirname(name) for name in files}):
        os.makedirs(f"{directory}/{parent}", exist_ok=True)
    for name, file in files.items():
        if isinstance(file.content, bytes):
            with open(f"{directory}/{name}", "wb") as output:
                output.write(file.content)
        else:
            shutil.copyfile(file.content, f"{directory}/{name}")
        if file.executable:
            os.chmod(f"{directory}/{name}", 0o755)


def write_zip(files: Mapping[str, File], output: IO[bytes], mode: Literal["w", "a"] = "w") -> None:
    """Write a deterministic archive: members are sorted by name, and have `ZipInfo`'s constant default timestamp."""
    with zipfile.ZipFile(output, mode) as archive:
        for name, file in sorted(files.items()):
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if file.executable else 0o100644) << 16
            compression = zipfile.ZIP_STORED if name.endswith(".zip") else zipfile.ZIP_DEFLATED
            archive.writestr(member, file.read(), compression, compresslevel=1)

"""Reads a task directory for the grader, and builds its sealed cut repository in the per-user cache."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path

from grading.core.module_grader import Problem
from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InputError
from lean.host import acquire_lock, get_cache_directory, get_positive_number, remove_tree
from lean.package.lake import Lake
from lean.package.workspace import Workspace
from lean.slot import Slot
from lean.toolchain.find import Toolchain

FORMAT = 1
SEALED_ARCHIVE_NAME = "sealed.zip"


def compute_sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class TaskFolder:
    """Reads only `tests/`: no file that a solver can write is trusted."""

    def __init__(self, tests: Path) -> None:
        self.tests = tests
        try:
            metadata = json.loads((tests / "problem.json").read_bytes())
            if metadata["format"] > FORMAT:
                raise InputError(f"This task has format {metadata['format']}; it needs a newer theoremsmith.")
            self.id: str = metadata["id"]
            self.pin: str = metadata["toolchain"]
            self.package: str = metadata["package"]
            self.removed = tuple(metadata["removed"])
            self.slots = tuple(map(Slot.from_json, json.loads((tests / "slots.json").read_bytes())))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{tests.parent} is not a complete task directory: {error}") from error

    def check_hashes(self) -> None:
        """Raise InputError if any file in `tests/` differs from the hashes in `task.json`."""
        try:
            expected_hashes = json.loads((self.tests.parent / "task.json").read_bytes())["sha256"]
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"{self.tests.parent} has no readable task.json: {error}") from error
        files = (file for file in self.tests.rglob("*") if file.is_file())
        actual_hashes = {
            file.relative_to(self.tests.parent).as_posix(): compute_sha256(file.read_bytes()) for file in files
        }
        if changed_files := sorted(
            name for name in {*actual_hashes, *expected_hashes} if actual_hashes.get(name) != expected_hashes.get(name)
        ):
            raise InputError(f"The task's grader was changed after it was created: {', '.join(changed_files[:10])}.")

    def extract_sources(self, root: Path) -> None:
        """Extract the cut repository into `root`."""
        import zipfile  # slow to import, and rarely needed

        try:
            with zipfile.ZipFile(self.tests / SEALED_ARCHIVE_NAME) as archive:
                for member in archive.infolist():
                    Path(archive.extract(member, root)).chmod(0o755 if member.external_attr >> 16 & 0o100 else 0o644)
        except zipfile.BadZipFile as error:
            raise InputError(f"tests/{SEALED_ARCHIVE_NAME} is corrupt: {error}") from error

    def get_sealed_directory(self, toolchain: Toolchain) -> Path:
        key = compute_sha256(
            (self.tests / SEALED_ARCHIVE_NAME).read_bytes() + f"\0{self.package}\0{toolchain.version}".encode()
        )
        return get_cache_directory() / "sealed" / key[:24]

    def problem(
        self,
        toolchain: Toolchain,
        context: ExecutionContext = NULL_CONTEXT,
        copy_artifacts: Callable[[Path], Sequence[Path]] | None = None,
        extra_modules: Sequence[str] = (),
    ) -> Problem:
        """Build the sealed copy, unless the cache has a complete build of it.

        `copy_artifacts` copies compiled files into a new copy, to shorten the build, and returns its search path.
        `extra_modules` are built in addition to the slots' modules.
        """
        build_directory = self.get_sealed_directory(toolchain)
        record_path, root = build_directory / "built.json", build_directory / "repo"
        modules = {slot.module: slot.file for slot in self.slots}
        with acquire_lock(build_directory, context):
            if cached := Workspace.load(record_path, toolchain, root):
                workspace, build_record = cached
                if {*modules, *extra_modules} <= {*build_record["modules"], *build_record["also"]}:
                    record_path.touch()  # `prune` deletes builds by this modification time
                    return Problem(workspace, self.slots, self.removed)
            context.log("Building the task's sealed copy, once")
            remove_tree(build_directory)
            try:
                self.extract_sources(root)
                if self.get_sealed_directory(toolchain) != build_directory:
                    raise InputError(
                        f"{self.tests / SEALED_ARCHIVE_NAME} was replaced while it was being unpacked. Try again."
                    )
                lake = Lake(
                    toolchain,
                    root,
                    root / self.package,
                    get_positive_number("THEOREMSMITH_BUILD_TIMEOUT", 3600),
                    context,
                )
                search_path = copy_artifacts(root) if copy_artifacts else lake.fetch_dependencies(local_remotes=True)
                lake.build_targets(*(f"+{module}" for module in sorted({*modules, *extra_modules})))
                workspace = Workspace(toolchain, root, lake.package, tuple(search_path))
                workspace.save(record_path, modules, also=list(extra_modules))
            except BaseException:
                remove_tree(build_directory)
                raise
        return Problem(workspace, self.slots, self.removed)

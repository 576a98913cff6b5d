"""Verifies a task end to end: builds its cut repository and runs its shipped grader."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from django.conf import settings

from grading.core.folder import TaskFolder
from grading.core.verdict import VerdictJson
from grading.service import record_verification
from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InfrastructureError, InputError
from lean.host import get_cache_directory
from lean.package.lake import BuildFailedError
from lean.package.workspace import Workspace
from lean.process.runner import Command, inherit_variables, run_command
from runs.builds.store import ensure_compiled, load_planner
from runs.models import Task
from runs.task_files.files import build_task_files, write_files

GRADER_SETTINGS = ("THEOREMSMITH_ISOLATION", "THEOREMSMITH_ANSWER_SECONDS", "THEOREMSMITH_ANSWER_MEMORY_MB")


class VerificationError(InputError):
    """The task is unsound or unsolvable, and must not ship."""


class CutBreaksBuildError(VerificationError):
    pass


def verify_task(task: Task, context: ExecutionContext = NULL_CONTEXT) -> None:
    with tempfile.TemporaryDirectory(dir=settings.DATA_DIR) as temp_directory:
        write_files(build_task_files(task), Path(temp_directory, "task"))
        verify_task_directory(task, Path(temp_directory, "task"), context)


def verify_task_directory(task: Task, directory: Path, context: ExecutionContext) -> None:
    """Set `task.verified`, or clear it and raise VerificationError. An InfrastructureError leaves it unchanged."""
    try:
        build_cut(task, directory, context)
        for answers, expected_reward in (("solution", 1), ("answers", 0)):
            report = _run_grader(task, directory, answers, context)
            record_verification(task, answers, report)
            context.log(f"The shipped grader gives {answers}/ reward {report['reward']}")
            if report["reward"] != expected_reward:
                raise VerificationError(f"{task.title} makes no task: {describe_failure(report)}")
    except VerificationError:
        task.verified = False
        task.save(update_fields=["verified"])
        raise
    task.verified = True
    task.save(update_fields=["verified"])


def describe_failure(report: VerdictJson) -> str:
    """Return the error message for a `report` with an unexpected reward."""
    failed_slots = [slot for slot in report["slots"] if slot["reason"] != "proved"]
    if not failed_slots:
        return "the grader accepts the untouched answers."
    slot = min(failed_slots, key=lambda slot: slot["reason"] == "needs_slot")
    detail = slot["detail"] or next((message["text"] for message in slot["messages"]), "")
    return f"the grader rejects the original proof of {slot['name']} ({slot['reason']}). {detail[:600]}"


def build_cut(task: Task, directory: Path, context: ExecutionContext) -> None:
    """Build the slots' modules and all that a plain `lake build` builds on top of them, as the sealed copy."""
    planner, task_directory = load_planner(task.build, context), TaskFolder(directory / "tests")
    workspace, affected_modules = (
        planner.outlines.compiled.workspace,
        planner.list_affected_modules(slot.module for slot in task_directory.slots),
    )
    try:
        task_directory.problem(
            workspace.toolchain, context, lambda root: copy_build_artifacts(workspace, root), affected_modules
        )
    except BuildFailedError as error:
        raise CutBreaksBuildError(f"{task.title} makes no task: the cut repository does not build. {error}") from error


def copy_build_artifacts(workspace: Workspace, root: Path) -> Sequence[Path]:
    """Copy the build artifacts of `workspace` to `root`, so that Lake rebuilds only the affected modules."""
    for parent, directories, names in os.walk(workspace.root):
        relative_path = Path(parent).relative_to(workspace.root)
        is_dependency = ".lake/packages" in relative_path.as_posix()
        if relative_path.name == "build" and not is_dependency:
            directories[:] = [name for name in directories if name != "bin"]
        (root / relative_path).mkdir(exist_ok=True)
        for name in (*names, *(name for name in directories if Path(parent, name).is_symlink())):
            source, destination = Path(parent, name), root / relative_path / name
            if os.path.lexists(destination) or (name.endswith((".o", ".o.export")) and not is_dependency):
                continue
            # A hard link is safe where Lake will not write to it: Lean replaces an `.olean` by renaming.
            can_link = is_dependency or (".olean" in name and not name.endswith(".hash"))
            if can_link:
                link_or_copy_file(source, destination)
            else:
                shutil.copy2(source, destination, follow_symlinks=False)
    return [root / directory.relative_to(workspace.root) for directory in workspace.search]


def link_or_copy_file(source: Path, destination: Path) -> None:
    """Hard-link `source`, or copy it. `link` fails with EXDEV between two mounts even when `st_dev` is equal."""
    try:
        os.link(source, destination, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, destination, follow_symlinks=False)


def _run_grader(task: Task, directory: Path, answers: str, context: ExecutionContext) -> VerdictJson:
    with tempfile.TemporaryDirectory() as log_directory:
        env = {
            **inherit_variables("LD_LIBRARY_PATH", "TMPDIR", *GRADER_SETTINGS),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
            "THEOREMSMITH_LEAN": str(ensure_compiled(task.build, context).workspace.toolchain.prefix),
            "THEOREMSMITH_CACHE": str(get_cache_directory()),
            "THEOREMSMITH_LOGS": log_directory,
        }
        command = Command(["bash", "tests/run_test.sh", "--answers", answers], directory, env)
        result = run_command(
            command, timeout=settings.BUILD_TIMEOUT, context=ExecutionContext(is_cancelled=context.is_cancelled)
        )
        if result.exit_code not in (0, 1):
            raise InfrastructureError(f"The task's grader could not run: {result.tail}")
        report: VerdictJson = json.loads(Path(log_directory, "report.json").read_bytes())
    return report

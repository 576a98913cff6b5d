"""Before its first verdict on a toolchain, the grader must accept a valid proof and reject an invalid one."""

from __future__ import annotations

import tempfile
from contextlib import closing
from pathlib import Path

from grading.core.module_grader import ModuleGrader, Problem
from grading.core.verdict import Reason
from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InfrastructureError
from lean.host import acquire_lock
from lean.package.workspace import GRADER_MAIN, Workspace
from lean.process.runner import Command, run_command
from lean.toolchain.find import Toolchain
from lean.toolchain.programs import ensure_program_compiled

MODULE_SOURCES = {
    "TrueClaim": "theorem claim (n : Nat) : n ≤ n + 1 := sorry\n",
    "FalseClaim": "theorem claim (n : Nat) : n + 1 ≤ n := sorry\n",
}

_tested_toolchains: set[Toolchain] = set()


def ensure_self_test_passed(toolchain: Toolchain, context: ExecutionContext = NULL_CONTEXT) -> None:
    """Compile the grader for `toolchain` and run the self-test, unless the cache records a pass."""
    if toolchain in _tested_toolchains:
        return
    marker_path = ensure_program_compiled(toolchain, GRADER_MAIN, context).with_name("trusted")
    if not marker_path.exists():
        with acquire_lock(marker_path, context), tempfile.TemporaryDirectory() as temp_path:
            if not (marker_path.exists() or _run_self_test(toolchain, Path(temp_path).resolve(), context)):
                raise InfrastructureError(f"The grader failed its self-test on Lean {toolchain.version}.")
            marker_path.touch()
    _tested_toolchains.add(toolchain)


def _run_self_test(toolchain: Toolchain, root: Path, context: ExecutionContext) -> bool:
    """Check one proof term against the true and the false statement. Return whether only the first passes."""
    (olean_directory := root / "build/lib/lean").mkdir(parents=True)
    for module, source in MODULE_SOURCES.items():
        (root / f"{module}.lean").write_text(source, encoding="utf-8")
        argv = (toolchain.get_tool_path("lean"), "-o", olean_directory / f"{module}.olean", root / f"{module}.lean")
        run_command(
            Command(argv, root, toolchain.env), timeout=600, context=ExecutionContext(is_cancelled=context.is_cancelled)
        )
    problem = Problem(Workspace(toolchain, root, root, (olean_directory,)), ())
    true_grader, false_grader = (
        ModuleGrader(problem.workspace, module, f"{module}.lean", context) for module in MODULE_SOURCES
    )
    with closing(true_grader), closing(false_grader):
        if not (terms := true_grader.elaborate_answers({"claim": "by omega"}).terms):
            return False
        valid, invalid = (grader.check_terms(terms, ["claim"], [problem]) for grader in (true_grader, false_grader))
    return valid.kernel_accepted and invalid.reason is Reason.KERNEL_REJECTED

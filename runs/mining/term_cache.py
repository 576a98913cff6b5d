"""Elaborates original proofs as answers, in one pass over each module, and caches the terms on disk for the checker.

The state before a theorem is the same for every task cut from its file, so each proof is elaborated once.
Modules are claimed with lock files, so any number of threads and machines can process one build concurrently.
"""

import json
import socket
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path

from grading.core.answers import RejectedAnswer, normalize_answer
from grading.core.module_grader import Diagnostic, ElaborationResult, ModuleGrader, Terms
from grading.core.selftest import ensure_self_test_passed
from grading.core.verdict import Message, Reason
from lean.analysis.outline import get_cache_filename
from lean.context import ExecutionContext
from lean.cut.plan import Planner
from lean.cut.rewrite import Rewriter
from lean.host import acquire_lock, get_cpu_count, try_lock, write_atomic
from lean.package.workspace import ANALYSIS_MAIN
from runs.models import Build

type NamesByModule = Mapping[str, set[str]]
"""Full theorem names, by module."""


def run_in_parallel(
    function: Callable[[str], object], modules: Iterable[str], label: str, context: ExecutionContext
) -> None:
    """Call `function` on `modules` in parallel and report progress. The first exception cancels the pending calls."""
    executor = ThreadPoolExecutor(get_cpu_count())
    try:
        futures = [executor.submit(function, module) for module in modules]
        for completed_count, future in enumerate(as_completed(futures), 1):
            future.result()
            context.progress(label, completed_count, len(futures))
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def get_host_lock_path(build: Build) -> Path:
    """Return the path of the lock that is held while this machine elaborates the proofs of `build`."""
    return build.work_directory / f"machine-{socket.gethostname()}"


class ProofTermCache:
    def __init__(self, build: Build, planner: Planner, context: ExecutionContext) -> None:
        self.directory, self._outlines, self._context = build.analysis_directory / "terms", planner.outlines, context
        self._compiled = planner.outlines.compiled
        ensure_self_test_passed(self._compiled.workspace.toolchain, context)

    def create_grader(self, module: str) -> ModuleGrader:
        """Its elaborator is the analysis program, which also returns the module's outline."""
        workspace, file = self._compiled.workspace, self._compiled.modules[module]
        start_elaborator = partial(workspace.start_elaborator, module, file, self._context, main_module=ANALYSIS_MAIN)
        return ModuleGrader(workspace, module, file, self._context, start_elaborator=start_elaborator)

    def sort_largest_first(self, modules: Iterable[str]) -> list[str]:
        """Sort `modules` by descending file size: a large file scheduled last would leave the other cores idle."""
        root = self._compiled.workspace.root
        return sorted(modules, key=lambda module: (-(root / self._compiled.modules[module]).stat().st_size, module))

    def elaborate_modules(self, names_by_module: NamesByModule) -> None:
        """Elaborate the proofs of each module that no other worker has locked."""

        def elaborate_if_unlocked(module: str) -> None:
            with try_lock(self.directory / get_cache_filename(module)) as acquired:
                if acquired:
                    self._elaborate_missing(module, names_by_module[module])

        run_in_parallel(
            elaborate_if_unlocked, self.sort_largest_first(names_by_module), "Elaborating proofs", self._context
        )

    def get_results(self, module: str, names: set[str]) -> dict[str, ElaborationResult]:
        """Return results keyed by the first theorem of each command, elaborating those that are not cached."""
        with acquire_lock(self.directory / get_cache_filename(module), self._context):
            return self._elaborate_missing(module, names)

    def _elaborate_missing(self, module: str, names: set[str]) -> dict[str, ElaborationResult]:
        self._context.raise_if_cancelled()
        cache_path, outlines = self.directory / get_cache_filename(module), self._outlines
        results = _load_results(cache_path) if cache_path.is_file() else {}
        cached_count, rewriter = len(results), Rewriter(outlines)
        with closing(self.create_grader(module)) as grader:
            if module not in outlines:
                outlines.request_outline(module, grader.get_worker("elaborator"))
            spans = outlines[module].spans
            for span in spans.values():
                if span.name in names and span.group[0] not in results:
                    proofs = {name: rewriter.get_proof_text(module, spans[name]) for name in span.group}
                    results[span.group[0]] = _elaborate_proofs(grader, proofs)
        if len(results) > cached_count:
            write_atomic(cache_path, json.dumps({name: asdict(result) for name, result in results.items()}).encode())
        return results


def _elaborate_proofs(grader: ModuleGrader, proofs: Mapping[str, str]) -> ElaborationResult:
    answers = {}
    for name, proof in proofs.items():
        if isinstance(answer := normalize_answer(proof), RejectedAnswer):
            return ElaborationResult(answer.reason, answer.detail)
        answers[name] = answer
    return grader.elaborate_answers(answers)


def _load_results(cache_path: Path) -> dict[str, ElaborationResult]:
    return {
        name: ElaborationResult(
            reason=fields["reason"] and Reason(fields["reason"]),
            detail=fields["detail"],
            diagnostics=tuple(Diagnostic(item["slot"], Message(**item["message"])) for item in fields["diagnostics"]),
            terms=fields["terms"] and Terms.from_json(fields["terms"]),
        )
        for name, fields in json.loads(cache_path.read_bytes()).items()
    }

"""The byte offsets of a module's theorems, from Lean's parser. Computed once and cached on disk."""

import hashlib
import json
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.host import get_cpu_count, write_atomic
from lean.package.build import CompiledPackage
from lean.package.workspace import ANALYSIS_MAIN
from lean.process.worker import Limits, Worker

QUERY_PATTERN = re.compile(rb"(?m)^\s*(#[a-z]|run_(cmd|elab|meta))|\+kernel|kernel *:=|with_unfolding_all")


@dataclass(frozen=True)
class TheoremSpan:
    """Mirrors `TheoremSpan` in `Analysis/Outline.lean`. Offsets count bytes of the file with LF line endings."""

    name: str
    group: tuple[str, ...]
    command_start: int
    command_stop: int
    start: int
    statement_stop: int
    assign_start: int | None
    body_start: int
    stop: int
    can_dedent: bool
    warning_as_error: bool
    tactic_count: int
    policy_violation: str | None

    @classmethod
    def from_json(cls, payload: Any) -> Self:
        return cls(
            name=payload["name"],
            group=tuple(payload["group"]),
            command_start=payload["commandStart"],
            command_stop=payload["commandStop"],
            start=payload["start"],
            statement_stop=payload["statementStop"],
            assign_start=payload["assignStart"],
            body_start=payload["bodyStart"],
            stop=payload["stop"],
            can_dedent=payload["canDedent"],
            warning_as_error=payload["warningAsError"],
            tactic_count=payload["tacticCount"],
            policy_violation=payload["policyViolation"],
        )


@dataclass(frozen=True)
class Outline:
    spans: dict[str, TheoremSpan]
    evaluated_constants: tuple[str, ...]
    """Constants that the module's `#eval`, `#guard` and similar commands evaluate."""

    @classmethod
    def from_json(cls, payload: Any) -> Self:
        spans = map(TheoremSpan.from_json, payload["spans"])
        return cls({span.name: span for span in spans}, tuple(payload["evaluatedConstants"]))


def get_cache_filename(module: str) -> str:
    """Return the cache file name for `module`. Its own name may be too long, or collide by case with another."""
    return hashlib.sha256(module.encode()).hexdigest()[:24] + ".json"


class OutlineCache:
    def __init__(
        self, compiled: CompiledPackage, cache_directory: Path, timeout: float, context: ExecutionContext = NULL_CONTEXT
    ) -> None:
        self.compiled, self._cache_directory, self._limits, self._context = (
            compiled,
            cache_directory,
            Limits(timeout),
            context,
        )
        self._outlines: dict[str, Outline] = {}

    def __contains__(self, module: str) -> bool:
        """Return whether the outline of `module` is cached."""
        return module in self._outlines or (self._cache_directory / get_cache_filename(module)).is_file()

    def __getitem__(self, module: str) -> Outline:
        if module not in self._outlines:
            try:
                self._outlines[module] = Outline.from_json(
                    json.loads((self._cache_directory / get_cache_filename(module)).read_bytes())
                )
            except FileNotFoundError, ValueError:  # not cached, or corrupt
                workspace, file = self.compiled.workspace, self.compiled.modules[module]
                with workspace.start_elaborator(module, file, self._context, main_module=ANALYSIS_MAIN) as worker:
                    worker.receive(self._limits, self._context)
                    self.request_outline(module, worker)
        return self._outlines[module]

    def request_outline(self, module: str, elaborator: Worker) -> None:
        """Request the outline from `elaborator`, an analysis process that has loaded `module`, and cache it."""
        payload = elaborator.call({"method": "getOutline"}, self._limits, self._context)
        write_atomic(self._cache_directory / get_cache_filename(module), json.dumps(payload).encode())
        self._outlines[module] = Outline.from_json(payload)

    def prefetch_outlines(self, modules: Iterable[str]) -> None:
        """Load the outlines of `modules` in parallel."""
        with ThreadPoolExecutor(get_cpu_count()) as executor:
            list(executor.map(self.__getitem__, set(modules)))

    def list_query_modules(self) -> list[str]:
        """Return the default build's modules that may contain `#eval`, `#guard` or a similar command."""
        root, modules = self.compiled.workspace.root, self.compiled.modules
        return [
            name
            for name in sorted(self.compiled.default_modules)
            if QUERY_PATTERN.search((root / modules[name]).read_bytes())
        ]

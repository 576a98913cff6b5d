"""The two Lean processes that grade one module: an elaborator that runs answers, and a checker that never does.

Their replies are decoded here, into the dataclasses named after the structures in `lean/programs/Grader/`.
"""

from __future__ import annotations

import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

from grading.core.verdict import Message, Reason
from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InfrastructureError, ProcessCrashError, ProcessMemoryError, ProcessTimeoutError, SmithError
from lean.host import get_positive_number
from lean.package.workspace import Workspace, get_module_path
from lean.process.worker import WALL_FACTOR, Limits, Worker
from lean.slot import ALLOWED_AXIOMS, ModuleCut, Slot, split_cut_by_module
from lean.text import format_declaration_value

Role = Literal["elaborator", "checker"]
Result = TypeVar("Result")

NO_CUT = ModuleCut()
LOAD_TIMEOUT_SECONDS = 3600
MAX_ATTEMPTS = 3
# An answer cannot cause these exit codes: they come from another process, the launcher or a corrupt file.
EXTERNAL_EXIT_CODES = {125} | {
    128 + number for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGBUS)
}


@dataclass(frozen=True)
class Problem:
    """The grader's input for one task. `workspace` may be the cut or the uncut build: the verdict is the same."""

    workspace: Workspace
    slots: tuple[Slot, ...]
    removed: tuple[str, ...] = ()

    @cached_property
    def cut(self) -> dict[str, ModuleCut]:
        return split_cut_by_module(self.slots, self.removed)


@dataclass(frozen=True)
class Terms:
    """Serialized proof terms. Python only passes them from the elaborator to the checker."""

    strings: tuple[str, ...]
    code: str

    @classmethod
    def from_json(cls, payload: Any) -> Terms:
        return cls(tuple(payload["strings"]), payload["code"])


@dataclass(frozen=True)
class Diagnostic:
    slot: str | None
    """The full name of the theorem whose answer contains the position; None for a position in a statement."""
    message: Message

    @classmethod
    def from_json(cls, payload: Any) -> Diagnostic:
        # Line 0 is the statement's last line. A position there is reported at the start of the answer.
        start = max((payload["line"], payload["column"]), (1, 0))
        end = max((payload["endLine"], payload["endColumn"]), start)
        return cls(payload["slot"], Message(payload["severity"], *start, *end, payload["text"]))


@dataclass(frozen=True)
class ElaborationResult:
    """Exactly one of `reason` and `terms` is set."""

    reason: Reason | None
    detail: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()
    terms: Terms | None = None

    @classmethod
    def from_json(cls, payload: Any) -> ElaborationResult:
        return cls(
            reason=payload["reason"] and Reason(payload["reason"]),
            diagnostics=tuple(map(Diagnostic.from_json, payload["diagnostics"])),
            terms=payload["terms"] and Terms.from_json(payload["terms"]),
        )


@dataclass(frozen=True)
class DependencyReport:
    axioms: tuple[str, ...]
    used_slots: tuple[str, ...]
    removed_lemmas: tuple[str, ...]

    @classmethod
    def from_json(cls, payload: Any) -> DependencyReport:
        return cls(tuple(sorted(payload["axioms"])), tuple(payload["usedSlots"]), tuple(payload["removedLemmas"]))


@dataclass(frozen=True)
class CheckResult:
    reason: Reason | None
    """Set if the terms are rejected for every problem."""
    detail: str = ""
    dependencies: tuple[tuple[DependencyReport, ...], ...] = ()
    """Indexed by problem, then by theorem."""
    kernel_accepted: bool = False

    @classmethod
    def from_json(cls, payload: Any) -> CheckResult:
        return cls(
            reason=payload["reason"] and Reason(payload["reason"]),
            detail=payload["message"],
            dependencies=tuple(tuple(map(DependencyReport.from_json, reports)) for reports in payload["dependencies"]),
            kernel_accepted=payload["kernelAccepted"],
        )


class AnswerAbortedError(SmithError):
    """An answer exceeded a limit or crashed Lean."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def get_answer_limits() -> Limits:
    return Limits(
        cpu_seconds=get_positive_number("THEOREMSMITH_ANSWER_SECONDS", 120),
        memory_mb=get_positive_number("THEOREMSMITH_ANSWER_MEMORY_MB", 4096),
    )


class ModuleGrader:
    """Not thread-safe. A process that crashes or exceeds a limit is restarted before the next request.

    The elaborator imports the other modules with `cut` applied. The cut in `module` is passed with each answer.
    `start_elaborator` replaces the default elaborator process.
    """

    def __init__(
        self,
        workspace: Workspace,
        module: str,
        file: str,
        context: ExecutionContext = NULL_CONTEXT,
        cut: Mapping[str, ModuleCut] | None = None,
        start_elaborator: Callable[[], Worker] | None = None,
    ) -> None:
        self.workspace, self.module, self.context = workspace, module, context
        self.limits = get_answer_limits()
        self._workers: dict[Role, Worker] = {}
        self._loading_roles: set[Role] = set()
        self._import_cut = {name: module_cut for name, module_cut in (cut or {}).items() if name != module}
        self._import_paths: frozenset[str] | None = None
        self._start_elaborator = start_elaborator or (
            lambda: workspace.start_elaborator(module, file, self.context, self._import_cut)
        )

    @property
    def load_limits(self) -> Limits:
        """The limits for loading and seeking. `idle_seconds` detects a suspended process within an answer's timeout."""
        return Limits(wall_seconds=LOAD_TIMEOUT_SECONDS, idle_seconds=(self.limits.cpu_seconds or 0) * WALL_FACTOR)

    def has_same_imports(self, cut: Mapping[str, ModuleCut]) -> bool:
        """Return whether `cut` equals the elaborator's cut on every module that `self.module` imports."""
        return all(
            self._import_paths is not None and get_module_path(name).as_posix() not in self._import_paths
            for name in {*cut, *self._import_cut} - {self.module}
            if cut.get(name) != self._import_cut.get(name)
        )

    def start_workers(self, *roles: Role) -> None:
        """Start the processes that are not running, without waiting for them to load."""
        for role in roles:
            if role in self._workers and self._workers[role].is_alive:
                continue
            if role == "checker":
                self._workers[role] = self.workspace.start_worker(role, context=self.context)
                self._workers[role].send({"module": self.module})
            else:
                self._workers[role] = self._start_elaborator()
            self._loading_roles.add(role)

    def get_worker(self, role: Role) -> Worker:
        """Return the process for `role`, after waiting for it to load."""
        self.start_workers(role)
        worker = self._workers[role]
        if role in self._loading_roles:
            self._loading_roles.remove(role)
            try:
                worker.receive(self.load_limits, self.context)
                if role == "elaborator":
                    self._import_paths = frozenset(
                        worker.call({"method": "listImports"}, self.load_limits, self.context)
                    )
            except BaseException:
                worker.close()
                raise
        return worker

    def elaborate_answers(self, answers: Mapping[str, str], cut: ModuleCut = NO_CUT) -> ElaborationResult:
        """Elaborate `answers`, keyed by the full names of one command's theorems, with `cut` applied to the module."""
        target = {"theorem": next(iter(answers)), "cut": vars(cut)}
        values = [(name, format_declaration_value(text)) for name, text in answers.items()]
        request = {"method": "elaborateAnswers", **target, "answers": values}
        try:
            return self.send_request(
                "elaborator", request, ElaborationResult.from_json, preload={"method": "seekTheorem", **target}
            )
        except AnswerAbortedError as error:
            return ElaborationResult(error.reason, str(error))

    def check_terms(self, terms: Terms, theorems: Sequence[str], problems: Sequence[Problem]) -> CheckResult:
        """Check that `terms` prove `theorems`, and report their dependencies in each of `problems`."""
        request = {
            "method": "checkAnswers",
            "terms": vars(terms),
            "theorems": theorems,
            "allowedAxioms": ALLOWED_AXIOMS,
            "cuts": [
                {"slots": [(slot.module, slot.full_name) for slot in problem.slots], "removed": problem.removed}
                for problem in problems
            ],
        }
        try:
            return self.send_request("checker", request, CheckResult.from_json)
        except AnswerAbortedError as error:
            return CheckResult(error.reason, str(error))

    def send_request(
        self, role: Role, request: object, decode: Callable[[Any], Result], preload: object = None
    ) -> Result:
        """Send `request` under `self.limits`, after the request `preload`, which does not count toward them.

        Raises AnswerAbortedError if the request exceeds a limit, or crashes two processes.
        """
        answer_crash_count = 0
        for _ in range(MAX_ATTEMPTS):
            try:
                worker = self.get_worker(role)
                if preload:
                    worker.call(preload, self.load_limits, self.context)
            except ProcessCrashError as error:
                last_crash = error
                continue
            try:
                return decode(worker.call(request, self.limits, self.context))
            except ProcessTimeoutError as error:
                raise AnswerAbortedError(Reason.TIME_LIMIT, str(error)) from error
            except ProcessMemoryError as error:
                raise AnswerAbortedError(Reason.MEMORY_LIMIT, str(error)) from error
            except ProcessCrashError as error:
                last_crash = error
                answer_crash_count += error.code not in EXTERNAL_EXIT_CODES
                if answer_crash_count == 2:
                    raise AnswerAbortedError(Reason.CRASHED, f"The answer crashes Lean: {error}") from error
        raise InfrastructureError(
            f"The {role} process for module {self.module} exited {MAX_ATTEMPTS} times; the answer was not graded. "
            f"Last error: {last_crash}"
        )

    def get_memory_mb(self) -> float:
        return sum(worker.read_resource_usage()[1] for worker in self._workers.values() if worker.is_alive)

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

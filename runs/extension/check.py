"""Checks two new theorems with the grader's processes: a sandboxed elaborator, and a checker that runs no answer."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from grading.core.answers import MAX_ANSWER_BYTES
from grading.core.module_grader import AnswerAbortedError, ModuleGrader, Role, Terms, get_answer_limits
from grading.core.selftest import ensure_self_test_passed
from lean.context import ExecutionContext
from lean.errors import InputError
from lean.package.build import CompiledPackage
from lean.process.worker import Worker
from lean.slot import ALLOWED_AXIOMS


class ExtensionRejectedError(InputError):
    """The theorems are invalid. The message is addressed to their author."""


@dataclass(frozen=True)
class VerifiedExtension:
    text: str
    """The complete file, with its header."""
    first: str
    second: str
    goals: list[str]
    """The goals that the proof of `first` uses."""
    axioms: list[str]


@dataclass(frozen=True)
class _ElaboratedExtension:
    theorems: tuple[str, ...]
    terms: Terms

    @classmethod
    def from_json(cls, payload: Any) -> Self:
        return cls(tuple(payload["theorems"]), Terms.from_json(payload["terms"]))


@dataclass(frozen=True)
class _ExtensionDependencies:
    used_declarations: tuple[frozenset[str], ...]
    """Indexed by theorem."""
    axioms: tuple[str, ...]

    @classmethod
    def from_json(cls, payload: Any) -> Self:
        return cls(tuple(map(frozenset, payload["usedDeclarations"])), tuple(payload["axioms"]))


class ExtensionChecker:
    """Checks files that import `module`, which proves `goals`."""

    def __init__(self, compiled: CompiledPackage, module: str, goals: Sequence[str], context: ExecutionContext) -> None:
        self._goals, self._context = goals, context
        # With `autoImplicit`, a misspelled name would silently become a variable.
        self.header = f"import {module}\n\nset_option autoImplicit false\n"
        workspace, file = compiled.workspace, compiled.modules[module]
        overrides = {"module": "Extension", "file": "Extension.lean", "source": self.header, "options": []}
        config = {**workspace.get_module_config(module, file), **overrides}

        def start_elaborator() -> Worker:
            worker = workspace.start_worker("elaborator", context=context)
            worker.send(config)
            return worker

        self._grader = ModuleGrader(workspace, module, file, context, start_elaborator=start_elaborator)

    def get_signatures(self, names: Sequence[str]) -> str:
        """Return the output of `#check` for `names`, outside any namespace or section."""
        request = {"method": "getSignatures", "names": names}
        return "\n".join(self._grader.get_worker("elaborator").call(request, self._grader.load_limits, self._context))

    def check_extension(self, code: str) -> VerifiedExtension:
        """Raises ExtensionRejectedError if `code` is invalid, and another SmithError if it could not be checked."""
        if (byte_count := len(code.encode())) > MAX_ANSWER_BYTES:
            raise ExtensionRejectedError(f"The theorems are too long: {byte_count} bytes (maximum {MAX_ANSWER_BYTES}).")
        ensure_self_test_passed(self._grader.workspace.toolchain, self._context)
        self._context.log("Checking the theorems")
        self._grader.limits = get_answer_limits()
        extension = self._send_request(
            "elaborator", {"method": "elaborateExtension", "code": code}, _ElaboratedExtension.from_json
        )
        request = {"method": "checkExtension", **asdict(extension), "allowedAxioms": ALLOWED_AXIOMS}
        dependencies = self._send_request("checker", request, _ExtensionDependencies.from_json)
        (first, second), (used_by_first, used_by_second) = extension.theorems, dependencies.used_declarations
        if not (used_goals := [goal for goal in self._goals if goal in used_by_first]):
            raise ExtensionRejectedError(
                f"The proof of {first} must use one of {', '.join(self._goals)}, and does not."
            )
        if first not in used_by_second:
            raise ExtensionRejectedError(f"The proof of {second} must use {first}, and does not.")
        return VerifiedExtension(f"{self.header}\n{code}", first, second, used_goals, sorted(dependencies.axioms))

    def close(self) -> None:
        self._grader.close()

    def _send_request[Result](self, role: Role, request: object, decode: Callable[[Any], Result]) -> Result:
        def decode_or_reject(payload: Any) -> Result:
            if "errorMessage" in payload:
                raise ExtensionRejectedError(payload["errorMessage"])
            return decode(payload)

        try:
            return self._grader.send_request(role, request, decode_or_reject)
        except AnswerAbortedError as error:
            raise ExtensionRejectedError(str(error)) from error

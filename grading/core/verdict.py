"""The result types of grading. A grader error is an exception, never a verdict."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum
from typing import TypedDict, cast


class Reason(str, Enum):
    """Stable codes; docs/grading.md explains each."""

    PROVED = "proved"
    MISSING_ANSWER = "missing_answer"
    UNREADABLE_ANSWER = "unreadable_answer"
    STATEMENT_EDITED = "statement_edited"
    SYNTAX_ERROR = "syntax_error"
    EXTRA_COMMAND = "extra_command"
    SORRY = "sorry"
    NATIVE_EVALUATION = "native_evaluation"
    FORBIDDEN_SYNTAX = "forbidden_syntax"
    LEAN_ERROR = "lean_error"
    FORBIDDEN_AXIOM = "forbidden_axiom"
    REMOVED_LEMMA = "removed_lemma"
    KERNEL_REJECTED = "kernel_rejected"
    TIME_LIMIT = "time_limit"
    MEMORY_LIMIT = "memory_limit"
    CRASHED = "crashed"
    CIRCULAR = "circular"
    NEEDS_SLOT = "needs_slot"


class MessageJson(TypedDict):
    severity: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str


class SlotReportJson(TypedDict):
    name: str
    answer_file: str
    reason: str
    detail: str
    messages: list[MessageJson]
    axioms: list[str]
    uses: list[str]
    seconds: float


class VerdictJson(TypedDict):
    """The documented JSON form of a verdict, in `report.json`, the API and `grading.reward.verdict`."""

    reward: int
    share: float
    slots: list[SlotReportJson]
    isolation: str
    toolchain: str
    seconds: float


@dataclass(frozen=True)
class Message:
    """A Lean message. Lines count from 1 in the answer file, and columns from 0."""

    severity: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str


@dataclass(frozen=True)
class SlotReport:
    name: str
    answer_file: str
    reason: Reason
    detail: str = ""
    messages: tuple[Message, ...] = ()
    axioms: tuple[str, ...] = ()
    """The axioms that the proof depends on, including those of the slots that it uses."""
    uses: tuple[str, ...] = ()
    """The answer files of the slots that the proof assumes."""
    seconds: float = 0.0

    @property
    def proved(self) -> bool:
        return self.reason is Reason.PROVED

    def to_json(self) -> SlotReportJson:
        list_fields = {"axioms": list(self.axioms), "uses": list(self.uses)}
        messages = [dict(vars(message)) for message in self.messages]
        return cast(SlotReportJson, {**vars(self), **list_fields, "reason": self.reason.value, "messages": messages})


@dataclass(frozen=True)
class Verdict:
    slots: tuple[SlotReport, ...]
    isolation: str
    toolchain: str
    seconds: float

    @property
    def reward(self) -> int:
        return int(bool(self.slots) and all(slot.proved for slot in self.slots))

    @property
    def share(self) -> float:
        """The fraction of slots that are proved. A slot counts only if the slots that it uses are proved too."""
        return sum(slot.proved for slot in self.slots) / len(self.slots)

    def to_json(self) -> VerdictJson:
        slots = [slot.to_json() for slot in self.slots]
        return cast(VerdictJson, {"reward": self.reward, "share": self.share, **vars(self), "slots": slots})


def format_verdict(report: VerdictJson) -> str:
    """Format a verdict as text, with the reward on the last line."""
    lines = []
    for slot in report["slots"]:
        lines.append(f"{slot['name']}: {slot['reason']}" + (f". {slot['detail']}" if slot["detail"] else ""))
        lines += [
            f"  {slot['answer_file']}:{message['line']}:{message['column']}: {message['text']}".replace("\n", "\n    ")
            for message in slot["messages"]
            if message["severity"] == "error"
        ]
    return "\n".join([*lines, f"REWARD={report['reward']}"])


def combine_slot_reports(reports: list[SlotReport]) -> tuple[SlotReport, ...]:
    """Reject each slot that depends on an unproved slot or on a cycle: each was checked assuming the others."""
    reports_by_file = {report.answer_file: report for report in reports}
    resolved = {file: report for file, report in reports_by_file.items() if not report.proved}
    pending_counts = {
        file: len(set(report.uses) - set(resolved)) for file, report in reports_by_file.items() if report.proved
    }
    dependents: dict[str, list[str]] = {file: [] for file in reports_by_file}
    for file in pending_counts:
        for used_file in set(reports_by_file[file].uses):
            dependents[used_file].append(file)
    ready_files = [file for file, count in pending_counts.items() if not count]
    while ready_files:
        file = ready_files.pop()
        report = reports_by_file[file]
        dependencies = [resolved[used_file] for used_file in report.uses]
        report = replace(
            report, axioms=tuple(sorted({axiom for member in (report, *dependencies) for axiom in member.axioms}))
        )
        if unproved_names := [dependency.name for dependency in dependencies if not dependency.proved]:
            report = replace(
                report, reason=Reason.NEEDS_SLOT, detail=f"It uses {', '.join(unproved_names)}, not proved."
            )
        resolved[file] = report
        for dependent in dependents[file]:
            pending_counts[dependent] -= 1
            if not pending_counts[dependent]:
                ready_files.append(dependent)
    cycle_detail = "It depends on a cycle of answers that use each other."
    return tuple(
        resolved.get(file) or replace(reports_by_file[file], reason=Reason.CIRCULAR, detail=cycle_detail)
        for file in reports_by_file
    )

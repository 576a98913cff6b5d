"""Converts the elaborator's and the checker's results into one report for each slot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from grading.core.module_grader import CheckResult, DependencyReport, ElaborationResult, Problem
from grading.core.verdict import Reason, SlotReport
from lean.slot import ALLOWED_AXIOMS, Slot, is_native_axiom

MUTUAL_FAILURE_DETAIL = "Another answer in its `mutual` block failed."


def group_slots_by_command(slots: Sequence[Slot]) -> list[list[Slot]]:
    """Return the groups of slots that are elaborated together: a single slot, or those of a `mutual` block."""
    groups: dict[tuple[str, tuple[str, ...]], list[Slot]] = {}
    for slot in slots:
        groups.setdefault((slot.module, slot.group), []).append(slot)
    return [sorted(group, key=lambda slot: slot.group.index(slot.full_name)) for group in groups.values()]


def build_slot_reports(
    problem: Problem,
    group: Sequence[Slot],
    elaboration: ElaborationResult,
    check: CheckResult | None,
    problem_index: int = 0,
    seconds: float = 0,
) -> list[SlotReport]:
    """`check` is None if elaboration failed. `problem_index` is the index of `problem` in the check request."""
    reports = []
    for index, slot in enumerate(group):
        messages = tuple(item.message for item in elaboration.diagnostics if item.slot in (slot.full_name, None))
        report = SlotReport(slot.name, slot.answer_file, Reason.PROVED, messages=messages, seconds=seconds)
        if elaboration.reason:
            has_errors = any(message.severity == "error" for message in messages)
            if len(group) > 1 and elaboration.diagnostics and not has_errors:
                report = replace(report, reason=Reason.NEEDS_SLOT, detail=MUTUAL_FAILURE_DETAIL)
            else:
                report = replace(report, reason=elaboration.reason, detail=elaboration.detail)
        elif check is None:
            raise ValueError(f"`check` is required, because {slot.name} was elaborated without error.")
        elif check.reason:
            report = replace(report, reason=check.reason, detail=check.detail)
        else:
            dependencies = check.dependencies[problem_index][index]
            reason, detail = _classify_dependencies(dependencies, check.kernel_accepted)
            uses = _find_used_answer_files(problem, slot, dependencies.used_slots)
            report = replace(report, reason=reason, detail=detail, axioms=dependencies.axioms, uses=uses)
        reports.append(report)
    return reports


def _find_used_answer_files(problem: Problem, slot: Slot, full_names: Sequence[str]) -> tuple[str, ...]:
    """Resolve `full_names` to answer files: a slot in `slot.module` if one matches, else every matching slot."""
    used_slots = [other for other in problem.slots if other.full_name in full_names] if full_names else []
    local_names = {other.full_name for other in used_slots if other.module == slot.module}
    return tuple(
        other.answer_file for other in used_slots if other.module == slot.module or other.full_name not in local_names
    )


def _classify_dependencies(dependencies: DependencyReport, kernel_accepted: bool) -> tuple[Reason, str]:
    if dependencies.removed_lemmas:
        names = ", ".join(dependencies.removed_lemmas)
        return Reason.REMOVED_LEMMA, f"It depends on {names}, which was removed with a cut proof."
    if "sorryAx" in dependencies.axioms:
        return Reason.SORRY, "The proof, or a lemma that it uses, depends on `sorry`."
    if forbidden_axioms := [axiom for axiom in dependencies.axioms if axiom not in ALLOWED_AXIOMS]:
        reason = Reason.NATIVE_EVALUATION if any(map(is_native_axiom, forbidden_axioms)) else Reason.FORBIDDEN_AXIOM
        return reason, f"The proof depends on the axiom {', '.join(forbidden_axioms)}."
    if not kernel_accepted:
        return Reason.NEEDS_SLOT, MUTUAL_FAILURE_DETAIL
    return Reason.PROVED, ""

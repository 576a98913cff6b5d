"""Verifies many tasks with the grader's checker. A slot that several tasks share passes through the kernel once."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing

from grading.core.module_grader import Problem
from grading.core.reports import build_slot_reports, group_slots_by_command
from grading.core.verdict import SlotReport, Verdict, combine_slot_reports
from lean.context import ExecutionContext
from lean.process.sandbox import get_isolation_mode
from lean.slot import Slot
from runs.mining.term_cache import ProofTermCache, run_in_parallel
from runs.pipeline.verification import describe_failure

type _TasksByCommand = dict[tuple[str, ...], list[tuple[str, list[Slot]]]]
"""By the theorem names of one command: the id of each task that cuts it, with that task's slots for it."""


def check_original_proofs(
    term_cache: ProofTermCache, problems: Mapping[str, Problem], context: ExecutionContext
) -> dict[str, str]:
    """Return the error message for each task, by id, whose original proofs do not get reward 1."""
    tasks_by_command: dict[str, _TasksByCommand] = defaultdict(lambda: defaultdict(list))
    for task_id, problem in problems.items():
        for group in group_slots_by_command(problem.slots):
            tasks_by_command[group[0].module][group[0].group].append((task_id, group))
    reports: dict[str, list[SlotReport]] = defaultdict(list)
    lock = threading.Lock()

    def check_module(module: str) -> None:
        elaborations = term_cache.get_results(module, {names[0] for names in tasks_by_command[module]})
        with closing(term_cache.create_grader(module)) as grader:
            for names, task_groups in tasks_by_command[module].items():
                context.raise_if_cancelled()
                elaboration, task_problems = elaborations[names[0]], [problems[task_id] for task_id, _ in task_groups]
                check = grader.check_terms(elaboration.terms, names, task_problems) if elaboration.terms else None
                with lock:
                    for index, (task_id, group) in enumerate(task_groups):
                        reports[task_id] += build_slot_reports(problems[task_id], group, elaboration, check, index)

    run_in_parallel(check_module, term_cache.sort_largest_first(tasks_by_command), "Checking proofs", context)
    failures = {}
    for task_id, problem in problems.items():
        verdict = Verdict(
            combine_slot_reports(reports.pop(task_id)), get_isolation_mode(), problem.workspace.toolchain.version, 0
        )
        if not verdict.reward:
            failures[task_id] = describe_failure(verdict.to_json())
    return failures

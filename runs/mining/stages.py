"""The stages of a mining run. Each recomputes the selected goals from the outlines cached on disk."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched

from django.db import transaction

from grading.core.module_grader import Problem
from lean.analysis.graph import Node
from lean.context import NULL_CONTEXT, ExecutionContext
from lean.cut.plan import Plan, Planner, SkipReason, find_graph_skip_reason
from lean.cut.rewrite import Rewriter
from lean.errors import CancelledError
from lean.host import acquire_lock, try_lock
from runs.builds.store import load_planner
from runs.mining.breakage import find_build_breaking_cuts, select_audit_sample
from runs.mining.checking import check_original_proofs
from runs.mining.filters import choose_theorems, matches_patterns
from runs.mining.term_cache import NamesByModule, ProofTermCache, get_host_lock_path
from runs.models import Build, Run, Slot, Task, Theorem
from runs.models.job import UNFINISHED
from runs.models.options import MiningOptions
from runs.models.task import MAX_QUERY_PARAMETERS
from runs.pipeline.job import RunHandler
from runs.pipeline.prepare import PREPARATION_STAGES
from runs.pipeline.splits import assign_splits
from runs.pipeline.verification import CutBreaksBuildError, VerificationError, verify_task
lazy from runs.mining.screening import screen_tasks  # it loads the prover, which only this stage needs

FILTERED, BREAKS_BUILD, NOT_VERIFIED = "filtered", "breaks_build", "not_verified"
Skips = dict[Node, tuple[str, str]]
"""The reason code and message, for each skipped theorem."""


@dataclass(frozen=True)
class _MiningInputs:
    build: Build
    options: MiningOptions
    planner: Planner

    @classmethod
    def load(cls, run: Run, context: ExecutionContext) -> _MiningInputs:
        assert run.build
        return cls(run.build, run.mining_options, load_planner(run.build, context))

    def get_plans(self) -> dict[str, Plan]:
        selected_plans = (plan for _, plan in choose_theorems(self.options, self.planner) if isinstance(plan, Plan))
        return {Task.compute_id(self.build, plan): plan for plan in selected_plans}

    def get_verified_ids(self) -> set[str]:
        return set(self.build.tasks.filter(verified=True).values_list("pk", flat=True))

    def get_proofs_to_elaborate(self) -> NamesByModule:
        """Return the proofs to elaborate before selection. With `options.limit`, none: selecting first is cheaper."""
        names_by_module, verified_ids = defaultdict(set), self.get_verified_ids()
        for node in self.planner.graph.theorems if self.options.limit is None else ():
            is_new = Task.compute_id(self.build, Plan((node,), ())) not in verified_ids
            if is_new and matches_patterns(self.options, node) and not find_graph_skip_reason(node):
                names_by_module[node.module].add(node.full_name)
        return names_by_module

    def record_skips(self, skips: Skips) -> None:
        ids = {(row[0], row[1]): row[2] for row in self.build.theorems.values_list("module", "full_name", "pk")}
        by_cause = defaultdict(list)
        for node, cause in skips.items():
            by_cause[cause].append(ids[node.module, node.full_name])
        with transaction.atomic():
            for (reason, detail), theorem_ids in by_cause.items():
                for chunk in batched(theorem_ids, MAX_QUERY_PARAMETERS, strict=False):
                    Theorem.objects.filter(pk__in=chunk).update(skipped=reason, detail=detail)


def select_theorems(run: Run, context: ExecutionContext) -> None:
    mining = _MiningInputs.load(run, context)
    with acquire_lock(get_host_lock_path(mining.build), context):
        ProofTermCache(mining.build, mining.planner, context).elaborate_modules(mining.get_proofs_to_elaborate())
    choices = dict(choose_theorems(mining.options, mining.planner))
    skips: Skips = {
        node: (cause.code, cause.message) for node, cause in choices.items() if isinstance(cause, SkipReason)
    }
    mining.record_skips(skips)
    counts = Counter(reason for reason, _ in skips.values()) + Counter({FILTERED: list(choices.values()).count(None)})
    run.update_fields(theorem_count=len(choices), task_count=len(choices) - counts.total(), skip_counts=dict(counts))
    context.log(f"{run.task_count} of {len(choices)} theorems are chosen")


def _assist_selection(run: Run) -> None:
    """Elaborate proofs for the select stage of `run`, unless another process holds this host's lock."""
    assert run.build
    with try_lock(get_host_lock_path(run.build)) as acquired:
        if acquired:
            mining = _MiningInputs.load(run, NULL_CONTEXT)
            context = ExecutionContext(progress=lambda *_: _raise_if_finished(run))
            with suppress(CancelledError):
                ProofTermCache(mining.build, mining.planner, context).elaborate_modules(
                    mining.get_proofs_to_elaborate()
                )


def _raise_if_finished(run: Run) -> None:
    if not run.select_job_row().filter(state__in=UNFINISHED).exists():
        raise CancelledError


def cut_tasks(run: Run, context: ExecutionContext) -> None:
    mining = _MiningInputs.load(run, context)
    rewriter, stored_ids = Rewriter(mining.planner.outlines), set(mining.build.tasks.values_list("pk", flat=True))
    new_plans = sorted(
        (plan for task, plan in mining.get_plans().items() if task not in stored_ids),
        key=lambda plan: plan.goals[0].position,
    )
    for index, chunk in enumerate(batched(new_plans, 200, strict=False)):
        context.raise_if_cancelled()
        unsaved_tasks = [Task.from_cut(mining.build, plan, rewriter.build_cut(plan)) for plan in chunk]
        with transaction.atomic():
            Task.objects.bulk_create([task for task, _ in unsaved_tasks], ignore_conflicts=True)
            Slot.objects.bulk_create([slot for _, slots in unsaved_tasks for slot in slots], ignore_conflicts=True)
        context.progress("Cutting", index * 200 + len(chunk), len(new_plans))
    context.log(f"{len(new_plans)} new cuts are stored")


def emit_tasks(run: Run, context: ExecutionContext) -> None:
    assert run.build
    assign_splits(run.build.repository)
    context.log("Each task has its split; its directory is written when it is exported")


def verify_tasks(run: Run, context: ExecutionContext) -> None:
    mining = _MiningInputs.load(run, context)
    selected_plans, previously_verified_ids = mining.get_plans(), mining.get_verified_ids()
    plans = {task: plan for task, plan in selected_plans.items() if task not in previously_verified_ids}
    failures = _find_failures(mining, plans, context) if plans else {}
    verified_ids = [task for task in selected_plans if task not in failures]
    mining.record_skips({plan.goals[0]: failures.get(task, ("", "")) for task, plan in plans.items()})
    skip_counts = {
        reason: count for reason, count in (run.skip_counts or {}).items() if reason not in (BREAKS_BUILD, NOT_VERIFIED)
    }
    with transaction.atomic():
        for chunk in batched(verified_ids, MAX_QUERY_PARAMETERS, strict=False):
            Task.objects.filter(pk__in=chunk).update(verified=True)
            run.tasks.add(*chunk)  # type: ignore[arg-type]
        # `runs=None` keeps the tasks of earlier runs, which curators may have edited.
        for chunk in batched(failures, MAX_QUERY_PARAMETERS, strict=False):
            Task.objects.filter(pk__in=chunk, runs=None).delete()
        run.update_fields(
            task_count=len(verified_ids),
            skip_counts={**skip_counts, **Counter(reason for reason, _ in failures.values())},
        )
    context.log(f"{len(verified_ids)} tasks are verified")


def _find_failures(
    mining: _MiningInputs, plans: dict[str, Plan], context: ExecutionContext
) -> dict[str, tuple[str, str]]:
    term_cache, rewriter = ProofTermCache(mining.build, mining.planner, context), Rewriter(mining.planner.outlines)
    workspace = mining.planner.outlines.compiled.workspace
    cuts = ((task_id, rewriter.build_cut(plan)) for task_id, plan in plans.items())
    problems = {task: Problem(workspace, cut.slots, cut.removed) for task, cut in cuts}
    failures = {
        task: (NOT_VERIFIED, cause) for task, cause in check_original_proofs(term_cache, problems, context).items()
    }

    def reject_build_breaking_cuts(candidates: set[Node]) -> None:
        build_errors = find_build_breaking_cuts(mining.build, mining.planner, candidates, context)
        for task, plan in plans.items():
            if error_message := next((build_errors[node] for node in plan.nodes if node in build_errors), ""):
                failures.setdefault(task, (BREAKS_BUILD, error_message))

    slots = {node for task, plan in plans.items() if task not in failures for node in plan.nodes}
    reject_build_breaking_cuts(slots & mining.planner.find_evaluated_nodes())
    sample = select_audit_sample(
        {task: plans[task] for task in plans.keys() - failures.keys()}, mining.planner, mining.options
    )
    for index, task in enumerate(sample):
        context.progress("Auditing a sample with full rebuilds", index, len(sample))
        try:
            if task not in failures:
                verify_task(Task.objects.get(pk=task), ExecutionContext(is_cancelled=context.is_cancelled))
        except CutBreaksBuildError as error:
            context.log(f"The audit found an unexpected cut that breaks the build; building all cuts. {error}")
            failures[task] = (BREAKS_BUILD, str(error))
            reject_build_breaking_cuts(slots)
        except VerificationError as error:
            context.log(f"The audit rejected a task. {error}")
            failures[task] = (NOT_VERIFIED, str(error))
    for file in term_cache.directory.glob("*.json"):
        file.unlink(missing_ok=True)
    return failures


def screen_new_tasks(run: Run, context: ExecutionContext) -> None:
    mining = _MiningInputs.load(run, context)
    pending_ids = set(run.tasks.filter(screened=False).values_list("pk", flat=True))
    screen_tasks(
        mining.build,
        mining.planner,
        {task: plan for task, plan in mining.get_plans().items() if task in pending_ids},
        context,
    )
    assign_splits(mining.build.repository)


class MiningHandler(RunHandler):
    stages = {
        **PREPARATION_STAGES,
        "select": select_theorems,
        "cut": cut_tasks,
        "emit": emit_tasks,
        "verify": verify_tasks,
        "screen": screen_new_tasks,
    }

    def needs_assistance(self, job: Run) -> bool:
        return job.next_stage == "select"

    def assist_step(self, job: Run) -> None:
        _assist_selection(job)

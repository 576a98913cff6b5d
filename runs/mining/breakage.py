"""Finds the theorems whose cut breaks the repository's build, without a build for each.

A command that fails on one `sorry` also fails when there are more, so cuts are batched and a failing batch is bisected.
"""

import random
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from django.conf import settings

from lean.analysis.graph import Node
from lean.context import ExecutionContext
from lean.cut.plan import Plan, Planner
from lean.cut.rewrite import Rewriter, apply_edits
from lean.package.lake import BuildFailedError, Lake
from runs.models import Build
from runs.models.options import MiningOptions
from runs.pipeline.verification import copy_build_artifacts

AUDIT_TASK_COUNT, AUDIT_CANDIDATE_COUNT = 3, 50
# The default audit rebuilds at most `AUDIT_FRACTION` of the source bytes, or `AUDIT_MIN_BYTES` if that is more.
AUDIT_FRACTION, AUDIT_MIN_BYTES = 0.1, 50_000


def select_audit_sample(plans: Mapping[str, Plan], planner: Planner, options: MiningOptions) -> list[str]:
    """Return the task ids for `verify_task`. Unless `options.audit` is set, skip cuts that rebuild too much."""
    shuffled_ids = sorted(plans)
    random.Random(options.seed).shuffle(shuffled_ids)
    if options.audit is not None:
        return shuffled_ids[: options.audit]
    compiled = planner.outlines.compiled
    sizes = {module: (compiled.workspace.root / file).stat().st_size for module, file in compiled.modules.items()}
    costs = {
        task_id: sum(
            sizes[module] for module in planner.list_affected_modules(node.module for node in plans[task_id].nodes)
        )
        for task_id in shuffled_ids[:AUDIT_CANDIDATE_COUNT]
    }
    sample: list[str] = []
    budget = max(AUDIT_FRACTION * sum(sizes.values()), AUDIT_MIN_BYTES)
    for task_id, cost in costs.items():
        if cost <= budget and len(sample) < AUDIT_TASK_COUNT:
            sample.append(task_id)
            budget -= cost
    return sample or sorted(costs, key=costs.__getitem__)[:1]


def find_build_breaking_cuts(
    build: Build, planner: Planner, candidates: Iterable[Node], context: ExecutionContext
) -> dict[Node, str]:
    """Return Lake's error message for each of `candidates` whose cut breaks the build."""
    groups = list(
        dict.fromkeys(
            tuple(planner.get_mutual_group(node)) for node in sorted(candidates, key=lambda node: node.position)
        )
    )
    errors_by_node: dict[Node, str] = {}
    pending, completed_count = [groups] if groups else [], 0
    while pending:
        context.progress("Building cuts that may break the build", completed_count, len(groups))
        batch = pending.pop()
        error_message = _get_build_error(build, planner, tuple(node for group in batch for node in group), context)
        if error_message and len(batch) > 1:
            pending += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
        else:
            completed_count += len(batch)
            errors_by_node |= dict.fromkeys(batch[0], error_message) if error_message else {}
    return errors_by_node


def _get_build_error(build: Build, planner: Planner, nodes: tuple[Node, ...], context: ExecutionContext) -> str:
    workspace = planner.outlines.compiled.workspace
    with tempfile.TemporaryDirectory(dir=build.work_directory) as temp_directory:
        root = Path(shutil.copytree(build.source_directory, Path(temp_directory, "repo")))
        for name, edits in Rewriter(planner.outlines).build_cut(Plan(nodes, ())).edits.items():
            (root / name).write_bytes(apply_edits((root / name).read_bytes(), edits))
        copy_build_artifacts(workspace, root)
        silent_context = ExecutionContext(is_cancelled=context.is_cancelled)
        try:
            Lake(workspace.toolchain, root, root / build.package, settings.BUILD_TIMEOUT, silent_context).build_targets(
                *(f"+{module}" for module in planner.list_affected_modules(node.module for node in nodes))
            )
        except BuildFailedError as error:
            return str(error)
    return ""

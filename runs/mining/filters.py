"""Selects the theorems of a mining run, and gives the skip reason of each ineligible one."""

import random
from collections.abc import Iterator
from fnmatch import fnmatchcase

from lean.analysis.graph import Node
from lean.cut.plan import Plan, Planner, SkipReason, find_graph_skip_reason
from lean.cut.rewrite import Rewriter
from runs.models.options import MiningOptions


def matches_patterns(options: MiningOptions, node: Node) -> bool:
    matches_module = not options.module or any(
        fnmatchcase(node.module, options.module + suffix) for suffix in ("", ".*")
    )
    return matches_module and (not options.name or node.name == options.name or fnmatchcase(node.name, options.name))


def choose_theorems(options: MiningOptions, planner: Planner) -> Iterator[tuple[Node, Plan | SkipReason | None]]:
    """Yield each theorem with its `Plan`, its `SkipReason`, or None if `options` filters it out."""
    theorems, rewriter, selected_count = list(planner.graph.theorems), Rewriter(planner.outlines), 0
    if options.limit is not None:
        random.Random(options.seed).shuffle(theorems)
    for node in theorems:
        if not matches_patterns(options, node) or selected_count == options.limit:
            yield node, None
        elif skip_reason := find_graph_skip_reason(node) or planner.find_skip_reason(node):
            yield node, skip_reason
        else:
            newline_count = rewriter.get_proof_text(
                node.module, planner.outlines[node.module].spans[node.full_name]
            ).count("\n")
            plan = (
                planner.plan_cut([node]) if _is_in_range(newline_count, options.min_lines, options.max_lines) else None
            )
            is_selected = plan is not None and _is_in_range(len(plan.helpers), options.min_helpers, options.max_helpers)
            selected_count += is_selected
            yield node, plan if is_selected else None


def _is_in_range(value: int, minimum: int | None, maximum: int | None) -> bool:
    return (minimum is None or minimum <= value) and (maximum is None or value <= maximum)

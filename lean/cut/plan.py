"""Selects the theorems to cut: the goals, and every theorem that only cut proofs use."""

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from graphlib import TopologicalSorter
from itertools import islice, tee

from lean.analysis.graph import Graph, Node
from lean.analysis.outline import OutlineCache
from lean.errors import InputError
from lean.slot import ALLOWED_AXIOMS, is_native_axiom


class SkipCode(StrEnum):
    """Why a theorem is not eligible as a goal."""

    GENERATED = "generated"
    RFL = "proved_by_rfl"
    SORRY = "rests_on_sorry"
    NATIVE = "native_evaluation"
    AXIOM = "forbidden_axiom"
    SYNTAX = "forbidden_syntax"
    LOCAL_LEMMA = "local_lemma_used_elsewhere"


@dataclass(frozen=True)
class SkipReason:
    code: SkipCode
    message: str
    """Completes the message "NAME is not eligible as a goal: …"."""


@dataclass(frozen=True)
class Plan:
    goals: tuple[Node, ...]
    helpers: tuple[Node, ...]

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (*self.goals, *self.helpers)

    @property
    def depth(self) -> int:
        """The length of the longest dependency chain between the slots."""
        nodes = set(self.nodes)
        uses = {node: nodes.intersection(node.proof) for node in nodes}
        depths: dict[Node, int] = {}
        for node in TopologicalSorter(uses).static_order():
            depths[node] = 1 + max((depths[used] for used in uses[node]), default=0)
        return max(depths.values())


def find_graph_skip_reason(node: Node) -> SkipReason | None:
    """Return the reason to skip `node` that follows from the dependency graph alone, without an outline."""
    if "sorryAx" in node.axioms:
        return SkipReason(SkipCode.SORRY, "its original proof depends on a `sorry`")
    if any(map(is_native_axiom, node.axioms)):
        return SkipReason(
            SkipCode.NATIVE, "its original proof depends on native evaluation, which the kernel cannot check"
        )
    if forbidden_axioms := [axiom for axiom in node.axioms if axiom not in ALLOWED_AXIOMS]:
        return SkipReason(SkipCode.AXIOM, f"its original proof depends on the axiom {', '.join(forbidden_axioms)}")
    if node.is_definitional:
        return SkipReason(
            SkipCode.RFL,
            "it is proved by `rfl`, and `dsimp` relies on such proofs without referencing them in the term",
        )
    for part in node.parts:
        if part.name.startswith(f"{node.name}.") and part.users:
            return SkipReason(SkipCode.LOCAL_LEMMA, f"its proof declares {part.name}, which {part.users[0].name} uses")
    return None


class Planner:
    def __init__(self, graph: Graph, outlines: OutlineCache) -> None:
        self.graph, self.outlines = graph, outlines

    def find_theorem(self, name: str) -> Node:
        """Resolve `name`, which is a theorem name, or `Module:name` if several theorems share it."""
        name = name.strip()
        matches = [
            node for node in self.graph.nodes if name in (node.full_name, node.name, f"{node.module}:{node.name}")
        ]
        if len(matches) > 1:
            choices = ", ".join(f"{node.module}:{node.name}" for node in matches)
            raise InputError(f"Several declarations are called {name}. Name one of: {choices}.")
        if not matches:
            raise InputError(f"This package has no theorem {name}.{self._format_suggestion(name)}")
        if matches[0].kind != "theorem":
            article = "an" if matches[0].kind == "axiom" else "a"
            raise InputError(f"{name} is not a theorem: it is {article} {matches[0].kind}.")
        return matches[0]

    def _format_suggestion(self, name: str) -> str:
        names = sorted({node.name for node in self.graph.theorems})
        nearest = [other for other in names if other.endswith(f".{name}")][:3] or difflib.get_close_matches(name, names)
        return f" Did you mean {' or '.join(nearest)}?" if nearest else ""

    def get_mutual_group(self, node: Node) -> list[Node]:
        """Return `node` and the other theorems of its `mutual` block, which are always cut together."""
        span = self.outlines[node.module].spans.get(node.full_name)
        return [self.graph.get_node(node.module, name) for name in span.group] if span else [node]

    def find_skip_reason(self, node: Node) -> SkipReason | None:
        if node.full_name not in self.outlines[node.module].spans:
            return SkipReason(SkipCode.GENERATED, "it is an instance, or is generated or wrapped by another command")
        for member in self.get_mutual_group(node):
            if skip_reason := find_graph_skip_reason(member):
                return skip_reason
            if violation := self.outlines[node.module].spans[member.full_name].policy_violation:
                return SkipReason(
                    SkipCode.SYNTAX, f"the grader would reject its original proof. {violation.rstrip('.')}"
                )
        return None

    def plan_cut(self, goals: Sequence[Node]) -> Plan:
        """Raises InputError if one of `goals` is not eligible."""
        for goal in goals:
            if skip_reason := self.find_skip_reason(goal):
                raise InputError(f"{goal.name} is not eligible as a goal: {skip_reason.message}.")
        goals = sorted(set(goals), key=lambda node: node.position)
        cut = {member for goal in goals for member in self.get_mutual_group(goal)}
        pending = list(cut)
        cut_use_counts: Counter[Node] = Counter()

        def is_exclusive(node: Node) -> bool:
            return all(cut_use_counts[member] == len(member.users) for member in (node, *node.parts))

        while pending:
            slot = pending.pop()
            # A use in a statement is not counted, because the cut keeps the statement.
            uses = set(slot.proof) - set(slot.statement)
            cut_use_counts.update(uses)
            for node in {used.owner or used for used in uses}:
                if (
                    node.kind == "theorem"
                    and node not in cut
                    and is_exclusive(node)
                    and not self.find_skip_reason(node)
                ):
                    group = self.get_mutual_group(node)
                    if all(map(is_exclusive, group)):
                        cut.update(group)
                        pending += group
        return Plan(tuple(goals), tuple(sorted(cut - set(goals), key=lambda node: node.position)))

    def list_affected_modules(self, modules: Iterable[str]) -> list[str]:
        """Return `modules`, and the modules that a default `lake build` rebuilds after they change."""
        changed = set(modules)
        return sorted(changed | (self.outlines.compiled.default_modules & self.graph.find_importers(changed)))

    def find_evaluated_nodes(self) -> set[Node]:
        """Return the dependencies of `#eval`, `#guard` and similar. Only a build shows if cutting one breaks them."""
        self.outlines.prefetch_outlines(modules := self.outlines.list_query_modules())
        return {
            node
            for module in modules
            for node in self.graph.find_reachable(module, self.outlines[module].evaluated_constants)
        }

    def rank_goals(self, candidates: Sequence[Node], count: int) -> list[Node]:
        """Return up to `count` eligible `candidates` whose cuts are disjoint and remove the most lines.

        A cut that may break the build is selected only if there is no other.
        """

        def estimate_line_count(node: Node) -> int:
            return node.line_count + sum(
                used.line_count for used in node.proof if used.kind == "theorem" and len(used.users) == 1
            )

        shortlist = sorted(
            (node for node in candidates if not find_graph_skip_reason(node)), key=estimate_line_count, reverse=True
        )
        evaluated_nodes = self.find_evaluated_nodes()
        all_plans, fallback_plans = tee(self.plan_cut([node]) for node in shortlist if not self.find_skip_reason(node))
        safe_plans = (plan for plan in all_plans if evaluated_nodes.isdisjoint(plan.nodes))
        plans = list(islice(safe_plans, count * 2)) or list(islice(fallback_plans, count * 2))
        selected: list[Plan] = []
        for plan in sorted(plans, key=lambda plan: sum(node.line_count for node in plan.nodes), reverse=True):
            if all(set(plan.nodes).isdisjoint(other.nodes) for other in selected):
                selected.append(plan)
        return [plan.goals[0] for plan in selected[:count]]

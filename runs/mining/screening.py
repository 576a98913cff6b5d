"""Sets the screening labels of tasks: `trivial`, `leaked` and `duplicate_of`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import batched
from pathlib import Path
from typing import Any

from django.db import transaction

from lean.analysis.graph import Graph, Node
from lean.context import ExecutionContext
from lean.cut.plan import Plan, Planner
from lean.cut.rewrite import Rewriter
from lean.package.build import list_source_files
from lean.slot import get_display_name
from runs.mining.triviality import find_trivial_proofs
from runs.models import Build, Task
from runs.models.task import MAX_QUERY_PARAMETERS

# A proof of fewer than `MIN_LEAK_WORDS` words, such as `by simp [foo]`, recurs by chance and is not a leak.
MIN_LEAK_WORDS = 8
MAX_TEXT_BYTES = 16 << 20
Words = tuple[bytes, ...]


def screen_tasks(build: Build, planner: Planner, plans: Mapping[str, Plan], context: ExecutionContext) -> None:
    rewriter, graph = Rewriter(planner.outlines), planner.graph
    proofs = {
        node: tuple(
            rewriter.get_proof_text(node.module, planner.outlines[node.module].spans[node.full_name]).encode().split()
        )
        for node in sorted({node for plan in plans.values() for node in plan.nodes}, key=lambda node: node.position)
    }
    occurrences = find_occurrences(
        build.source_directory, {words for words in proofs.values() if len(words) >= MIN_LEAK_WORDS}
    )
    trivial_proofs = find_trivial_proofs(build, planner, list(proofs), context)
    verified_ids = set(build.tasks.filter(verified=True).values_list("pk", flat=True))
    files = planner.outlines.compiled.modules
    for chunk in batched(plans, MAX_QUERY_PARAMETERS, strict=False):
        with transaction.atomic():
            for task in Task.objects.filter(pk__in=chunk).defer("edits"):
                plan = plans[task.pk]
                goal = plan.goals[0]
                removed_occurrences = Counter(files[node.module] for node in plan.nodes if proofs[node] == proofs[goal])
                leaking_files = sorted(Counter(occurrences.get(proofs[goal], ())) - removed_occurrences)
                task.leaked = _describe_statement_leak(graph, plan) or (
                    f"Its proof also occurs in {leaking_files[0]}." if leaking_files else ""
                )
                task.trivial = trivial_proofs[goal] if all(node in trivial_proofs for node in plan.nodes) else ""
                duplicates = (
                    Task.compute_id(build, Plan((duplicate,), ()))
                    for duplicate in _find_earlier_duplicates(graph, goal)
                )
                task.duplicate_of_id = next((duplicate for duplicate in duplicates if duplicate in verified_ids), None)
                task.difficulty, task.screened = task.compute_difficulty(), True
                task.save(update_fields=["leaked", "trivial", "duplicate_of", "difficulty", "screened"])
    context.log(f"{len(plans)} tasks are screened")


def _describe_statement_leak(graph: Graph, plan: Plan) -> str:
    """Name a lemma with the goal's statement that is in scope and not cut by `plan`, or return an empty string."""
    goal, slots = plan.goals[0], {(node.module, node.full_name) for node in plan.nodes}
    for module, name in goal.duplicates:
        if module == goal.module:
            is_visible = graph.get_node(module, name).position < goal.position
        else:
            is_visible = module in graph.get_import_closure(goal.module) and name == get_display_name(name)
        if is_visible and (module, name) not in slots:
            return f"{get_display_name(name)} states the same, and is in scope."
    return ""


def _find_earlier_duplicates(graph: Graph, goal: Node) -> list[Node]:
    duplicates = (
        duplicate
        for module, name in goal.duplicates
        for duplicate in graph.find_by_name(name)
        if duplicate.module == module
    )
    return sorted(
        (duplicate for duplicate in duplicates if duplicate.position < goal.position),
        key=lambda duplicate: duplicate.position,
    )


def find_occurrences(root: Path, texts: Iterable[Words]) -> dict[Words, list[str]]:
    """Return the file name of each occurrence of `texts` under `root`, ignoring whitespace, in a single pass."""
    trie: dict[bytes | None, Any] = {}
    for text in texts:
        trie_node = trie
        for word in text:
            trie_node = trie_node.setdefault(word, {})
        trie_node[None] = text
    occurrences = defaultdict(list)
    for name in list_source_files(root):
        words = (root / name).read_bytes().split() if (root / name).stat().st_size <= MAX_TEXT_BYTES else []
        for start in range(len(words)):
            trie_node, index = trie, start
            while index < len(words) and words[index] in trie_node:
                trie_node, index = trie_node[words[index]], index + 1
                if None in trie_node:
                    occurrences[trie_node[None]].append(name)
    return occurrences

"""The dependency graph of a package's source declarations, read from its compiled modules.

Lean's auxiliary constants are not nodes: a path through them becomes an edge between the declarations at its ends.
"""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from graphlib import TopologicalSorter
from itertools import batched
from pathlib import Path
from typing import Any, Self

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InfrastructureError, ProcessStalledError
from lean.host import create_directory_atomically, get_cpu_count
from lean.package.build import CompiledPackage
from lean.package.workspace import ANALYSIS_MAIN
from lean.process.worker import Limits
from lean.slot import get_display_name

MODULES_PER_REQUEST = 1000


@dataclass(frozen=True, slots=True)
class NodeRecord:
    """Mirrors `Node` in `Analysis/Graph.lean`. Its edges are still names."""

    name: str
    kind: str
    range: tuple[int, int, int, int] | None
    type_dependencies: list[str]
    value_dependencies: list[str]
    axioms: tuple[str, ...]
    doc: str
    is_definitional: bool
    duplicates: tuple[tuple[str, str], ...]

    @classmethod
    def from_json(cls, payload: Any) -> Self:
        return cls(
            name=payload["name"],
            kind=payload["kind"],
            range=tuple(payload["range"]) if payload["range"] else None,
            type_dependencies=payload["typeDependencies"],
            value_dependencies=payload["valueDependencies"],
            axioms=tuple(sorted(payload["axioms"])),
            doc=(payload["doc"] or "").strip(),
            is_definitional=payload["isDefinitional"],
            duplicates=tuple(map(tuple, payload["duplicates"])),
        )


@dataclass(frozen=True, slots=True)
class ModuleGraph:
    module: str
    imports: list[str]
    nodes: list[NodeRecord]

    @classmethod
    def from_json(cls, payload: Any) -> Self:
        return cls(payload["module"], payload["imports"], list(map(NodeRecord.from_json, payload["nodes"])))


@dataclass(eq=False, slots=True)
class Node:
    module: str
    full_name: str
    kind: str
    range: tuple[int, int, int, int] | None
    """First line and column, last line and column. An auxiliary constant has none."""
    axioms: tuple[str, ...]
    doc: str
    is_definitional: bool
    duplicates: tuple[tuple[str, str], ...]
    """Theorems with the same statement, as (module, full name)."""
    statement: list[Node] = field(default_factory=list, repr=False)
    proof: list[Node] = field(default_factory=list, repr=False)
    """The dependencies of its value, and of its parts."""
    users: list[Node] = field(default_factory=list, repr=False)
    parts: list[Node] = field(default_factory=list, repr=False)
    """The declarations removed with its proof: `where` lemmas, and theorems that an attribute derives from it."""
    owner: Node | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return get_display_name(self.full_name)

    @property
    def position(self) -> tuple[str, tuple[int, ...], str]:
        return self.module, self.range or (), self.full_name

    @property
    def line_count(self) -> int:
        return self.range[2] - self.range[0] + 1 if self.range else 0


class Graph:
    def __init__(self, directory: Path) -> None:
        """Load the files that `probe` wrote to `directory`."""
        self.imports: dict[str, list[str]] = {}
        self.get_import_closure = lru_cache(64)(self._compute_closure)
        self._nodes_by_name: dict[str, list[Node]] = defaultdict(list)
        records: dict[Node, NodeRecord] = {}
        for file in sorted(directory.glob("*.json")):
            for graph in map(ModuleGraph.from_json, json.loads(file.read_bytes())):
                self.imports[graph.module] = graph.imports
                for record in graph.nodes:
                    self._nodes_by_name[record.name].append(node := _create_node(graph.module, record))
                    records[node] = record
        for node, record in records.items():
            node.statement = self._resolve_names(node.module, record.type_dependencies)
            node.proof = self._resolve_names(node.module, record.value_dependencies)
        self.nodes = sorted((node for node in records if node.range), key=lambda node: node.position)
        for node in self.nodes:
            node.statement, node.proof = _skip_auxiliaries(node.statement, node), _skip_auxiliaries(node.proof, node)
        self._assign_parts()
        self.theorems = [node for node in self.nodes if node.kind == "theorem" and not node.owner]

    def find_by_name(self, full_name: str) -> list[Node]:
        return self._nodes_by_name.get(full_name, [])

    def get_node(self, module: str, full_name: str) -> Node:
        return next(node for node in self._nodes_by_name[full_name] if node.module == module)

    def _compute_closure(self, module: str) -> set[str]:
        """Return `module` and its transitive imports."""
        result, pending = {module}, [module]
        while pending:
            pending += (unvisited := set(self.imports.get(pending.pop(), ())) - result)
            result |= unvisited
        return result

    def find_importers(self, modules: set[str]) -> set[str]:
        """Return `modules` and every module that imports one of them transitively."""
        result = set(modules)
        for module in TopologicalSorter(self.imports).static_order():
            if not result.isdisjoint(self.imports.get(module, ())):
                result.add(module)
        return result

    def find_reachable(self, module: str, names: Iterable[str]) -> set[Node]:
        """Return the source declarations that `names`, resolved in `module`, depend on transitively."""
        result, pending = set(), _skip_auxiliaries(self._resolve_names(module, names), None)
        while pending:
            if (node := pending.pop()) not in result:
                result.add(node)
                pending += [*node.statement, *node.proof, *filter(None, [node.owner])]
        return result

    def _resolve_names(self, module: str, names: Iterable[str]) -> list[Node]:
        result = []
        for name in names:
            nodes = self.find_by_name(name)
            if len(nodes) > 1:  # modules that are never imported together may declare the same name
                local_nodes = [node for node in nodes if node.module == module]
                nodes = local_nodes or [node for node in nodes if node.module in self.get_import_closure(module)]
            result += nodes[:1]
        return result

    def _assign_parts(self) -> None:
        for owner, inner in self._find_nested_declarations():
            if owner not in inner.proof:  # a corollary, such as one from `@[ext]`, survives the cut
                inner.owner = owner
                owner.parts.append(inner)
        for node in self.nodes:
            if node.parts:
                used = [used for part in (node, *node.parts) for used in part.proof]
                used += [used for part in node.parts for used in part.statement]
                node.proof = [other for other in dict.fromkeys(used) if other is not node and other.owner is not node]
        for node in self.nodes:
            if not node.owner:
                for dependency in dict.fromkeys([*node.statement, *node.proof]):
                    dependency.users.append(node)

    def _find_nested_declarations(self) -> Iterator[tuple[Node, Node]]:
        """Yield (theorem, declaration) for each declaration strictly inside the source range of a theorem."""
        top_level_theorems: dict[str, list[Node]] = defaultdict(list)
        for node in sorted(
            self.nodes, key=lambda node: (_get_start(node), [-coordinate for coordinate in _get_stop(node)])
        ):
            module_theorems = top_level_theorems[node.module]
            if node.kind == "theorem" and (not module_theorems or _get_start(node) >= _get_stop(module_theorems[-1])):
                module_theorems.append(node)
        for node in self.nodes:
            if index := bisect_right(top_level_theorems[node.module], _get_start(node), key=_get_start):
                owner = top_level_theorems[node.module][index - 1]
                if node.range != owner.range and _get_stop(node) <= _get_stop(owner):
                    yield owner, node


def _get_start(node: Node) -> tuple[int, ...]:
    return (node.range or ())[:2]


def _get_stop(node: Node) -> tuple[int, ...]:
    return (node.range or ())[2:]


def _create_node(module: str, record: NodeRecord) -> Node:
    return Node(
        module=module,
        full_name=record.name,
        kind=record.kind,
        range=record.range,
        axioms=record.axioms,
        doc=record.doc,
        is_definitional=record.is_definitional,
        duplicates=record.duplicates,
    )


def _skip_auxiliaries(referenced: list[Node], user: Node | None) -> list[Node]:
    result, visited, pending = [], {user}, list(referenced)
    while pending:
        if (node := pending.pop()) not in visited:
            visited.add(node)
            if node.range:
                result.append(node)
            else:
                pending += [*node.statement, *node.proof]
    return sorted(result, key=lambda node: node.position)


def write_dependency_graph(
    compiled: CompiledPackage, directory: Path, timeout: float, context: ExecutionContext = NULL_CONTEXT
) -> None:
    """Write the package's graph to `directory`. Modules that cannot be imported together are read separately."""
    package_modules = sorted(compiled.modules)
    # Non-default libraries, such as tests, often reuse names. Reading them separately keeps the main set unsplit.
    module_sets = [
        [module for module in package_modules if (module in compiled.default_modules) == default]
        for default in (False, True)
    ]
    pending = [list(group) for modules in module_sets for group in batched(modules, MODULES_PER_REQUEST, strict=False)]
    completed_modules: list[str] = []

    def read_group(group: list[str]) -> list[list[str]]:
        """Write the graph of `group`, or return the subgroups to retry if its modules conflict."""
        try:
            with compiled.workspace.start_worker("graph", context=context, main_module=ANALYSIS_MAIN) as worker:
                modules = worker.call({"modules": group, "packageModules": package_modules}, Limits(timeout), context)
        except InfrastructureError as error:
            if len(group) == 1 or isinstance(error, ProcessStalledError):
                raise
            # Lean's error usually names the conflicting module. Otherwise, bisect.
            first_group = [module for module in group if f"import {module} failed" in str(error)] or group[
                : len(group) // 2
            ]
            return [first_group, [module for module in group if module not in first_group]]
        (staging_directory / f"{package_modules.index(group[0]):06}.json").write_text(
            json.dumps(modules), encoding="utf-8"
        )
        completed_modules.extend(group)
        context.progress("Probing", len(completed_modules), len(package_modules))
        return []

    with (
        create_directory_atomically(directory) as staging_directory,
        ThreadPoolExecutor(min(get_cpu_count(), 4)) as executor,
    ):
        while pending:
            pending = [group for subgroups in executor.map(read_group, pending) for group in subgroups]

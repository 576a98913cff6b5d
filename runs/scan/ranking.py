"""Ranks theorems as `Planner.ranked` does, by proof size and exclusive helpers, but from their text alone."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from lean.context import NULL_CONTEXT, ExecutionContext
from runs.scan.modules import list_package_modules, read_source
from runs.scan.theorems import SourceTheorem, parse_theorems

UNCHECKED_TACTICS = ("sorry", "admit", "native_decide", "bv_decide")
THEOREMS_PER_FILE = 2


@dataclass(frozen=True)
class Candidate:
    theorem: SourceTheorem
    module: str
    file: str
    goal: str
    """A name that `Planner.find` accepts."""


def list_candidates(root: Path, package: str, context: ExecutionContext = NULL_CONTEXT) -> list[Candidate]:
    """Return the theorems of the package's default libraries."""
    modules, default_modules = list_package_modules(root / package)
    theorems: list[tuple[str, SourceTheorem]] = []
    for index, (module, file) in enumerate(modules.items()):
        context.raise_if_cancelled()
        context.progress("Reading", index, len(modules))
        theorems += [(module, theorem) for theorem in parse_theorems(read_source(file))]
    name_counts = Counter(theorem.name for _, theorem in theorems)
    files = {module: file.relative_to(root).as_posix() for module, file in modules.items()}

    def format_goal(module: str, theorem: SourceTheorem) -> str:
        return f"{module}:{theorem.name}" if theorem.is_private or name_counts[theorem.name] > 1 else theorem.name

    return [
        Candidate(theorem, module, files[module], format_goal(module, theorem))
        for module, theorem in theorems
        if module in default_modules
    ]


def rank_candidates(root: Path, package: str, count: int, context: ExecutionContext = NULL_CONTEXT) -> list[Candidate]:
    """Return the `count` highest-ranked theorems, distributed across files, without those evidently ineligible."""
    all_candidates = list_candidates(root, package, context)
    dependents: dict[str, list[SourceTheorem]] = defaultdict(list)
    for candidate in all_candidates:
        for identifier in candidate.theorem.identifiers:
            dependents[identifier].append(candidate.theorem)
    helper_lines: Counter[str] = Counter()
    for theorem in (candidate.theorem for candidate in all_candidates):
        if len(callers := dependents.get(_get_short_name(theorem), [])) == 1 and callers[0] is not theorem:
            helper_lines[callers[0].name] += theorem.lines
    unchecked_names = _find_unchecked_theorems(dependents)
    eligible = [
        candidate
        for candidate in all_candidates
        if candidate.theorem.statement
        and candidate.theorem.name not in unchecked_names
        and not _is_proved_by_rfl(candidate.theorem)
    ]
    eligible.sort(key=lambda candidate: -(candidate.theorem.lines + helper_lines[candidate.theorem.name]))
    file_counts: Counter[str] = Counter()

    def assign_round(candidate: Candidate) -> int:
        file_counts[candidate.file] += 1
        # Proofs of one or two lines rank last, even after the remaining theorems of files already selected.
        return (file_counts[candidate.file] - 1) // THEOREMS_PER_FILE if candidate.theorem.lines > 2 else len(eligible)

    return sorted(eligible, key=assign_round)[:count]


def _get_short_name(theorem: SourceTheorem) -> str:
    return theorem.name.rpartition(".")[2]


def _is_proved_by_rfl(theorem: SourceTheorem) -> bool:
    return "rfl" in theorem.identifiers and set(theorem.identifiers) <= {"rfl", "by", "Iff"}


def _find_unchecked_theorems(dependents: dict[str, list[SourceTheorem]]) -> set[str]:
    theorem_names: set[str] = set()
    pending, visited = list(UNCHECKED_TACTICS), set(UNCHECKED_TACTICS)
    while pending:
        for theorem in dependents.get(pending.pop(), ()):
            theorem_names.add(theorem.name)
            if (identifier := _get_short_name(theorem)) not in visited:
                visited.add(identifier)
                pending.append(identifier)
    return theorem_names

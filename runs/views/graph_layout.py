"""Lays out a cut's dependency graph: goals on the left, with an edge to each theorem that a proof uses."""

from collections import defaultdict
from dataclasses import dataclass, field

from lean.analysis.graph import Node
from lean.cut.plan import Plan, Planner
from runs.models import Task

MAX_RETAINED = 10
MAX_LABEL_LENGTH = 26
CHARACTER_WIDTH, PADDING, HEIGHT, ROW_HEIGHT, COLUMN_GAP = 8, 12, 30, 44, 52


@dataclass(eq=False)
class Shape:
    name: str
    role: str
    """`goal`, `helper` or `stays`."""
    url: str = ""
    uses: list[Shape] = field(default_factory=list)
    label: str = ""
    x: int = 0
    y: int = 0
    width: int = 0


@dataclass(frozen=True)
class GraphLayout:
    shapes: list[Shape]
    edges: list[tuple[str, str]]
    """An SVG path, and the role of the shape that it leads to."""
    width: int
    height: int
    hidden_count: int
    """The number of retained theorems beyond `MAX_RETAINED`, which are not drawn."""


def build_plan_shapes(plan: Plan) -> list[Shape]:
    shapes = {node: Shape(node.name, "goal" if node in plan.goals else "helper") for node in plan.nodes}
    for node in plan.nodes:
        shapes[node].uses = [shapes[used] for used in node.proof if used in shapes]
    return _add_retained_theorems(shapes)


def build_task_shapes(task: Task, planner: Planner | None) -> list[Shape]:
    """Return a shape per slot, and per retained theorem unless `planner` is None."""
    slots = list(task.slots.all())
    shapes = {s.answer_file: Shape(s.name, "goal" if s.goal else "helper", f"#slot-{s.position}") for s in slots}
    for slot in slots:
        shapes[slot.answer_file].uses = [shapes[used] for used in slot.uses]
    if planner is None:
        return list(shapes.values())
    return _add_retained_theorems({planner.graph.get_node(s.module, s.full_name): shapes[s.answer_file] for s in slots})


def _add_retained_theorems(cut: dict[Node, Shape]) -> list[Shape]:
    retained: dict[Node, Shape] = {}
    for node, shape in cut.items():
        retained_nodes = (used for used in node.proof if used.kind == "theorem" and used not in cut)
        shape.uses += [retained.setdefault(used, Shape(used.name, "stays")) for used in retained_nodes]
    return [*cut.values(), *retained.values()]


def compute_layout(shapes: list[Shape]) -> GraphLayout:
    hidden = set([shape for shape in shapes if shape.role == "stays"][MAX_RETAINED:])
    shapes = [shape for shape in shapes if shape not in hidden]
    dependents: dict[Shape, list[Shape]] = defaultdict(list)
    for shape in shapes:
        for used in shape.uses:
            if used not in hidden and used is not shape:
                dependents[used].append(shape)
    namespace = _find_common_namespace([shape.name for shape in shapes])
    x = 1
    for column in _compute_columns(shapes, dependents):
        for shape in column:
            label = shape.name.removeprefix(namespace)
            shape.label = label if len(label) <= MAX_LABEL_LENGTH else f"…{label[1 - MAX_LABEL_LENGTH :]}"
        width = max(len(shape.label) for shape in column) * CHARACTER_WIDTH + 2 * PADDING
        for shape in column:
            shape.x, shape.width = x, width
        x += width + COLUMN_GAP
    _assign_rows(shapes)
    edges = [
        (_build_edge_path(dependent, used), used.role)
        for used in shapes
        for dependent in dependents[used]
        if dependent.x < used.x
    ]
    return GraphLayout(shapes, edges, x - COLUMN_GAP + 1, max(shape.y for shape in shapes) + HEIGHT + 1, len(hidden))


def _compute_columns(shapes: list[Shape], dependents: dict[Shape, list[Shape]]) -> list[list[Shape]]:
    """Put each shape to the right of all its `dependents`. The shapes of a cycle share a column."""
    columns, remaining = [], dict.fromkeys(shapes)
    while remaining:
        columns.append(
            [shape for shape in remaining if not any(dependent in remaining for dependent in dependents[shape])]
            or [*remaining]
        )
        for shape in columns[-1]:
            del remaining[shape]
    return columns


def _assign_rows(shapes: list[Shape]) -> None:
    """Set each shape's `y` in depth-first order, so that a row is a dependency chain."""
    unassigned, y = set(shapes), 1 - ROW_HEIGHT
    pending: list[tuple[Shape, Shape | None]] = [(shape, None) for shape in sorted(shapes, key=lambda s: s.x)]
    pending.reverse()
    previous = None
    while pending:
        shape, dependent = pending.pop()
        if shape in unassigned and (dependent is None or shape.x > dependent.x):
            unassigned.remove(shape)
            shape.y = y = y if dependent and dependent is previous else y + ROW_HEIGHT
            pending += [(used, shape) for used in sorted(shape.uses, key=lambda used: used.x)][::-1]
            previous = shape


def _find_common_namespace(names: list[str]) -> str:
    namespace = names[0]
    while (namespace := namespace.rpartition(".")[0]) and not all(name.startswith(f"{namespace}.") for name in names):
        pass
    return f"{namespace}."


def _build_edge_path(dependent: Shape, used: Shape) -> str:
    start, stop = dependent.y + HEIGHT // 2, used.y + HEIGHT // 2
    left, right = dependent.x + dependent.width, used.x - 2
    # An edge that skips a column is routed between rows, so that it crosses no shape.
    if right - left > COLUMN_GAP:
        lane_y, bend = stop + ROW_HEIGHT // 2 * (1 if start >= stop else -1), COLUMN_GAP // 2
        return (
            f"M{left} {start}C{left + bend} {start} {left + bend} {lane_y} {left + COLUMN_GAP} {lane_y}"
            f"H{right - COLUMN_GAP}C{right - bend} {lane_y} {right - bend} {stop} {right} {stop}"
        )
    return f"M{left} {start}C{(left + right) // 2} {start} {(left + right) // 2} {stop} {right} {stop}"

"""Goals, states and the kinds of step."""

from dataclasses import dataclass, field
from enum import Enum

from lean.prover.message import Message
from lean.prover.replay import StateHandle

Expr = str


class TacticMode(Enum):
    TACTIC = 1
    CONV = 2
    CALC = 3


class Subsumption(Enum):
    NONE = 1
    SUBSUMED = 2
    CYCLE = 3


@dataclass(frozen=True)
class Site:
    """Selects the goal that a step runs on."""

    goal_id: int | None = None
    """An index into the state's goals."""
    auto_resume: bool | None = None
    """Whether the other goals stay listed. If None, the server's `automaticMode` applies."""


@dataclass(frozen=True)
class Variable:
    t: Expr
    v: Expr | None = None
    name: str | None = None

    def __str__(self) -> str:
        return f"{self.name or '_'} : {self.t}" + (f" := {self.v}" if self.v else "")


@dataclass(frozen=True)
class Goal:
    id: str
    """The name of its metavariable, which is the same in later states until a step changes the goal."""
    variables: list[Variable]
    target: Expr
    sibling_dep: set[int] | None = None
    """With `printDependentMVars`, the indices of the listed goals that occur in this one."""
    name: str | None = None
    mode: TacticMode = TacticMode.TACTIC

    @staticmethod
    def sentence(id: str, target: Expr) -> Goal:
        return Goal(id, [], target)

    def __str__(self) -> str:
        case = f"case {self.name}\n" if self.name else ""
        turnstile = "|" if self.mode is TacticMode.CONV else "⊢"
        return case + "\n".join(map(str, self.variables)) + f"\n{turnstile} {self.target}"


@dataclass(frozen=True)
class GoalState:
    """An immutable partial proof. Lean frees its copy after this object is garbage-collected."""

    state_id: int
    goals: list[Goal]
    messages: list[Message]
    _sentinel: StateHandle = field(repr=False, compare=False)

    @property
    def is_solved(self) -> bool:
        """Whether `goals` is empty. Only `Server.check_proof` accounts for dormant goals and runs the kernel."""
        return not self.goals

    def __str__(self) -> str:
        return "\n".join(map(str, self.goals))


@dataclass(frozen=True)
class TacticHave:
    """Adds a hypothesis of type `branch`, whose proof becomes the first goal."""

    branch: str
    binder_name: str | None = None


@dataclass(frozen=True)
class TacticLet:
    """Adds a variable of type `branch`, whose value becomes the first goal."""

    branch: str
    binder_name: str | None = None


@dataclass(frozen=True)
class TacticExpr:
    """Closes the goal with a term, whose holes become goals."""

    expr: str


@dataclass(frozen=True)
class TacticDraft:
    """Like `TacticExpr`, but each `sorry` also becomes a goal."""

    expr: str


Tactic = str | TacticHave | TacticLet | TacticExpr | TacticDraft | TacticMode

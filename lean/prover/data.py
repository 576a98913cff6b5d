"""The results of calls on whole files and finished proofs."""

from dataclasses import dataclass, field

from lean.prover.expr import GoalState
from lean.prover.message import Message, Position, Severity


@dataclass(frozen=True)
class TacticInvocation:
    """A tactic written in the source. If it ran on several goals in turn, `before` and `after` contain them all."""

    before: str
    after: str
    tactic: str
    used_constants: list[str]
    pos: Position | None = field(default=None, compare=False)
    pos_end: Position | None = field(default=None, compare=False)
    declaration: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class CompilationUnit:
    """One top-level command: a half-open range of UTF-8 bytes that includes trailing whitespace."""

    i_begin: int
    i_end: int
    messages: list[Message] = field(default_factory=list)
    invocations: list[TacticInvocation] | None = None
    goal_state: GoalState | None = None
    """Always None, as in PyPantograph, and so is `goal_src_boundaries`."""
    goal_src_boundaries: list[tuple[int, int]] | None = None
    new_constants: list[str] | None = None


@dataclass(frozen=True)
class SearchTarget:
    goal_state: GoalState


@dataclass
class CheckTrackResult:
    src_messages: list[Message]
    dst_messages: list[Message]
    failure: str | None = None

    @property
    def hasSrcError(self) -> bool:
        return any(message.severity is Severity.ERROR for message in self.src_messages)

    @property
    def hasDstError(self) -> bool:
        return any(message.severity is Severity.ERROR for message in self.dst_messages)

    @property
    def succeeded(self) -> bool:
        return not self.hasSrcError and not self.hasDstError and self.failure is None

    @property
    def feedback(self) -> list[str]:
        return [*map(str, self.dst_messages), *([self.failure] if self.failure else [])]


@dataclass(frozen=True)
class ProofCheck:
    succeeded: bool
    reason: str
    axioms: list[str]
    """The axioms that the proof depends on. Empty if any goal is unsolved."""

    def __bool__(self) -> bool:
        return self.succeeded


@dataclass(frozen=True)
class Hints:
    """Facts about a goal that a search cannot derive from its pretty-printed text."""

    definitions: list[str]
    """The definitions that occur in the goal, except those of `Init`, `Std` and `Lean`."""
    recursive: list[str]
    """The variables and hypotheses of a recursive type."""
    plain: list[str]
    """The variables and hypotheses of a non-recursive inductive type."""

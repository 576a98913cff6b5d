"""`Server`, with the types that its calls take and return."""

from importlib.metadata import version

from lean.prover.calls.environment import EnvironmentMixin
from lean.prover.calls.files import FilesMixin
from lean.prover.calls.goals import GoalsMixin
from lean.prover.data import CheckTrackResult, CompilationUnit, ProofCheck, SearchTarget
from lean.prover.expr import (
    Expr,
    Goal,
    GoalState,
    Site,
    Subsumption,
    Tactic,
    TacticDraft,
    TacticExpr,
    TacticHave,
    TacticLet,
    TacticMode,
    Variable,
)
from lean.prover.message import (
    Message,
    ParseError,
    Position,
    ServerCrash,
    ServerError,
    ServerTimeout,
    Severity,
    StartError,
    TacticFailure,
)

__all__ = [
    "CheckTrackResult", "CompilationUnit", "Expr", "Goal", "GoalState", "Message", "ParseError", "Position",
    "ProofCheck", "SearchTarget", "Server", "ServerCrash", "ServerError", "ServerTimeout", "Severity", "Site",
    "StartError", "Subsumption", "Tactic", "TacticDraft", "TacticExpr", "TacticFailure", "TacticHave", "TacticLet",
    "TacticMode", "Variable", "get_version",
]  # fmt: skip


class Server(GoalsMixin, EnvironmentMixin, FilesMixin):
    """A long-lived Lean session. Methods block and are thread-safe; each has a coroutine variant, `NAME_async`."""


def get_version() -> str:
    """Return the version of the theoremsmith distribution."""
    return version("theoremsmith")

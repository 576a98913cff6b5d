"""Lean's messages, and the errors that the engine raises."""

from dataclasses import dataclass
from enum import Enum


class Severity(Enum):
    INFORMATION = 1
    WARNING = 2
    ERROR = 3

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Position:
    """Lines count from 1 and columns from 0. An exception that a tactic throws has the position 0:0."""

    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.line}:{self.column}"


@dataclass(frozen=True)
class Message:
    data: str
    pos: Position
    pos_end: Position | None = None
    severity: Severity = Severity.ERROR
    kind: str | None = None
    """Lean's tag, such as `hasSorry`."""

    def __str__(self) -> str:
        end = f"-{self.pos_end}" if self.pos_end else ""
        label = "" if self.severity is Severity.INFORMATION else f"{self.severity}: "
        return f"{self.pos}{end}: {label}{self.data}"


class TacticFailure(Exception):
    """Lean rejected a step. `args` is a list of messages, a dict with `parseError`, or a string and raw messages."""

    def __str__(self) -> str:
        detail = next(iter(self.args), "")
        if isinstance(detail, list):
            return "\n".join(map(str, detail))
        return str(detail.get("parseError", detail) if isinstance(detail, dict) else detail)


class ParseError(Exception):
    """The text does not start with an item of that syntax category."""


class ServerError(Exception):
    """A call failed. `args[0]` is a description, or a dict with `error` and `desc`."""

    def __str__(self) -> str:
        detail = next(iter(self.args), "")
        return str(detail.get("desc", detail) if isinstance(detail, dict) else detail)


class ServerTimeout(ServerError):
    """The call exceeded `timeout` or `options["timeout"]`. Earlier states remain valid."""


class ServerStalled(ServerTimeout):
    """The call timed out while Lean used almost no CPU time, so the tactic is not the cause."""


class ServerCrash(ServerError):
    """Lean exited during the call: a stack overflow, `memory_mb` or a signal. Earlier states remain valid."""


class StartError(ServerError, RuntimeError):
    """Lean could not start with the requested project, imports or options."""

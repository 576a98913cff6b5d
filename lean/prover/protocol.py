"""The JSON of `Prover/Requests.lean`: encodes tactics, and decodes each kind of reply into its result type.

Lean sends goals, messages and compilation units as positional arrays. The `_…Row` aliases give their columns.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Literal, TypedDict

from lean.prover.data import CheckTrackResult, CompilationUnit, Hints, ProofCheck, TacticInvocation
from lean.prover.expr import Goal, Tactic, TacticDraft, TacticExpr, TacticHave, TacticLet, TacticMode, Variable
from lean.prover.message import Message, ParseError, Position, Severity, TacticFailure
from lean.text import find_crlf_offsets

type JsonValue = bool | float | str | Sequence[JsonValue] | Mapping[str, JsonValue] | None

type _PositionRow = tuple[int, int]
type _MessageRow = tuple[str, _PositionRow, _PositionRow | None, int, str | None]
type _VariableRow = tuple[str, str | None, str]
type _GoalRow = tuple[str, list[_VariableRow], str, list[int] | None, str | None, int]
type _InvocationRow = tuple[str, str, str, list[str], _PositionRow, _PositionRow, str | None]
type _UnitRow = tuple[int, int, list[_MessageRow], list[_InvocationRow] | None, list[str] | None]
type _TrackRow = tuple[list[_MessageRow], list[_MessageRow], str | None]


class _StateReply(TypedDict, total=False):
    """The reply to a request that may create a state. It has `goals` if the request did."""

    goals: list[_GoalRow]
    messages: list[_MessageRow]
    heartbeats: int
    parseError: str
    generated: Literal["sorry", "unsafe"]
    candidate: int


class _ParseReply(TypedDict, total=False):
    head: str
    tail: str
    parseError: str


class _CheckReply(TypedDict):
    reason: str
    axioms: list[str]


class _HintsReply(TypedDict):
    definitions: list[str]
    recursive: list[str]
    plain: list[str]


@dataclass(frozen=True, slots=True)
class StateContent:
    """A `GoalState` without its id and handle."""

    goals: list[Goal]
    messages: list[Message]


@dataclass(frozen=True, slots=True)
class StepResult:
    outcome: StateContent | TacticFailure
    heartbeats: int


@dataclass(frozen=True, slots=True)
class SubsumptionMatch:
    candidate_index: int
    content: StateContent | None
    """None if the candidate's proof depends on the goal, which is a cycle."""


_MODE_ACTIONS = {TacticMode.TACTIC: "leave", TacticMode.CONV: "conv", TacticMode.CALC: "calc"}
# Consecutive states share most of their variables, and a cache lookup is faster than the constructor.
_intern_variable = lru_cache(4096)(Variable)


def encode_tactic(tactic: Tactic) -> JsonValue:
    """Return the JSON form of Lean's `Action`."""
    match tactic:
        case str():
            return {"tactic": {"text": tactic}}
        case TacticExpr(expr):
            return {"expr": {"text": expr}}
        case TacticDraft(expr):
            return {"draft": {"text": expr}}
        case TacticHave(branch, binder_name):
            return {"have": {"text": branch, "name": binder_name or "this"}}
        case TacticLet(branch, binder_name):
            return {"let": {"text": branch, "name": binder_name or "this"}}
        case TacticMode():
            return _MODE_ACTIONS[tactic]
    raise RuntimeError(f"Invalid tactic type: {type(tactic).__name__}")


def decode_verbatim[T](reply: T) -> T:
    """The decoder for a reply whose JSON value is already the result."""
    return reply


def decode_state(reply: _StateReply) -> StateContent:
    goals = [
        Goal(
            goal_id,
            [_intern_variable(*row) for row in variables],
            target,
            None if sibling_indices is None else set(sibling_indices),
            name,
            TacticMode(mode),
        )
        for goal_id, variables, target, sibling_indices, name, mode in reply["goals"]
    ]
    return StateContent(goals, _decode_messages(reply.get("messages", ())))


def decode_states(replies: list[_StateReply]) -> list[StateContent]:
    return [decode_state(reply) for reply in replies]


def decode_step(reply: _StateReply) -> StepResult:
    return StepResult(decode_state(reply) if "goals" in reply else _decode_failure(reply), reply["heartbeats"])


def decode_subsumption(reply: _StateReply) -> SubsumptionMatch | None:
    if "candidate" not in reply:
        return None
    return SubsumptionMatch(reply["candidate"], decode_state(reply) if "goals" in reply else None)


def decode_hints(replies: list[_HintsReply]) -> list[Hints]:
    return [Hints(**reply) for reply in replies]


def decode_proof_check(reply: _CheckReply) -> ProofCheck:
    return ProofCheck(not reply["reason"], reply["reason"] or "The kernel accepts the proof.", reply["axioms"])


def decode_parse_result(reply: _ParseReply) -> tuple[str, str]:
    """Return the parsed item and the remaining text, or raise ParseError."""
    if "parseError" in reply:
        raise ParseError(reply["parseError"])
    return reply["head"], reply["tail"]


def decode_track_result(reply: _TrackRow) -> CheckTrackResult:
    src_messages, dst_messages, failure = reply
    return CheckTrackResult(_decode_messages(src_messages), _decode_messages(dst_messages), failure)


def decode_units(text: str, rows: list[_UnitRow]) -> list[CompilationUnit]:
    """Decode the units of `text`, converting Lean's byte offsets, which count CRLF as one byte, to those of `text`."""
    crlf_offsets = find_crlf_offsets(text.encode(errors="replace"))
    return [
        CompilationUnit(
            begin + bisect_left(crlf_offsets, begin),
            end + bisect_left(crlf_offsets, end),
            _decode_messages(messages),
            None if invocations is None else _decode_invocations(invocations),
            new_constants=new_constants,
        )
        for begin, end, messages, invocations, new_constants in rows
    ]


def _decode_invocations(rows: list[_InvocationRow]) -> list[TacticInvocation]:
    return [
        TacticInvocation(before, after, tactic, used_constants, Position(*start), Position(*end), declaration)
        for before, after, tactic, used_constants, start, end, declaration in rows
    ]


def _decode_messages(rows: Sequence[_MessageRow]) -> list[Message]:
    return [
        Message(data, Position(*start), Position(*end) if end else None, Severity(severity), kind)
        for data, start, end, severity, kind in rows
    ]


def _decode_failure(reply: _StateReply) -> TacticFailure:
    """Build the error with one of PyPantograph's three shapes of `args`."""
    if "parseError" in reply:
        return TacticFailure({"parseError": reply["parseError"]})
    messages = _decode_messages(reply["messages"])
    if "generated" in reply:
        raw_messages = [{**asdict(message), "severity": str(message.severity)} for message in messages]
        return TacticFailure(f"Tactic generated {reply['generated']}", raw_messages)
    return TacticFailure(messages)

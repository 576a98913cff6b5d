"""A bounded pool of sandboxed prover servers for the step-through page, one per slot in use.

Each request contains all steps, so a session holds no per-user state and can be evicted at any time.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from grading.core.module_grader import Problem, get_answer_limits
from grading.core.pool import GraderBusyError
from lean.host import get_positive_number
from lean.package.workspace import Workspace
from lean.prover.server import GoalState, Server, ServerError, TacticFailure
from lean.slot import Slot

IDLE_SECONDS = 600
MAX_STATES = 1000


@dataclass(frozen=True)
class StepProgress:
    steps: tuple[str, ...]
    """The steps that succeeded before the first failure."""
    state: GoalState
    error: str = ""
    proof: str | None = None
    """Lean source, once the steps are a checked proof."""


class Session:
    def __init__(self, problem: Problem, slot: Slot) -> None:
        limits = get_answer_limits()
        self._server = Server.on_slot(
            problem.workspace,
            slot,
            problem.slots,
            problem.removed,
            timeout=limits.cpu_seconds,
            memory_mb=limits.memory_mb,
        )
        self._initial_state = self._server.goal_start_theorem(slot.full_name)
        self._state_cache: dict[tuple[int, str], GoalState] = {}

    def replay_steps(self, steps: Sequence[str]) -> StepProgress:
        if len(self._state_cache) > MAX_STATES:
            self._state_cache.clear()
        state, step_count = self._initial_state, 0
        try:
            for step in steps:
                if (key := (state.state_id, step)) not in self._state_cache:
                    self._state_cache[key] = self._server.goal_tactic(state, step)
                state, step_count = self._state_cache[key], step_count + 1
            if state.goals:
                return StepProgress(tuple(steps), state)
            if proof := self._server.proof_source(state):
                return StepProgress(tuple(steps), state, proof=proof)
            check = self._server.check_proof(state)
            error = "The steps do not replay as one proof." if check else check.reason
        except (TacticFailure, ServerError) as failure:
            error = str(failure).removeprefix("0:0: error: ")
        return StepProgress(tuple(steps[:step_count]), state, error)

    def close(self) -> None:
        self._server.close()


SessionKey = tuple[Workspace, Slot, tuple[Slot, ...]]


class SessionPool:
    def __init__(self, max_sessions: int) -> None:
        self._max_sessions = max_sessions
        self._condition = threading.Condition()
        self._busy: set[SessionKey] = set()
        self._idle: dict[SessionKey, tuple[Session, threading.Timer]] = {}
        """Oldest first."""

    @contextmanager
    def acquire_session(self, problem: Problem, slot: Slot, timeout: float) -> Iterator[Session]:
        """Yield the session of `slot` exclusively. Raises GraderBusyError after `timeout` seconds."""
        key = (problem.workspace, slot, problem.slots)
        with self._condition:
            if not self._condition.wait_for(
                lambda: key not in self._busy and len(self._busy) < self._max_sessions, timeout
            ):
                raise GraderBusyError("Lean is busy with other people's steps. Try again in a moment.")
            self._busy.add(key)
            session = self._pop_idle_session(key)
            while len(self._busy) + len(self._idle) > self._max_sessions:
                self._close_idle_session(next(iter(self._idle)))
        try:
            yield (session := session or Session(problem, slot))
        finally:
            with self._condition:
                self._busy.remove(key)
                if session:
                    timer = threading.Timer(IDLE_SECONDS, self._close_idle_session, [key])
                    timer.daemon = True
                    timer.start()
                    self._idle[key] = session, timer
                self._condition.notify_all()

    def _pop_idle_session(self, key: SessionKey) -> Session | None:
        if key not in self._idle:
            return None
        session, timer = self._idle.pop(key)
        timer.cancel()
        return session

    def _close_idle_session(self, key: SessionKey) -> None:
        with self._condition:
            if session := self._pop_idle_session(key):
                session.close()


@cache
def get_session_pool() -> SessionPool:
    return SessionPool(max(int(get_positive_number("THEOREMSMITH_STEP_SERVERS", 4)), 1))

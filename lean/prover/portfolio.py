"""Tries Lean's own automation on a goal, cheapest first, within a budget.

To screen the theorems of one module in one sandboxed process:

    agent = PortfolioAgent(seconds=0.2)
    with Server.on_module(workspace, module, file) as server:   # raises StartError
        for name in names:   # as Lean prints them; the private prefix is optional
            proof = agent.prove(server, server.goal_start_theorem(name))   # Lean source to follow `:=`, or None

`goal_start_theorem` raises ServerError for a name that the module does not declare. `prove` treats a tactic that
times out or crashes as failed. A proof may use any earlier theorem; one that depends on `sorry` is accepted only if
it is in `on_module(assumed_theorems=…)`. A server uses one CPU, so screen several modules in parallel.

The budget is measured in heartbeats, so the result does not depend on system load. The server's `timeout` stops a
tactic that does not check heartbeats. If Lean was suspended or starved of CPU until that timeout, `prove` raises
ServerStalled, because the tactic did not get its budget.
"""

import re
import time
from collections.abc import Iterator

from lean.prover.data import Hints
from lean.prover.expr import GoalState, Site
from lean.prover.message import ServerCrash, ServerStalled, ServerTimeout
from lean.prover.search import Agent, SearchResult
from lean.prover.server import Server

HEARTBEATS_PER_SECOND = 9000
# The minimum budget for `exact?`, which takes seconds to index the imported theorems once per process.
MIN_LIBRARY_SEARCH_SECONDS = 2.0
MAX_BUDGET_FRACTION = 0.4
"""The fraction of the budget that one tactic may use."""
MAX_DEFINITIONS = 8
MAX_VARIABLES = 3


class PortfolioAgent(Agent):
    def __init__(self, seconds: float = 5.0) -> None:
        """`seconds` is the approximate CPU time spent on a goal that no tactic closes."""
        self.seconds = seconds

    def tactics(self, hints: Hints) -> Iterator[str]:
        """Yield the tactics to try, cheapest first. Each must close the goal by itself."""
        names = ", ".join(hints.definitions[:MAX_DEFINITIONS])
        lemma_list = f" [{names}]" if names else ""
        yield from ("rfl", "simp", "omega", "decide +revert", "simp_all", f"simp_all{lemma_list}")
        yield from ("grind", f"grind{lemma_list}")
        splits = [f"induction {name}" for name in hints.recursive[:MAX_VARIABLES]]
        splits += [f"cases {name}" for name in hints.plain[:MAX_VARIABLES]]
        yield from (f"{split} <;> simp_all{lemma_list} <;> omega" for split in (*splits, "ext", "constructor"))
        if self.seconds >= MIN_LIBRARY_SEARCH_SECONDS:
            yield "exact?"
        splits += [f"fun_induction {name}" for name in hints.definitions[:MAX_VARIABLES]]
        yield from (f"{split} <;> grind{lemma_list}" for split in (*splits, "ext"))

    def prove(self, server: Server, state: GoalState) -> str | None:
        """Return a checked proof as Lean source, or None."""
        return self.search(server, state).proof

    def search(
        self,
        server: Server,
        goal_state: GoalState,
        max_steps: int = 100,
        max_trials_per_goal: int = 100,
        verbose: bool = False,
    ) -> SearchResult:
        """Close the goals in order. They share one budget."""
        start_time, steps, state = time.monotonic(), 0, goal_state
        heartbeats_left = budget = self.seconds * HEARTBEATS_PER_SECOND
        proof = None if state.goals else server.proof_source(state)
        state, pending_tactics = self._prepare_goal(server, state, max_trials_per_goal)
        while pending_tactics and heartbeats_left >= 1 and steps < max_steps and not proof:
            tactic = pending_tactics.pop(0)
            heartbeat_limit = max(int(min(heartbeats_left, budget * MAX_BUDGET_FRACTION)), 1)
            steps += 1
            if verbose:
                print(f"{state.state_id}: {tactic}")
            try:
                next_state, heartbeats_used = _try_close_goal(server, state, tactic, heartbeat_limit)
                proof = server.proof_source(next_state) if next_state and next_state.is_solved else None
            except ServerStalled:
                raise
            except ServerTimeout, ServerCrash:
                next_state, heartbeats_used = None, heartbeat_limit
            heartbeats_left -= heartbeats_used
            if next_state and next_state.goals:
                state, pending_tactics = self._prepare_goal(server, next_state, max_trials_per_goal)
        return SearchResult.from_proof(goal_state, start_time, steps, proof)

    def _prepare_goal(self, server: Server, state: GoalState, max_count: int) -> tuple[GoalState, list[str]]:
        """Introduce and name the first goal's binders. Return that state and the tactics to try on its first goal."""
        if not state.goals:
            return state, []
        (outcome,) = server.goal_tactic_batch([(state, "intros; expose_names", Site(auto_resume=True))])
        if isinstance(outcome, ServerStalled):
            raise outcome
        if isinstance(outcome, GoalState) and len(outcome.goals[0].variables) > len(state.goals[0].variables):
            state = outcome
        return state, list(dict.fromkeys(self.tactics(server.goal_hints(state)[0])))[:max_count]


def _try_close_goal(server: Server, state: GoalState, tactic: str, heartbeats: int) -> tuple[GoalState | None, int]:
    """Return the new state, or None if `tactic` does not close the first goal, and the heartbeats used."""
    focused = f"· {tactic}" if state.goals[1:] else tactic
    outcome, heartbeats_used = server.goal_tactic_metered(state, focused, heartbeats, Site(auto_resume=True))
    if not isinstance(outcome, GoalState) or len(outcome.goals) >= len(state.goals):
        return None, heartbeats_used
    # Substitute the suggestion of `exact?`, which would otherwise repeat its search whenever the proof is checked.
    output = "\n".join(message.data for message in outcome.messages)
    if tactic == "exact?" and (suggestion := re.search(r"\bexact\s.*", output, re.DOTALL)):
        suggested_state, _ = _try_close_goal(server, state, " ".join(suggestion[0].split()), heartbeats)
        return suggested_state or outcome, heartbeats_used
    return outcome, heartbeats_used

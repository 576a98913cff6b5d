"""Proof search: depth first, and Monte Carlo tree search. A search succeeds only on a checked proof."""

import math
import random
import time
from collections import Counter
from dataclasses import dataclass, field

from lean.prover.expr import Goal, GoalState, Site, Tactic
from lean.prover.message import ServerError, ServerTimeout, TacticFailure
from lean.prover.server import Server

NO_PROOF_FEEDBACK = "No goal is listed, but `proof_source` returned no checked proof for the state."


@dataclass(frozen=True)
class SearchResult:
    n_goals_root: int
    duration: float
    success: bool
    steps: int
    proof: str | None = None
    """On success, Lean source to follow `:=`."""

    @classmethod
    def from_proof(cls, root: GoalState, start_time: float, steps: int, proof: str | None) -> SearchResult:
        return cls(len(root.goals), time.monotonic() - start_time, proof is not None, steps, proof)


@dataclass(eq=False)
class SearchState:
    goal_state: GoalState
    parent: SearchState | None = field(repr=False)
    parent_goal_id: int | None
    priorities: list[float]
    children: list[SearchState] = field(default_factory=list, repr=False)
    tested_tactics: list[Tactic] = field(default_factory=list)
    total_value: float | None = None
    tactic_feedback: str | None = None

    def __post_init__(self) -> None:
        assert len(self.priorities) == len(self.goal_state.goals), "There must be one priority for each goal."
        self.children = self.children or []
        self.tested_tactics = self.tested_tactics or []
        self.solved = [False] * len(self.priorities)
        self.trials = [0] * len(self.priorities)
        self.visit_count = 1
        self.exhausted = False
        self.subtree_exhausted = False

    @property
    def next_goal_id(self) -> int:
        """The first unsolved goal of the highest priority."""
        return max((index for index, solved in enumerate(self.solved) if not solved), key=self.priorities.__getitem__)

    @property
    def is_root(self) -> bool:
        return self.parent is None

    @property
    def is_solved(self) -> bool:
        return all(self.solved)


class Agent:
    """Depth-first search. Steps run with `auto_resume`, so each state lists all of its unsolved goals."""

    def next_tactic(self, state: GoalState, goal_id: int) -> Tactic | None:
        """Return the next tactic to try on goal `goal_id`, or None to backtrack."""
        return None

    def guidance(self, state: GoalState) -> list[float]:
        """Return a priority for each goal. Called only for a state with several goals."""
        return [0.0] * len(state.goals)

    def reset(self) -> None:
        """Called when a search fails."""

    def search(
        self,
        server: Server,
        goal_state: GoalState,
        max_steps: int = 100,
        max_trials_per_goal: int = 5,
        verbose: bool = False,
    ) -> SearchResult:
        assert server.is_automatic(), "Search must be run in automatic mode."
        start_time, steps = time.monotonic(), 0
        stack = [SearchState(goal_state, None, None, [0.0] * len(goal_state.goals))]
        while stack and steps < max_steps:
            node = stack[-1]
            if node.is_solved and (proof := self._extract_proof(server, node)):
                return SearchResult.from_proof(goal_state, start_time, steps, proof)
            has_trials_left = not node.is_solved and node.trials[node.next_goal_id] <= max_trials_per_goal
            if not (tactic := self.next_tactic(node.goal_state, node.next_goal_id) if has_trials_left else None):
                stack.pop()
            elif child := self._expand_node(server, node, tactic, verbose):
                stack.append(child)
            steps += 1
        self.reset()
        return SearchResult.from_proof(goal_state, start_time, steps, None)

    def _extract_proof(self, server: Server, node: SearchState) -> str | None:
        if not (proof := server.proof_source(node.goal_state)) and node.parent:
            node.parent.tactic_feedback = NO_PROOF_FEEDBACK
        return proof

    def _expand_node(self, server: Server, node: SearchState, tactic: Tactic, verbose: bool) -> SearchState | None:
        goal_id = node.next_goal_id
        node.trials[goal_id] += 1
        if verbose:
            print(f"{node.goal_state.state_id}.{goal_id}: {tactic} on {node.goal_state.goals[goal_id].target}")
        try:
            state = server.goal_tactic(node.goal_state, tactic, Site(goal_id, auto_resume=True))
        except (TacticFailure, ServerTimeout) as failure:
            node.tactic_feedback = str(failure)
            if verbose:
                print(f"Failed: {failure}")
            return None
        except ServerError as error:
            raise RuntimeError(f"While running the tactic {tactic}: {error}") from error
        priorities = self.guidance(state) if len(state.goals) > 1 else [0.0] * len(state.goals)
        return SearchState(state, node, goal_id, priorities)


class MCTSAgent(Agent):
    """Monte Carlo tree search. A subclass supplies `next_tactic`, `estimate` and `select`."""

    def next_tactic(self, state: GoalState, goal_id: int, tested: list[Tactic] | None = None) -> Tactic | None:
        """Return a tactic that is not in `tested`, or None if there is none."""
        return None

    def estimate(self, state: SearchState) -> SearchState:
        """Set the `total_value` of a new node, and return the node."""
        raise NotImplementedError

    def select(self, state: SearchState) -> list[SearchState]:
        """Return the path from the root `state` to the node to expand."""
        raise NotImplementedError

    def backup(self, states: list[SearchState], value: float) -> None:
        for state in states:
            state.total_value = (state.total_value or 0.0) + value
            state.visit_count += 1
        _mark_exhausted(states)

    def search(
        self,
        server: Server,
        goal_state: GoalState,
        max_steps: int = 100,
        max_trials_per_goal: int = 5,
        verbose: bool = False,
    ) -> SearchResult:
        assert server.is_automatic(), "Search must be run in automatic mode."
        start_time = time.monotonic()
        root = self.estimate(SearchState(goal_state, None, None, [0.0] * len(goal_state.goals)))
        for steps in range(max_steps):
            path = self.select(root)
            node, tactic = path[-1], None
            if node.is_solved:
                if not node.exhausted and (proof := self._extract_proof(server, node)):
                    return SearchResult.from_proof(goal_state, start_time, steps, proof)
            elif node.trials[node.next_goal_id] <= max_trials_per_goal:
                tactic = self.next_tactic(node.goal_state, node.next_goal_id, node.tested_tactics)
            if not tactic:
                node.exhausted = True
                _mark_exhausted(path)
                continue
            assert tactic not in node.tested_tactics, f"The tactic {tactic} was already tried on this node."
            node.tested_tactics.append(tactic)
            if child := self._expand_node(server, node, tactic, verbose):
                node.children.append(child := self.estimate(child))
                self.backup(path, child.total_value or 0.0)
        self.reset()
        return SearchResult.from_proof(goal_state, start_time, max_steps, None)


def _mark_exhausted(path: list[SearchState]) -> None:
    for node in reversed(path):
        node.subtree_exhausted = node.exhausted and all(child.subtree_exhausted for child in node.children)


def _list_example_tactics(goal: Goal) -> list[Tactic]:
    if goal.target.startswith("∀"):
        return ["intro"]
    return ["intro h", "cases h", "apply Or.inl", "apply Or.inr"] if " " in goal.target else ["assumption"]


class DumbAgent(Agent):
    """An example agent that tries each tactic of a fixed list once per goal."""

    def __init__(self) -> None:
        self._attempt_counts: Counter[tuple[int, int]] = Counter()

    def next_tactic(self, state: GoalState, goal_id: int) -> Tactic | None:
        remaining_tactics = _list_example_tactics(state.goals[goal_id])[self._attempt_counts[state.state_id, goal_id] :]
        self._attempt_counts[state.state_id, goal_id] += 1
        return next(iter(remaining_tactics), None)

    def reset(self) -> None:
        self._attempt_counts.clear()


class DumbMCTSAgent(MCTSAgent):
    """An example agent with the tactics of `DumbAgent`, random estimates, and UCB selection."""

    c = 0.6

    def next_tactic(self, state: GoalState, goal_id: int, tested: list[Tactic] | None = None) -> Tactic | None:
        return next(
            (tactic for tactic in _list_example_tactics(state.goals[goal_id]) if tactic not in (tested or ())), None
        )

    def estimate(self, state: SearchState) -> SearchState:
        state.total_value = random.random()
        return state

    def select(self, state: SearchState) -> list[SearchState]:
        path = [state]
        while True:
            node = path[-1]
            # Expanding the node itself competes with descending to a child.
            choices = [child for child in node.children if not child.subtree_exhausted]
            choices += [] if node.exhausted else [node]
            best = max(choices, key=lambda choice: self._compute_ucb(choice, node), default=node)
            if best is node:
                return path
            path.append(best)

    def _compute_ucb(self, node: SearchState, parent: SearchState) -> float:
        mean = (node.total_value or 0.0) / node.visit_count
        return mean + self.c * math.sqrt(math.log(parent.visit_count) / node.visit_count)

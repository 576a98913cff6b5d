"""Starting proofs, running tactics, and checking the result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lean.prover.calls.base import BaseServer
from lean.prover.data import Hints, ProofCheck
from lean.prover.engine import Decoder, Request, Response
from lean.prover.expr import Expr, Goal, GoalState, Site, Subsumption, Tactic
from lean.prover.message import ServerError, TacticFailure
from lean.prover.protocol import (
    StateContent,
    StepResult,
    decode_hints,
    decode_proof_check,
    decode_state,
    decode_step,
    decode_subsumption,
    decode_verbatim,
    encode_tactic,
)
from lean.prover.replay import ImportSource, ReplayRecord, load_record, save_record
from lean.prover.utils import to_async
from lean.slot import ALLOWED_AXIOMS

type Step = tuple[GoalState, Tactic] | tuple[GoalState, Tactic, Site]

DEFAULT_SITE = Site()


class GoalsMixin(BaseServer):
    def goal_start(self, expr: Expr) -> GoalState:
        """Create a state with one goal, whose `target` is `expr` verbatim."""
        state = self._unwrap_state(self._send_request({"do": "start", "text": expr}, decode_state, "elab"))
        return replace(state, goals=[replace(goal, target=expr) for goal in state.goals])

    def goal_start_theorem(self, name: str, module: str | None = None) -> GoalState:
        """Create the initial state of a theorem's proof. The theorem and all later declarations are out of scope.

        `module` is required only for a theorem that the server's imports do not expose, such as a private one.
        """
        source = self._initial_source
        if source.module is None or module not in (None, source.module):
            module = module or self._inspect_constant(name).get("module")
            if not (module and (path := self._engine.project.find_source_file(module))):
                raise ServerError({"error": "theorem", "desc": f"The project has no source file for {module or name}."})
            source = ImportSource(module=module, file=str(path))
        request = Request({"do": "theorem", "name": name}, {"context": ReplayRecord(source)}, decode_state, "theorem")
        return self._unwrap_state(self._engine.send_request(request))

    def goal_tactic(self, state: GoalState, tactic: Tactic, site: Site = DEFAULT_SITE) -> GoalState:
        """Run one step and return the new state. Raise TacticFailure if Lean rejects the step."""
        outcome = self._unwrap_step(self._engine.send_request(self._build_step_request(state, tactic, site)))
        if isinstance(outcome, GoalState):
            return outcome
        try:
            raise outcome
        finally:
            del outcome  # break the cycle error -> traceback -> frame -> error, which would keep `state` alive

    def goal_tactic_batch(self, steps: Iterable[Step]) -> list[GoalState | TacticFailure | ServerError]:
        """Run independent steps in parallel. Return each step's state, or the error that it would have raised."""
        steps = list(steps)  # keep the states referenced: a generator could free them before the requests run
        responses = self._engine.send_requests([self._build_step_request(*step) for step in steps])
        return [item if isinstance(item, ServerError) else self._unwrap_step(item) for item in responses]

    def goal_tactic_metered(
        self, state: GoalState, tactic: Tactic, heartbeats: int, site: Site = DEFAULT_SITE
    ) -> tuple[GoalState | TacticFailure, int]:
        """Run a step with `maxHeartbeats` set to `heartbeats`. Return its state or failure, and the heartbeats used."""
        request = self._build_step_request(state, tactic, site)
        response = self._engine.send_request(request._replace(payload={**request.payload, "heartbeats": heartbeats}))
        return self._unwrap_step(response), response.value.heartbeats

    def goal_resume(self, state: GoalState, goals: Sequence[Goal]) -> GoalState:
        """Return a state of the same proof that lists exactly the unsolved ones among `goals`."""
        payload = {"do": "resume", "goals": [goal.id for goal in goals]}
        return self._unwrap_state(self._send_state_request(payload, decode_state, state=state))

    def goal_continue(self, target: GoalState, branch: GoalState) -> GoalState:
        """Return `target`, which must list no goals, with the goals of `branch` that are still unsolved."""
        payload = {"do": "continue", "goals": [goal.id for goal in branch.goals]}
        return self._unwrap_state(self._send_state_request(payload, decode_state, state=target, branch=branch))

    def goal_subsume(
        self, state: GoalState, goal: Goal, candidates: Sequence[Goal], src_state: GoalState | None = None
    ) -> tuple[Subsumption, GoalState | None, Goal | None]:
        """Close `goal` with the proof of a candidate, from `src_state` or else from the history of `state`."""
        payload = {"do": "subsume", "goal": [goal.id], "candidates": [candidate.id for candidate in candidates]}
        states = {"state": state, "source": src_state} if src_state else {"state": state}
        match, records = self._send_state_request(payload, decode_subsumption, **states)
        if match is None:
            return Subsumption.NONE, None, None
        if match.content is None:
            return Subsumption.CYCLE, None, candidates[match.candidate_index]
        return Subsumption.SUBSUMED, self._create_state(match.content, records[0]), candidates[match.candidate_index]

    def goal_root(self, state: GoalState) -> Expr | None:
        """Return the partial proof term, or None before the first step."""
        term: Expr | None = self._send_state_request({"do": "root"}, decode_verbatim, state=state).value
        return term

    def goal_hints(self, state: GoalState) -> list[Hints]:
        """Return, for each goal, the candidates for unfolding, induction and case analysis."""
        return self._send_state_request({"do": "hints"}, decode_hints, state=state).value

    def goal_save(self, goal_state: GoalState, path: str | Path) -> None:
        """Write the requests that created `goal_state` and its environment to `path`."""
        payload = {"do": "resume", "goals": [goal.id for goal in goal_state.goals]}
        record = self._get_record(goal_state)
        # State keys only increase, so `record.key + 1` cannot collide with the key of an ancestor.
        save_record(ReplayRecord(record.source, record.key + 1, payload, {"state": record}), path, "state")

    def goal_load(self, path: str | Path) -> GoalState:
        """Replay a saved state. Loading runs the file's tactics and commands, so it must be trusted."""
        engine = self._engine
        record = load_record(path, "state", engine.reserve_keys)
        try:
            return self._unwrap_state(engine.send_request(Request(record.payload, record.inputs, decode_state)))
        finally:
            engine.release_keys([input_record.key for input_record in record.inputs.values()])

    def check_proof(self, state: GoalState, axioms: Sequence[str] = ALLOWED_AXIOMS) -> ProofCheck:
        """Check that no goal, listed or dormant, is unsolved, and that the kernel accepts the term under `axioms`."""
        payload = {"do": "check", "axioms": list(axioms), "given": self.assumed_theorems}
        return self._send_state_request(payload, decode_proof_check, state=state).value

    def proof_source(self, state: GoalState) -> str | None:
        """Return the proof as Lean source to follow `:=`, or None if `check_proof` fails or no source elaborates."""
        if not self.check_proof(state):
            return None
        source: str | None = self._send_state_request({"do": "source"}, decode_verbatim, state=state).value
        return source

    goal_start_async = to_async(goal_start)
    goal_start_theorem_async = to_async(goal_start_theorem)
    goal_tactic_async = to_async(goal_tactic)
    goal_tactic_batch_async = to_async(goal_tactic_batch)
    goal_tactic_metered_async = to_async(goal_tactic_metered)
    goal_resume_async = to_async(goal_resume)
    goal_continue_async = to_async(goal_continue)
    goal_subsume_async = to_async(goal_subsume)
    goal_root_async = to_async(goal_root)
    goal_hints_async = to_async(goal_hints)
    goal_save_async = to_async(goal_save)
    goal_load_async = to_async(goal_load)
    check_proof_async = to_async(check_proof)
    proof_source_async = to_async(proof_source)

    def _send_state_request[T](
        self, payload: Mapping[str, object], decode: Decoder[T], **states: GoalState
    ) -> Response[T]:
        """Send a request that reads `states`. Each keyword is the name of a JSON field."""
        inputs = {name: self._get_record(state) for name, state in states.items()}
        if len({record.source for record in inputs.values()}) > 1:
            raise ServerError({"error": "goal", "desc": "The two states were created with different imports."})
        return self._engine.send_request(Request(payload, inputs, decode, "goal"))

    def _build_step_request(self, state: GoalState, tactic: Tactic, site: Site = DEFAULT_SITE) -> Request[StepResult]:
        resume = self.is_automatic() if site.auto_resume is None else site.auto_resume
        payload = {"do": "step", "action": encode_tactic(tactic), "goal": site.goal_id or 0, "resume": resume}
        return Request(payload, {"state": self._get_record(state)}, decode_step, "goal")

    def _unwrap_state(self, response: Response[StateContent]) -> GoalState:
        return self._create_state(response.value, response.records[0])

    def _unwrap_step(self, response: Response[StepResult]) -> GoalState | TacticFailure:
        outcome = response.value.outcome
        return outcome if isinstance(outcome, TacticFailure) else self._create_state(outcome, response.records[0])

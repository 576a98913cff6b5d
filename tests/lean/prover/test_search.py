import random

import pytest

from lean.prover import Server
from lean.prover.expr import Site
from lean.prover.portfolio import PortfolioAgent
from lean.prover.search import Agent, DumbAgent, DumbMCTSAgent, SearchState

OR_COMM = "∀ (p q : Prop), p ∨ q → q ∨ p"


class ConjunctionAgent(Agent):
    def __init__(self):
        self.reset_count = 0

    def next_tactic(self, state, goal_id):
        return "constructor" if "∧" in state.goals[goal_id].target else "trivial"

    def reset(self):
        self.reset_count += 1


class ConjunctionMCTSAgent(DumbMCTSAgent):
    def next_tactic(self, state, goal_id, tested=None):
        return None if tested else ConjunctionAgent().next_tactic(state, goal_id)


def is_valid_proof(server, statement, proof):
    return not any(unit.messages for unit in server.check_compile(f"example : {statement} := {proof}"))


@pytest.mark.parametrize("agent", [DumbAgent, DumbMCTSAgent])
def test_example_agents_find_a_proof_that_compiles(server, agent):
    random.seed(0)
    result = agent().search(server, server.goal_start(OR_COMM), max_steps=1000)
    assert (result.success, result.n_goals_root) == (True, 1)
    assert is_valid_proof(server, OR_COMM, result.proof)


@pytest.mark.parametrize("agent", [ConjunctionAgent, ConjunctionMCTSAgent, PortfolioAgent])
def test_proving_one_conjunct_does_not_prove_a_conjunction(server, agent):
    result = agent().search(server, server.goal_start("True ∧ False"))
    assert (result.success, result.proof) == (False, None)
    assert agent().search(server, server.goal_start("True ∧ True")).success


@pytest.mark.parametrize("agent", [ConjunctionAgent, ConjunctionMCTSAgent, PortfolioAgent])
def test_a_state_with_a_dormant_goal_is_not_a_success(server, run_tactics, agent):
    state = server.goal_tactic(run_tactics("True ∧ False", "constructor"), "skip", Site(0, auto_resume=False))
    assert not agent().search(server, state).success


def test_a_failed_search_counts_its_steps_and_resets_the_agent(server):
    agent = ConjunctionAgent()
    assert agent.search(server, server.goal_start("False")).steps == 7
    assert agent.search(server, server.goal_start("False"), max_steps=3).steps == 3
    assert agent.reset_count == 2


def test_guidance_chooses_the_goal_and_the_proof_still_compiles(server, run_tactics):
    class LastGoalFirstAgent(ConjunctionAgent):
        def guidance(self, state):
            return list(range(len(state.goals)))

    statement = "1 = 1 ∧ (True ∧ 2 = 2) ∧ 3 = 3"
    proof = LastGoalFirstAgent().search(server, server.goal_start(statement)).proof
    assert "rotate_left" in proof
    assert is_valid_proof(server, statement, proof)
    assert SearchState(run_tactics("True ∧ True", "constructor"), None, None, [1.0, 1.0]).next_goal_id == 0


def test_the_portfolio_closes_several_goals_and_inducts(new_server):
    new_server.load_definitions("def double : Nat → Nat\n  | 0 => 0\n  | n + 1 => double n + 2")
    statement = "(∀ n, double n = 2 * n) ∧ ∀ a b : Nat, a + b = b + a"
    proof = PortfolioAgent().prove(new_server, new_server.goal_tactic(new_server.goal_start(statement), "constructor"))
    assert "induction n" in proof
    assert is_valid_proof(new_server, statement, proof)


def test_portfolio_substitutes_the_library_search_suggestion(server):
    class LibrarySearchAgent(PortfolioAgent):
        def tactics(self, hints):
            yield "exact?"

    proof = LibrarySearchAgent().prove(server, server.goal_start("∀ a b : Nat, Nat.gcd a b = Nat.gcd b a"))
    assert proof.endswith("exact Nat.gcd_comm a b")


def test_the_portfolio_stops_at_its_budget(server):
    state = server.goal_start("∀ a b c : Nat, a * (b + c) = c * a + b * a")
    assert PortfolioAgent(seconds=0.001).prove(server, state) is None
    assert "grind" in PortfolioAgent(seconds=2).prove(server, state)


def test_portfolio_proves_a_theorem_of_a_sandboxed_module(awkward):
    with Server.on_module(awkward.workspace, "Awkward.Base", "Awkward/Base.lean") as server:
        assert "twice" in PortfolioAgent(0.2).prove(server, server.goal_start_theorem("twice_eq"))

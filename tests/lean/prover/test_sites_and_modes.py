import pytest

from lean.prover import Server
from lean.prover.expr import Goal, Site, Subsumption, TacticHave, TacticMode
from lean.prover.message import ServerError, TacticFailure
from tests.lean.prover.test_tactics import get_targets

THREE_GOALS = ("1 = 1 ∧ 2 = 2 ∧ 3 = 3", "refine ⟨?_, ?_, ?_⟩")
NO_AUTO_RESUME = Site(auto_resume=False)


def test_site_moves_its_goal_first_or_makes_siblings_dormant(server, run_tactics):
    state = run_tactics(*THREE_GOALS)
    assert get_targets(server.goal_tactic(state, "skip", Site(2))) == ["3 = 3", "1 = 1", "2 = 2"]
    assert get_targets(server.goal_tactic(state, "skip", Site(1, auto_resume=False))) == ["2 = 2"]
    assert run_tactics(state, "all_goals rfl").is_solved


def test_siblings_become_dormant_without_automatic_mode(toolchain):
    with Server(options={"automaticMode": False}) as server:
        assert not server.is_automatic()
        state = server.goal_tactic(server.goal_start(THREE_GOALS[0]), THREE_GOALS[1])
        assert state.goals[0].sibling_dep is None
        assert server.goal_tactic(state, "rfl").goals == []


def test_check_proof_counts_dormant_goals_as_unsolved(server, run_tactics):
    state = server.goal_tactic(run_tactics(*THREE_GOALS), "rfl", NO_AUTO_RESUME)
    check = server.check_proof(state)
    assert state.is_solved
    assert not check.succeeded
    assert "0 listed and 2 dormant" in check.reason
    assert server.proof_source(state) is None


def test_continue_and_resume_restore_dormant_goals(server, run_tactics):
    branch = run_tactics(*THREE_GOALS)
    target = server.goal_tactic(branch, "rfl", Site(1, auto_resume=False))
    assert get_targets(server.goal_resume(target, branch.goals[1:])) == ["3 = 3"]
    resumed = server.goal_continue(target, branch)
    assert get_targets(resumed) == ["1 = 1", "3 = 3"]
    assert "rotate_left" in server.proof_source(run_tactics(resumed, "rfl", "rfl"))


def test_continue_and_resume_reject_invalid_states_and_goals(server, run_tactics):
    branch = run_tactics(*THREE_GOALS)
    with pytest.raises(ServerError, match="still has goals"):
        server.goal_continue(branch, branch)
    with pytest.raises(ServerError, match="different proofs"):
        server.goal_continue(run_tactics("True", "trivial"), branch)
    with pytest.raises(ServerError, match="has no goal"):
        server.goal_resume(branch, [Goal.sentence("nowhere", "True")])


def test_coupling_is_one_way_and_unification_closes_the_witness(run_tactics):
    state = run_tactics("∃ x : Nat, x + 1 = 3", "apply Exists.intro")
    assert [goal.sibling_dep for goal in state.goals] == [{1}, set()]
    assert run_tactics(state, "exact (rfl : 2 + 1 = 3)").is_solved


def test_conv_rewrites_the_goal_step_by_step(server, run_tactics):
    start = run_tactics("∀ a b c : Nat, b + a = c → a + b = c", "intro a b c h")
    conv_state = run_tactics(start, TacticMode.CONV, "lhs")
    assert (conv_state.goals[0].mode, str(conv_state).splitlines()[-1]) == (TacticMode.CONV, "| a + b")
    rewritten = run_tactics(conv_state, "rw [Nat.add_comm]", TacticMode.TACTIC)
    assert [(goal.mode, goal.target) for goal in rewritten.goals] == [(TacticMode.TACTIC, "b + a = c")]
    assert get_targets(run_tactics(conv_state, "rfl")) == ["a + b = c"]
    assert server.proof_source(run_tactics(rewritten, "exact h"))


def test_leaving_conv_closes_by_reflexivity_and_keeps_siblings(run_tactics):
    start = run_tactics("∀ a b : Nat, a + b = b + a ∧ True", "intro a b", "constructor")
    assert get_targets(run_tactics(start, TacticMode.CONV, "lhs\nrw [Nat.add_comm]", TacticMode.TACTIC)) == ["True"]


def test_calc_takes_one_relation_at_a_time_and_keeps_siblings(server, run_tactics):
    start = run_tactics("∀ a b : Nat, b = 2 → 1 + a + 1 = a + b ∧ True", "intro a b h", "constructor", TacticMode.CALC)
    first = run_tactics(start, "1 + a + 1 = a + 2")
    assert [(goal.name, goal.mode, goal.target) for goal in first.goals] == [
        ("left.calc", TacticMode.TACTIC, "1 + a + 1 = a + 2"),
        ("left", TacticMode.CALC, "a + 2 = a + b"),
        ("right", TacticMode.TACTIC, "True"),
    ]
    last = run_tactics(first, "omega", "_ = a + b")
    assert get_targets(last) == ["a + 2 = a + b", "True"]
    assert server.proof_source(run_tactics(last, "rw [h]", "trivial"))
    assert run_tactics(first, "omega", TacticMode.TACTIC).goals[0].mode is TacticMode.TACTIC


@pytest.mark.parametrize(("step", "expected_message"), [("True", "must be a relation"), ("b = a", "left side")])
def test_a_wrong_calc_step_fails(run_tactics, step, expected_message):
    with pytest.raises(TacticFailure, match=expected_message):
        run_tactics("∀ a b : Nat, a = b", "intro a b", TacticMode.CALC, step)


@pytest.mark.parametrize("modes", [[TacticMode.TACTIC], [TacticMode.CONV, TacticMode.CALC]])
def test_an_illegal_change_of_mode_is_a_server_error(run_tactics, modes):
    with pytest.raises(ServerError, match="mode"):
        run_tactics("1 = 1", *modes)


def test_a_proof_from_another_state_subsumes_a_goal_with_more_hypotheses(server, run_tactics):
    candidate = run_tactics("∀ a b : Nat, a < b → a ≤ b", "intro a b h")
    source = run_tactics(candidate, "omega")
    state = run_tactics("∀ (z x : Nat) (p : Prop) (y : Nat), p → x < y → x ≤ y", "intro z x p y hp k")
    outcome, closed_state, matched_goal = server.goal_subsume(state, state.goals[0], candidate.goals, source)
    assert (outcome, closed_state.goals, matched_goal) == (Subsumption.SUBSUMED, [], candidate.goals[0])
    assert server.check_proof(closed_state)
    unrelated_state = run_tactics("∀ x y : Nat, x ≤ y", "intro x y")
    assert server.goal_subsume(unrelated_state, unrelated_state.goals[0], candidate.goals, source) == (
        Subsumption.NONE,
        None,
        None,
    )
    with pytest.raises(ServerError, match="not fully proved"):
        server.goal_subsume(state, state.goals[0], candidate.goals, candidate)


def test_solved_goal_subsumes_its_duplicate_and_an_ancestor_is_a_cycle(server, run_tactics):
    duplicate_goals = run_tactics("∀ a : Nat, a ≤ a + 1 ∧ a ≤ a + 1", "intro a", "constructor")
    partial_state = run_tactics(duplicate_goals, "omega")
    assert server.check_proof(server.goal_subsume(partial_state, partial_state.goals[0], duplicate_goals.goals[:1])[1])
    start = run_tactics("∀ p : Prop, p", "intro p")
    cyclic_state = run_tactics(start, TacticHave("p", "h"))
    assert server.goal_subsume(cyclic_state, cyclic_state.goals[0], start.goals) == (
        Subsumption.CYCLE,
        None,
        start.goals[0],
    )


def test_a_saved_state_loads_in_another_server(server, new_server, run_tactics, tmp_path):
    state = run_tactics("forall p q : Prop, Or p q -> Or q p", "intro p q h", "cases h")
    server.goal_save(state, tmp_path / "state")
    loaded = new_server.goal_load(tmp_path / "state")
    assert [(goal.id, str(goal)) for goal in loaded.goals] == [(goal.id, str(goal)) for goal in state.goals]
    new_server.goal_save(new_server.goal_tactic(loaded, "all_goals simp [*]"), tmp_path / "state")
    assert server.check_proof(server.goal_load(tmp_path / "state"))


def test_goal_load_rejects_missing_files_and_saved_environments(server, tmp_path):
    with pytest.raises(ServerError, match="Cannot read"):
        server.goal_load(tmp_path / "absent")
    server.env_save(tmp_path / "environment")
    with pytest.raises(ServerError, match="not a saved state"):
        server.goal_load(tmp_path / "environment")

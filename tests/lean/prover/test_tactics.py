import pytest

from lean.prover.expr import Goal, GoalState, Site, TacticDraft, TacticExpr, TacticHave, TacticLet, Variable
from lean.prover.message import Message, Position, ServerError, Severity, TacticFailure

OR_COMM = "∀ (p q : Prop), p ∨ q → q ∨ p"


def get_targets(state):
    return [goal.target for goal in state.goals]


def test_goal_start_creates_one_goal_with_the_verbatim_statement(server):
    (goal,) = server.goal_start("forall (p: Prop), p -> p").goals
    assert (goal.target, goal.variables, goal.name) == ("forall (p: Prop), p -> p", [], None)


@pytest.mark.parametrize(
    ("statement", "expected_message"), [("1 +", "unexpected end"), ("nothing = 1", "Unknown identifier")]
)
def test_invalid_statement_raises_server_error(server, statement, expected_message):
    with pytest.raises(ServerError, match=expected_message) as raised:
        server.goal_start(statement)
    assert set(raised.value.args[0]) == {"error", "desc"}


def test_numerals_default_to_nat(server, run_tactics):
    assert server.check_proof(run_tactics("1 + 1 = 2", "exact Nat.add_comm 1 1")).succeeded


def test_expr_type_infers_types_and_rejects_unknown_identifiers(server):
    assert server.expr_type("forall (n m: Nat), n + m = m + n") == "Prop"
    assert server.expr_type("[]").startswith("List ?")
    assert server.expr_type("[1, 2]") == "List Nat"
    with pytest.raises(ServerError, match="Unknown identifier"):
        server.expr_type("nothing")


def test_goals_print_in_pantograph_format(run_tactics):
    state = run_tactics(OR_COMM, "intro p q h\ncases h")
    assert state.goals[0].variables == [
        Variable("Prop", name="p"),
        Variable("Prop", name="q"),
        Variable("p", name="h✝"),
    ]
    assert str(state.goals[1]) == "case inr\np : Prop\nq : Prop\nh✝ : q\n⊢ q ∨ p"
    assert str(Goal.sentence("g", "True")) == "\n⊢ True"


def test_state_can_be_reused_and_unchanged_goals_keep_their_ids(run_tactics):
    split = run_tactics(OR_COMM, "intro p q h", "cases h")
    left, right = run_tactics(split, "left"), run_tactics(split, "right")
    assert (get_targets(left)[0], get_targets(right)[0]) == ("q", "p")
    assert left.goals[1] == right.goals[1] == split.goals[1]


def test_print_cache_is_invalidated_by_renaming_or_shadowing(run_tactics):
    state = run_tactics("∀ a : Nat, a = id a → ∀ b : Nat, (Nat → Nat) → True", "intro a h")
    assert str(state.goals[0].variables[1]) == "h : a = id a"
    assert str(run_tactics(state, "intro a").goals[0].variables[1]) == "h : a✝ = id a✝"
    assert str(run_tactics(state, "intro b id").goals[0].variables[1]) == "h : a = _root_.id a"


def test_a_lean_error_is_a_list_of_messages(run_tactics):
    with pytest.raises(TacticFailure, match="`assumption` failed") as raised:
        run_tactics("True ∧ False", "assumption")
    ((message,),) = raised.value.args
    assert (message.pos, message.severity) == (Position(0, 0), Severity.ERROR)


def test_trailing_input_is_a_parse_error(run_tactics):
    with pytest.raises(TacticFailure, match="expected end of input") as raised:
        run_tactics("True", "trivial )")
    assert list(raised.value.args[0]) == ["parseError"]


@pytest.mark.parametrize("tactic", ["sorry", "admit", "apply?"])
def test_step_that_uses_sorry_is_rejected(run_tactics, tactic):
    with pytest.raises(TacticFailure, match="sorry") as raised:
        run_tactics("∀ a b : Nat, a * a ≤ b", "intro a b", tactic)
    assert raised.value.args[0] == "Tactic generated sorry"
    assert all(isinstance(message, dict) for message in raised.value.args[1])


def test_step_that_uses_an_unsafe_constant_is_rejected(run_tactics):
    with pytest.raises(TacticFailure, match="Tactic generated unsafe"):
        run_tactics("False", "exact unsafeCast True.intro")


@pytest.mark.parametrize("tactic", ["have h : 1 = 1 := by skip", "constructor\n· skip"])
def test_a_nested_block_may_not_leave_goals(run_tactics, tactic):
    with pytest.raises(TacticFailure, match="unsolved goals"):
        run_tactics("True ∧ True", tactic)


def test_a_placeholder_in_simpa_becomes_a_goal(server, run_tactics):
    start = run_tactics("∀ P Q R : Prop, (P → Q) → P ∧ R → Q ∧ R", "intro P Q R h k")
    state = run_tactics(start, "simpa [h] using And.imp_left h _")
    assert get_targets(state) == ["P ∧ R"]
    assert "And.imp_left h" in server.proof_source(run_tactics(state, "exact k"))


def test_placeholders_and_implicit_arguments_of_exact_become_goals(server, run_tactics):
    state = run_tactics("True ∧ 1 = 1", "exact ⟨trivial, _⟩")
    assert get_targets(state) == ["1 = 1"]
    assert server.proof_source(run_tactics(state, "rfl")) == "by\n  refine' ⟨trivial, _⟩\n  rfl"
    assert "Nat" in get_targets(run_tactics("1 ≤ 3", "exact Nat.le_trans _ _"))


def test_circular_goal_assignment_is_rejected(run_tactics):
    state = run_tactics("1 = 0", "cases 1", "rfl")
    with pytest.raises(TacticFailure, match="same goal"):
        run_tactics(state, "apply ?succ")


def test_let_rec_is_rejected_with_a_specific_message(run_tactics):
    with pytest.raises(TacticFailure, match="`let rec` cannot be stepped"):
        run_tactics("True", "let rec go : True := trivial")


def test_proof_source_normalizes_indentation_and_line_endings(server, run_tactics):
    state = run_tactics("True ∧ True", "   constructor\r\n   · trivial\r\n   trivial -- solved_state")
    assert server.proof_source(state) == "by\n  constructor\n  · trivial\n  trivial"


def test_messages_of_a_step_are_kept(run_tactics):
    (message,) = run_tactics("True", 'trace "hello"').messages
    assert message == Message("hello", Position(1, 0), Position(1, 5), Severity.INFORMATION, "trace")
    assert str(message) == "1:0-1:5: hello"


def test_have_lists_its_branch_first_and_builds_a_well_typed_term(server, run_tactics):
    state = run_tactics("1 + 1 = 2", TacticHave("2 = 1 + 1", "h"))
    assert [(goal.name, str(goal)) for goal in state.goals] == [
        (None, "\n⊢ 2 = 1 + 1"),
        (None, "h : 2 = 1 + 1\n⊢ 1 + 1 = 2"),
    ]
    assert "have h" in server.proof_source(run_tactics(state, "rfl", "exact h.symm"))


def test_let_names_its_branch_and_shows_the_value(server, run_tactics):
    state = run_tactics("∃ n : Nat, n = 2", TacticLet("Nat", "b"))
    assert state.goals[0].name == "b"
    assert state.goals[1].variables == [Variable("Nat", "?b", "b")]
    solved_state = run_tactics(state, "exact 2", "exact ⟨b, rfl⟩")
    assert server.proof_source(solved_state)


def test_the_holes_of_an_expression_become_goals(server, run_tactics):
    state = run_tactics("True ∧ 1 = 1", TacticExpr("⟨_, ?second⟩"))
    assert [(goal.name, goal.target) for goal in state.goals] == [(None, "True"), ("second", "1 = 1")]
    assert server.check_proof(run_tactics(state, "trivial", "rfl"))


def test_each_sorry_of_a_draft_becomes_a_goal_in_its_context(server, run_tactics):
    draft = TacticDraft(
        "by\n  intro p q h\n  have k : p ∨ q := sorry\n  cases k with\n  | inl a => sorry\n  | inr b => sorry"
    )
    state = run_tactics(OR_COMM, draft)
    assert [(goal.variables[-1].name, goal.target) for goal in state.goals] == [
        ("h", "p ∨ q"),
        ("a", "q ∨ p"),
        ("b", "q ∨ p"),
    ]
    with pytest.raises(TacticFailure, match="sorry"):
        run_tactics(state, "sorry")
    assert server.proof_source(run_tactics(state, "exact h", "exact .inr a", "exact .inl b"))


def test_draft_with_sorry_in_a_type_is_rejected(run_tactics):
    with pytest.raises(TacticFailure, match="contains another"):
        run_tactics("True", TacticDraft("by\n  have h : (sorry : Nat) = 1 := sorry\n  trivial"))


def test_goal_root_returns_the_partial_term(server, run_tactics):
    assert server.goal_root(run_tactics("True ∧ True")) is None
    assert server.goal_root(run_tactics("True ∧ True", "refine ⟨trivial, ?rest⟩")) == "⟨trivial, ?rest⟩"


def test_invalid_arguments_do_not_raise_tactic_failure(server, run_tactics):
    with pytest.raises(ServerError, match="no goal 3"):
        server.goal_tactic(run_tactics("True"), "trivial", Site(3))
    with pytest.raises(ServerError, match="no goal to act on"):
        run_tactics("True", "trivial", "skip")
    with pytest.raises(RuntimeError, match="Invalid tactic type"):
        run_tactics("True", 7)


def test_batch_returns_one_outcome_per_step_in_order(server, run_tactics):
    split = run_tactics("1 = 1 ∧ 2 < 1", "constructor")
    steps = [(split, "rfl"), (split, "omega", Site(1)), (split, "rfl", Site(5)), (split, "skip", Site(1))] * 10
    outcomes = server.goal_tactic_batch(steps)
    assert [type(outcome) for outcome in outcomes] == [GoalState, TacticFailure, ServerError, GoalState] * 10
    assert "omega could not prove the goal" in str(outcomes[-3])
    assert "no goal 5" in str(outcomes[-2])
    assert (get_targets(outcomes[-4]), get_targets(outcomes[-1])) == (["2 < 1"], ["2 < 1", "1 = 1"])
    assert get_targets(run_tactics(outcomes[-1], "rotate_left", "rfl")) == ["2 < 1"]
    assert server.goal_tactic_batch([]) == []


def test_heartbeat_limit_applies_only_to_its_own_step(server, run_tactics):
    start = run_tactics("∀ a b c : Nat, a * (b + c) = c * a + b * a")
    failure, heartbeats_used = server.goal_tactic_metered(start, "grind", 2)
    assert isinstance(failure, TacticFailure)
    assert "heartbeats" in str(failure)
    assert heartbeats_used >= 2
    state, _ = server.goal_tactic_metered(start, "skip", 2)
    assert run_tactics(state, "grind").is_solved

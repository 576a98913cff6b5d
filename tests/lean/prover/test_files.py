import pytest

from lean.prover.data import TacticInvocation
from lean.prover.message import Position, ServerError, Severity

SPEC = "def f : Nat -> Nat := sorry\ntheorem property (n : Nat) : f n = n := sorry"
SOLUTION = "def f : Nat -> Nat := fun n => n\ntheorem property (n : Nat) : f n = n := rfl"


def test_check_compile_returns_one_unit_per_command(server):
    code = "def α := 1\n\ntheorem t : α = 2 := sorry\nexample : Nat := true"
    first, second, third = server.check_compile(code, new_constants=True)
    assert code.encode()[first.i_begin : first.i_end].decode() == "def α := 1\n\n"
    assert (first.new_constants, first.messages, second.new_constants) == (["α"], [], ["t"])
    assert [(message.severity, message.kind) for message in second.messages] == [(Severity.WARNING, "hasSorry")]
    assert str(third.messages[0]).startswith("4:17-4:21: error: Type mismatch")
    with pytest.raises(ServerError, match="Unknown constant"):
        server.env_inspect("α")


def test_unit_byte_ranges_account_for_crlf(server):
    units = server.check_compile("def a := 1\r\n\r\ndef b := 2\r\n")
    assert [(unit.i_begin, unit.i_end) for unit in units] == [(0, 14), (14, 26)]


def test_check_compile_reports_syntax_errors_and_lints(server):
    assert "expected" in server.check_compile("def x :=")[0].messages[0].data
    assert "`unused`" in server.check_compile("def k (unused : Nat) := 1")[0].messages[0].data


def test_check_compile_can_use_the_texts_own_imports(server):
    (unit,) = server.check_compile("import Std.Data.HashMap\n#check Std.HashMap", read_header=True)
    assert unit.messages[0].severity is Severity.INFORMATION


def test_tactic_invocations_lists_source_tactics_in_preorder(server, tmp_path):
    (file := tmp_path / "Steps.lean").write_text(
        "import Init\ndef n := 1\n"
        "theorem swap (p q : Prop) (h : p ∨ q) : q ∨ p := by\n"
        "  cases h with\n  | inl a =>\n    apply Or.inr\n    · (assumption)\n  | inr b => exact .inl b\n"
        "example : True ∧ True := by constructor <;> trivial\n"
    )
    definition, swap, conjunction = server.tactic_invocations(file)
    assert definition.invocations is None
    assert [step.tactic.split()[0] for step in swap.invocations] == ["cases", "apply", "assumption", "exact"]
    context = "case inl\np q : Prop\na : p\n"
    step = swap.invocations[1]
    assert step == TacticInvocation(f"{context}⊢ q ∨ p", f"{context}⊢ p", "apply Or.inr", ["Or.inr"])
    assert (step.pos, step.declaration) == (Position(6, 4), "swap")
    assert [(step.tactic, step.before.count("⊢"), step.after.count("⊢")) for step in conjunction.invocations] == [
        ("constructor", 1, 2),
        ("trivial", 2, 0),
    ]
    with pytest.raises(ServerError, match="Cannot read"):
        server.tactic_invocations(tmp_path / "Absent.lean")


def test_load_sorry_returns_each_sorry_with_its_local_context(server, run_tactics):
    source = (
        "def one := 1\nexample : False := sorry\ntheorem t (p : Prop) : p → p := sorry\n"
        "theorem u : one = 1 ∧ ∀ n : Nat, n ≤ n := by\n  refine ⟨sorry, fun n => ?_⟩\n  sorry"
    )
    first, second = (target.goal_state for target in server.load_sorry(source))
    assert str(first) == "p : Prop\n⊢ p → p"
    assert [str(goal) for goal in second.goals] == ["\n⊢ one = 1", "n : Nat\n⊢ n ≤ n"]
    assert server.check_proof(run_tactics(second, "rfl", "omega"))
    assert server.load_sorry(source, ignore_values=True)[0].goal_state.goals[0].target == "∀ (p : Prop), p → p"
    assert server.load_sorry("def one := 1") == []


def test_load_sorry_merges_a_definition_with_its_properties(server, run_tactics):
    (target,) = server.load_sorry(SPEC)
    assert [str(goal) for goal in target.goal_state.goals] == ["case f\n\n⊢ Nat → Nat", "n : Nat\n⊢ ?f n = n"]
    assert server.check_proof(run_tactics(target.goal_state, "exact id", "rfl"))
    (target,) = server.load_sorry(SPEC, binder_name="g", ignore_values=True)
    assert target.goal_state.goals[0].target == "{ g // ∀ (n : Nat), g n = n }"


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("def x : Nat := nothing", "Unknown"),
        ("def a : Nat := sorry\ndef b : Nat := sorry\ntheorem c : a = b := sorry", "more than one"),
    ],
)
def test_load_sorry_rejects_errors_and_multiple_dependencies(server, source, expected_message):
    with pytest.raises(ServerError, match=expected_message):
        server.load_sorry(source)


def test_refactor_merges_a_definition_with_its_properties(server):
    assert (
        server.refactor_search_target(SPEC)
        == "\ndef f_composite : { f : Nat → Nat // ∀ (n : Nat), f n = n } :=\n  sorry"
    )
    code = (
        "/-- A. -/\ndef a : Nat := sorry\ndef k := 2\n/-- B. -/\ntheorem b : a < k := sorry\ntheorem c : 0 < a := sorry"
    )
    expected = "\ndef k := 2\n/-- A.\nB. -/\ndef a_composite : { a : Nat // a < k ∧ 0 < a } :=\n  sorry"
    assert server.refactor_search_target(code) == expected
    assert "LT.lt" in server.refactor_search_target(code, ["pp.notation=false"])


@pytest.mark.parametrize(
    ("spec", "solution", "failure"),
    [
        (SPEC, f"theorem extra : True := trivial\n{SOLUTION}", None),
        (SPEC, SPEC, "f contains sorry"),
        (SPEC, "def f : Nat -> Nat := id", "property is missing"),
        (SPEC, "def f : Nat -> Nat := id\ntheorem property : True := trivial", "Type clash of property"),
        (SPEC, f"axiom cheat : False\n{SOLUTION}", "cheat is a new axiom"),
        (SPEC, f"noncomputable {SOLUTION}", "f became noncomputable"),
        ("def k := 1\ntheorem t : k = 2 := sorry", "def k := 2\ntheorem t : k = 2 := rfl", "Value clash of k"),
        ("def k : Fin 2 := ⟨1, sorry⟩", "def k : Fin 2 := 1", None),
    ],
)
def test_check_track_reports_the_first_violated_rule(server, spec, solution, failure):
    result = server.check_track(spec, solution)
    assert (result.failure, result.succeeded, result.dst_messages) == (failure, failure is None, [])


def test_check_track_returns_errors_as_messages(server):
    result = server.check_track(SPEC, "def f : Nat := true")
    assert (result.hasSrcError, result.hasDstError, result.succeeded, result.failure) == (False, True, False, None)
    assert "Type mismatch" in result.feedback[0]


def test_axioms_and_sorries_of_the_environment_are_found_in_proofs(new_server):
    new_server.load_definitions("axiom cheat : False\ntheorem unproved : False := sorry")
    for name, axiom in (("cheat", "cheat"), ("unproved", "sorryAx")):
        assert axiom in new_server.check_track("theorem t : False := sorry", f"theorem t : False := {name}").failure
        state = new_server.goal_tactic(new_server.goal_start("False"), f"exact {name}")
        check = new_server.check_proof(state)
        assert (check.succeeded, check.axioms) == (False, [axiom])
        assert new_server.check_proof(state, axioms=[axiom])

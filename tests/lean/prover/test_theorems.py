import pytest

from lean.prover import Server
from lean.prover.message import ServerError, TacticFailure
from lean.slot import Slot


@pytest.fixture(scope="module")
def get_server(awkward):
    """Return a function that starts, or reuses, a sandboxed server for a module of the `awkward` package."""
    servers = {}

    def get_server(name):
        if name not in servers:
            servers[name] = Server.on_module(awkward.workspace, f"Awkward.{name}", f"Awkward/{name}.lean")
        return servers[name]

    yield get_server
    for server in servers.values():
        server.close()


def run_on_theorem(server, name, tactic):
    return server.goal_tactic(server.goal_start_theorem(name), tactic)


def test_a_theorem_starts_in_its_files_context(get_server):
    server = get_server("Scopes")
    state = server.goal_start_theorem("Scopes.in_context")
    assert [variable.name for variable in state.goals[0].variables] == ["α", "r", "symm", "a", "b", "h"]
    proof = (
        "intro x hx\nrw [mem_reverse, mem_singleton] at hx\nhave k : b ~ a := (flip_iff r symm a b).mp h\nexact hx ▸ k"
    )
    assert server.proof_source(server.goal_tactic(state, proof)) == "by\n  " + proof.replace("\n", "\n  ")


@pytest.mark.parametrize("name", ["well_founded", "aligned"])
def test_theorem_and_later_declarations_are_out_of_scope(get_server, name):
    with pytest.raises(TacticFailure, match=f"Unknown identifier `{name}`"):
        run_on_theorem(get_server("Forms"), "well_founded", f"apply {name}")


@pytest.mark.parametrize(
    ("name", "target"),
    [("by_equations", "∀ (n : Nat), n ≤ tri n"), ("via_macro", "a + b + a = b + 2 * a"),
     ("isOdd_iff", "∀ (n : Nat), isOdd n = true ↔ n % 2 = 1"), ("second_on_line", "3 ≤ 7")],
)  # fmt: skip
def test_every_form_of_theorem_can_be_started(get_server, name, target):
    assert get_server("Forms").goal_start_theorem(name).goals[0].target == target


def test_private_theorem_is_found_by_short_or_full_name(get_server):
    server = get_server("Base")
    assert server.goal_start_theorem("aux").goals == server.goal_start_theorem("_private.Awkward.Base.0.aux").goals
    with pytest.raises(ServerError, match="does not declare"):
        server.goal_start_theorem("nothing")


def test_check_proof_collects_axioms_of_earlier_theorems_in_the_file(get_server):
    server = get_server("Base")
    check = server.check_proof(run_on_theorem(server, "unfinished", "rw [twice_eq, Nat.mul_comm]"))
    assert check.succeeded
    assert "propext" in check.axioms
    assert "`leap_of_faith`" in server.check_proof(run_on_theorem(server, "unfinished", "apply leap_of_faith")).reason


def test_a_slot_may_use_the_tasks_other_slots(awkward):
    slot, other_slot = (
        Slot(name, name, "Awkward.Base", "Awkward/Base.lean", 1, f"{name}.lean", True, "", (name,))
        for name in ("le_twice_succ", "twice_eq")
    )
    with Server.on_slot(awkward.workspace, slot, [slot, other_slot]) as server:
        check = server.check_proof(
            run_on_theorem(server, slot.name, "rw [twice_eq, Nat.two_mul]; exact Nat.le_add_right n (n + 1)")
        )
    assert server.assumed_theorems == ["twice_eq"]
    assert check.succeeded
    assert "Quot.sound" not in check.axioms


@pytest.mark.parametrize(
    ("tactic", "expected_message"),
    [
        ("sorry", "`sorry`"),
        ("native_decide", "compiled code"),
        ("sleep 1", "`sleep`.*not allowed"),
        ("set_option debug.skipKernelTC true in skip", r"debug\.skipKernelTC.*not allowed"),
    ],
)
def test_sandboxed_server_applies_the_grader_policy(get_server, tactic, expected_message):
    with pytest.raises(TacticFailure, match=expected_message):
        run_on_theorem(get_server("Forms"), "first_on_line", tactic)


def test_sandboxed_server_runs_no_commands(get_server):
    server = get_server("Forms")
    for method in (server.load_definitions, server.check_compile, server.load_header):
        with pytest.raises(ServerError, match="runs no commands"):
            method("#eval 1")


def test_check_proof_rejects_native_evaluation_and_ill_typed_terms(awkward):
    with Server(["Lean"]) as server:
        start = server.goal_start("1 < 2")
        assert "native" in server.check_proof(server.goal_tactic(start, "native_decide")).reason
        ill_typed_state = server.goal_tactic(
            start, "run_tac do (← Lean.Elab.Tactic.getMainGoal).assign (.const ``True.intro [])"
        )
        assert ill_typed_state.is_solved
        assert server.check_proof(ill_typed_state).reason.startswith("The kernel rejects")


def test_a_projects_theorems_are_found_by_name_in_any_number_of_modules(awkward):
    with Server(["Awkward.Forms", "Awkward.Hidden", "Awkward.Names"], awkward.workspace.package) as server:
        assert server.expr_type("tri") == "Nat → Nat"
        states = [server.goal_start_theorem(name) for name in ("first_on_line", "bump_gt", "axiomatic_succ")]
        states.append(server.goal_start_theorem("aux", module="Awkward.Base"))
        outcomes = server.goal_tactic_batch((state, "simp [*]") for state in states[:1] * 2)
        assert all(server.check_proof(outcome) for outcome in outcomes)
        assert states[3].goals[0].target == "n ≤ twice n"


def test_check_proof_handles_private_imports_of_a_module_file(nested):
    with Server.on_module(nested.workspace, "Strict.Laws", nested.modules["Strict.Laws"]) as server:
        (step, *_), *_ = [unit.invocations for unit in server.tactic_invocations() if unit.invocations]
        check = server.check_proof(run_on_theorem(server, step.declaration, step.tactic))
    assert check.succeeded
    assert set(check.axioms) <= {"propext", "Classical.choice", "Quot.sound"}

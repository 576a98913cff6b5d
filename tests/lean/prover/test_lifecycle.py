import asyncio
import inspect
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lean.prover import Server
from lean.prover.expr import GoalState
from lean.prover.server import ServerCrash, ServerError, ServerTimeout, StartError, TacticFailure, get_version
from lean.prover.utils import get_lean_path, to_sync

# `maxRecDepth` does not limit the recursion of a compiled function, so this tactic overflows the stack.
STACK_OVERFLOW_TACTIC = """
partial def deep (n : Nat) : Nat := if n == 0 then 0 else deep (n + 1) + deep (n + 2)
macro "overflow" : tactic => if deep 1 == 0 then `(tactic| skip) else `(tactic| rfl)
"""


def test_state_ids_start_at_zero_and_unreferenced_states_are_freed(new_server):
    first = new_server.goal_start("∀ p : Prop, p → p")
    with pytest.raises(TacticFailure, match="`rfl` failed"):
        new_server.goal_tactic(first, "rfl")
    second = new_server.goal_tactic(first, "intro p h")
    assert (first.state_id, second.state_id, new_server.to_remove_goal_states) == (0, 1, [])
    del first
    assert new_server.to_remove_goal_states == [0]
    new_server.gc()
    assert new_server.to_remove_goal_states == []
    with pytest.raises(ServerError, match="not known"):
        new_server.run("root", {"state": 0})
    assert new_server.run("root", {"state": 1}).startswith("fun p h")
    assert new_server.goal_tactic(second, "exact h").is_solved


def test_finalizing_a_server_kills_its_process_despite_referenced_states(toolchain):
    server = Server()
    state, proc_path = server.goal_start("True"), Path(f"/proc/{server.proc.pid}")
    assert proc_path.exists()
    del server
    assert not proc_path.exists()
    assert state.goals


def test_restart_discards_states_and_definitions(new_server):
    new_server.load_definitions("def one := 1")
    old_state = new_server.goal_start("True")
    new_server.restart()
    assert new_server.goal_start("False").state_id == old_state.state_id
    with pytest.raises(ServerError, match="before a restart"):
        new_server.goal_tactic(old_state, "trivial")
    with pytest.raises(ServerError, match="Unknown constant"):
        new_server.env_inspect("one")
    new_server.close()
    assert new_server.proc is None
    with pytest.raises(ServerError, match="not running"):
        new_server.goal_start("True")


def test_states_and_definitions_are_replayed_after_timeout_and_sigkill(new_server):
    new_server.load_definitions("def one := 1")
    state = new_server.goal_tactic(new_server.goal_start("one = 1 ∧ True"), "constructor")
    new_server.timeout = 0.3
    with pytest.raises(ServerTimeout, match=r"Lean did not reply in \d\.\d s"):
        new_server.goal_tactic(state, "sleep 20000")
    new_server.timeout = 60
    partial_state = new_server.goal_tactic(state, "rfl")
    assert partial_state.goals == state.goals[1:]
    os.kill(new_server.proc.pid, signal.SIGKILL)
    (outcome,) = new_server.goal_tactic_batch([(partial_state, "trivial")] * 2)[1:]
    assert new_server.check_proof(outcome)


def test_a_crash_fails_only_the_step_that_caused_it(new_server):
    new_server.load_definitions(STACK_OVERFLOW_TACTIC)
    state = new_server.goal_start("True")
    outcomes = new_server.goal_tactic_batch([(state, "trivial"), (state, "overflow"), (state, "skip")])
    assert [type(outcome) for outcome in outcomes] == [GoalState, ServerCrash, GoalState]
    assert new_server.check_proof(outcomes[0])


def test_exceeding_the_memory_limit_fails_only_that_call(toolchain):
    with Server(memory_mb=50, core_options=["maxHeartbeats=0"]) as server:
        state = server.goal_start("True")
        with pytest.raises(ServerCrash, match="50 MB"):
            server.check_compile("#eval (List.range 30000000).length")
        assert server.goal_tactic(state, "trivial").is_solved


def test_soft_timeout_does_not_restart_the_process(toolchain):
    with Server(options={"timeout": 300}, core_options=["maxHeartbeats=0", "maxRecDepth=100000000"]) as server:
        state, pid = server.goal_start("∀ a b c : Fin 300, a.1 + b + c = c + b + a"), server.proc.pid
        with pytest.raises(ServerTimeout, match="300 ms"):
            server.goal_tactic(state, "decide")
        assert server.goal_tactic(state, "intros").goals
        assert server.proc.pid == pid


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"imports": ["No.Such"]}, "unknown module prefix 'No'"),
        ({"core_options": ["no.such=1"]}, "no.such"),
        ({"core_options": ["pp.all"]}, "key=value"),
        ({"project_path": "no/such/directory"}, "no/such/directory is not a directory"),
    ],
)
def test_start_error_reports_its_cause(toolchain, settings, expected_message):
    with pytest.raises(StartError, match=expected_message):
        Server(**settings)


def test_start_error_reports_an_incompatible_olean(toolchain, tmp_path):
    olean_bytes = (toolchain.prefix / "lib/lean/Init.olean").read_bytes()
    (tmp_path / "Old.olean").write_bytes(olean_bytes[:5] + b"\1" + olean_bytes[6:])
    with pytest.raises(StartError, match=r"Old\.olean.*incompatible header"):
        Server(["Old"], lean_path=str(tmp_path))


def test_core_options_are_applied_and_unknown_options_are_rejected(toolchain):
    assert Server(core_options=["pp.all=true"]).expr_type("[1]") == "List.{0} Nat"
    with pytest.raises(ValueError, match="automatic"):
        Server(options={"automatic": True})


def test_threads_can_share_a_server(server, run_tactics):
    def get_target(n):
        return run_tactics(f"∀ x : Nat, x = {n}", "intro x").goals[0].target

    with ThreadPoolExecutor(8) as executor:
        assert list(executor.map(get_target, range(80))) == [f"x = {n}" for n in range(80)]


async def test_coroutines_and_blocking_calls_both_work_in_a_running_loop(toolchain):
    async with await Server.create(start=False) as server:
        assert server.proc is None
        await server.restart_async()
        states = await asyncio.gather(*(server.goal_start_async(f"{n} = {n}") for n in range(4)))
        assert server.goal_tactic(states[3], "rfl").is_solved
        assert to_sync(server.expr_type_async)("1") == "Nat"


def test_every_method_has_an_async_variant_with_the_same_signature():
    methods = {
        name: method for name, method in inspect.getmembers(Server, inspect.isfunction) if not name.startswith("_")
    }
    for name in {name.removesuffix("_async") for name in methods} - {"close", "is_automatic"}:
        assert inspect.iscoroutinefunction(methods[f"{name}_async"])
        assert methods[f"{name}_async"].__wrapped__ is methods[name]


def test_get_version_and_get_lean_path(awkward, tmp_path):
    assert get_version()[0].isdigit()
    assert bytes(awkward.workspace.search[0]) in get_lean_path(awkward.workspace.package)
    assert get_lean_path(tmp_path) is None

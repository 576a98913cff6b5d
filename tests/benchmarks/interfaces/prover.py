"""Times every method of `lean.prover.Server`, with one module of a built package imported. Fails if one is untimed."""

import argparse
import inspect
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from lean.prover import Server
from lean.prover.server import Site

ROUNDS = 3
SPEC = "def f : Nat → Nat := sorry\ntheorem property (n : Nat) : f n = n := sorry"
SOLUTION = "def f : Nat → Nat := id\ntheorem property (n : Nat) : f n = n := rfl"
UNTIMED_METHODS = {"close", "is_automatic"}


class TimedServer:
    """A proxy for `server` that records call durations in `times`, in milliseconds, keyed by method name."""

    def __init__(self, server):
        self.server, self.times = server, defaultdict(list)

    def __getattr__(self, name):
        def time_call(*arguments, **options):
            started = time.perf_counter()
            result = getattr(self.server, name)(*arguments, **options)
            self.times[name].append((time.perf_counter() - started) * 1000)
            return result

        return time_call


def time_goal_calls(server, theorem, temporary_directory):
    server.goal_hints(server.goal_start_theorem(theorem))
    initial_state = server.goal_start("∀ a : Nat, a ≤ a + 1 ∧ a ≤ a + 1")
    split_state = server.goal_tactic(initial_state, "intro a; constructor")
    server.goal_tactic_batch([(split_state, "omega")] * 10)
    partial_state, _ = server.goal_tactic_metered(split_state, "omega", 1000, Site(0, auto_resume=False))
    server.goal_resume(partial_state, split_state.goals)
    partial_state = server.goal_continue(partial_state, split_state)
    solved_state = server.goal_subsume(partial_state, partial_state.goals[0], split_state.goals[:1])[1]
    assert server.check_proof(solved_state) and server.proof_source(solved_state) and server.goal_root(solved_state)
    server.goal_save(solved_state, temporary_directory / "state")
    assert server.goal_load(temporary_directory / "state").is_solved
    server.gc()


def time_environment_calls(server, theorem, temporary_directory):
    assert server.expr_type(f"@{theorem}") and server.run("type", {"text": "0"})
    module = server.env_inspect(theorem, print_value=True, print_dependency=True)["module"]
    assert theorem in server.env_module_read(module)["constNames"]
    assert f"t{theorem}" in server.env_catalog()
    server.env_parse("intro x; apply a")
    server.env_add("added", [], "1 = 1", "rfl")
    server.load_definitions("def twice (n : Nat) := n + n")
    server.env_save(temporary_directory / "environment")
    server.env_load(temporary_directory / "environment")


def time_file_calls(server, file):
    assert not any(unit.messages for unit in server.check_compile(SOLUTION))
    assert server.load_sorry(SPEC) and server.check_track(SPEC, SOLUTION).succeeded
    assert server.refactor_search_target(SPEC)
    assert any(unit.invocations for unit in server.tactic_invocations(file))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    parser.add_argument("module", help="the module to import")
    parser.add_argument("theorem", help="a theorem visible from the module, defined in a file with tactic proofs")
    options = parser.parse_args()
    with (
        Server([options.module], options.package, timeout=600) as untimed_server,
        tempfile.TemporaryDirectory() as temporary_directory,
    ):
        server = TimedServer(untimed_server)
        defining_module = untimed_server.env_inspect(options.theorem)["module"]
        for _ in range(ROUNDS):
            server.restart()
            time_goal_calls(server, options.theorem, Path(temporary_directory))
            time_file_calls(server, f"{defining_module.replace('.', '/')}.lean")
            time_environment_calls(server, options.theorem, Path(temporary_directory))
            server.load_header(f"import {defining_module}")
    for name, times in sorted(server.times.items(), key=lambda item: -statistics.median(item[1])):
        print(f"{statistics.median(times):9.1f} ms  {name}")
    public_methods = {name for name, _ in inspect.getmembers(Server, inspect.isfunction) if not name.startswith("_")}
    assert {name.removesuffix("_async") for name in public_methods} - UNTIMED_METHODS == server.times.keys()


if __name__ == "__main__":
    main()

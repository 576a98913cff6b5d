"""Compares the Python API's steps per second with leanprover-community/repl, and measures memory growth.

    python -m tests.benchmarks.prover_speed REPL_EXECUTABLE BUILT_PACKAGE [--modules GLOB…] [--steps 100000]

Both implementations run the same tactics from existing states, and print the resulting goals. They alternate for
`ROUNDS` rounds, and the median is reported. The repl has no batch API, so its rate is the baseline for both `single`
and `batch`. It also kernel-checks each finished proof, which `Server` defers to `check_proof`, so the real goals are
measured again without the steps that close a proof.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lean.host import get_cpu_count
from lean.package.build import CompiledPackage
from lean.prover.server import GoalState, Server, TacticFailure
from tests.benchmarks.prover_proofs import TacticProof, find_tactic_proofs, open_compiled_package, read_module_source

OR_COMM_GOAL = "∀ (p q : Prop), p ∨ q → q ∨ p"
OR_COMM_STEPS = ["intro p q h", "cases h", "apply Or.inr", "assumption", "apply Or.inl", "assumption"]
ROUNDS = 5


class Repl:
    def __init__(self, executable: Path, compiled: CompiledPackage, stack: ExitStack) -> None:
        env = {**os.environ, **compiled.workspace.build_command([executable]).env}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = stack.enter_context(subprocess.Popen([executable], env=env, encoding="utf-8", **pipes))

    def send_request(self, **request: object) -> Any:
        self.process.stdin.write(json.dumps(request, ensure_ascii=False) + "\n\n")
        self.process.stdin.flush()
        lines = []
        while (line := self.process.stdout.readline()).strip():
            lines.append(line)
        return json.loads("".join(lines))


@dataclass(frozen=True)
class Step:
    tactic: str
    server_state: GoalState
    repl_state_id: int
    closes_proof: bool


Suite = list[tuple[Server, Repl, list[Step]]]


def run_common_steps(
    server: Server, repl: Repl, server_state: GoalState, repl_state_id: int, tactics: list[str]
) -> list[Step]:
    """Return the longest prefix of `tactics` that both `server` and `repl` run."""
    steps = []
    for text in tactics:
        # The repl parses one tactic, not a sequence.
        tactic = f"(\n{text})" if "\n" in text or ";" in text else text.lstrip()
        reply = repl.send_request(tactic=tactic, proofState=repl_state_id)
        if "proofState" not in reply or any(message["severity"] == "error" for message in reply.get("messages", ())):
            break
        try:
            next_state = server.goal_tactic(server_state, tactic)
        except TacticFailure:
            break
        steps.append(Step(tactic, server_state, repl_state_id, next_state.is_solved))
        server_state, repl_state_id = next_state, reply["proofState"]
    return steps


def collect_real_steps(server: Server, repl: Repl, compiled: CompiledPackage, proofs: list[TacticProof]) -> list[Step]:
    """Return the steps of `proofs`. `repl` starts each at a `sorry`, so the preceding source is sent first."""
    source, source_offset, env_argument, steps = read_module_source(compiled, proofs[0].module), 0, {}, []
    for tactic_proof in proofs:
        span = tactic_proof.span
        if len(span.group) == 1:
            env_argument = {
                "env": repl.send_request(cmd=source[source_offset : span.command_start].decode(), **env_argument)["env"]
            }
            reply = repl.send_request(
                cmd=source[span.command_start : span.body_start].decode() + "by sorry", **env_argument
            )
            source_offset, env_argument = span.command_stop, {"env": reply["env"]}
            for sorry in reply.get("sorries", ())[:1]:
                start = server.goal_start_theorem(span.name)
                steps += run_common_steps(server, repl, start, sorry["proofState"], tactic_proof.steps)
    return steps


def compare_speed(label: str, suite: Suite) -> None:
    strategies: dict[str, Callable[[Server, Repl, list[Step]], object]] = {
        "repl": lambda _, repl, steps: [
            repl.send_request(tactic=step.tactic, proofState=step.repl_state_id) for step in steps
        ],
        "single": lambda server, _, steps: [server.goal_tactic(step.server_state, step.tactic) for step in steps],
        "batch": lambda server, _, steps: server.goal_tactic_batch((step.server_state, step.tactic) for step in steps),
    }
    count = sum(len(steps) for _, _, steps in suite)
    pids = [os.getpid(), *(pid for server, repl, _ in suite for pid in (server.proc.pid, repl.process.pid))]
    rounds: dict[str, list[tuple[float, float]]] = {name: [] for name in strategies}
    for _ in range(ROUNDS):
        for name, run_steps in strategies.items():
            started, initial_cpu_seconds = time.perf_counter(), read_cpu_seconds(pids)
            for suite_entry in suite:
                run_steps(*suite_entry)
            rounds[name].append((time.perf_counter() - started, read_cpu_seconds(pids) - initial_cpu_seconds))
    medians = {
        name: [statistics.median(column) for column in zip(*samples, strict=True)] for name, samples in rounds.items()
    }
    print(f"{label}, {count} steps")
    for name, (wall_seconds, cpu_seconds) in medians.items():
        ratio = medians["repl"][0] / wall_seconds
        print(
            f"  {name:6} {count / wall_seconds:6.0f} steps/s  {ratio:.2f}x  "
            f"{1000 * cpu_seconds / count:.2f} ms of CPU per step",
            flush=True,
        )


def read_cpu_seconds(pids: list[int]) -> float:
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(times[11]) + int(times[12]) for times in fields) / os.sysconf("SC_CLK_TCK")


def read_resident_mb(pid: int) -> float:
    pages = Path(f"/proc/{pid}/statm").read_text().split()
    return (int(pages[1]) - int(pages[2])) * os.sysconf("SC_PAGE_SIZE") / (1 << 20)


def measure_memory(total_steps: int) -> None:
    with Server() as server:
        start, step_count, memory_samples = server.goal_start(OR_COMM_GOAL), 0, []
        for decile in range(1, 11):
            while step_count < total_steps * decile // 10:
                state = start
                for tactic in OR_COMM_STEPS:
                    state = server.goal_tactic(state, tactic)
                step_count += len(OR_COMM_STEPS)
            memory_samples.append(f"{read_resident_mb(server.proc.pid):.0f}+{read_resident_mb(os.getpid()):.0f}")
        print(f"MB in Lean+Python after each tenth of {step_count} steps: {' '.join(memory_samples)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repl", type=Path)
    parser.add_argument("package", type=Path)
    parser.add_argument("--modules", nargs="+", default=["Batteries.Data.List.Perm", "Batteries.Data.String.Lemmas"])
    parser.add_argument("--steps", type=int, default=100_000, help="the step count of the memory measurement")
    options = parser.parse_args()
    compiled, executable = open_compiled_package(options.package, options.modules), options.repl.resolve()
    print(f"{get_cpu_count()} cores")
    with ExitStack() as stack:
        server, repl = stack.enter_context(Server()), Repl(executable, compiled, stack)
        repl_state_id = repl.send_request(cmd=f"example : {OR_COMM_GOAL} := by sorry")["sorries"][0]["proofState"]
        compare_speed(
            "p ∨ q → q ∨ p",
            [
                (
                    server,
                    repl,
                    run_common_steps(server, repl, server.goal_start(OR_COMM_GOAL), repl_state_id, OR_COMM_STEPS) * 200,
                )
            ],
        )
        suite, proofs = [], find_tactic_proofs(compiled)
        for module in dict.fromkeys(tactic_proof.module for tactic_proof in proofs):
            server = stack.enter_context(Server.on_module(compiled.workspace, module, compiled.modules[module]))
            repl = Repl(executable, compiled, stack)
            suite.append(
                (
                    server,
                    repl,
                    collect_real_steps(server, repl, compiled, [proof for proof in proofs if proof.module == module]),
                )
            )
        compare_speed("real goals", suite)
        compare_speed(
            "real goals, unfinished",
            [(*pair, [step for step in steps if not step.closes_proof]) for *pair, steps in suite],
        )
    if options.steps:
        measure_memory(options.steps)


if __name__ == "__main__":
    main()

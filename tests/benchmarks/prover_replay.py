"""Replays a seeded sample of a built package's tactic proofs from their initial goals, and checks each.

    python -m tests.benchmarks.prover_replay BUILT_PACKAGE [--count 200] [--seed 0]

A recursive proof cannot be replayed, since its theorem is out of scope. Recursive proofs are counted separately,
and do not count toward `--count`.
"""

import argparse
import random
import re
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lean.host import get_cpu_count
from lean.package.build import CompiledPackage
from lean.prover.server import Server, ServerError, TacticFailure
from tests.benchmarks.prover_proofs import TacticProof, find_tactic_proofs, open_compiled_package


def replay_proof(server: Server, tactic_proof: TacticProof) -> tuple[str, str]:
    try:
        state = server.goal_start_theorem(tactic_proof.span.name)
        for step in tactic_proof.steps:
            state = server.goal_tactic(state, step)
        if not (check := server.check_proof(state)):
            return "failed", check.reason
        return ("accepted", "") if server.proof_source(state) else ("accepted, with no source", "")
    except (TacticFailure, ServerError) as error:
        name_pattern = re.escape(tactic_proof.span.name.rpartition(".")[2])
        recursive = re.search(rf"(Unknown (identifier|constant)|Invalid field) `(\S*\.)?{name_pattern}[`.]", str(error))
        return ("recursive", "") if recursive else ("failed", str(error))


def replay_module(compiled: CompiledPackage, proofs: list[TacticProof]) -> list[str]:
    module, outcomes = proofs[0].module, []
    with Server.on_module(compiled.workspace, module, compiled.modules[module], timeout=300) as server:
        for tactic_proof in proofs:
            outcome, detail = replay_proof(server, tactic_proof)
            outcomes.append(outcome)
            if outcome != "accepted":
                print(f"{outcome}: {module} {tactic_proof.span.name} {detail[:600]}", file=sys.stderr)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    parser.add_argument("--modules", nargs="+", default=["*"], metavar="GLOB")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    compiled = open_compiled_package(options.package, options.modules)
    proofs = find_tactic_proofs(compiled)
    print(f"{len(proofs)} tactic proofs")
    random.Random(options.seed).shuffle(proofs)
    started, counts, sampled_count = time.monotonic(), Counter[str](), 0
    while batch := proofs[sampled_count : options.count + counts["recursive"]]:
        sampled_count += len(batch)
        proofs_by_module = defaultdict(list)
        for tactic_proof in batch:
            proofs_by_module[tactic_proof.module].append(tactic_proof)
        with ThreadPoolExecutor(get_cpu_count()) as pool:
            for outcomes in pool.map(
                lambda module_proofs: replay_module(compiled, module_proofs), proofs_by_module.values()
            ):
                counts.update(outcomes)
    step_count = sum(len(tactic_proof.steps) for tactic_proof in proofs[:sampled_count])
    print(f"{dict(counts)}; {step_count} steps; {time.monotonic() - started:.0f} s")
    sys.exit(bool(counts["failed"]))


if __name__ == "__main__":
    main()

"""Runs `PortfolioAgent` on theorems, each in the environment at its position in its file."""

import json
from collections import defaultdict
from collections.abc import Sequence

from django.conf import settings

from lean.analysis.graph import Node
from lean.analysis.outline import get_cache_filename
from lean.context import ExecutionContext
from lean.cut.plan import Planner
from lean.errors import InfrastructureError
from lean.host import write_atomic
from lean.prover.message import ServerError
from lean.prover.portfolio import PortfolioAgent
from lean.prover.server import Server
from runs.mining.term_cache import run_in_parallel
from runs.models import Build


def find_trivial_proofs(
    build: Build, planner: Planner, nodes: Sequence[Node], context: ExecutionContext
) -> dict[Node, str]:
    """Return the agent's proof of each of `nodes` that it proves. Results are cached on disk by module."""
    compiled, agent = planner.outlines.compiled, PortfolioAgent(settings.SCREEN_SECONDS)
    nodes_by_module, trivial_proofs = defaultdict(list), {}
    for node in nodes:
        nodes_by_module[node.module].append(node)

    def screen_module(module: str) -> None:
        cache_path = build.work_directory / f"trivial-{settings.SCREEN_SECONDS:g}" / get_cache_filename(module)
        proofs: dict[str, str | None] = json.loads(cache_path.read_bytes()) if cache_path.is_file() else {}
        if names := [node.full_name for node in nodes_by_module[module] if node.full_name not in proofs]:
            try:
                with Server.on_module(compiled.workspace, module, compiled.modules[module]) as server:
                    for name in names:
                        context.raise_if_cancelled()
                        proofs[name] = agent.prove(server, server.goal_start_theorem(name))
            except ServerError as error:
                raise InfrastructureError(
                    f"The prover failed in {module}: {error}. --no-screen mines without it."
                ) from error
            write_atomic(cache_path, json.dumps(proofs).encode())
        trivial_proofs.update({node: proof for node in nodes_by_module[module] if (proof := proofs[node.full_name])})

    run_in_parallel(
        screen_module,
        sorted(nodes_by_module, key=lambda module: -len(nodes_by_module[module])),
        "Trying automation",
        context,
    )
    return trivial_proofs

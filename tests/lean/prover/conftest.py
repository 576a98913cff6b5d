import pytest

from lean.prover import Server


@pytest.fixture(scope="session")
def server(toolchain):
    """Shared by the session, so tests must not change its environment."""
    with Server(options={"printDependentMVars": True}) as instance:
        yield instance


@pytest.fixture
def new_server(toolchain):
    with Server() as instance:
        yield instance


@pytest.fixture
def run_tactics(server):
    """Return a function that runs `tactics` in order, starting from a statement or a state."""

    def run_tactics(start, *tactics):
        state = server.goal_start(start) if isinstance(start, str) else start
        for tactic in tactics:
            state = server.goal_tactic(state, tactic)
        return state

    return run_tactics

"""Wall time spent suspended does not count toward the time limit of an answer or a tactic."""

import itertools
import os
import signal
from contextlib import closing
from types import SimpleNamespace

import pytest

from grading.core.module_grader import ModuleGrader
from lean.context import ExecutionContext
from lean.errors import InfrastructureError
from lean.process import worker
from lean.prover.message import ServerStalled
from lean.prover.portfolio import PortfolioAgent
from lean.prover.server import Server

ANSWERS = {"tri_ten": "by decide"}


@pytest.fixture
def suspended_grader(uncut):
    problem = uncut("tri_ten")
    with closing(ModuleGrader(problem.workspace, problem.slots[0].module, problem.slots[0].file)) as grader:
        assert not grader.elaborate_answers(ANSWERS).reason
        os.kill(grader.get_worker("elaborator").pid, signal.SIGSTOP)
        yield grader


def test_suspended_process_is_a_grader_error(suspended_grader):
    limits, suspended_grader.limits = suspended_grader.limits, worker.Limits(cpu_seconds=0.05)
    with pytest.raises(InfrastructureError, match="of CPU time"):
        suspended_grader.elaborate_answers(ANSWERS)
    suspended_grader.limits = limits
    assert not suspended_grader.elaborate_answers(ANSWERS).reason


def test_resumed_answer_gets_its_verdict_even_if_the_clock_jumped(suspended_grader, monkeypatch):
    pid, poll_count, clock = (
        suspended_grader.get_worker("elaborator").pid,
        itertools.count(),
        itertools.count(step=86400),
    )
    monkeypatch.setattr(worker, "time", SimpleNamespace(monotonic=lambda: next(clock)))

    def resume_after_three_polls():
        if next(poll_count) == 3:
            os.kill(pid, signal.SIGCONT)
        return False

    suspended_grader.context = ExecutionContext(is_cancelled=resume_after_three_polls)
    assert not suspended_grader.elaborate_answers(ANSWERS).reason


def test_screening_does_not_count_a_stall_as_a_failed_tactic(uncut, monkeypatch):
    problem = uncut("tri_ten")
    with Server.on_module(problem.workspace, problem.slots[0].module, problem.slots[0].file) as server:
        state, agent, original_send = server.goal_start_theorem("tri_ten"), PortfolioAgent(), worker.Worker.send

        def suspend_and_send(self, request):
            if "'rfl'" in repr(request):
                os.kill(self.pid, signal.SIGSTOP)
                monkeypatch.setattr(worker, "MAX_POLL_INTERVAL_SECONDS", 60)
                clock = itertools.count(step=60)
                monkeypatch.setattr(worker, "time", SimpleNamespace(monotonic=lambda: next(clock)))
            original_send(self, request)

        monkeypatch.setattr(worker.Worker, "send", suspend_and_send)
        with pytest.raises(ServerStalled):
            agent.prove(server, state)

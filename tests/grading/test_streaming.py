"""`grade --batch -` with a client that waits for each verdict, and the `Pool.map` beneath it."""

import itertools
import json
import select
import signal
import subprocess
import sys
import threading
import time

import pytest

from grading.core.pool import Pool
from tests.grading.conftest import AWKWARD
from tests.support.cli import ROOT

TIMEOUT_SECONDS = 300


@pytest.fixture
def process(cli, request):
    argv = [sys.executable, ROOT / "manage.py", "grade", cli.forge_task(AWKWARD, "tri_ten"), "--batch", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*argv, "--solver", request.node.name], env=cli.env, text=True, **pipes) as process:
        yield process
        process.kill()


def send_answer(process, answer):
    print(json.dumps({"answers": {"tri_ten.lean": answer}}), file=process.stdin, flush=True)


def request_reward(process, answer):
    send_answer(process, answer)
    assert select.select([process.stdout], [], [], TIMEOUT_SECONDS)[0]
    return json.loads(process.stdout.readline())["reward"]


def test_verdicts_are_printed_and_recorded_while_input_is_open(cli, process, request):
    assert [request_reward(process, answer) for answer in ("by decide", "rfl")] == [1, 0]
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while cli.evaluate_query(f"Grading.objects.filter(solver={request.node.name!r}).count()") != 2:
        assert time.monotonic() < deadline
    process.stdin.close()
    assert process.wait(TIMEOUT_SECONDS) == 0


def test_interrupt_ends_a_batch_that_waits_for_input(cli, process, request):
    assert request_reward(process, "by decide") == 1
    process.send_signal(signal.SIGINT)
    assert process.wait(TIMEOUT_SECONDS) == 130
    assert process.stderr.read().endswith("error: Interrupted.\n")
    assert cli.evaluate_query(f"Grading.objects.filter(solver={request.node.name!r}).count()") == 1


def test_closed_stdout_ends_a_batch(process):
    process.stdout.close()
    send_answer(process, "by decide")
    assert process.wait(TIMEOUT_SECONDS) == 2
    assert process.stderr.read().endswith("Broken pipe\n")


def test_map_bounds_read_ahead_and_releases_its_input():
    items_read, limit_reached, released = [], threading.Event(), threading.Event()

    def generate_items():
        try:
            for item in itertools.count():
                items_read.append(item)
                if item == 256:
                    limit_reached.set()
                yield item
        finally:
            released.set()

    results = Pool(1).map(str, generate_items())
    assert next(results) == "0" and limit_reached.wait(TIMEOUT_SECONDS)
    results.close()
    del results
    assert released.wait(TIMEOUT_SECONDS)
    assert len(items_read) <= 258


def test_map_raises_an_input_error_after_the_earlier_results():
    results = Pool(2).map(str, (1 // divisor for divisor in (1, 1, 0)))
    assert [next(results), next(results)] == ["1", "1"]
    with pytest.raises(ZeroDivisionError):
        next(results)

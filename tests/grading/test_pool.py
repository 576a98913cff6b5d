import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from grading.core.answers import MAX_ANSWER_BYTES
from grading.core.pool import GraderBusyError, Pool
from lean.context import ExecutionContext
from lean.errors import CancelledError, InfrastructureError
from lean.process import sandbox

VALID_ANSWERS = {"tri_ten.lean": "by decide"}
LOOPING_ANSWER = "set_option maxHeartbeats 0 in by repeat (first | skip)"
MEMORY_EXHAUSTING_ANSWER = "by have : (List.range 900000000).reverse.length = 0 := (by decide +kernel); decide"
STACK_OVERFLOW_ANSWER = "set_option maxRecDepth 900000000 in " + "(" * 400_000 + "rfl" + ")" * 400_000


def get_reason(pool, problem, answer):
    return pool.grade_answers(problem, {"tri_ten.lean": answer}).slots[0].reason.value


@pytest.mark.parametrize(
    ("setting", "value", "answer", "expected"),
    [
        ("THEOREMSMITH_ANSWER_SECONDS", "1", LOOPING_ANSWER, "time_limit"),
        ("THEOREMSMITH_ANSWER_SECONDS", "100", "set_option maxHeartbeats 200 in by repeat skip", "time_limit"),
        ("THEOREMSMITH_ANSWER_MEMORY_MB", "60", MEMORY_EXHAUSTING_ANSWER, "memory_limit"),
        ("THEOREMSMITH_ANSWER_SECONDS", "100", STACK_OVERFLOW_ANSWER, "crashed"),
    ],
    ids=["loop", "heartbeats", "memory", "stack"],
)
def test_answer_over_a_limit_is_rejected_and_the_next_is_graded(uncut, monkeypatch, setting, value, answer, expected):
    problem = uncut("tri_ten")
    monkeypatch.setenv(setting, value)
    with Pool(1) as pool:
        assert get_reason(pool, problem, answer) == expected
        assert pool.grade_answers(problem, VALID_ANSWERS).reward == 1


def test_oversized_answer_is_rejected(pool, uncut):
    assert get_reason(pool, uncut("tri_ten"), "by decide" + " " * MAX_ANSWER_BYTES) == "unreadable_answer"


def test_declarations_do_not_leak_between_answers(pool, uncut):
    problem = uncut("tri_ten")
    assert get_reason(pool, problem, "kept\nwhere @[simp] kept : tri 10 + 1 ≠ 0 ∧ tri 10 = 55 := by decide") == "proved"
    assert get_reason(pool, problem, "tri_ten.kept") == "lean_error"


def test_concurrent_requests_get_their_own_verdicts(pool, uncut):
    problem, answers = uncut("tri_ten"), ["by decide", "rfl", "by sorry"] * 30
    with ThreadPoolExecutor(6) as executor:
        reasons = list(executor.map(lambda answer: get_reason(pool, problem, answer), answers))
    assert reasons == ["proved", "lean_error", "sorry"] * 30


def test_map_by_module_assigns_each_module_to_one_thread(uncut):
    problem = uncut("tri_ten")
    other_problem = replace(problem, slots=(replace(problem.slots[0], module="Other"),))
    barrier = threading.Barrier(2, timeout=60)

    def get_thread_id(index):
        barrier.wait()  # returns only while two threads run concurrently
        return threading.get_ident()

    with Pool(2) as pool:
        thread_ids = dict(pool.map_by_module(get_thread_id, [problem] * 4 + [other_problem] * 4))
        assert [len({thread_ids[index] for index in half}) for half in (range(4), range(4, 8))] == [1, 1]
        assert len(dict(pool.map_by_module(get_thread_id, [problem] * 8))) == 8


def test_map_by_module_processes_each_problem_once(uncut):
    problem, rng = uncut("tri_ten"), random.Random(0)
    problem_choices = [None, *(replace(problem, slots=(replace(problem.slots[0], module=name),)) for name in "ABC")]
    for count in (0, 1, 2, 49, 50, 51, 400):
        with Pool(rng.randint(1, 8)) as pool:
            assert sorted(pool.map_by_module(str, rng.choices(problem_choices, k=count))) == [
                (n, str(n)) for n in range(count)
            ]


def test_full_pool_raises_busy_until_an_answer_is_cancelled(uncut):
    problem, running, stop = uncut("tri_ten"), threading.Event(), threading.Event()
    context = ExecutionContext(is_cancelled=lambda: running.set() or stop.is_set())
    with Pool(1) as pool, ThreadPoolExecutor(1) as executor:
        future = executor.submit(pool.grade_answers, problem, {"tri_ten.lean": LOOPING_ANSWER}, context)
        assert running.wait(300)
        with pytest.raises(GraderBusyError):
            pool.grade_answers(problem, VALID_ANSWERS, wait=0.01)
        stop.set()
        assert isinstance(future.exception(), CancelledError)
        assert pool.grade_answers(problem, VALID_ANSWERS).reward == 1


def test_idle_processes_are_evicted_over_the_memory_limit(uncut):
    with Pool(1, memory_mb=1) as pool:
        assert pool.grade_answers(uncut("tri_ten"), VALID_ANSWERS).reward == 1
        [entry] = pool._idle_entries
        worker = entry.grader.get_worker("checker")
        assert pool.grade_answers(uncut("aligned"), {"aligned.lean": "And.symm"}).reward == 1
        assert not worker.is_alive


def test_missing_sandbox_is_an_error_unless_isolation_is_none(uncut, monkeypatch):
    problem = uncut("tri_ten")
    monkeypatch.setattr(sandbox, "_get_cached_landlock_version", lambda: 0)
    with Pool(1) as pool:
        with pytest.raises(InfrastructureError, match="THEOREMSMITH_ISOLATION=none"):
            pool.grade_answers(problem, VALID_ANSWERS)
        monkeypatch.setenv("THEOREMSMITH_ISOLATION", "none")
        verdict = pool.grade_answers(problem, VALID_ANSWERS)
    assert (verdict.reward, verdict.isolation) == (1, "none")

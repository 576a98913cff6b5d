import random
import re

from grading.core.answers import read_answers
from grading.core.verdict import Reason, SlotReport, Verdict, combine_slot_reports
from lean.toolchain.programs import get_source_path as get_lean_source_path
from tests.support.cases import get_case_source, parametrize_cases
from tests.support.cli import read_slots

PYTHON_ONLY_REASONS = {
    Reason.PROVED,
    Reason.MISSING_ANSWER,
    Reason.UNREADABLE_ANSWER,
    Reason.STATEMENT_EDITED,
    Reason.REMOVED_LEMMA,
    Reason.MEMORY_LIMIT,
    Reason.CRASHED,
    Reason.CIRCULAR,
    Reason.NEEDS_SLOT,
}


def test_lean_and_python_reason_enums_agree():
    source = get_lean_source_path("Common.Reason").read_text()
    lean_codes = dict(re.findall(r'\| \.(\w+) => "(\w+)"', source))
    assert set(map(Reason, lean_codes.values())) == set(Reason) - PYTHON_ONLY_REASONS
    assert [name.lower() for name in lean_codes] == [code.replace("_", "") for code in lean_codes.values()]


def apply_case_changes(task, case, marker):
    files = {slot["name"]: task / "answers" / slot["answer_file"] for slot in read_slots(task)}
    for name, text in case.get("answers", {}).items():
        files[name].write_bytes(text.replace("{marker}", str(marker)).encode())
    for name in case.get("unlink", []) + case.get("symlink", []):
        files[name].unlink()
    for name in case.get("symlink", []):
        files[name].symlink_to(f"../solution/{files[name].name}")
    for file, old, new in case.get("edits", []):
        path = task / "environment" / file
        path.write_text(path.read_text().replace(old, new, 1) if old else new)


@parametrize_cases("verdict")
def test_shipped_and_warm_graders_return_the_expected_reason(cli, pool, uncut, case):
    task, problem = cli.forge_solved_task(get_case_source(case), *case["goals"]), uncut(*case["goals"])
    apply_case_changes(task, case, marker := task.parent / "marker")
    process, shipped_report = cli.run_shipped_grader(task)
    warm_report = pool.grade_answers(
        problem, read_answers(task / "answers", problem.slots, task / "environment")
    ).to_json()

    reward = int(case["reason"] == "proved")
    reasons = [slot["reason"] for slot in shipped_report["slots"]]
    assert set(reasons) - {"proved", "needs_slot"} == {case["reason"]} - {"proved"}, process.stdout
    assert (process.returncode, process.stdout.splitlines()[-1]) == (1 - reward, f"REWARD={reward}")
    assert (task.parent / "logs/reward.txt").read_text() == f"{reward}\n"
    assert (warm_report["reward"], [slot["reason"] for slot in warm_report["slots"]]) == (reward, reasons)
    assert not marker.exists()


def test_message_positions_are_relative_to_the_answer_file(pool, uncut):
    answer = "\ufeff-- 𝔸 comment\r\nby\r\n  constructor\r\n  · decide\r\n  · exact /- 𝔸 -/ nonsense\r\n"
    [slot] = pool.grade_answers(uncut("tri_ten"), {"tri_ten.lean": answer}).slots
    [message] = slot.messages
    assert (message.line, message.column, message.end_line, message.end_column) == (5, 18, 5, 26)
    assert "nonsense" in message.text


def test_slot_that_uses_an_unproved_slot_is_rejected(cli, pool, uncut):
    problem = uncut("le_twice_next")
    answers = read_answers(cli.forge_task(get_case_source({}), "le_twice_next") / "solution", problem.slots)
    assert pool.grade_answers(problem, answers).slots[0].axioms == ("Quot.sound", "propext")
    base_aux = next(slot for slot in problem.slots if (slot.name, slot.module) == ("aux", "Awkward.Base"))
    verdict = pool.grade_answers(problem, {**answers, base_aux.answer_file: "by omega"})
    assert [slot.reason.value for slot in verdict.slots] == ["needs_slot", "lean_error", "needs_slot", "proved"]
    assert (verdict.reward, verdict.share) == (0, 0.25)


def test_combining_reports_keeps_exactly_the_well_founded_slots():
    rng = random.Random(2)
    for _ in range(500):
        names = "abcdef"[: rng.randint(1, 6)]
        reasons = {name: rng.choice([Reason.PROVED] * 5 + [Reason.SORRY]) for name in names}
        uses = {name: tuple(other for other in names if rng.random() < 0.2) for name in names}
        expected_proved = set()
        for _ in names:
            expected_proved |= {
                name for name in names if reasons[name] is Reason.PROVED and expected_proved >= set(uses[name])
            }
        slots = combine_slot_reports([SlotReport(name, name, reasons[name], uses=uses[name]) for name in names])
        assert {slot.name for slot in slots if slot.proved} == expected_proved
        assert Verdict(slots, "", "", 0).reward == (len(expected_proved) == len(names))

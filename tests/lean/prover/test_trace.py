import json
import shutil
from dataclasses import replace

import pytest
from django.core.management import call_command

from lean.errors import InputError
from lean.prover.trace import trace_modules
from tests.conftest import PACKAGES


@pytest.mark.django_db
def test_trace_writes_steps_and_skips_a_module_that_fails_to_build(toolchain, tmp_path, capsys):
    source = shutil.copytree(PACKAGES / "nested", tmp_path / "source")
    (source / "proofs/src/Strict/Laws.lean").write_text("module\ntheorem broken : False := by trivial\n")
    call_command("trace", str(source), "--out", str(tmp_path / "steps.jsonl"), "--json")
    steps = [json.loads(line) for line in (tmp_path / "steps.jsonl").read_text().splitlines()]
    result = json.loads(capsys.readouterr().out)
    assert (result["steps"], result["modules"]) == (len(steps), 1)
    assert "Laws.lean" in result["build_error"]
    step = next(step for step in steps if step["tactic"] == "simp [pushAll, ih]")
    assert (step["file"], step["declaration"], step["after"]) == ("proofs/src/Strict/Stack.lean", "pushAll_eq", "")
    assert step["before"].endswith("⊢ pushAll (x :: xs) s = (x :: xs).reverse ++ s")
    assert (step["pos"], "List.reverse_cons" in step["used_constants"]) == ({"line": 10, "column": 20}, True)


@pytest.mark.django_db
def test_trace_prints_the_steps_of_the_selected_module(toolchain, capsys):
    call_command("trace", str(PACKAGES / "nested"), "--module", "Strict.Laws")
    (line,) = capsys.readouterr().out.splitlines()
    assert json.loads(line)["tactic"] == "rw [pushAll_length, Nat.two_mul]"
    with pytest.raises(InputError, match="No module"):
        call_command("trace", str(PACKAGES / "nested"), "--module", "Other")


def test_trace_reports_an_unreadable_module_and_continues(awkward):
    compiled = replace(awkward, modules={**awkward.modules, "Awkward.Base": "Awkward/Gone.lean"})
    failed_trace, complete_trace = trace_modules(compiled, ["Awkward.Base", "Awkward.Scopes"], timeout=60)
    assert "Gone.lean" in failed_trace.error
    assert (len(complete_trace.steps), complete_trace.error) == (3, "")

import json
from contextlib import closing

import pytest
from django.core.management import call_command

from lean.context import NULL_CONTEXT
from lean.errors import InputError
from runs.extension.check import ExtensionChecker, ExtensionRejectedError
from runs.extension.start import get_or_create_extension
from runs.jobs.executor import run_to_completion
from runs.jobs.queue import enqueue_job
from runs.llm.client import ModelError
from runs.models import Task
from runs.task_files.files import build_solver_files, build_task_files, write_files
from tests.conftest import build_copy
from tests.runs.llm.conftest import TINY_SOURCE
from tests.runs.llm.endpoint import MODEL, create_failure, create_reply
from tests.runs.llm.test_forge import cut_theorems
from tests.runs.llm.test_scan import drain_queue
from tests.support.cli import write_package

FIRST_THEOREM = (
    "/-- Doubles are even. -/\ntheorem even (n : Nat) : Tiny.double n % 2 = 0 := by\n  rw [Tiny.double_eq]; omega\n"
)
SECOND_THEOREM = "theorem odd (n : Nat) : (Tiny.double n + 1) % 2 = 1 := by\n  have := even n; omega\n"
VALID_EXTENSION = f"{FIRST_THEOREM}\n{SECOND_THEOREM}"
LIBRARY_SOURCE = """
axiom cheat : False
theorem unfinished : False := sorry
theorem corollary (n : Nat) : Tiny.double n = n * 2 := by rw [Tiny.double_eq, Nat.mul_comm]
"""


def build_extension_with_first_proof(proof):
    return f"theorem even (n : Nat) : Tiny.double n % 2 = 0 := {proof}\n{SECOND_THEOREM}"


def create_code_reply(code):
    return create_reply(f"Here they are.\n```lean\n{code}```\n")


@pytest.fixture(scope="module")
def checker(toolchain, tmp_path_factory):
    directory = tmp_path_factory.mktemp("extension")
    compiled_package = build_copy(
        toolchain, write_package(directory / "source", TINY_SOURCE + LIBRARY_SOURCE), directory / "repo"
    )
    with closing(
        ExtensionChecker(compiled_package, "Tiny", ["Tiny.double_eq", "Tiny.double_le_iff"], NULL_CONTEXT)
    ) as extension_checker:
        yield extension_checker


def test_two_theorems_with_the_required_dependencies_are_accepted(checker):
    result = checker.check_extension(VALID_EXTENSION)
    assert (result.first, result.second, result.goals) == ("even", "odd", ["Tiny.double_eq"])
    assert "propext" in result.axioms


def test_goal_used_implicitly_by_simp_counts_as_a_dependency(checker):
    first_theorem = "theorem step (n : Nat) : Tiny.double n ≤ Tiny.double (n + 1) := by simp\n"
    second_theorem = "theorem one : Tiny.double 0 ≤ Tiny.double 1 := step 0\n"
    assert checker.check_extension(first_theorem + second_theorem).goals == ["Tiny.double_le_iff"]


INVALID_EXTENSIONS = {
    "one theorem": (FIRST_THEOREM, "exactly two theorems, not 1"),
    "three theorems": (VALID_EXTENSION + "theorem third : True := trivial", "not 3"),
    "prose": ("I cannot do that.", "line 1: .*expected command"),
    "an axiom": ("axiom bad : False\n" + VALID_EXTENSION, "line 1: Only `theorem` commands"),
    "an #eval command": (VALID_EXTENSION + "#eval 1", "line 7: Only `theorem` commands"),
    "an early exit": (VALID_EXTENSION + "#exit\ntheorem third : False := sorry", "Only `theorem` commands"),
    "an attribute": (f"{FIRST_THEOREM}@[simp] {SECOND_THEOREM}", "no attribute"),
    "an option": (f"set_option debug.skipKernelTC true in\n{VALID_EXTENSION}", "Only `theorem` commands"),
    "sorry": (build_extension_with_first_proof("by have := Tiny.double_eq; sorry"), "leaves the proof unfinished"),
    "explicit sorryAx": (build_extension_with_first_proof("sorryAx _ false"), "axiom sorryAx"),
    "the library's sorry": (build_extension_with_first_proof("unfinished.elim"), "axiom sorryAx"),
    "the library's axiom": (build_extension_with_first_proof("cheat.elim"), "axiom cheat"),
    "native evaluation": (FIRST_THEOREM + "theorem odd : 1 < 2 := by native_decide", "trusts compiled code"),
    # Syntax validation precedes elaboration: otherwise the type error in `a` on line 1 would be reported.
    "by_elab in a statement": (
        "theorem a : False := trivial\ntheorem b : (by_elab pure (.const `True [])) := trivial",
        "line 2: .*(by_elab|expected)",
    ),
    "include_str in a statement": (
        FIRST_THEOREM + 'theorem b : (include_str "Tiny.lean") ≠ "" := by decide',
        "may not run programs",
    ),
    "a wrong proof": (build_extension_with_first_proof("by rfl"), "line 1: .*rfl"),
    "an unknown identifier": ("theorem a : doubel = doubel := rfl\n" + FIRST_THEOREM, "Unknown identifier"),
    "a duplicate declaration": (VALID_EXTENSION.replace("theorem even", "theorem corollary"), "already been declared"),
    "a goal only in a comment": (
        build_extension_with_first_proof("by unfold Tiny.double; omega -- Tiny.double_eq"),
        "must use one of",
    ),
    "only a transitive dependency on a goal": (
        build_extension_with_first_proof("by rw [corollary]; omega"),
        "must use one of",
    ),
    "second theorem independent of the first": (
        FIRST_THEOREM + SECOND_THEOREM.replace("have := even n", "rw [Tiny.double_eq]"),
        "odd must use even",
    ),
    "a restated goal": (
        "theorem even (k : Nat) : Tiny.double k = 2 * k := Tiny.double_eq k\n" + SECOND_THEOREM,
        "even only restates Tiny.double_eq",
    ),
}


@pytest.mark.parametrize(("code", "expected_error"), INVALID_EXTENSIONS.values(), ids=INVALID_EXTENSIONS)
def test_an_invalid_extension_is_rejected(checker, code, expected_error):
    with pytest.raises(ExtensionRejectedError, match=expected_error):
        checker.check_extension(code)


def test_checker_is_reusable_after_a_proof_times_out(checker, monkeypatch):
    monkeypatch.setenv("THEOREMSMITH_ANSWER_SECONDS", "1")
    with pytest.raises(ExtensionRejectedError, match="needed more than 1 s"):
        checker.check_extension(
            FIRST_THEOREM + "theorem b : ∀ a b c d e : Fin 99, a.1 + b + c + d + e < 999 := by decide +kernel"
        )
    monkeypatch.delenv("THEOREMSMITH_ANSWER_SECONDS")
    assert checker.check_extension(VALID_EXTENSION).second == "odd"


def test_a_package_in_the_module_system_can_be_extended(nested):
    code = (
        "theorem a : (pushAll [1] [1]).length = 2 := pushAll_twice [1]\n"
        "theorem b : 2 = (pushAll [1] [1]).length := a.symm\n"
    )
    with closing(ExtensionChecker(nested, "Strict.Laws", ["pushAll_twice"], NULL_CONTEXT)) as extension_checker:
        assert extension_checker.check_extension(code).goals == ["pushAll_twice"]


@pytest.mark.django_db(transaction=True)
def test_only_verified_extensions_are_stored_and_solver_files_exclude_them(endpoint, tiny_package, tmp_path, capsys):
    endpoint.enqueue_responses(create_failure(402), create_failure(402))
    (_, task), (_, private_task) = (
        cut_theorems(tiny_package, "Tiny.double_eq"),
        cut_theorems(tiny_package, "Tiny.le_double"),
    )
    with pytest.raises(InputError, match="not verified"):
        run_to_completion(get_or_create_extension(task))
    Task.objects.update(verified=True)
    with pytest.raises(InputError, match="is private"):
        run_to_completion(get_or_create_extension(private_task))
    files_before = build_task_files(task)
    write_files(build_task_files(task), tmp_path / "task")

    endpoint.enqueue_responses(
        create_code_reply(build_extension_with_first_proof("by rfl")), create_code_reply(VALID_EXTENSION)
    )
    call_command("extend", str(tmp_path / "task"), "--json")
    result = json.loads(capsys.readouterr().out)
    assert result["text"] == f"import Tiny\n\nset_option autoImplicit false\n\n{VALID_EXTENSION}"
    assert result["summary"].startswith(f"{MODEL} wrote two theorems. The proof of `even` uses `Tiny.double_eq`")
    assert (tmp_path / "task/extension/Extension.lean").read_text() == result["text"]
    assert "Tiny.double_eq (n : Nat) : Tiny.double n = 2 * n" in endpoint.requests_received
    assert "line 1: " in endpoint.requests[-1]["messages"][-1]["content"]
    assert "hush" not in endpoint.requests_received

    endpoint.enqueue_responses(
        create_code_reply(FIRST_THEOREM), create_code_reply(FIRST_THEOREM), create_code_reply(VALID_EXTENSION)
    )
    retry_job = enqueue_job(get_or_create_extension(task))
    assert enqueue_job(get_or_create_extension(task)) == retry_job
    drain_queue()
    retry_job.refresh_from_db()
    assert (retry_job.state, retry_job.text) == ("failed", "")
    assert "exactly two theorems" in retry_job.error

    files_after = build_task_files(task)
    assert files_after.pop("extension/Extension.lean").read().decode() == result["text"]
    assert result["summary"] in files_after.pop("extension/README.md").read().decode()
    assert files_after == files_before
    assert not any(
        name.startswith("extension") for name in (*build_solver_files(task), *build_task_files(task, solution=False))
    )


def test_extension_without_an_api_key_raises_model_error():
    with pytest.raises(ModelError, match="set THEOREMSMITH_API_KEY"):
        enqueue_job(get_or_create_extension(Task()))

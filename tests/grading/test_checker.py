"""The checker, given terms that a compromised elaborator could produce."""

import random
from contextlib import closing
from dataclasses import replace

import pytest

from grading.core.module_grader import ModuleGrader, Problem, Terms
from grading.core.verdict import Reason
from tests.conftest import build_copy
from tests.support.cli import write_package

SOURCE = """\
axiom trust : ∀ p : Prop, p
structure Tainted where
  value : Nat
  proof : value = (⟨0, trust _⟩ : Fin 1).val
theorem early (n : Nat) : n ≤ n + 1 := by omega
theorem Donor.lemma (n : Nat) : n ≤ n + 1 := Nat.le_succ n
theorem goal (n : Nat) : n ≤ n + 1 := by omega
theorem late (n : Nat) : n ≤ n + 1 := by omega
theorem hard (n : Nat) : n ≤ n * n := Nat.le_mul_self n
"""


@pytest.fixture(scope="module")
def grader(toolchain, tmp_path_factory):
    directory = tmp_path_factory.mktemp("checker")
    compiled = build_copy(toolchain, write_package(directory / "source", SOURCE), directory / "repo")
    with closing(ModuleGrader(compiled.workspace, "Tiny", "Tiny.lean")) as grader:
        yield grader


def elaborate_terms(grader, answer, **replacements):
    terms = grader.elaborate_answers({"goal": answer}).terms
    return Terms(tuple(replacements.get(text, text) for text in terms.strings), terms.code)


def check_terms(grader, terms, theorem="goal"):
    return grader.check_terms(terms, [theorem], [Problem(grader.workspace, ())])


def test_valid_terms_are_accepted(grader):
    assert check_terms(grader, elaborate_terms(grader, "early n")).kernel_accepted


def test_proof_of_another_statement_is_rejected_by_the_kernel(grader):
    result = check_terms(grader, elaborate_terms(grader, "Nat.le_succ n", goal="hard"), "hard")
    assert (result.reason, result.kernel_accepted) == (Reason.KERNEL_REJECTED, False)
    assert "type mismatch" in result.detail


@pytest.mark.parametrize("referenced_name", ["goal", "late", "nowhere"])
def test_own_later_and_unknown_names_are_out_of_scope(grader, referenced_name):
    assert (
        f"`{referenced_name}`, which is not in scope"
        in check_terms(grader, elaborate_terms(grader, "early n", early=referenced_name)).detail
    )


def test_auxiliary_lemma_of_the_original_proof_is_out_of_scope(grader):
    terms = elaborate_terms(grader, "Donor.lemma n", Donor="goal", lemma="_proof_1_1")
    assert "`goal._proof_1_1`, which is not in scope" in check_terms(grader, terms).detail


def test_axiom_in_a_projected_structure_is_reported(grader):
    result = check_terms(grader, elaborate_terms(grader, "(fun _ => Nat.le_succ n) (fun t : Tainted => t.1)"))
    assert (result.dependencies[0][0].axioms, result.kernel_accepted) == (("trust",), False)


def test_corrupt_terms_are_rejected_and_do_not_crash_the_checker(grader):
    valid_terms, rng = elaborate_terms(grader, "by omega", goal="hard"), random.Random(3)
    pid = grader.get_worker("checker").pid
    for _ in range(400):
        code = list(valid_terms.code)
        for _ in range(rng.randint(1, 3)):
            code[rng.randrange(len(code))] = chr(rng.randint(44, 115))
        corrupt_terms = replace(valid_terms, code="".join(code[: rng.choice([len(code), rng.randrange(len(code))])]))
        assert not check_terms(grader, corrupt_terms, "hard").kernel_accepted
    assert grader.get_worker("checker").pid == pid

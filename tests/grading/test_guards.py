"""An answer runs no program of its own, whichever tactic would evaluate it.

`TACTICS` holds one small tactic for each way in which Lean's libraries evaluate terms from a proof.
"""

from contextlib import closing

import pytest

from grading.core.module_grader import ModuleGrader
from grading.core.verdict import Reason
from lean.prover.server import Server, TacticFailure
from tests.conftest import build_copy
from tests.support.cli import write_package

TACTICS = """\
import Lean
open Lean Elab Meta Tactic

/-- Evaluates a check that it builds from the goal, as Plausible's `plausible` does. -/
elab "test_goal" : tactic => do
  let check ← mkDecide (← getMainTarget)
  logInfo m!"ran {← unsafe evalExpr Bool (mkConst ``Bool) check}"

/-- Evaluates a term, as Mathlib's `trace`, `success_if_fail_with_msg`, `from_lrat` and `pi_lower_bound` do. -/
elab "show_text " text:term : tactic => do
  logInfo m!"ran {← unsafe Term.evalTerm String (mkConst ``String) (← `(toString $text)) .unsafe}"

structure BaseSettings where
  depth : Nat := 3
  before : TacticM Unit := pure ()
structure Settings extends BaseSettings where
  depth := 4
  verbose : Bool := false
  transparency : Option TransparencyMode := none
  labels : Array Name := #[]
  index : Fin 3 := 0
  after : Nat → TacticM Unit := fun depth => do logInfo m!"ran {depth}"
def announce : TacticM Unit := logInfo "ran announce"
def deepSettings : Settings := { depth := 50 }

/-- Evaluates a record with functions in it, as Aesop's and `linarith`'s `config` do. -/
elab "configured " settings:term : tactic => do
  let settings ← unsafe Term.evalTerm Settings (mkConst ``Settings) settings .unsafe
  settings.before
  settings.after settings.depth

/-- Runs a declaration by its name, as an Aesop tactic rule does. -/
elab "run_named " name:ident : tactic => do (← unsafe evalConst (TacticM Unit) name.getId)

/-- Compiles a declaration of its own, as Mathlib's `proxy_equiv%` does, and then runs it. -/
elab "declare_and_run " value:term : tactic => do
  let (name, type) := (`declared, mkConst ``Nat)
  let value ← instantiateMVars (← Tactic.elabTermEnsuringType value type)
  addAndCompile (.defnDecl { name, levelParams := [], type, value, hints := .abbrev, safety := .safe })
  logInfo m!"ran {← unsafe evalConst Nat name}"

/-- Elaborates a command from inside a proof, as some attributes and docstrings do. -/
elab "run_command " "(" command:command ")" : tactic => liftCommandElabM (Command.elabCommand command)
namespace Scoped
scoped elab "#scoped" : command => logInfo "ran scoped"
end Scoped

/-- Sets any option, as Mathlib's `sudo set_option` does. -/
elab "sudo " "set_option " name:ident " in " body:term : term <= type =>
  withOptions (·.setBool name.getId true) (Term.elabTerm body type)
"""
SOURCE = """\
import Tiny.Tactics
open Lean Elab Tactic
axiom assumed : ∀ p : Prop, p
def localSettings : Settings := { depth := 7 }
elab "#local" : command => logInfo "ran local"
theorem goal : 2 < 3 := by decide
def afterwards (n : Nat) := n + 1
elab "use_afterwards" : tactic => logInfo m!"ran {afterwards 1}"
theorem last : 2 < 3 := by decide
"""


def wrap_in_docstring(text):
    return f"set_option doc.verso true in\nlet rec\n  /--\n{text}\n  -/\n  aux : 2 < 3 := by decide\naux"


FORBIDDEN_ANSWERS = {
    "check of the goal": "by test_goal; decide",
    "term with a function": "by show_text (List.range 4).map (fun n => n * n); decide",
    "library function applied": "by show_text (List.range 4).length; decide",
    "unsafe constant": "by show_text (unsafeCast () : Nat); decide",
    "instance of its own": "by show_text @HAdd.hAdd Nat Nat Nat ⟨fun a _ => a⟩ 1 2; decide",
    "function in a record": "by configured { after := fun _ => announce }; decide",
    "composition of constants": "by configured { before := SeqRight.seqRight announce (Function.const _ announce) }",
    "library action applied": 'by configured { before := logInfo "ran" }; decide',
    "let-bound function applied": "by configured (let f := Nat.succ; { depth := f 1 }); decide",
    "false proof in a value": "by configured { index := ⟨9, assumed _⟩ }; decide",
    "command": "by run_command (#check 1); decide",
    "command of the same file": "by run_command (#local); decide",
    "scoped command": "open Scoped in by run_command (#scoped); decide",
    "code block in a docstring": wrap_in_docstring('```lean\n#eval IO.println "ran"\n```'),
    "declaration in a docstring": wrap_in_docstring("```lean\ntheorem mine : True := trivial\n```"),
    "elaborator in a docstring": wrap_in_docstring('{lean}`by_elab do logInfo "ran"; return mkNatLit 1`'),
    "option by another command": "sudo set_option debug.skipKernelTC in by decide",
}
UNCOMPILED_ANSWERS = {
    "own tactic by name": "by\n  let rec mine : TacticM Unit := announce\n  run_named goal.mine\n  decide",
    "declaration that a tactic compiles": "by declare_and_run (List.range 4).length; decide",
}
ALLOWED_ANSWERS = {
    "text": ('by show_text "a" ++ "b"; decide', "ran ab"),
    "arithmetic": ("by show_text 10000 / 2 - 2 ^ 3; decide", "ran 4992"),
    "defaults": ("by configured {}; decide", "ran 4"),
    "data": (
        "by configured { depth := 2 * 3, verbose := true, transparency := some .all, labels := #[`a.b] }; decide",
        "ran 6",
    ),
    "library action": ("by configured { before := announce }; decide", "ran announce"),
    "updated library record": ("by configured { deepSettings with verbose := true }; decide", "ran 50"),
    "record of the same file": ("by configured localSettings; decide", "ran 7"),
    "plain docstring": (wrap_in_docstring("Says that {lean}`2 < 3`."), None),
    "local definition": (
        "by have := double 1; decide\nwhere double : Nat → Nat | 0 => 0 | n + 1 => double n + 2",
        None,
    ),
    "rejected tactic with an alternative": ("by first | test_goal | decide", None),
}


@pytest.fixture(scope="module")
def workspace(toolchain, tmp_path_factory):
    directory = tmp_path_factory.mktemp("guards")
    source = write_package(directory / "source", SOURCE, **{"Tiny/Tactics.lean": TACTICS})
    return build_copy(toolchain, source, directory / "repo").workspace


@pytest.fixture(scope="module")
def grader(workspace):
    with closing(ModuleGrader(workspace, "Tiny", "Tiny.lean")) as grader:
        yield grader


def elaborate_answer(grader, answer, theorem="goal"):
    """Return the reason, and the messages that tactics log when they run."""
    result = grader.elaborate_answers({theorem: answer})
    texts = [diagnostic.message.text for diagnostic in result.diagnostics]
    return result.reason, [text for text in texts if text.startswith("ran")]


@pytest.mark.parametrize("name", FORBIDDEN_ANSWERS)
def test_program_is_rejected_and_does_not_run(grader, name):
    assert elaborate_answer(grader, FORBIDDEN_ANSWERS[name]) == (Reason.FORBIDDEN_SYNTAX, [])


@pytest.mark.parametrize("name", UNCOMPILED_ANSWERS)
def test_declarations_in_an_answer_are_not_compiled(grader, name):
    assert elaborate_answer(grader, UNCOMPILED_ANSWERS[name]) == (Reason.LEAN_ERROR, [])


@pytest.mark.parametrize("name", ALLOWED_ANSWERS)
def test_plain_data_is_evaluated(grader, name):
    answer, expected_output = ALLOWED_ANSWERS[name]
    reason, output = elaborate_answer(grader, answer)
    assert (reason, output[:1]) == (None, [expected_output] if expected_output else [])


def test_module_code_is_still_compiled_after_an_answer(grader):
    assert elaborate_answer(grader, FORBIDDEN_ANSWERS["check of the goal"])[0] == Reason.FORBIDDEN_SYNTAX
    assert elaborate_answer(grader, "by use_afterwards; decide", "last") == (None, ["ran 2"])


def test_sandboxed_prover_has_the_same_guards(workspace):
    with Server.on_module(workspace, "Tiny", "Tiny.lean") as server:
        for state in (server.goal_start_theorem("goal"), server.goal_start("2 < 3")):
            with pytest.raises(TacticFailure, match="may not run programs"):
                server.goal_tactic(state, "test_goal")
            with pytest.raises(TacticFailure, match="may not run a command"):
                server.goal_tactic(state, "run_command (#check 1)")
            assert server.goal_tactic(state, "decide").is_solved

import Common.Compat
/-! Why an answer is rejected. -/
open Lean

namespace Common

/-- The members of `Reason` in `grading/core/verdict.py` that Lean reports. A test compares the two. -/
inductive Reason where
  | syntaxError
  | extraCommand
  | «sorry»
  | nativeEvaluation
  | forbiddenSyntax
  | leanError
  | forbiddenAxiom
  | kernelRejected
  | timeLimit

def Reason.toCode : Reason → String
  | .syntaxError => "syntax_error"
  | .extraCommand => "extra_command"
  | .sorry => "sorry"
  | .nativeEvaluation => "native_evaluation"
  | .forbiddenSyntax => "forbidden_syntax"
  | .leanError => "lean_error"
  | .forbiddenAxiom => "forbidden_axiom"
  | .kernelRejected => "kernel_rejected"
  | .timeLimit => "time_limit"

/-- The `MessageData` tag that marks an elaboration error with `reason`. -/
def Reason.toTag (reason : Reason) : Name := .mkSimple reason.toCode

instance : ToJson Reason where
  toJson reason := reason.toCode

end Common

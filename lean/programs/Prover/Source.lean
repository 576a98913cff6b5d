import Grader.Elaborator
import Prover.Script
/-! Renders a finished proof as Lean source: its steps if they replay as one tactic block, and otherwise its term. -/
open Lean Elab Meta Common

namespace Prover

private def formatProofTerm (proof : Proof) (explicit : Bool) : TermElabM String := proof.root.withContext do
  let value := inlineMissingConstants (← getEnv) proof.baseEnv (← instantiateMVars (.mvar proof.root))
  let hasInaccessibleNames := (← getLCtx).any (·.userName.hasMacroScopes)
  let setPrintOptions (options : Options) := options.setBool `pp.proofs true |>.setBool `pp.deepTerms true
    |>.setBool `pp.funBinderTypes true |>.setBool `pp.letVarTypes true |>.setBool `pp.all explicit
    |>.setBool `pp.universes false |>.set `pp.maxSteps (10000000 : Nat)
  -- A binder name with macro scopes prints with `✝`, which does not parse.
  let renamed ← Core.transform value (post := fun subterm => return .done <| match subterm with
    | .lam name type body info => .lam name.eraseMacroScopes type body info
    | .forallE name type body info => .forallE name.eraseMacroScopes type body info
    | .letE name type value body nondep => .letE name.eraseMacroScopes type value body nondep
    | _ => subterm)
  let term ← withOptions setPrintOptions <| withExposedNames (exprToString renamed)
  return if hasInaccessibleNames then s!"by\n  expose_names\n  exact\n{indentLines (indentLines term)}" else term

/--
Whether the grader's elaborator accepts `source` as an answer; without `theoremName`, whether it proves the root goal.
-/
private def isAccepted (proof : Proof) (reader : IO.Ref ModuleReader) (source : String) : TermElabM Bool := do
  if let some name := proof.theoremName then
    return (← Grader.elaborateAnswers (← getCommandSnapshot reader name) #[(name, " := " ++ source)]).reason.isNone
  let .ok (stx, _) ← parseWith termParser source | return false
  if (findPolicyViolation? stx).isSome then return false
  withoutModifyingState <| withEnv proof.baseEnv <| proof.root.withContext <|
    tryCatchRuntimeEx (handler := fun _ => pure false) do
      let value ← instantiateMVars (← Term.withSynthesize (Term.elabTermEnsuringType stx (← proof.root.getType)))
      return !value.hasSorry && !value.hasExprMVar && !(← Core.getMessageLog).hasErrors

def Proof.findSource? (proof : Proof) (reader : IO.Ref ModuleReader) :
    TermElabM (Option String) := withoutHeartbeatLimit do
  let scriptCandidates := proof.script.toList.map fun script => (pure script.toSource : TermElabM String)
  for candidate in scriptCandidates ++ [formatProofTerm proof false, formatProofTerm proof true] do
    let source ← candidate
    if ← isAccepted proof reader source then return source
  return none

end Prover

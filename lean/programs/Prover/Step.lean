import Prover.Actions
import Prover.Goals
/-! Runs one proof step. It either fails with no state change, or lists every goal that it created. -/
open Lean Elab Meta Common

namespace Prover

private inductive StepResult where
  | success (goals : Json) (proof : Proof)
  | parseError (error : String)
  /-- The step's term contains a `sorry` or an `unsafe` constant. -/
  | forbiddenTerm (keyword : String)
  /-- The errors are in the message log. -/
  | failure

/-- Lean reports only the placeholders registered in `mvarErrorInfos`, so clearing it turns them into goals. -/
private def withOpenHoles : TermElabM α → TermElabM α :=
  withTermElaborator [``Parser.Term.hole, ``Parser.Term.app, identKind] fun elaborate stx expected =>
    elaborate stx expected <* modify ({ · with mvarErrorInfos := [] })

private def runStep (settings : Settings) (proof : Proof) (action : Action) (goal : MVarId) (otherGoals : List MVarId)
    (openHoles : Bool) : TermElabM StepResult := do
  let mut stx := Syntax.missing
  if let some parser := action.parser? (proof.mode? goal) then
    match ← parseText settings parser action.text with
    | .ok parsed => stx := parsed
    | .error error => return .parseError error
  let actionResult ← (if openHoles then withOpenHoles else id) (action.run stx proof goal otherGoals)
  addTraceAsMessages
  if (← Core.getMessageLog).hasErrors then return .failure
  -- Lean lifts `let rec` definitions only when the whole declaration is complete.
  unless (← get).letRecsToLift.isEmpty do throwError "`let rec` cannot be stepped. Use `have` with `induction`."
  let (closure, env) := (followAssignments (← getMCtx) (goal :: otherGoals), ← getEnv)
  if closure.isCyclic then throwError "The tactic proves a goal by that same goal."
  let usedConstants := closure.assignments.flatMap (·.getUsedConstants)
  if usedConstants.contains ``sorryAx then return .forbiddenTerm "sorry"
  if usedConstants.any fun name => (env.findAsync? name).any (·.isUnsafe) then return .forbiddenTerm "unsafe"
  -- A new metavariable that the tactic did not return must become a goal. `Mode.conv` tracks those of a conversion.
  let isUnlisted (hole : MVarId) :=
    (proof.snapshot.metaState.mctx.findDecl? hole).isNone && !actionResult.goals.contains hole
  let isConv := (action matches .conv) || (proof.mode? goal matches some (.conv _))
  let unlistedGoals := if isConv then [] else closure.holes.toList.filter isUnlisted
  let script ← match proof.script, actionResult.tacticSource with
    | some script, some (step, goalsAfter) =>
      script.addStep (if openHoles then step.replace "exact " "refine' " else step)
        (goal :: otherGoals) (unlistedGoals ++ goalsAfter)
    | _, _ => pure none
  let (goals, proof) ← { proof with script, modes := actionResult.modes }.listGoals settings
    (actionResult.goals ++ unlistedGoals)
  return .success goals proof

/-- Applies `action` to the goal at `index`. With `resume` the other goals stay listed; without, they become dormant. -/
partial def Proof.step (proof : Proof) (settings : Settings) (limits : ResourceLimits) (action : Action) (index : Nat)
    (resume : Bool) (openHoles := false) : IO (List (String × Json) × Option Proof) := do
  let some goal := proof.goals[index]?
    | throw <| .userError (if proof.goals.isEmpty then "There is no goal to act on." else s!"There is no goal {index}.")
  match action, proof.mode? goal with
  | .leave, none => throw <| .userError "The goal is not in conv or calc mode."
  | .calc, some _ | .conv, some _ => throw <| .userError "The goal is already in conv or calc mode."
  | _, _ => pure ()
  let (result, log) ← proof.snapshot.run (limits := limits) (text := action.text) do
    let otherGoals := if resume then proof.goals.eraseIdx index else []
    let result ← tryCatchRuntimeEx (runStep settings proof action goal otherGoals openHoles) fun error => do
      unless (error matches .internal ..) && (← Core.getMessageLog).hasErrors do
        let data ← addMessageContext error.toMessageData
        modifyThe Core.State fun state =>
          { state with messages := state.messages.add { fileName := "", pos := ⟨0, 0⟩, data } }
      return .failure
    return (result, ← Core.getMessageLog)
  let messages := ("messages", ← messagesToJson log)
  match result with
  | .success goals next => return ([("goals", goals), messages], next)
  | .parseError error => return ([("parseError", error)], none)
  | .forbiddenTerm keyword => return ([("generated", keyword), messages], none)
  | .failure =>
    if !openHoles && (← (log.toList.filter (·.severity == .error)).allM isPlaceholderError) then
      if let retried@(_, some _) ← proof.step settings limits action index resume true then return retried
    return ([messages], none)

end Prover

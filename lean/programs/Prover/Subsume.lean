import Prover.Proof
/-! Closes a goal with the proof of another goal whose hypotheses are a subsequence of its own. -/
open Lean Elab Meta

namespace Prover

/-- A candidate goal, abstracted over the hypotheses that it needs. -/
private structure ClosedCandidate where
  hypothesisCount : Nat
  type : Expr
  /-- `none` if its proof depends on the goal that it would close. -/
  value : Option Expr
  contextSize : Nat

private def closeCandidate? (candidate : MVarId) (goal : Option MVarId) :
    MetaM (Option ClosedCandidate) := candidate.withContext do
  let (target, context) := (← instantiateMVars (← candidate.getType), ← getLCtx)
  unless ← isProp target do return none
  let closure := followAssignments (← getMCtx) [candidate]
  if goal.isNone && !closure.holes.isEmpty then throwError "The candidate {candidate.name} is not fully proved."
  let value ← instantiateMVars (.mvar candidate)
  let used ← (collectFVars (collectFVars {} target) value).addDependencies
  -- An unfinished proof may need any hypothesis.
  let requiredVariables := context.getFVars.filter fun hypothesis =>
    !closure.holes.isEmpty || used.fvarSet.contains hypothesis.fvarId!
  let type ← instantiateMVars (← mkForallFVars requiredVariables target (usedLetOnly := false))
  if type.hasExprMVar then return none
  let value ← if goal.any closure.holes.contains then pure none
    else some <$> mkLambdaFVars requiredVariables value (usedLetOnly := false)
  return some { hypothesisCount := requiredVariables.size, type, value, contextSize := context.getFVars.size }

/--
Arguments for the first `count` binders of `type`, taken in order from `available`, that instantiate it to `target`.
-/
private def matchArguments? (target : Expr) :
    (count : Nat) → (type : Expr) → (available : List Expr) → MetaM (Option (List Expr))
  | 0, type, _ => return if ← isDefEq type target then some [] else none
  | count + 1, .letE _ _ value body _, available => matchArguments? target count (body.instantiate1 value) available
  | count + 1, .forallE _ domain body _, available => do
    for hypothesis in available, index in [0:available.length] do
      if ← isDefEq domain (← inferType hypothesis) then
        if let some rest ← matchArguments? target count (body.instantiate1 hypothesis) (available.drop (index + 1)) then
          return hypothesis :: rest
    return none
  | _, _, _ => return none

/--
Closes `goal` with the first matching candidate and returns `true` with it; otherwise returns the first cyclic one.
-/
def subsumeGoal (goal : MVarId) (candidates : List MVarId) (source : Option Proof) :
    TermElabM (Option (MVarId × Bool)) :=
  goal.withContext do
    let (env, variables) := (← getEnv, (← getLCtx).getFVars)
    let mut cycle := none
    for candidate in candidates do
      let closed ← match source with
        | some source => do
          let closed ← source.snapshot.run (closeCandidate? candidate none)
          pure <| closed.map fun closed =>
            { closed with value := closed.value.map (inlineMissingConstants source.snapshot.env env) }
        | none => if candidate == goal then pure none else closeCandidate? candidate goal
      let some closed := closed | continue
      let matchAction := matchArguments? (← goal.getType) closed.hypothesisCount closed.type variables.toList
      let some arguments ← withNewMCtxDepth (withReducible matchAction) | continue
      if let some value := closed.value then
        goal.assign (mkAppN value arguments.toArray)
        return (candidate, true)
      if closed.contextSize == variables.size then cycle := cycle <|> some (candidate, false)
    return cycle

end Prover

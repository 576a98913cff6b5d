import Prover.Proof
/-! `conv` and `calc`, one step at a time. -/
open Lean Elab Meta

namespace Prover

/-- Starts a conversion of the target of `goal`. Returns the conversion goal and the goal for the rewritten target. -/
def enterConv (goal : MVarId) : MetaM (MVarId × MVarId) := goal.withContext do
  let (result, conversion) ← Tactic.Conv.mkConvGoalFor (← instantiateMVars (← goal.getType)) (← goal.getTag)
  let rest ← mkFreshExprSyntheticOpaqueMVar result (← goal.getTag)
  goal.assign (← mkEqMPR conversion rest)
  return (conversion.mvarId!, rest.mvarId!)

def getConvGoals (modes : List (MVarId × Mode)) (rest : MVarId) : MetaM (List MVarId) :=
  (modes.filter (·.2 == .conv rest) |>.map (·.1)).filterM isOpen

/-- Closes the open conversion goals by reflexivity. `rest` is then the rewritten goal, unless `rfl` closes it. -/
def leaveConv (modes : List (MVarId × Mode)) (rest : MVarId) : MetaM Unit := do
  for goal in ← getConvGoals modes rest do
    if ← isOpen goal then goal.refl
  discard <| observing? (withReducible rest.applyRfl)

/-- Applies one `calc` step. Returns the step's goal, and the goal for the remaining steps unless it is the last. -/
def applyCalcStep (goal : MVarId) (relation : Term) : TermElabM (MVarId × Option MVarId) := goal.withContext do
  let (target, tag) := ((← instantiateMVars (← goal.getType)).consumeMData, ← goal.getTag)
  let some (goalRelation, goalLeft, goalRight) ← Term.getCalcRelation? target
    | throwError "The goal is not a relation:{indentExpr target}"
  let relation ← Term.annotateFirstHoleWithType relation (← inferType goalLeft)
  let stepType ← instantiateMVars (← Term.withSynthesize (postpone := .yes) (Term.elabType relation))
  let some (_, left, right) ← Term.getCalcRelation? stepType
    | throwError "A `calc` step must be a relation:{indentExpr stepType}"
  unless ← isDefEqGuarded left goalLeft do
    throwError "The left side of this `calc` step is{indentExpr left}\nbut it must be{indentExpr goalLeft}"
  Term.synthesizeSyntheticMVarsNoPostponing
  let step ← mkFreshExprSyntheticOpaqueMVar stepType (tag ++ `calc)
  -- At default transparency `1 + 1 = 2` unifies with `1 + 1 = 1 + 1`, which would end the calculation early.
  if ← withReducibleAndInstances (isDefEqGuarded stepType target) then
    goal.assign step
    return (step.mvarId!, none)
  let remainder := mkApp2 goalRelation right goalRight
  let rest ← mkFreshExprSyntheticOpaqueMVar remainder tag
  let (transitivity, type) ← Term.mkCalcTrans step (← instantiateMVars stepType) rest remainder
  unless ← isDefEq type target do throwError "This `calc` step leads to{indentExpr type}\nand not to{indentExpr target}"
  goal.assign transitivity
  return (step.mvarId!, rest.mvarId!)

end Prover

import Prover.Modes
import Prover.Script
/-! The actions that a step can apply to its goals. `Step.lean` selects the goals and validates the result. -/
open Lean Elab Meta Common

namespace Prover

inductive Action where
  | tactic (text : String)
  | expr (text : String)
  | draft (text : String)
  | «have» (text name : String)
  | «let» (text name : String)
  | conv
  | «calc»
  | leave
  deriving FromJson

/-- The action's source with LF line endings, so that the parser's positions apply to it. -/
def Action.text : Action → String
  | .tactic text | .expr text | .draft text | .have text _ | .let text _ => text.crlfToLf
  | _ => ""

def Action.parser? (action : Action) (mode : Option Mode) : Option Parser.ParserFn :=
  match action, mode with
  | .conv, _ | .calc, _ | .leave, _ => none
  | .tactic _, none => some Parser.Tactic.tacticSeq.fn
  | .tactic _, some (.conv _) => some (Parser.evalParserConst ``Parser.Tactic.Conv.convSeq)
  | _, _ => some termParser

structure ActionResult where
  goals : List MVarId
  modes : List (MVarId × Mode)
  /-- The step as tactic source, and the goals in the order that this tactic produces. -/
  tacticSource : Option (String × List MVarId) := none

/-- Assigns `term` to `goal` and returns its unassigned metavariables, in creation order. -/
private def assignTerm (goal : MVarId) (term : Syntax) : TermElabM (List MVarId) := goal.withContext do
  discard <| runTactic [goal] do
    let value ← Tactic.elabTermEnsuringType term (← goal.getType)
    unless ← occursCheck goal value do throwError "The term contains the goal that it should prove."
    goal.assign value
  let context ← getMCtx
  return (followAssignments context [goal]).holes.qsort
    (fun a b => (context.getDecl a).index < (context.getDecl b).index) |>.toList

/-- `assignTerm`, with each `sorry` turned into a goal. These goals come last, in source order. -/
private def assignDraft (goal : MVarId) (term : Syntax) : TermElabM (List MVarId) := do
  let sorryGoals ← IO.mkRef (#[] : Array (Nat × MVarId))
  let elabSorry : Term.TermElab := fun stx expected => do
    Term.tryPostponeIfNoneOrMVar expected
    let hole ← mkFreshExprSyntheticOpaqueMVar (← expected.getDM mkFreshTypeMVar)
    -- `have` and `refine` capture metavariables created after they start; index 0 excludes this one.
    modifyMCtx (·.modifyExprMVarDecl hole.mvarId! ({ · with index := 0 }))
    sorryGoals.modify (·.push (getStartByte stx, hole.mvarId!))
    return hole
  let holes ← withTermElaborator [``Parser.Term.sorry] (fun _ => elabSorry) (assignTerm goal term)
  let sorryHoles := ((← sorryGoals.get).toList.mergeSort (·.1 ≤ ·.1)).map (·.2) |>.filter holes.contains |>.eraseDups
  for hole in sorryHoles do
    if (← getMVars (← hole.getType)).any sorryHoles.contains then
      throwError "The type of a `sorry` contains another `sorry`."
  return holes.filter (!sorryHoles.contains ·) ++ sorryHoles

/-- Adds the variable `name : type`. Returns the goal for its value and the goal that uses it. -/
private def introduceVariable (goal : MVarId) (type : Syntax) (name : Name) (isLet : Bool) :
    TermElabM (MVarId × MVarId) :=
  goal.withContext do
    let type ← instantiateMVars (← Term.withSynthesize (Term.elabType type))
    let valueGoal ← mkFreshExprSyntheticOpaqueMVar type (if isLet then name else .anonymous)
    let (_, mainGoal) ← (← if isLet then goal.define name type valueGoal else goal.assert name type valueGoal).intro1P
    return (valueGoal.mvarId!, mainGoal)

/-- Applies `action` to `goal`, which `otherGoals` follow. `stx` is the parsed `action.text`. -/
def Action.run (action : Action) (stx : Syntax) (proof : Proof) (goal : MVarId) (otherGoals : List MVarId) :
    TermElabM ActionResult := do
  let (modes, text) := (proof.modes, extractDedented action.text stx)
  match action, proof.mode? goal with
  | .tactic _, none =>
    let goals ← runTactic (goal :: otherGoals) (Tactic.evalTactic stx)
    return { goals, modes, tacticSource := (text, goals) }
  | .tactic _, some (.conv rest) =>
    let goals ← runTactic (goal :: otherGoals) (Tactic.evalTactic stx)
    let convGoals ← goals.filterM fun newGoal =>
      return (proof.mode? newGoal).isNone && (isLHSGoal? (← newGoal.getType)).isSome
    let modes := convGoals.map (·, .conv rest) ++ modes
    unless (← getConvGoals modes rest).isEmpty do return { goals, modes }
    leaveConv modes rest
    return { goals := rest :: goals, modes }
  | .tactic _, some .calc =>
    let (step, rest) ← applyCalcStep goal ⟨stx⟩
    return { goals := step :: rest.toList ++ otherGoals, modes := rest.toList.map (·, .calc) ++ modes }
  | .expr _, _ =>
    let goals := (← assignTerm goal stx).filter (!otherGoals.contains ·) ++ otherGoals
    return { goals, modes, tacticSource := (s!"refine'\n{indentLines text}", goals) }
  | .draft _, _ => return { goals := (← assignDraft goal stx).filter (!otherGoals.contains ·) ++ otherGoals, modes }
  | .have _ name, _ | .let _ name, _ =>
    let isLet := action matches .let ..
    let (valueGoal, mainGoal) ← introduceVariable goal stx name.toName isLet
    let tacticSource := s!"{if isLet then "let" else "have"} {name} : ({text}) := ?_"
    return { goals := valueGoal :: mainGoal :: otherGoals, modes,
             tacticSource := (tacticSource, mainGoal :: valueGoal :: otherGoals) }
  | .conv, _ =>
    let (conversion, rest) ← enterConv goal
    return { goals := conversion :: otherGoals, modes := (conversion, .conv rest) :: modes }
  | .calc, _ => return { goals := goal :: otherGoals, modes := (goal, .calc) :: modes }
  | .leave, some (.conv rest) =>
    leaveConv modes rest
    return { goals := rest :: otherGoals, modes }
  | .leave, _ => return { goals := goal :: otherGoals, modes := modes.filter (·.1 != goal) }

end Prover

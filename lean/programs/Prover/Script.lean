import Prover.Proof
/-! Records steps as a tactic block. The block may be invalid, so `Source.lean` replays it before returning it. -/
open Lean Meta Common

namespace Prover

def indentLines (text : String) : String := "  " ++ text.replace "\n" "\n  "

/-- The source of `stx` in `text`, dedented to column 0. -/
def extractDedented (text : String) (stx : Syntax) : String :=
  let source := extractBytes text (getStartByte stx) (getStopByte stx)
  match source.splitOn "\n" with
  | first :: rest@(_ :: _) =>
    "\n".intercalate (first :: rest.map (dropLeadingSpaces · (byteToPosition text.toFileMap (getStartByte stx)).column))
  | _ => source

/--
Appends `step`, which ran on `goalsBefore` and produced `goalsAfter`. `none` if the script lacks the step's main goal.
-/
def Script.addStep (script : Script) (step : String) (goalsBefore goalsAfter : List MVarId) :
    MetaM (Option Script) := do
  if goalsBefore == script.goals then
    return some { steps := step :: script.steps, goals := ← goalsAfter.filterM isOpen }
  let some index := goalsBefore.head?.bind script.goals.idxOf? | return none
  let otherGoals := (script.goals.rotateLeft index).drop 1
  let rotation := if index == 0 then [] else [s!"rotate_left {index}"]
  let goals ← (goalsAfter.filter (!otherGoals.contains ·) ++ otherGoals).filterM isOpen
  return some { steps := s!"focus\n{indentLines step}" :: rotation ++ script.steps, goals }

def Script.toSource (script : Script) : String := "by\n" ++ indentLines ("\n".intercalate script.steps.reverse)

end Prover

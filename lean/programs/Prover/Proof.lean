import Prover.Compat
import Common.Guard
import Common.Policy
import Common.ModuleReader
/-! The proof state, and the helpers that its operations share: parsing, messages and metavariable traversal. -/
open Lean Elab Meta Common

namespace Prover

/-- Constant for the lifetime of a process. -/
structure Settings where
  /-- Input must satisfy the grader's policy, and commands are rejected. -/
  sandboxed : Bool
  printDependentMVars : Bool
  printAuxDecls : Bool
  printImplementationDetailHyps : Bool
  deriving FromJson

inductive Mode where
  /-- `rest` is the goal that the conversion rewrites. It is not listed until the mode ends. -/
  | conv (rest : MVarId)
  | calc
  deriving BEq

/-- A printed expression, with the inputs that can make it print differently in another goal. -/
structure PrintedExpr where
  text : String
  context : LocalContext
  shadowed : Array Name

/-- The steps as one tactic block. A block has no dormant goals, so it tracks its own goal order. -/
structure Script where
  /-- In reverse order. -/
  steps : List String := []
  goals : List MVarId

structure Proof where
  snapshot : Snapshot
  /-- The key of the proof's initial state. -/
  rootKey : Int
  /-- The environment before the first step. -/
  baseEnv : Environment
  root : MVarId
  goals : List MVarId
  modes : List (MVarId × Mode) := []
  /-- `none` after a step that has no tactic syntax. -/
  script : Option Script := none
  /-- The module's theorem that is being proved, if any. -/
  theoremName : Option Name := none
  printCache : Std.HashMap ExprStructEq PrintedExpr := {}

def Proof.mode? (proof : Proof) (goal : MVarId) : Option Mode := proof.modes.lookup goal

def Proof.create (rootKey : Int) (root : MVarId) : TermElabM Proof :=
  return { snapshot := ← Snapshot.capture, rootKey, baseEnv := ← getEnv, root, goals := [root],
           script := some { goals := [root] } }

def messageToJson (message : Message) : IO Json := do
  let severity := match message.severity with | .information => 1 | .warning => 2 | .error => 3
  let encodePosition (position : Position) := toJson #[position.line, position.column]
  let kind := if message.kind.isAnonymous then none else some (toString message.kind)
  return .arr #[← message.data.toString, encodePosition message.pos, toJson (message.endPos.map encodePosition),
    toJson (severity : Nat), toJson kind]

def messagesToJson (log : MessageLog) : IO Json := .arr <$> log.toArray.mapM messageToJson

def formatErrors (log : MessageLog) : IO String :=
  "\n".intercalate <$> (log.toList.filter (·.severity == .error)).mapM (·.data.toString)

/-- Throws the errors that Lean logged without throwing. -/
def throwLoggedErrors : CoreM Unit := do
  let log ← Core.getMessageLog
  if log.hasErrors then throwError ← formatErrors log

/-- All caller input is parsed here, so that the policy applies to all of it. -/
def parseText (settings : Settings) (parser : Parser.ParserFn) (text : String) : CoreM (Except String Syntax) := do
  let parsed := (·.1) <$> (← parseWith parser text)
  if let (true, .ok stx) := (settings.sandboxed, parsed) then
    if let some violation := findPolicyViolation? stx then throwError violation.message
  return parsed

def termParser : Parser.ParserFn := Parser.termParser.fn

/-- Elaborates `text` to a closed term: no metavariable remains, and universe metavariables become parameters. -/
def elabClosed (settings : Settings) (text : String) (elaborate : Syntax → TermElabM Expr) : TermElabM Expr := do
  let stx ← ofExcept (← parseText settings termParser text)
  try
    let expr ← Term.levelMVarToParam (← instantiateMVars (← Term.withSynthesize (elaborate stx)))
    discard <| Term.logUnassignedUsingErrorInfos (← getMVars expr)
    instantiateMVars expr
  finally throwLoggedErrors

def isOpen (goal : MVarId) : MetaM Bool := return !(← goal.isAssignedOrDelayedAssigned)

/-- The metavariables and assignments that are reachable from a list of goals. -/
structure AssignmentClosure where
  holes : Array MVarId := #[]
  /-- The values of the assigned metavariables. -/
  assignments : Array Expr := #[]
  /-- For each visited metavariable, whether its traversal has finished. -/
  isFinished : Std.HashMap MVarId Bool := {}
  isCyclic : Bool := false

private partial def visitMVar (context : MetavarContext) (closure : AssignmentClosure) (goal : MVarId) :
    AssignmentClosure :=
  match closure.isFinished[goal]? with
  | some isFinished => { closure with isCyclic := closure.isCyclic || !isFinished }
  | none =>
    let closure := { closure with isFinished := closure.isFinished.insert goal false }
    let closure := match context.eAssignment.find? goal, context.dAssignment.find? goal with
      | some term, _ => (term.collectMVars {}).result.foldl (visitMVar context)
        { closure with assignments := closure.assignments.push term }
      | _, some delayed => visitMVar context closure delayed.mvarIdPending
      | _, _ => { closure with holes := closure.holes.push goal }
    { closure with isFinished := closure.isFinished.insert goal true }

/-- Traverses assignments without instantiating them: instantiation does not terminate on a cyclic assignment. -/
def followAssignments (context : MetavarContext) (goals : List MVarId) : AssignmentClosure :=
  goals.foldl (visitMVar context) {}

/-- Replaces each constant that is missing from `target` by its value in `source`. -/
partial def inlineMissingConstants (source target : Environment) (expr : Expr) : Expr :=
  expr.replace fun subterm => do
    let .const name levels := subterm.getAppFn | none
    guard (findKernelConstant? target name).isNone
    let info ← findKernelConstant? source name
    let value := (← getValue? info).instantiateLevelParams info.levelParams levels
    inlineMissingConstants source target (value.beta subterm.getAppArgs)

def exprToString (expr : Expr) : MetaM String := return toString (← ppExpr expr)

end Prover

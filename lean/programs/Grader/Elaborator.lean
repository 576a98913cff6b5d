import Common.Guard
import Common.ModuleReader
import Common.Policy
import Grader.Terms
/-! Elaborates answers at their theorem's position and returns the terms. Only `Grader.Checker` can accept them. -/
open Lean Elab Common

namespace Grader

structure Diagnostic where
  /-- The theorem whose answer contains the position; `none` for a position in a statement. -/
  slot : Option String
  severity : String
  /-- Relative to the last line of the statement, which is line 0. -/
  line : Nat
  column : Nat
  endLine : Nat
  endColumn : Nat
  text : String
  deriving ToJson

structure ElaborationResult where
  /-- Set if the answer is rejected. Otherwise `terms` is set. -/
  reason : Option Reason := none
  diagnostics : Array Diagnostic := #[]
  terms : Option Terms := none
  /-- Elaboration failed in a command that uses kernel reduction, so a skipped proof may be the cause. -/
  mayNeedProofs : Bool := false
  deriving ToJson

private def maxDiagnostics := 20
private def maxDiagnosticLength := 4000

/-- A command with answers substituted for its proofs. -/
private structure SplicedCommand where
  frontend : FrontendState
  /-- For each declaration: its theorem name, and the start and stop byte of its value. -/
  spans : Array (Option Name × Nat × Nat)

private def SplicedCommand.mkDiagnostic (spliced : SplicedCommand) (start stop : Nat) (text : String)
    (severity := "error") : Diagnostic :=
  let text := truncateString text maxDiagnosticLength
  let toPosition := byteToPosition spliced.frontend.input.fileMap
  match spliced.spans.find? fun (_, spanStart, spanStop) => spanStart ≤ start && start ≤ spanStop with
  | some (name, spanStart, _) =>
    let (baseLine, start, stop) := ((toPosition spanStart).line, toPosition start, toPosition stop)
    { slot := name.map nameToString, severity, text, line := start.line - baseLine, column := start.column,
      endLine := stop.line - baseLine, endColumn := stop.column }
  | none => { slot := none, severity, text, line := 0, column := 0, endLine := 0, endColumn := 0 }

private def SplicedCommand.getDiagnostics (spliced : SplicedCommand) (frontend : FrontendState) :
    IO (Array Diagnostic) := do
  let (errors, nonErrors) := frontend.state.messages.toArray.partition (·.severity == .error)
  let toByte := positionToByte spliced.frontend.input.fileMap
  (errors ++ nonErrors).extract 0 maxDiagnostics |>.mapM fun message => do
    let severity := match message.severity with | .error => "error" | .warning => "warning" | _ => "info"
    let (start, stop) := (toByte message.pos, toByte (message.endPos.getD message.pos))
    return spliced.mkDiagnostic start stop (← message.data.toString) severity

private def SplicedCommand.reject (spliced : SplicedCommand) (reason : Reason) (text : String) (start stop := 0) :
    ElaborationResult :=
  { reason, diagnostics := #[spliced.mkDiagnostic start stop text] }

/--
Returns a rejection unless each of `values` parses as exactly one value of its statement and satisfies the policy.
-/
private def SplicedCommand.validateSyntax (spliced : SplicedCommand) (values : Array (Option String))
    (command : Syntax) (parsed : FrontendState) : IO (Option ElaborationResult) := do
  if parsed.hasErrors then return some { reason := some .syntaxError, diagnostics := ← spliced.getDiagnostics parsed }
  let declarations := findTheoremSyntax command
  for (_, start, stop) in spliced.spans, value in values, index in [0:values.size] do
    if value.isNone then continue
    let some declaration := declarations[index]?.filter (·.statementStop == start)
      | return spliced.reject .syntaxError "The answer does not parse as a proof of the statement." start stop
    let valueStop := getTrailingStopByte declaration.value
    if valueStop < stop then
      let next := parsed.parse.2
      if next.hasErrors then return some { reason := some .syntaxError, diagnostics := ← spliced.getDiagnostics next }
      return spliced.reject .extraCommand "An answer is one proof; another command follows this one." valueStop stop
    if let some { reason, message, stx } := findPolicyViolation? declaration.value then
      return spliced.reject reason message (getStartByte stx) (getStopByte stx)
  return none

/-- Removes doc comments and attributes: they run after the proof, and some, such as `to_additive`, are slow. -/
private def stripModifiers (command : Syntax) : Syntax :=
  command.rewriteBottomUp fun stx =>
    if stx.isOfKind ``Parser.Command.declModifiers then (stx.setArg 0 mkNullNode).setArg 1 mkNullNode else stx

/--
Serializes `theorems` with the constants that were added between `before` and `after`.
It includes this module's auxiliary constants too, because their names differ between runs.
-/
def serializeTheorems (before after : Environment) (theorems : Array Name) : BaseIO (Except String Terms) := do
  let findEmbedded? : Terms.EmbeddedLookup := fun name => do
    guard (after.getModuleIdxFor? name).isNone
    let info ← findKernelConstant? after name
    if (findKernelConstant? before name).isNone then return (info, true)
    guard ((getValue? info).isSome && (findSourceRange? before name).isNone)
    return (info, false)
  let result ← Terms.write findEmbedded? theorems
  return result.mapError fun name => s!"The proof declares `{name}`, which has no checkable value."

/-- Elaborates the command of `snapshot` with `answers`: for each theorem name, the text after its statement. -/
def elaborateAnswers (snapshot : CommandSnapshot) (answers : Array (Name × String)) : IO ElaborationResult := do
  let values := snapshot.declarations.map fun (name, _) => (answers.find? (some ·.1 == name)).map (·.2)
  let (frontend, spans) := snapshot.spliceValues values
  let spliced : SplicedCommand := { frontend, spans := (snapshot.declarations.map (·.1)).zip spans }
  let (command, parsed) := frontend.parse
  if let some rejection ← spliced.validateSyntax values command parsed then return rejection
  let after ← (parsed.withOptions (warningAsError.set · false)).runUntrusted (stripModifiers command)
  let diagnostics ← spliced.getDiagnostics after
  if after.hasErrors then
    let hasTag (tag : Name) := after.state.messages.toList.any (·.data.hasTag (· == tag))
    if let some reason := guardReasons.find? (hasTag ·.toTag) then return { reason, diagnostics }
    let reason : Reason := if hasTag `runtime.maxHeartbeats then .timeLimit else .leanError
    return { reason, diagnostics, mayNeedProofs := unfoldsProofs command }
  -- When its constant has no code, `evalConst` aborts with no error, and the proof becomes a `sorry` with a warning.
  let isAborted (name : Name) := ((findKernelConstant? after.env name).bind getValue?).all (·.hasSyntheticSorry)
  if !diagnostics.isEmpty && answers.any (isAborted ·.1) then
    return spliced.reject .leanError
      "Elaboration stopped early. A tactic may have tried to run code that the answer declares."
  match ← serializeTheorems snapshot.before.env after.env (answers.map (·.1)) with
  | .ok terms => return { diagnostics, terms }
  | .error message => return spliced.reject .forbiddenAxiom message

end Grader

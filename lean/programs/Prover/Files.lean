import Prover.Proof
/-! Compiles Lean source command by command, and extracts tactic invocations from the info trees. -/
open Lean Elab Meta Common

namespace Prover

/-- One top-level command. -/
structure CompiledCommand where
  command : Syntax
  before : FrontendState
  after : FrontendState

def CompiledCommand.getAddedConstants (compiled : CompiledCommand) : Array ConstantInfo :=
  (getLocalConstants compiled.after.env).filter (findKernelConstant? compiled.before.env ·.name |>.isNone)

/-- Calls `visit` on each command after `initial`, and returns the final state. -/
def compileCommands (initial : FrontendState) (limits : ResourceLimits) (visit : CompiledCommand → IO Unit) :
    IO FrontendState := do
  let mut before := initial
  repeat
    let (command, parsed) := before.parse
    if command.isOfKind ``Parser.Command.eoi && !parsed.hasErrors then break
    let after ← FrontendState.run { parsed with state.infoState := { enabled := true } } command limits.cancel
    if ← (limits.cancel.mapM (·.isSet)) <&> (·.getD false) then throw <| .userError "Cancelled."
    visit { command, before, after }
    before := { after with state.infoState := { enabled := false }, state.messages := {} }
    if Parser.isTerminalCommand command then break
  return before

def compileAll (initial : FrontendState) (limits : ResourceLimits) : IO (Array CompiledCommand × FrontendState) := do
  let commands ← IO.mkRef #[]
  let finalState ← compileCommands initial limits fun compiled =>
    commands.modify (·.push { compiled with after.state.infoState := {} })
  return (← commands.get, finalState)

def collectMessages (commands : Array CompiledCommand) : MessageLog := commands.foldl (· ++ ·.after.state.messages) {}

/-- `compileAll`, but throws if any command has an error. -/
def compileOrThrow (initial : FrontendState) (limits : ResourceLimits) :
    IO (Array CompiledCommand × FrontendState) := do
  let (commands, finalState) ← compileAll initial limits
  if (collectMessages commands).hasErrors then throw <| .userError (← formatErrors (collectMessages commands))
  return (commands, finalState)

private def combinatorKinds : List Name :=
  [``Lean.cdot, ``Parser.Tactic.paren, ``Parser.Tactic.«tactic_<;>_», ``Parser.Tactic.tacticSeqBracketed]

private abbrev Span := Nat × Nat

/-- The tactic nodes of `stx`, in pre-order. -/
private partial def findTacticSyntax (isTactic : Name → Bool) (stx : Syntax) : Array Syntax :=
  let current := if isTactic stx.getKind && !combinatorKinds.contains stx.getKind then #[stx] else #[]
  let children := if stx.isOfKind choiceKind then stx.getArgs.extract 0 1 else stx.getArgs
  current ++ children.flatMap (findTacticSyntax isTactic)

private abbrev Invocations := Std.HashMap (Span × Name) (Array (ContextInfo × TacticInfo))

/--
Collects each execution of each tactic. Lean may record one execution in several nested nodes; only the outermost
counts.
-/
private partial def collectInvocations (context : Option ContextInfo) (enclosing : List (Span × Name))
    (result : Invocations) : InfoTree → Invocations
  | .context outer tree => collectInvocations (outer.mergeIntoOuter? context) enclosing result tree
  | .hole _ => result
  | .node info children => Id.run do
    if let (.ofTacticInfo run, some contextInfo) := (info, context) then
      let key := ((getStartByte run.stx, getStopByte run.stx), run.stx.getKind)
      unless enclosing.contains key do
        return children.foldl (collectInvocations context (key :: enclosing))
          (result.alter key fun records => (records.getD #[]).push (contextInfo, run))
    return children.foldl (collectInvocations context enclosing) result

private def invocationToJson (compiled : CompiledCommand) (stx : Syntax) (records : Array (ContextInfo × TacticInfo)) :
    IO Json := do
  let formatGoals (select : TacticInfo → MetavarContext × List MVarId) : IO String := do
    let formatted ← records.toList.flatMapM fun (context, run) =>
      { context with mctx := (select run).1 }.runMetaM {} <| (select run).2.mapM (toString <$> Meta.ppGoal ·)
    return "\n".intercalate formatted
  let usedConstants := records.toList.flatMap fun (_, run) =>
    (followAssignments run.mctxAfter run.goalsBefore).assignments.toList.flatMap (·.getUsedConstants.toList)
  let encodePosition (byte : Nat) :=
    let { line, column } := byteToPosition compiled.after.input.fileMap byte
    toJson #[line, column]
  return .arr #[
    ← formatGoals fun run => (run.mctxBefore, run.goalsBefore),
    ← formatGoals fun run => (run.mctxAfter, run.goalsAfter),
    extractBytes compiled.after.source (getStartByte stx) (getStopByte stx),
    toJson (usedConstants.eraseDups.map nameToString),
    encodePosition (getStartByte stx), encodePosition (getStopByte stx),
    toJson (records[0]?.bind (·.1.parentDecl?) |>.map fun name => nameToString (privateToUserName name))]

private def CompiledCommand.getInvocations (compiled : CompiledCommand) : IO (Array Json) := do
  let some category := Parser.getParserCategory? compiled.after.env `tactic | return #[]
  let records := compiled.after.state.infoState.trees.foldl (collectInvocations none []) {}
  (findTacticSyntax category.kinds.contains compiled.command).filterMapM fun stx =>
    records[((getStartByte stx, getStopByte stx), stx.getKind)]?.mapM (invocationToJson compiled stx)

/-- Compiles the commands after `initial`, in the JSON format of `lean/prover/data.py`. -/
def compileToJson (initial : FrontendState) (limits : ResourceLimits) (constants invocations : Bool) : IO Json := do
  let commands ← IO.mkRef #[]
  discard <| compileCommands initial limits fun compiled => do
    let steps ← if invocations then compiled.getInvocations else pure #[]
    let json := Json.arr #[
      toJson compiled.before.parser.pos.byteIdx, toJson compiled.after.parser.pos.byteIdx,
      ← messagesToJson compiled.after.state.messages,
      if steps.isEmpty then .null else .arr steps,
      if constants then toJson (compiled.getAddedConstants.map (nameToString ·.name)) else .null]
    commands.modify (·.push json)
  return .arr (← commands.get)

end Prover

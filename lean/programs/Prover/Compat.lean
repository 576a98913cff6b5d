import Common.Frontend
/-! The prover's calls into Lean whose names or signatures differ between versions. -/
open Lean Elab

namespace Prover

/-- A saved elaborator state. It is immutable, so it can be resumed any number of times, on any thread. -/
structure Snapshot where
  coreContext : Core.Context
  coreState : Core.State
  metaContext : Meta.Context
  metaState : Meta.State
  termContext : Term.Context
  termState : Term.State

def Snapshot.env (snapshot : Snapshot) : Environment := snapshot.coreState.env

def Snapshot.capture : TermElabM Snapshot := return {
  coreContext := { ← readThe Core.Context with currRecDepth := 0, ref := .missing }
  coreState := { ← getThe Core.State with messages := {}, infoState := { enabled := false }, snapshotTasks := #[] }
  metaContext := ← readThe Meta.Context
  metaState := ← getThe Meta.State
  termContext := { ← readThe Term.Context with errToSorry := false, tacSnap? := none, macroStack := [] }
  termState := { ← getThe Term.State with pendingMVars := [], mvarErrorInfos := [] } }

/-- The elaborator state for a declaration at the position of `frontend`. -/
def Snapshot.create (frontend : Common.FrontendState) : IO Snapshot := do
  let { fileName, fileMap, .. } := frontend.input
  let capture := Command.liftTermElabM (Term.withDeclName `_goal Snapshot.capture)
  (capture { fileName, fileMap, snap? := none, cancelTk? := none } |>.run' frontend.state).toIO
    fun _ => .userError "Lean could not start its elaborator."

/-- The limits of one request. -/
structure ResourceLimits where
  cancel : Option IO.CancelToken := none
  /-- In the units of `maxHeartbeats`, which it replaces. -/
  heartbeats : Option Nat := none

/-- Resumes the elaborator. Positions in messages refer to `text`. -/
def Snapshot.run (snapshot : Snapshot) (action : TermElabM α) (limits : ResourceLimits := {}) (text := "") :
    IO α := do
  let context := { snapshot.coreContext with
    fileMap := text.toFileMap, cancelTk? := limits.cancel, initHeartbeats := ← IO.getNumHeartbeats
    maxHeartbeats := (limits.heartbeats.map (· * 1000)).getD snapshot.coreContext.maxHeartbeats }
  let resumed := action snapshot.termContext |>.run' snapshot.termState snapshot.metaContext |>.run' snapshot.metaState
  match ← (resumed context |>.run' snapshot.coreState).toIO' with
  | .ok result => return result
  | .error error => throw <| .userError (← error.toMessageData.toString)

/-- Runs `action` with no heartbeat limit, for internal work that must not count against the caller's limit. -/
def withoutHeartbeatLimit (action : TermElabM α) : TermElabM α :=
  withTheReader Core.Context ({ · with maxHeartbeats := 0 }) action

/-- Runs a tactic on some goals, without error recovery, and returns the goals that it leaves. -/
def runTactic (goals : List MVarId) (tactic : Tactic.TacticM Unit) : TermElabM (List MVarId) := do
  let (_, state) ← tactic { elaborator := .anonymous, recover := false } |>.run { goals }
  Term.synthesizeSyntheticMVarsNoPostponing
  return state.goals

/-- Parses a prefix of `text` and returns its end offset. With `requireEndOfInput`, remaining text is an error. -/
def parseWith (parser : Parser.ParserFn) (text : String) (requireEndOfInput := true) :
    CoreM (Except String (Syntax × Nat)) := do
  let (env, input) := (← getEnv, Parser.mkInputContext text "<input>")
  let context := { env, options := ← getOptions, currNamespace := ← getCurrNamespace, openDecls := ← getOpenDecls }
  let state := (Parser.andthenFn Parser.whitespace parser).run input context (Parser.getTokenTable env)
    (Parser.mkParserState text)
  if !state.allErrors.isEmpty then return .error (state.toErrorMsg input)
  if requireEndOfInput && !input.atEnd state.pos then return .error ((state.mkError "end of input").toErrorMsg input)
  return .ok (state.stxStack.back, state.pos.byteIdx)

/-- Registers `elaborator` with the highest priority for syntax of `kind`. -/
def overrideElaborator (table : KeyedDeclsAttribute γ) (kind : Name) (elaborator : γ) (env : Environment) :
    Environment :=
  table.ext.modifyState env (·.insert { key := kind, declName := .anonymous, isBuiltin := true, value := elaborator })

/-- Runs `action` with `wrapper` applied to Lean's term elaborator for each of `kinds`. -/
def withTermElaborator (kinds : List Name) (wrapper : Term.TermElab → Term.TermElab) (action : TermElabM α) :
    TermElabM α := do
  let table := Term.termElabAttribute
  let originalState := table.ext.getState (← getEnv)
  for kind in kinds do
    if let some original := (table.getValues (← getEnv) kind).getLast? then
      modifyEnv (overrideElaborator table kind (wrapper original))
  try action finally modifyEnv (table.ext.modifyState · fun _ => originalState)

/-- The constants that were declared in this process, not imported. -/
def getLocalConstants (env : Environment) : Array ConstantInfo :=
  env.toKernelEnv.constants.foldStage2 (fun constants _ info => constants.push info) #[]

/-- Adds `constants` of any kind to the kernel. Returns the error message if the kernel rejects one. -/
def replayConstants (env : Environment) (constants : Array ConstantInfo) : IO (Option String) := do
  match ← (env.replay (constants.foldl (fun byName info => byName.insert info.name info) {})).toBaseIO with
  | .ok _ => return none
  | .error error => return toString error

def isPlaceholderError (message : Message) : IO Bool :=
  -- Line 0 holds an exception's message, which can be expensive to format.
  pure (message.pos.line > 0) <&&> (·.startsWith "don't know how to synthesize") <$> message.data.toString

def trimString (text : String) : String := text.trimAscii.copy

def dropLeadingSpaces (line : String) (maxCount : Nat) : String :=
  Common.extractBytes line (min maxCount (line.toList.takeWhile (· == ' ')).length) line.utf8ByteSize

end Prover

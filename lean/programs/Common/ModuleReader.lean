import Common.Frontend
/-! Elaborates a module with its proofs skipped, and keeps the state before each theorem. -/
open Lean Elab

namespace Common

/-- A command that declares theorems: one, or several in a `mutual` block. -/
structure CommandSnapshot where
  before : FrontendState
  command : Syntax
  /-- The syntax of each declaration, with its name if it elaborated to a theorem. -/
  declarations : Array (Option Name × TheoremSyntax)
  /-- The proofs were not elaborated, so the state after the command is the same as with `sorry`. -/
  proofsSkipped : Bool

structure ModuleReader where
  initial : FrontendState
  frontend : FrontendState
  skipsProofs : Bool := true
  /-- The module is elaborated as if this cut had been applied to its source. -/
  cut : ModuleCut := {}
  isFinished : Bool := false
  snapshots : Array CommandSnapshot := #[]
  snapshotIndices : Std.HashMap Name Nat := {}
  /-- Constants that `#eval`, `#guard_msgs`, `decide +kernel` and similar evaluate. A `sorry` can change the result. -/
  evaluatedConstants : NameSet := {}

def ModuleReader.create (config : ModuleConfig) : IO ModuleReader := do
  let frontend ← FrontendState.create config
  return { initial := frontend, frontend, cut := config.getModuleCut }

/-- Whether later commands can distinguish the proof from `sorry`: it declares lemmas, or `dsimp` can use it. -/
private def requiresElaboration (declaration : TheoremSyntax) : Bool :=
  let containsNode (predicate : Syntax → Bool) := (declaration.value.find? predicate).isSome
  containsNode (·.isOfKind ``Parser.Term.letRecDecl) ||
    getStopByte declaration.value - declaration.bodyStart < 24 &&
      containsNode fun stx => stx.isToken "rfl" || stx.getId == `rfl

/-- Whether `command` only reads the environment, as `#eval`, `#guard` and `#guard_msgs` do. -/
partial def isQuery (command : Syntax) : Bool :=
  if command.isOfKind ``Parser.Command.in then isQuery command[2]
  else command.getArgs.any fun node => node.getAtomVal.startsWith "#" || node.getAtomVal.startsWith "run_"

open Parser.Command in
/-- Whether `command` declares nothing and succeeds regardless of proofs: it only reads types or prints. -/
private partial def isSkippable (command : Syntax) (isGuarded := false) : Bool :=
  if command.isOfKind ``«in» then isSkippable command[2] isGuarded
  else if command.isOfKind `Lean.guardMsgsCmd then isSkippable command[command.getNumArgs - 1] true
  else [``check, ``synth].contains command.getKind ||
    !isGuarded && ([``print, ``printAxioms].contains command.getKind || command[1].isOfKind ``«example»)

/--
Whether `stx` uses kernel reduction, which can unfold other theorems and so distinguish their proofs from `sorry`.
-/
def unfoldsProofs (stx : Syntax) : Bool :=
  (stx.find? fun node => node.getId.eraseMacroScopes == `kernel || node.isToken "with_unfolding_all").isSome

private def collectInfoConstants (trees : PersistentArray InfoTree) (names : NameSet) : NameSet :=
  trees.foldl (init := names) fun names tree => tree.foldInfo (init := names) fun context info names =>
    if let .ofTermInfo term := info then
      (instantiateMVarsCore context.mctx term.expr).1.foldConsts names fun name names => names.insert name
    else names

private def skipProofs (options : Options) : Options :=
  options.setBool `debug.proofAsSorry true |>.setBool `debug.skipKernelTC true |>.setBool `warn.sorry false
    |>.setBool `warningAsError false

/--
Elaborates the next command. If it fails while `skipsProofs` is set, restarts the module with `skipsProofs` unset.
-/
def ModuleReader.readCommand (reader : ModuleReader) : IO ModuleReader := do
  let before := reader.frontend
  let (command, parsed) := before.parse
  if Parser.isTerminalCommand command then return { reader with isFinished := true }
  if isSkippable command && !unfoldsProofs command then return { reader with frontend := parsed }
  let declarations := findTheoremSyntax command
  if isSkippable command || isQuery command then
    let after ← FrontendState.run { parsed with state.infoState.enabled := true } command
    let evaluatedConstants := collectInfoConstants after.state.infoState.trees reader.evaluatedConstants
    return { reader with frontend := { after with state.infoState := { enabled := false } }, evaluatedConstants }
  let declaresAny (names : Array Name) :=
    declarations.any fun declaration => (declaration.getCandidateNames before).any names.contains
  if declaresAny reader.cut.removed then return { reader with frontend := parsed }
  let skip := declaresAny reader.cut.unproved ||
    reader.skipsProofs && !declarations.isEmpty && !declarations.any requiresElaboration &&
    (command.find? (·.isOfKind ``Parser.Command.declSig)).isSome
  let after ← if skip then (·.withOptions fun _ => before.scope.opts) <$> (parsed.withOptions skipProofs).run command
    else parsed.run command
  if after.hasErrors && reader.skipsProofs then
    return { initial := reader.initial, frontend := reader.initial, skipsProofs := false, cut := reader.cut }
  let declarations := declarations.map fun declaration => (declaration.findDeclaredName? before after, declaration)
  let names := declarations.filterMap (·.1)
  if names.isEmpty then return { reader with frontend := after }
  let snapshotIndices := names.foldl (·.insert · reader.snapshots.size) reader.snapshotIndices
  let reducingTheorems := if unfoldsProofs command then names.filterMap (findKernelConstant? after.env) else #[]
  let evaluatedConstants :=
    (reducingTheorems.flatMap (·.type.getUsedConstants)).foldl (·.insert ·) reader.evaluatedConstants
  let snapshots := reader.snapshots.push { before, command, declarations, proofsSkipped := skip }
  return { reader with frontend := after, snapshotIndices, evaluatedConstants, snapshots }

/-- Elaborates commands until `isDone` returns true or the file ends. -/
def readUntil (readerRef : IO.Ref ModuleReader) (isDone : ModuleReader → Bool) : IO ModuleReader := do
  -- Moving the reader out of `readerRef` keeps it unshared, so its tables are not copied at each command.
  let mut reader ← readerRef.modifyGet fun reader =>
    (reader, { initial := reader.initial, frontend := reader.initial })
  while !reader.isFinished && !isDone reader do
    reader ← reader.readCommand
  readerRef.set reader
  return reader

def readToEnd (readerRef : IO.Ref ModuleReader) : IO ModuleReader := readUntil readerRef fun _ => false

/-- The snapshot of the command that declares `name`. Later commands are not elaborated. -/
def getCommandSnapshot (readerRef : IO.Ref ModuleReader) (name : Name) : IO CommandSnapshot := do
  let reader ← readUntil readerRef (·.snapshotIndices.contains name)
  let some snapshot := reader.snapshotIndices[name]?.bind (reader.snapshots[·]?)
    | throw <| .userError s!"{reader.initial.input.fileName} does not declare the theorem {name}"
  return snapshot

/-- A reader of the uncut module, and a branch of it for each cut that changes the state of later commands. -/
structure CutReader where
  uncut : IO.Ref ModuleReader
  /-- Most recently used first. -/
  branches : IO.Ref (List (ModuleCut × IO.Ref ModuleReader))

private def maxBranches := 32

def CutReader.create (reader : ModuleReader) : IO CutReader :=
  return { uncut := ← IO.mkRef reader, branches := ← IO.mkRef [] }

/--
The snapshot for the theorem `name` in the module with `cut` applied. Most cuts share the uncut module's snapshots.
-/
def CutReader.getSnapshot (readers : CutReader) (cut : ModuleCut) (name : Name) : IO CommandSnapshot := do
  let snapshot ← getCommandSnapshot readers.uncut name
  let uncut ← readers.uncut.get
  let findEarlierIndex? (other : Name) := uncut.snapshotIndices[other]?.filter (· < uncut.snapshotIndices[name]!)
  let keepEarlier := Array.filter fun other => (findEarlierIndex? other).isSome
  let cut : ModuleCut := { unproved := keepEarlier cut.unproved, removed := keepEarlier cut.removed }
  let elaborated := (cut.unproved.filterMap findEarlierIndex?).filter fun index =>
    !uncut.snapshots[index]?.all (·.proofsSkipped)
  let changed := elaborated ++ cut.removed.filterMap findEarlierIndex?
  let some firstChanged := changed.toList.min?.bind (uncut.snapshots[·]?) | return snapshot
  let branch ← ((← readers.branches.get).lookup cut).getDM <|
    IO.mkRef { initial := uncut.initial, frontend := firstChanged.before, skipsProofs := uncut.skipsProofs, cut }
  readers.branches.modify fun branches => ((cut, branch) :: branches.filter (·.1 != cut)).take maxBranches
  getCommandSnapshot branch name

/-- Replaces the value of each declaration that has one in `values`. Also returns each value's byte range. -/
def CommandSnapshot.spliceValues (snapshot : CommandSnapshot) (values : Array (Option String)) :
    FrontendState × Array (Nat × Nat) := Id.run do
  let source := snapshot.before.source
  -- Only the first token moves to column 0; otherwise an unindented answer would end the command.
  let start := getStartByte snapshot.command
  let mut offset := getStopByte ((snapshot.command.find? fun stx => stx.isAtom || stx.isIdent).getD snapshot.command)
  let mut text :=
    (extractBytes source start offset).pushn ' ' (byteToPosition snapshot.before.input.fileMap start).column
  let mut spans := #[]
  for (_, declaration) in snapshot.declarations, value in values do
    text := text ++ extractBytes source offset declaration.statementStop
    let start := text.utf8ByteSize
    offset := getStopByte declaration.value
    text := text ++ (value.map (· ++ "\n")).getD (extractBytes source declaration.statementStop offset)
    spans := spans.push (start, text.utf8ByteSize)
  return (snapshot.before.withSource (text ++ extractBytes source offset (getStopByte snapshot.command)), spans)

end Common

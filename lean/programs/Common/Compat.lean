import Lean
/-!
Calls into Lean whose names or signatures differ between versions. A port to another version starts here.

Where a call has several forms, the first is for Lean 4.33; the others are for older versions and are untested.
-/
open Lean Elab

namespace Common

/-- Elaborates to the first of `forms` that type-checks in this version of Lean. -/
macro "oneOf% " "[" forms:term,+ "]" : term => `(by first $[| exact $forms:term]*)

/-- The constructor and the fields of `value`, whose structure may be private, with the index of `field`. -/
private def elabFields (value : Term) (field : Ident) : TermElabM (Expr × Array Expr × Nat) := do
  let value ← instantiateMVars (← Term.elabTerm value none)
  Term.tryPostponeIfMVar (← Meta.inferType value)
  let .const name levels ← Meta.whnf (← Meta.inferType value) | throwError "{value} is not a structure"
  let names := getStructureFields (← getEnv) name
  let some index := names.idxOf? field.getId.eraseMacroScopes | throwError "{name} has no field {field}"
  return (.const (getStructureCtor (← getEnv) name).name levels,
    names.mapIdx fun index _ => .proj name index value, index)

/-- Reads a field that Lean declares private. -/
elab "getField% " value:term:max field:ident : term => do
  let (_, fields, index) ← elabFields value field
  return fields[index]!

/-- Applies a function to a field that Lean declares private. -/
elab "mapField% " value:term:max field:ident function:term:arg : term => do
  let (constructor, fields, index) ← elabFields value field
  let type ← Meta.inferType fields[index]!
  return mkAppN constructor (fields.modify index (← Term.elabTermEnsuringType function (← mkArrow type type)).app)

/-- Imports declarations without environment extensions, so no code of `modules` runs. -/
def importDeclarations (modules : Array Name) : IO Environment :=
  importModules (modules.map ({ module := · })) {} (trustLevel := 1024) (leakEnv := true)

def elabTopLevel (input : Parser.InputContext) (command : Syntax) (state : Command.State)
    (position : Nat) (cancelToken : Option IO.CancelToken := none) : IO Command.State := do
  let context : Command.Context := {
    cmdPos := ⟨position⟩, fileName := input.fileName, fileMap := input.fileMap,
    snap? := none, cancelTk? := cancelToken }
  let action := withLogging <| Command.elabCommandTopLevel command
  match ← (action context |>.run { state with snapshotTasks := #[], traceState := {} }).toIO' with
  | .ok (_, state) => return state
  | .error error => throw <| .userError (← error.toMessageData.toString)

/-- Routes every call of the code generator through `wrapper`, which receives the declarations and the original call. -/
def wrapCodeGenerator (wrapper : Array Name → CoreM Unit → CoreM Unit) : IO Unit :=
  compileDeclsRef.modify fun compile => oneOf% [
    fun names options => wrapper names (compile names options),
    fun names => wrapper names (compile names),
    fun names => wrapper names.toArray (compile names)]

/-- Applies `wrapper` to every command elaborator, including the scoped ones that a later `open` would activate. -/
def wrapCommandElaborators (env : Environment) (wrapper : Command.CommandElab → Command.CommandElab) : Environment :=
  let wrapEntry (entry : KeyedDeclsAttribute.AttributeEntry _) := { entry with value := wrapper entry.value }
  let mapValues {α} (function : α → α) (map : SMap Name α) : SMap Name α :=
    (map.fold (fun result key value => result.insert key (function value)) ({} : SMap Name α)).switch
  let extension := Command.commandElabAttribute.ext
  let env := extension.modifyState env fun state => { state with table := mapValues (·.map wrapEntry) state.table }
  extension.ext.modifyState env fun stack =>
    { stack with scopedEntries.map := mapValues (·.map wrapEntry) stack.scopedEntries.map }

def disableLinters : IO Unit := Command.lintersRef.set #[]

/-- Type-checks `declaration` with no heartbeat limit: the parent process enforces the CPU and memory limits. -/
def addKernelDeclaration (env : Kernel.Environment) (declaration : Declaration) :
    Except Kernel.Exception Kernel.Environment :=
  oneOf% [env.addDeclCore 0 0 declaration none, env.addDeclCore 0 declaration none]

def findSourceRange? (env : Environment) (name : Name) : Option DeclarationRange :=
  Option.map DeclarationRanges.range <| oneOf% [
    declRangeExt.find? (level := .exported) env name <|> declRangeExt.find? (level := .server) env name,
    declRangeExt.find? env name]

def findDocComment? (env : Environment) (name : Name) : Option String :=
  oneOf% [docStringExt.find? (level := .server) env name, docStringExt.find? env name]

/-- Whether `dsimp` may use the theorem `name`. Such a use does not appear in the proof term. -/
def isDefinitional (env : Environment) (name : Name) : Bool :=
  oneOf% [
    defeqAttr.hasTag env name || backwardDefeqAttr.hasTag env name,
    defeqAttr.hasTag env name]

/-- The constant `name` with its value, even if the module system hides the value from importers. -/
def findKernelConstant? (env : Environment) (name : Name) : Option ConstantInfo :=
  env.toKernelEnv.find? name

/-- The inverse of `String.toName`. `toString` leaves some names unescaped, such as `«#1»` and `«x✝»`. -/
def nameToString (name : Name) : String := name.toStringWithSep "." true

def getValue? : ConstantInfo → Option Expr
  | .thmInfo info => info.value
  | .defnInfo info => info.value
  | .opaqueInfo info => info.value
  | _ => none

def getStartByte (stx : Syntax) : Nat := (stx.getPos?.getD 0).byteIdx
def getStopByte (stx : Syntax) : Nat := (stx.getTailPos?.getD 0).byteIdx

/-- The end of the whitespace and comments after `stx`. -/
def getTrailingStopByte (stx : Syntax) : Nat := (stx.getTrailingTailPos?.getD 0).byteIdx

def byteToPosition (map : FileMap) (byte : Nat) : Position := map.toPosition ⟨byte⟩
def positionToByte (map : FileMap) (position : Position) : Nat := (map.ofPosition position).byteIdx
def extractBytes (text : String) (start stop : Nat) : String :=
  oneOf% [String.Pos.Raw.extract text ⟨start⟩ ⟨stop⟩, text.extract ⟨start⟩ ⟨stop⟩]
def truncateString (text : String) (length : Nat) : String := toString (text.take length)

end Common

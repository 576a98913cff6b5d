import Common.Compat
/-!
Serializes proof terms, to pass them from the elaborator process to the checker process.

`code` is a stream of records. Each adds a name, a level, an expression or a constant, and refers by index to
earlier ones. The format cannot represent free variables, metavariables, axioms or inductive types.
-/
open Lean Common

namespace Grader

structure Terms where
  strings : Array String := #[]
  /-- Numbers in base 32, least significant digit first. A character from `P` upward is followed by more digits. -/
  code : String := ""
  deriving ToJson, FromJson

namespace Terms

structure Writer where
  terms : Terms := {}
  names : Std.HashMap Name Nat := Std.HashMap.insert {} .anonymous 0
  levels : Std.HashMap Level Nat := Std.HashMap.insert {} .zero 0
  exprs : Std.HashMap Expr Nat := {}
  exprCount : Nat := 0
  constants : NameSet := {}

/-- For a constant that is serialized with the proof: the constant, and whether the answer declared it. -/
abbrev EmbeddedLookup := Name → Option (ConstantInfo × Bool)

/-- Fails with the name of a constant that the format cannot represent. -/
abbrev WriteM := ReaderT EmbeddedLookup (StateRefT Writer (EIO Name))

private partial def pushNumber (code : String) (number : Nat) : String :=
  if number < 32 then code.push (Char.ofNat (48 + number))
  else pushNumber (code.push (Char.ofNat (80 + number % 32))) (number / 32)

private def writeRecord (record : List Nat) : WriteM Unit :=
  modify fun writer => { writer with terms.code := record.foldl pushNumber writer.terms.code }

private def writeString (text : String) : WriteM Nat :=
  modifyGet fun writer => (writer.terms.strings.size, { writer with terms.strings := writer.terms.strings.push text })

private def writeName (name : Name) : WriteM Nat := do
  if let some index := (← get).names[name]? then return index
  match name with
  | .str parent last => writeRecord [0, ← writeName parent, ← writeString last]
  | .num parent last => writeRecord [1, ← writeName parent, last]
  | .anonymous => pure ()
  modifyGet fun writer => (writer.names.size, { writer with names := writer.names.insert name writer.names.size })

private def writeLevel (level : Level) : WriteM Nat := do
  if let some index := (← get).levels[level]? then return index
  match level with
  | .succ inner => writeRecord [2, ← writeLevel inner]
  | .max left right => writeRecord [3, ← writeLevel left, ← writeLevel right]
  | .imax left right => writeRecord [4, ← writeLevel left, ← writeLevel right]
  | .param name => writeRecord [5, ← writeName name]
  | _ => throw .anonymous
  modifyGet fun writer => (writer.levels.size, { writer with levels := writer.levels.insert level writer.levels.size })

mutual
private partial def writeExpr (expr : Expr) : WriteM Nat := do
  if let some index := (← get).exprs[expr]? then return index
  match expr with
  | .mdata _ inner => return ← writeExpr inner
  | .bvar index => writeRecord [6, index]
  | .sort level => writeRecord [7, ← writeLevel level]
  | .const name levels =>
    writeConstant name
    writeRecord ([8, ← writeName name, levels.length] ++ (← levels.mapM writeLevel))
  | .app function argument => writeRecord [9, ← writeExpr function, ← writeExpr argument]
  | .lam _ type body _ => writeRecord [10, ← writeExpr type, ← writeExpr body]
  | .forallE _ type body _ => writeRecord [11, ← writeExpr type, ← writeExpr body]
  | .letE _ type value body _ => writeRecord [12, ← writeExpr type, ← writeExpr value, ← writeExpr body]
  | .lit (.natVal number) => writeRecord [13, ← writeString (toString number)]
  | .lit (.strVal text) => writeRecord [14, ← writeString text]
  | .proj type index inner => writeRecord [15, ← writeName type, index, ← writeExpr inner]
  | .fvar _ | .mvar _ => throw .anonymous
  modifyGet fun writer =>
    (writer.exprCount,
     { writer with exprs := writer.exprs.insert expr writer.exprCount, exprCount := writer.exprCount + 1 })

private partial def writeConstant (name : Name) : WriteM Unit := do
  if (← get).constants.contains name then return
  let some (info, isNew) := (← read) name | return
  modify fun writer => { writer with constants := writer.constants.insert name }
  let some value := getValue? info | throw name
  if info.isUnsafe || info.isPartial then throw name
  let kind := match info with
    | .thmInfo _ => 0
    | .opaqueInfo _ => 1
    | .defnInfo { hints := .regular height, .. } => 3 + height.toNat
    | _ => 2
  let parameters ← info.levelParams.mapM writeName
  writeRecord ([16, ← writeName name, kind, isNew.toNat, ← writeExpr info.type, ← writeExpr value, parameters.length]
    ++ parameters)
end

/-- Serializes `roots` and the embedded constants that they depend on, in dependency order. -/
def write (findEmbedded? : EmbeddedLookup) (roots : Array Name) : BaseIO (Except Name Terms) :=
  ((·.2.terms) <$> (roots.forM writeConstant |>.run findEmbedded? |>.run {})).toBaseIO

/-- Callbacks for the constants that `read` encounters. Either may throw. -/
structure Linker where
  /-- Called for a constant that is referenced but not embedded. -/
  validateReference : Name → IO Unit
  /-- Receives an embedded constant and its untrusted `isNew` flag. Returns the name that references to it will use. -/
  define : ConstantInfo → Bool → IO Name

structure ReaderState where
  position : Nat := 0
  names : Array Name := #[.anonymous]
  levels : Array Level := #[.zero]
  exprs : Array Expr := #[]
  linkedNames : Std.HashMap Name Name := {}

abbrev ReadM := ReaderT ByteArray (StateRefT ReaderState IO)

private def throwMalformed : ReadM α := throw <| .userError "The proof term is malformed."

private partial def readNumber (scale := 1) : ReadM Nat := do
  let position ← modifyGet fun state => (state.position, { state with position := state.position + 1 })
  let some byte := (← read)[position]? | throwMalformed
  if byte < 48 || byte ≥ 112 || scale > 1 <<< 70 then throwMalformed
  else if byte < 80 then return (byte.toNat - 48) * scale
  else return (byte.toNat - 80) * scale + (← readNumber (scale * 32))

/-- Lean packs indices into machine words, and aborts or wraps on one that does not fit. -/
private def readSmallNumber : ReadM Nat := do
  let value ← readNumber
  if value < 1 <<< 19 then return value else throwMalformed

private def readTableEntry (table : ReaderState → Array α) : ReadM α := do
  let index ← readNumber
  let some entry := (table (← get))[index]? | throwMalformed
  return entry

private def readList (readItem : ReadM α) : ReadM (List α) := do (List.range (← readSmallNumber)).mapM fun _ => readItem

private def readRecord (strings : Array String) (linker : Linker) : ReadM Unit := do
  let (string, name, level, expr) :=
    (readTableEntry fun _ => strings, readTableEntry (·.names), readTableEntry (·.levels), readTableEntry (·.exprs))
  let addName (entry : Name) : ReadM Unit := modify fun state => { state with names := state.names.push entry }
  let addLevel (entry : Level) : ReadM Unit := modify fun state => { state with levels := state.levels.push entry }
  let addExpr (entry : Expr) : ReadM Unit := modify fun state => { state with exprs := state.exprs.push entry }
  let readConstantName : ReadM Name := do
    let originalName ← name
    if let some linkedName := (← get).linkedNames[originalName]? then return linkedName
    linker.validateReference originalName
    return originalName
  match ← readNumber with
  | 0 => addName (.str (← name) (← string))
  | 1 => addName (.num (← name) (← readNumber))
  | 2 => addLevel (.succ (← level))
  | 3 => addLevel (.max (← level) (← level))
  | 4 => addLevel (.imax (← level) (← level))
  | 5 => addLevel (.param (← name))
  | 6 => addExpr (.bvar (← readSmallNumber))
  | 7 => addExpr (.sort (← level))
  | 8 => addExpr (.const (← readConstantName) (← readList level))
  | 9 => addExpr (.app (← expr) (← expr))
  | 10 => addExpr (.lam `x (← expr) (← expr) .default)
  | 11 => addExpr (.forallE `x (← expr) (← expr) .default)
  | 12 => addExpr (.letE `x (← expr) (← expr) (← expr) false)
  | 13 => addExpr (mkRawNatLit (← (← string).toNat?.getDM throwMalformed))
  | 14 => addExpr (mkStrLit (← string))
  | 15 => addExpr (.proj (← readConstantName) (← readSmallNumber) (← expr))
  | 16 =>
    let (originalName, kind, isNew, type, value) := (← name, ← readSmallNumber, ← readNumber, ← expr, ← expr)
    let base : ConstantVal := { name := originalName, levelParams := ← readList name, type }
    if type.hasLooseBVars || value.hasLooseBVars || (← get).linkedNames.contains originalName then throwMalformed
    let info : ConstantInfo := match kind with
      | 0 => .thmInfo { base with value }
      | 1 => .opaqueInfo { base with value, isUnsafe := false }
      | 2 => .defnInfo { base with value, hints := .abbrev, safety := .safe }
      | height + 3 => .defnInfo { base with value, hints := .regular height.toUInt32, safety := .safe }
    let linkedName ← linker.define info (isNew != 0)
    modify fun state => { state with linkedNames := state.linkedNames.insert originalName linkedName }
  | _ => throwMalformed

/-- Deserializes untrusted `terms`, passing each constant to `linker`. -/
def read (terms : Terms) (linker : Linker) : IO Unit :=
  let bytes := terms.code.toUTF8
  let loop : ReadM Unit := do while (← get).position < bytes.size do readRecord terms.strings linker
  loop.run bytes |>.run' {}

end Terms

end Grader

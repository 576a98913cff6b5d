import Common.Axioms
/-!
Applies a task's cut to compiled module data, so that importing the uncut build gives the cut repository.

Nothing is compiled again: removed constants and every extension entry that names one are filtered out of the data.
-/
open Lean

namespace Common

/-- The part of a task's cut that lies in one module. -/
structure ModuleCut where
  /-- Theorems that keep their statements and attributes, and lose their proofs. -/
  unproved : Array Name := #[]
  /-- Declarations that no longer exist: `where` lemmas, or whole theorems. -/
  removed : Array Name := #[]
  deriving BEq, Inhabited

instance : FromJson ModuleCut where
  fromJson? json := do
    let getNames (key : String) := Array.map String.toName <$> json.getObjValAs? (Array String) key
    return { unproved := ← getNames "unproved", removed := ← getNames "removed" }

section RuntimeObjects
/-! Extension entries are untyped. These read any object of an `.olean` file, where nothing is reference counted. -/

@[extern c inline "(lean_is_scalar(#1) ? 255 : lean_ptr_tag(#1))"]
private unsafe opaque getObjectTag (object : @& NonScalar) : UInt8

@[extern c inline "(lean_is_scalar(#1) ? 0 : lean_is_ctor(#1) ? lean_ctor_num_objs(#1) : lean_is_array(#1) ? lean_array_size(#1) : 0)"]
private unsafe opaque getChildCount (object : @& NonScalar) : USize

@[extern c inline "(lean_is_array(#1) ? lean_array_get_core(#1, #2) : lean_ctor_get(#1, #2))"]
private unsafe opaque getChild (object : @& NonScalar) (index : USize) : NonScalar := object

@[extern c inline "(!lean_is_scalar(#1) && lean_is_string(#1))"]
private unsafe opaque isString (object : @& NonScalar) : Bool

/-- Decodes `object` as a `Name`, if it has that memory layout. -/
private unsafe def decodeName? (object : NonScalar) : Option Name := do
  if ptrAddrUnsafe object == ptrAddrUnsafe Name.anonymous then return .anonymous
  guard (getChildCount object == 2)
  let (tag, last) := (getObjectTag object, getChild object 1)
  if tag == 1 && isString last then return .str (← decodeName? (getChild object 0)) (unsafeCast last)
  guard (tag == 2 && getObjectTag last == 255)
  return .num (← decodeName? (getChild object 0)) (unsafeCast last)

private unsafe def containsName (names : NameSet) (entry : EnvExtensionEntry) : Bool := Id.run do
  let mut (pending, visited) := (#[(unsafeCast entry : NonScalar)], (mkPtrSet : PtrSet NonScalar))
  while let some object := pending.back? do
    pending := pending.pop
    if getChildCount object == 0 || visited.contains object then continue
    visited := visited.insert object
    if let some name := decodeName? object then
      if names.contains name then return true
    else for index in [0:(getChildCount object).toNat] do
      pending := pending.push (getChild object index.toUSize)
  return false

end RuntimeObjects

/-- Whether `name` is an auxiliary constant of `owner`, such as `owner._proof_1` or `owner.match_1.splitter`. -/
private def isAuxiliaryOf (owner name : Name) : Bool :=
  let (owner, name) := (privateToUserName owner, (privateToUserName name).eraseMacroScopes)
  owner.isPrefixOf name && (name.components[owner.getNumParts]?).any (·.isInternalDetail)

/-- The names reachable from `roots` along `edges`, including `roots`. -/
private def computeReachable (edges : Std.HashMap Name (Array Name)) (roots : Array Name) : NameSet := Id.run do
  let mut (reachable, pending) := (({} : NameSet), roots)
  while let some name := pending.back? do
    pending := pending.pop
    unless reachable.contains name do
      (reachable, pending) := (reachable.insert name, pending ++ edges.getD name #[])
  return reachable

private def removeProof (cut : ModuleCut) : ConstantInfo → ConstantInfo
  | .thmInfo info =>
    let value := mkApp2 (.const ``sorryAx [.zero]) info.type (.const ``false [])
    .thmInfo (if cut.unproved.contains info.name then { info with value } else info)
  | info => info

/-- The constants that the cut module lacks: those removed, what depends on them, and the cut proofs' auxiliaries. -/
private def findAbsentConstants (cut : ModuleCut) (constants : Array ConstantInfo) : NameSet := Id.run do
  let mut (uses, users) := (({} : Std.HashMap Name (Array Name)), ({} : Std.HashMap Name (Array Name)))
  for info in constants do
    let used := collectConstants (#[info.type] ++ (getValue? (removeProof cut info)).toArray)
    uses := uses.insert info.name used
    for name in used do users := users.alter name fun names => (names.getD #[]).push info.name
  let dependents := computeReachable users cut.removed
  -- An auxiliary that uses its theorem comes from an attribute, as `@[simp]` makes `_simp_1`, and so stays.
  let isFromCutProof (name : Name) :=
    (cut.unproved ++ cut.removed).any fun owner => isAuxiliaryOf owner name && !(uses.getD name #[]).contains owner
  let (candidates, survivors) := (constants.map (·.name)).filter (!dependents.contains ·) |>.partition isFromCutProof
  -- A statement or a later declaration may share an auxiliary constant with a cut proof.
  let required := computeReachable uses survivors
  return candidates.foldl (init := dependents) fun absent name =>
    if required.contains name then absent else absent.insert name

/-- Filters each of a module's `parts` (its `.olean` and `.ir` files) as if the module had been compiled after `cut`. -/
def ModuleCut.createFilter (cut : ModuleCut) (parts : Array ModuleData) : ModuleData → ModuleData :=
  -- The last `.olean` part is the private one, which holds every value.
  let absent := findAbsentConstants cut ((parts.back?.map (·.constants)).getD #[])
  fun data => { data with
    constNames := data.constNames.filter (!absent.contains ·)
    constants := data.constants.filter (!absent.contains ·.name) |>.map (removeProof cut)
    extraConstNames := data.extraConstNames.filter (!absent.contains ·)
    entries := data.entries.map fun (extension, entries) =>
      (extension, if absent.isEmpty then entries else entries.filter fun entry => !unsafe containsName absent entry) }

end Common

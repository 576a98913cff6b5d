import Common.Axioms
/-! Reads the dependency graph from compiled modules. It loads no environment extension, so none of their code runs. -/
open Lean Common

namespace Analysis

structure Node where
  name : String
  kind : String
  /-- First line and column, last line and column. Auxiliary constants have none. -/
  range : Option (Array Nat)
  /-- The package's constants that its type references, and those that its value references. -/
  typeDependencies : Array String
  valueDependencies : Array String
  /-- This field and the following ones are set only for theorems with a source range. -/
  axioms : Array String := #[]
  doc : Option String := none
  isDefinitional : Bool := false
  /-- Theorems, as (module, name), with the same statement up to the names of variables and universes. -/
  duplicates : Array (String × String) := #[]
  deriving ToJson

structure ModuleGraph where
  module : String
  imports : Array String
  nodes : Array Node
  deriving ToJson

/-- A few duplicates suffice to label a task. Listing all is quadratic in a file that repeats one statement. -/
private def maxDuplicates := 16

private def getKind : ConstantInfo → String
  | .thmInfo _ => "theorem"
  | .axiomInfo _ => "axiom"
  | .defnInfo _ | .opaqueInfo _ => "definition"
  | .inductInfo _ => "type"
  | _ => "constructor"

private def normalizeType (info : ConstantInfo) : Expr :=
  info.type.instantiateLevelParams info.levelParams (info.levelParams.mapIdx fun index _ => .param (.num `u index))

/-- A hash that is cheap to compute, and equal for statements that are equal after `normalizeType`. -/
private def hashStatementShape (info : ConstantInfo) : UInt64 :=
  let conclusion := info.type.getForallBody
  hash (info.levelParams.length, info.type.approxDepth.toNat, conclusion.approxDepth.toNat,
    conclusion.getAppArgs.map (·.getAppFn.constName))

/-- The theorems of `env` with a source range and the shape of one of `theorems`, by normalized statement. -/
private def indexByStatement (env : Environment) (theorems : Array ConstantInfo) :
    Std.HashMap Expr (Array (Name × Name)) := Id.run do
  let shapeHashes := Std.HashSet.ofArray (theorems.map hashStatementShape)
  let mut index := {}
  for module in env.header.moduleNames, data in env.header.moduleData do
    for info in data.constants do
      if info matches .thmInfo _ && shapeHashes.contains (hashStatementShape info) &&
          (findSourceRange? env info.name).isSome then
        index := index.alter (normalizeType info) fun entries => (entries.getD #[]).push (module, info.name)
  return index

/--
Returns the nodes of `modules`, with edges to constants of `packageModules`, and the imports of every loaded module.
Fails if `modules` cannot be imported together. Module names keep their spelling in `packageModules`.
-/
def readGraph (modules : Array Name) (packageModules : Array String) : IO (Array ModuleGraph) := do
  let originalSpellings := Std.HashMap.ofList (packageModules.toList.map fun text => (text.toName, text))
  let formatModule (module : Name) := originalSpellings[module]?.getD (nameToString module)
  let env ← importDeclarations modules
  let collector ← AxiomCollector.create env
  let packageIndices := Std.HashSet.ofArray <|
    packageModules.filterMap fun module => (env.getModuleIdx? module.toName).map (·.toNat)
  let filterPackageNames (names : Array Name) :=
    names.filter (fun name => (env.getModuleIdxFor? name).any (packageIndices.contains ·.toNat)) |>.map nameToString
  let indices := modules.filterMap fun module => (env.getModuleIdx? module).map (·.toNat)
  let getConstants (index : Nat) := env.header.moduleData[index]!.constants
  let statements := indexByStatement env (indices.flatMap getConstants |>.filter (· matches .thmInfo _))
  let mkNode (index : Nat) (info : ConstantInfo) : IO Node := do
    let range := findSourceRange? env info.name
    if range.isSome && modules.size > 1 && (env.getModuleIdxFor? info.name).any (·.toNat != index) then
      throw <| .userError s!"Two modules declare {info.name}."
    let node : Node := {
      name := nameToString info.name, kind := getKind info
      range := range.map fun { pos, endPos, .. } => #[pos.line, pos.column, endPos.line, endPos.column]
      typeDependencies := filterPackageNames <|
        if (getValue? info).isSome then collectConstants #[info.type]
        else getUsedConstants (findKernelConstant? env) info
      valueDependencies := filterPackageNames (collectConstants (getValue? info).toArray) }
    unless info matches .thmInfo _ && range.isSome do return node
    return { node with
      axioms := (← collector.getAxioms info.name).map nameToString, doc := findDocComment? env info.name
      isDefinitional := isDefinitional env info.name
      duplicates := ((statements.getD (normalizeType info) #[]).extract 0 maxDuplicates).filterMap fun (module, name) =>
        if name == info.name then none else some (formatModule module, nameToString name) }
  env.header.moduleNames.mapIdxM fun index module => do
    let nodes ← if indices.contains index then (getConstants index).mapM (mkNode index) else pure #[]
    return { module := formatModule module, nodes,
             imports := env.header.moduleData[index]!.imports.map (formatModule ·.module) }

end Analysis

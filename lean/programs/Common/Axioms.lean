import Common.Compat
/-!
Collects the axioms that a constant depends on. Unlike `#print axioms`, it traverses every term, projections included.
-/
open Lean

namespace Common

private unsafe def visitExpr (expr : Expr) : StateM (PtrSet Expr × NameHashSet) Unit := do
  if (← get).1.contains expr then return
  modify fun (visited, names) => (visited.insert expr, names)
  let addName (name : Name) : StateM (PtrSet Expr × NameHashSet) Unit :=
    modify fun (visited, names) => (visited, names.insert name)
  match expr with
  | .const name _ => addName name
  | .proj name _ inner => addName name; visitExpr inner
  | .app left right | .lam _ left right _ | .forallE _ left right _ => visitExpr left; visitExpr right
  | .letE _ type value body _ => visitExpr type; visitExpr value; visitExpr body
  | .mdata _ inner => visitExpr inner
  -- A literal abbreviates constructor applications, and a custom prelude can redefine those constructors.
  | .lit (.strVal _) => addName ``String; addName ``Char.ofNat
  | .lit (.natVal _) => addName ``Nat
  | _ => pure ()

def collectConstants (exprs : Array Expr) : Array Name :=
  unsafe (exprs.forM visitExpr |>.run (mkPtrSet, {})).2.2.toArray

/-- The constants that `info` references. A mutual inductive block counts as its first type, so the graph is acyclic. -/
def getUsedConstants (findConstant? : Name → Option ConstantInfo) (info : ConstantInfo) : Array Name :=
  match info with
  | .inductInfo type =>
    if type.all.head? != some type.name then type.all.toArray.extract 0 1 else
    let members := type.all.flatMap fun name =>
      if let some (.inductInfo member) := findConstant? name then name :: member.ctors else []
    collectConstants (members.filterMap findConstant? |>.map (·.type)).toArray |>.filter (!members.contains ·)
  | .ctorInfo constructor => #[constructor.induct]
  | .recInfo recursor => recursor.all.toArray
  | _ => collectConstants (#[info.type] ++ (getValue? info).toArray)

/-- Caches each constant's references and axioms, for one environment. -/
structure AxiomCollector where
  env : Environment
  references : IO.Ref (Std.HashMap Name (Array Name))
  axioms : IO.Ref (Std.HashMap Name (Array Name))

def AxiomCollector.create (env : Environment) : IO AxiomCollector :=
  return { env, references := ← IO.mkRef {}, axioms := ← IO.mkRef {} }

private def mergeNames (names newNames : Array Name) : Array Name :=
  if names.isEmpty then newNames
  else newNames.foldl (fun merged name => if merged.contains name then merged else merged.push name) names

/-- The axioms that the constant `name` depends on, transitively. -/
partial def AxiomCollector.getAxioms (collector : AxiomCollector) (name : Name) : IO (Array Name) := do
  if let some cached := (← collector.axioms.get)[name]? then return cached
  let some info := findKernelConstant? collector.env name | return #[]
  -- This entry ends recursion. Only unsafe definitions are cyclic, and the kernel rejects a proof that references one.
  collector.axioms.modify (·.insert name #[])
  let ownAxioms := if info matches .axiomInfo _ then #[name] else #[]
  let axioms ← (getUsedConstants (findKernelConstant? collector.env) info).foldlM (init := ownAxioms) fun axioms used =>
    mergeNames axioms <$> collector.getAxioms used
  collector.axioms.modify (·.insert name axioms)
  return axioms

structure Dependencies where
  axioms : Array Name := #[]
  /-- The assumed constants that were reached. Their dependencies are not included. -/
  assumptions : Array Name := #[]

/--
The dependencies of `roots`, without traversing the constants in `assumed`.
`extraReferences` gives the references of constants that are not in the environment.
-/
def AxiomCollector.collectDependencies (collector : AxiomCollector) (roots assumed : Array Name)
    (extraReferences : Std.HashMap Name (Array Name) := {}) : IO Dependencies := do
  let getModuleIndex? (name : Name) := (collector.env.getModuleIdxFor? name).map (·.toNat)
  -- Module indices follow import order, so no constant of an earlier module can reference an assumed one.
  let firstAssumedModule := (assumed.filterMap getModuleIndex?).foldl min collector.env.header.moduleNames.size
  let mut (result, pending, visited) := (({} : Dependencies), roots, ({} : NameHashSet))
  while let some name := pending.back? do
    pending := pending.pop
    if visited.contains name then continue
    visited := visited.insert name
    if let some references := extraReferences[name]? then pending := pending ++ references
    else if assumed.contains name then result := { result with assumptions := result.assumptions.push name }
    else if (getModuleIndex? name).any (· < firstAssumedModule) then
      result := { result with axioms := mergeNames result.axioms (← collector.getAxioms name) }
    else if let some info := findKernelConstant? collector.env name then
      if info matches .axiomInfo _ then result := { result with axioms := mergeNames result.axioms #[name] }
      unless (← collector.references.get).contains name do
        collector.references.modify (·.insert name (getUsedConstants (findKernelConstant? collector.env) info))
      pending := pending ++ (← collector.references.get)[name]!
  return result

end Common

import Prover.Files
import Prover.Script
/-! Turns the declarations that contain `sorry` into search targets. -/
open Lean Elab Meta Common

namespace Prover

/-- A source declaration, with the auxiliary constants of its command inlined. -/
structure SourceDeclaration where
  name : Name
  type : Expr
  value : Expr
  compiled : CompiledCommand

/-- A declaration that contains `sorry`, and the later declarations that specify its properties. -/
structure Target where
  object : SourceDeclaration
  properties : Array SourceDeclaration := #[]

private def CompiledCommand.getDeclarations (compiled : CompiledCommand) : Array SourceDeclaration :=
  let env := compiled.after.env
  let inline := inlineMissingConstants env compiled.before.env
  let positioned := compiled.getAddedConstants.filterMap fun info => (findSourceRange? env info.name).map (·.pos, info)
  (positioned.qsort (·.1.lt ·.1)).filterMap fun (_, info) => do
    guard (!info.isUnsafe && !info.isPartial && !(privateToUserName info.name).isInternalDetail)
    return { name := info.name, type := inline info.type, value := inline (← getValue? info), compiled }

private def SourceDeclaration.references (declaration other : SourceDeclaration) : Bool :=
  [declaration.type, declaration.value].any (·.getUsedConstants.contains other.name)

def findTargets (commands : Array CompiledCommand) : IO (Array Target) := do
  let mut targets : Array Target := #[]
  for declaration in commands.flatMap (·.getDeclarations) do
    let targetIndices := (List.range targets.size).filter fun index =>
      targets[index]?.any (declaration.references ·.object)
    if targetIndices.length > 1 || targets.any (·.properties.any declaration.references) then
      throw <| .userError
        s!"{declaration.name} depends on more than one unfinished declaration, which is not supported."
    if let [index] := targetIndices then
      targets := targets.modify index fun target => { target with properties := target.properties.push declaration }
    else if declaration.value.hasSorry then targets := targets.push { object := declaration }
  return targets

/-- The state before the target's last declaration, where all of its dependencies exist. -/
def Target.frontend (target : Target) : FrontendState := (target.properties.back?.getD target.object).compiled.before

private def Target.binder (target : Target) : Name := .mkSimple (privateToUserName target.object.name).getString!

private def Target.substitute (target : Target) (object expr : Expr) : Expr :=
  expr.replace fun subterm => if subterm.isConstOf target.object.name then some object else none

/-- The object's type, or the subtype that its properties define if it has any. -/
private def Target.mkStatement (target : Target) (binder : Name) : MetaM Expr := do
  if target.properties.isEmpty then return target.object.type
  for property in target.properties do
    unless ← isProp property.type do throwError "{property.name} uses {target.object.name} but is not a proposition."
  withLocalDeclD binder target.object.type fun object => do
    let specification := mkAndN (target.properties.toList.map (target.substitute object ·.type))
    mkAppM ``Subtype #[← mkLambdaFVars #[object] specification]

/-- Replaces each `sorry` in `value` by a goal in its local context. -/
private def replaceSorriesWithGoals (value : Expr) : StateRefT (Array MVarId) MetaM Expr :=
  Meta.transform value (pre := fun subterm => do
    let some sorryTerm := subterm.getSorry? | return .continue
    let hole ← mkFreshExprSyntheticOpaqueMVar (← inferType sorryTerm)
    modify (·.push hole.mvarId!)
    return .visit (mkAppN hole (subterm.getAppArgs.extract sorryTerm.getAppNumArgs)))

private def Target.mkValue (target : Target) (binder : Name) (statement : Expr) :
    StateRefT (Array MVarId) MetaM Expr := do
  let object ← replaceSorriesWithGoals target.object.value
  if target.properties.isEmpty then return object
  if object.isMVar then object.mvarId!.setTag binder
  let proofs ← target.properties.mapM (replaceSorriesWithGoals <| target.substitute object ·.value)
  let proof ← proofs.pop.foldrM (fun left right => mkAppM ``And.intro #[left, right]) proofs.back!
  return mkAppN (.const ``Subtype.mk statement.getAppFn.constLevels!) (statement.getAppArgs ++ #[object, proof])

def Target.createProof (target : Target) (rootKey : Int) (binder : Option Name) (ignoreValues : Bool) :
    TermElabM Proof := do
  let binder := binder.getD target.binder
  let statement ← target.mkStatement binder
  Term.setLevelNames (collectLevelParams {} statement).params.toList
  let proof ← Proof.create rootKey (← mkFreshExprSyntheticOpaqueMVar statement).mvarId!
  if ignoreValues then return proof
  let (value, goals) ← (target.mkValue binder statement).run #[]
  proof.root.assign value
  return { proof with goals := goals.toList, script := none }

private def Target.formatComposite (target : Target) : IO String := do
  let statement ← (← Snapshot.create target.frontend).run <| withOptions (·.setBool `pp.funBinderTypes true) do
    exprToString (← target.mkStatement target.binder)
  let docComments := (#[target.object] ++ target.properties).filterMap fun declaration =>
    (findDocComment? declaration.compiled.after.env declaration.name).map trimString
  let doc := if docComments.isEmpty then "" else s!"/-- {"\n".intercalate docComments.toList} -/\n"
  return s!"{doc}def {target.binder}_composite : {statement} :=\n{indentLines "sorry"}"

/-- The source with each object and its properties merged into one definition, at the position of the last property. -/
def refactor (commands : Array CompiledCommand) : IO String := do
  let targets := (← findTargets commands).filter (!·.properties.isEmpty)
  commands.foldlM (init := "") fun text compiled => do
    let isInCommand (declaration : SourceDeclaration) :=
      getStartByte declaration.compiled.command == getStartByte compiled.command
    match targets.find? fun target => isInCommand target.object || target.properties.any isInCommand with
    | none =>
      let source := extractBytes compiled.after.source (getStartByte compiled.command) (getStopByte compiled.command)
      return s!"{text}\n{source}"
    | some target =>
      if target.properties.back?.any isInCommand then return s!"{text}\n{← target.formatComposite}" else return text

end Prover

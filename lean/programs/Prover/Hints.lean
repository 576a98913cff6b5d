import Common.Compat
/-! Facts about a goal that proof search needs and that its printed text does not show. -/
open Lean Meta Common

namespace Prover

structure Hints where
  /-- The goal's definitions from outside Lean's core libraries, by names that resolve in its context. -/
  definitions : Array String
  /-- The variables and hypotheses of a recursive type. -/
  recursive : Array String
  /-- The variables and hypotheses of a non-recursive inductive type. -/
  plain : Array String
  deriving ToJson

private def isUnfoldable (name : Name) : MetaM Bool := do
  let env ← getEnv
  let module := (env.getModuleIdxFor? name).bind (env.header.moduleNames[·.toNat]?)
  if module.any ([`Init, `Std, `Lean].contains ·.getRoot) || (privateToUserName name).isInternalDetail then return false
  return (← getConstInfo name).isDefinition && !(← isProjectionFn name) && !(← isInstance name) && !(← isMatcher name)

def computeHints (goal : MVarId) : MetaM Hints := goal.withContext do
  let context ← getLCtx
  let locals := context.decls.toArray.filterMap id |>.filter (!·.isImplementationDetail)
  let statement ← (#[← goal.getType] ++ locals.map (·.type)).mapM instantiateMVars
  let definitions ← (statement.toList.flatMap (·.getUsedConstants.toList)).eraseDups.filterM isUnfoldable
  let inductiveLocals ← locals.filterMapM fun localDecl => do
    if localDecl.userName.hasMacroScopes || (← isClass? localDecl.type).isSome || localDecl.type.isEq then return none
    let .const type _ := (← whnfR localDecl.type).getAppFn | return none
    let .inductInfo info ← getConstInfo type | return none
    return some (nameToString localDecl.userName, info.isRec)
  let (recursive, plain) := inductiveLocals.partition (·.2)
  return {
    definitions := ← definitions.toArray.mapM fun name =>
      nameToString <$> unresolveNameGlobalAvoidingLocals (privateToUserName name)
    recursive := recursive.map (·.1), plain := plain.map (·.1) }

end Prover

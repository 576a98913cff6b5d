import Prover.Proof
/-! Prints goals. Printing costs more than most tactics, so the previous state's output is reused where it is valid. -/
open Lean Elab Meta

namespace Prover

private abbrev PrintCache := Std.HashMap ExprStructEq PrintedExpr

private def printExpr (previousCache : PrintCache) (shadowed : Array Name) (expr : Expr) :
    StateRefT PrintCache MetaM String := do
  let (expr, context) := (← instantiateMVars expr, ← getLCtx)
  let getUserName? (context : LocalContext) (id : FVarId) := (context.find? id).map (·.userName)
  let isValid (cached : PrintedExpr) :=
    cached.shadowed == shadowed && !expr.hasAnyFVar fun id => getUserName? cached.context id != getUserName? context id
  let cached := ((← get)[ExprStructEq.mk expr]?.filter isValid) <|>
    previousCache[ExprStructEq.mk expr]?.filter isValid
  let text ← (cached.map (·.text)).getDM (exprToString expr)
  -- A metavariable prints as its tag, which can change.
  unless expr.hasExprMVar do modify (·.insert ⟨expr⟩ { text, context, shadowed })
  return text

/-- The indices of the `goals` whose metavariables occur in `target` or in the local context. -/
private def findDependentGoals (goals : List MVarId) (target : Expr) : MetaM (List Nat) := do
  let exprs := (← getLCtx).foldl (fun exprs decl => exprs.push decl.type ++ decl.value?.toArray) #[target]
  let holes := (followAssignments (← getMCtx) (exprs.foldl Expr.collectMVars {}).result.toList).holes
  return goals.zipIdx.filterMap fun (goal, index) => if holes.contains goal then some index else none

private def goalToJson (settings : Settings) (proof : Proof) (goal : MVarId) : StateRefT PrintCache MetaM Json := do
  let decl ← goal.getDecl
  let context := decl.lctx.sanitizeNames.run' { options := ← getOptions }
  withLCtx context decl.localInstances do
    let locals := context.decls.toArray.filterMap id
    -- A constant that a local variable shadows prints with a longer name.
    let shadowed ← (locals.map (·.userName)).filterM fun name => return !(← resolveGlobalName name).isEmpty
    let printExpr := printExpr proof.printCache shadowed
    let visibleLocals := locals.filter fun localDecl =>
      if localDecl.isAuxDecl then settings.printAuxDecls
      else !localDecl.isImplementationDetail || settings.printImplementationDetailHyps
    let variables ← visibleLocals.mapM fun localDecl =>
      return Json.arr #[← printExpr localDecl.type, toJson (← localDecl.value?.mapM printExpr),
        toString localDecl.userName.simpMacroScopes]
    let type ← instantiateMVars decl.type
    let target := ((isLHSGoal? type).bind (·.eq?) |>.map (·.2.1)).getD type
    let dependentGoals ← if settings.printDependentMVars then toJson <$> findDependentGoals proof.goals target
      else pure .null
    let tag := if decl.userName.isAnonymous then none else some (toString decl.userName.eraseMacroScopes)
    let mode : Nat := match proof.mode? goal with | none => 1 | some (.conv _) => 2 | some .calc => 3
    return .arr #[toString goal.name, .arr variables, ← printExpr target, dependentGoals, toJson tag, toJson mode]

/--
The partial proof of `goal`, including delayed assignments, which `instantiateMVars` skips until they are complete.
-/
def instantiatePartialProof (goal : MVarId) : MetaM Expr := do
  Meta.transform (← instantiateMVars (.mvar goal)) (pre := fun subterm => do
    let .mvar head := subterm.getAppFn | return .continue
    let some { fvars, mvarIdPending } ← getDelayedMVarAssignment? head | return .continue
    let arguments := subterm.getAppArgs
    if arguments.size < fvars.size then return .continue
    let body := (← instantiateMVars (.mvar mvarIdPending)).replaceFVars fvars (arguments.extract 0 fvars.size)
    return .visit (mkAppN body (arguments.extract fvars.size)))

/-- Captures the elaborator state as a `Proof` whose goals are the unassigned ones of `goals`, and prints them. -/
def Proof.listGoals (proof : Proof) (settings : Settings) (goals : List MVarId) :
    TermElabM (Json × Proof) := withoutHeartbeatLimit do
  let modes ← proof.modes.filterM (isOpen ·.1)
  let proof := { proof with goals := ← goals.eraseDups.filterM (isOpen ·), modes, snapshot := ← Snapshot.capture }
  let (goals, printCache) ← (proof.goals.toArray.mapM (goalToJson settings proof)).run {}
  -- This request's heartbeat limit must not apply to the next request.
  return (.arr goals,
    { proof with printCache, snapshot.coreContext.maxHeartbeats := Core.getMaxHeartbeats (← getOptions) })

end Prover

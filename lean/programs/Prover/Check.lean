import Common.Soundness
import Prover.Proof
/-!
Checks that a state is a complete proof: no unsolved goal, only allowed axioms, and a term that the kernel accepts.
-/
open Lean Elab Meta Common

namespace Prover

structure ProofCheckResult where
  /-- The error message, or empty if the proof is accepted. -/
  reason : String := ""
  axioms : Array String := #[]
  deriving ToJson

/-- Shared between checks. A process imports once, so the cache is valid for all of its environments. -/
structure AxiomCache where
  reader : IO.Ref ModuleReader
  importedAxioms : IO.Ref (Std.HashMap Name (Array Name))
  /-- The direct dependencies of the module's own theorems. -/
  localDependencies : IO.Ref (Std.HashMap Name Dependencies)

private def AxiomCache.collectDependencies (axiomCache : AxiomCache) (env : Environment) (roots assumed : Array Name) :
    IO Dependencies := do
  let collector := { ← AxiomCollector.create env with axioms := axiomCache.importedAxioms }
  collector.collectDependencies roots assumed

/--
The axioms that `roots` depend on. The reader skipped the module's proofs, so each used one is elaborated here, once.
-/
def AxiomCache.collectAxioms (axiomCache : AxiomCache) (env : Environment) (roots assumed : Array Name) :
    IO (Array Name) := do
  let theorems := (← axiomCache.reader.get).snapshotIndices.keysArray
  let direct ← axiomCache.collectDependencies env roots
    (assumed ++ theorems.filter fun name => (findKernelConstant? env name).isSome)
  let mut (axioms, pending, visited) := (direct.axioms, direct.assumptions.toList, NameSet.ofArray assumed)
  repeat
    let name :: rest := pending | break
    pending := rest
    if visited.contains name then continue
    visited := visited.insert name
    unless (← axiomCache.localDependencies.get).contains name do
      let commandSnapshot ← getCommandSnapshot axiomCache.reader name
      let after ← commandSnapshot.before.parse.2.run commandSnapshot.command
      let earlierTheorems := theorems.filter fun name => (findKernelConstant? commandSnapshot.before.env name).isSome
      let dependencies ← axiomCache.collectDependencies after.env #[name] earlierTheorems
      axiomCache.localDependencies.modify
        (·.insert name (if after.hasErrors then { axioms := #[``sorryAx] } else dependencies))
    let some dependencies := (← axiomCache.localDependencies.get)[name]? | continue
    (axioms, pending) := (axioms ++ dependencies.axioms, dependencies.assumptions.toList ++ pending)
  return axioms

/-- Appends the constants that are not in `baseEnv` and that `name` uses, in dependency order. -/
private partial def collectNewConstants (baseEnv env : Environment) (constants : Array ConstantInfo) (name : Name) :
    Array ConstantInfo :=
  match findKernelConstant? baseEnv name, findKernelConstant? env name with
  | none, some info =>
    if constants.any (·.name == name) then constants
    else ((getUsedConstants (findKernelConstant? env) info).foldl (collectNewConstants baseEnv env) constants).push info
  | _, _ => constants

/-- `assumed` lists the theorems that are treated as proved. -/
def Proof.check (proof : Proof) (axiomCache : AxiomCache) (allowedAxioms assumed : Array Name) :
    TermElabM ProofCheckResult :=
  withoutHeartbeatLimit <| proof.root.withContext do
    let closure := followAssignments (← getMCtx) [proof.root]
    if closure.isCyclic then return { reason := "A goal is proved by itself." }
    let unsolvedGoals := (proof.goals ++ closure.holes.toList).eraseDups
    unless unsolvedGoals.isEmpty do
      let dormantCount := unsolvedGoals.length - proof.goals.length
      return { reason := s!"Unsolved goals remain: {proof.goals.length} listed and {dormantCount} dormant." }
    let variables := (← getLCtx).getFVars
    let type ← instantiateMVars (← mkForallFVars variables (← proof.root.getType))
    let value ← instantiateMVars (← mkLambdaFVars variables (← instantiateMVars (.mvar proof.root)))
    -- An unconstrained universe metavariable becomes a parameter.
    let value ← instantiateMVars (← Term.levelMVarToParam value)
    let type ← instantiateMVars type
    let env ← getEnv
    let roots := collectConstants #[type, value]
    -- In a `module`, an imported theorem appears as an axiom; Lean recorded its real axioms at compile time.
    let usedAxioms ← (← axiomCache.collectAxioms env roots assumed).toList.eraseDups.flatMapM fun name =>
      if env.header.isModule && env.isImportedConst name then Array.toList <$> Lean.collectAxioms name else pure [name]
    let axioms := (usedAxioms.eraseDups.map nameToString).toArray.qsort (· < ·)
    let levelParams := (collectLevelParams (collectLevelParams {} type) value).params.toList
    let declaration : Declaration := .opaqueDecl { name := `_checked, levelParams, type, value, isUnsafe := false }
    let auxiliaries := (roots.foldl (collectNewConstants proof.baseEnv env) #[]).filterMap fun info =>
      toDeclaration? info.name info
    let reason := match ← checkSoundness proof.baseEnv (auxiliaries.push declaration)
        usedAxioms.toArray allowedAxioms with
      | some (.forbiddenAxiom name) => s!"The proof depends on the axiom `{name}`, which is not allowed."
      | some (.kernelRejected message) => s!"The kernel rejects the proof: {message}"
      | none => ""
    return { reason, axioms }

end Prover

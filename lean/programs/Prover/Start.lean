import Prover.Proof
/-! Creates the initial proof state, from a statement or from a theorem at its position in the module. -/
open Lean Elab Meta Common

namespace Prover

def startStatement (settings : Settings) (rootKey : Int) (statement : String) : TermElabM Proof := do
  let type ← elabClosed settings statement Term.elabType
  Proof.create rootKey (← mkFreshExprSyntheticOpaqueMVar type).mvarId!

/-- Finds a theorem by its full name, or by that name without the private prefix. -/
def findTheorem (reader : IO.Ref ModuleReader) (name : Name) : IO (Name × CommandSnapshot) := do
  let privateName := mkPrivateName (← reader.get).initial.env name
  let current ← readUntil reader fun current =>
    current.snapshotIndices.contains name || current.snapshotIndices.contains privateName
  let name := if current.snapshotIndices.contains privateName then privateName else name
  return (name, ← getCommandSnapshot reader name)

/--
Elaborates the theorem's command with a placeholder tactic that captures the elaborator state and then aborts.
Section variables, `open … in`, local notation and a repository's own `lemma` therefore behave as in the file.
-/
def startTheorem (settings : Settings) (rootKey : Int) (name : Name) (commandSnapshot : CommandSnapshot) :
    IO Proof := do
  let capturedProof ← IO.mkRef none
  let captureProof : Tactic.Tactic := fun _ => do
    let decl ← (← Tactic.getMainGoal).getDecl
    -- Auxiliary declarations represent the theorem and its `mutual` block in recursive calls.
    let context := decl.lctx.foldl (init := decl.lctx) fun context localDecl =>
      if localDecl.isAuxDecl then context.erase localDecl.fvarId else context
    let root ← mkFreshExprMVarAt context decl.localInstances decl.type .syntheticOpaque
    capturedProof.set (some { ← Proof.create rootKey root.mvarId! with theoremName := name })
    throwInterruptException
  let (frontend, spans) := commandSnapshot.spliceValues <| commandSnapshot.declarations.map fun (declaredName, _) =>
    if declaredName == name then " := by skip" else " := sorry"
  let (command, parsed) := frontend.parse
  let command := command.rewriteBottomUp fun stx =>
    let isPlaceholder := stx.isOfKind ``Parser.Tactic.skip &&
      spans.any fun (start, stop) => start ≤ getStartByte stx && getStartByte stx < stop
    if isPlaceholder then stx.setKind `Prover.captureProof else stx
  let env := overrideElaborator Tactic.tacticElabAttribute `Prover.captureProof captureProof parsed.env
  let parsed := { parsed with state.env := env : FrontendState }.withOptions (warningAsError.set · false)
  let result ← (if settings.sandboxed then parsed.runUntrusted command else parsed.run command).toBaseIO
  if let some proof ← capturedProof.get then return proof
  let errors ← formatErrors (← IO.ofExcept result).state.messages
  throw <| .userError s!"The statement of {name} does not elaborate: {errors}"

end Prover

import Common.Protocol
import Prover.Hints
import Prover.Sorries
import Prover.Source
import Prover.Start
import Prover.Step
import Prover.Subsume
import Prover.Track
/-! The request handlers. A request reads items by key and creates new ones; items are immutable. -/
open Lean Elab Meta Common

namespace Prover

inductive Item where
  /-- An environment, with the scope after its last command. -/
  | context (frontend : FrontendState)
  | proof (proof : Proof)

structure Engine where
  settings : Settings
  axiomCache : AxiomCache
  items : IO.Ref (Std.HashMap Int Item)

private def Engine.getItem (engine : Engine) (request : Json) (key : String) : IO Item := do
  let some item := (← engine.items.get)[← decodeField Int request key]? | throw <| .userError "The state is not known."
  return item

private def Engine.getProof (engine : Engine) (request : Json) (key := "state") : IO Proof := do
  let .proof proof ← engine.getItem request key | throw <| .userError "The key is not that of a state."
  return proof

private def Engine.getContext (engine : Engine) (request : Json) : IO FrontendState := do
  let .context frontend ← engine.getItem request "context"
    | throw <| .userError "The key is not that of an environment."
  return frontend

private def decodeGoals (proof : Proof) (request : Json) (key : String) : IO (List MVarId) := do
  (← decodeNames request key).toList.mapM fun name => do
    if (proof.snapshot.metaState.mctx.findDecl? ⟨name⟩).isNone then
      throw <| .userError s!"The state has no goal {name}."
    return ⟨name⟩

/-- Returns the reply and the new items, which the caller stores under consecutive keys from the request's `key`. -/
def Engine.handleRequest (engine : Engine) (request : Json) (limits : ResourceLimits) : IO (Json × Array Item) := do
  let { settings, axiomCache, .. } := engine
  let (getString, getFlag, getKey) :=
    (decodeField String request, decodeField Bool request, decodeField Int request "key")
  let runInContext {α} (action : TermElabM α) : IO α := do
    let frontend ← engine.getContext request
    (← Snapshot.create (if settings.sandboxed then frontend.asUntrusted else frontend)).run action limits
  let replyWithoutItems {α} [ToJson α] (action : IO α) : IO (Json × Array Item) := return (toJson (← action), #[])
  let replyWithGoals (proof : Proof) (goals : List MVarId) (extraFields : List (String × Json) := []) :
      TermElabM (Json × Array Item) := do
    let (goals, proof) ← proof.listGoals settings goals
    return (Json.mkObj (("goals", goals) :: extraFields), #[.proof proof])
  let resumeWithGoals (proof : Proof) (goals : List MVarId) := proof.snapshot.run (replyWithGoals proof goals) limits
  -- A request without `text` continues in the source that the process was started with.
  let getCommandSource : IO FrontendState := do
    let frontend ← engine.getContext request
    let some text ← decodeField (Option String) request "text" | return frontend
    if settings.sandboxed then throw <| .userError "A sandboxed server runs no commands."
    return frontend.withSource text
  match ← getString "do" with
  | "step" =>
    let proof ← engine.getProof request
    let initialHeartbeats ← IO.getNumHeartbeats
    let (reply, next) ← proof.step settings limits
      (← decodeField _ request "action") (← decodeField _ request "goal") (← getFlag "resume")
    let heartbeats := ((← IO.getNumHeartbeats) - initialHeartbeats) / 1000
    return (Json.mkObj (("heartbeats", toJson heartbeats) :: reply), next.toArray.map .proof)
  | "start" => runInContext do
    let proof ← startStatement settings (← getKey) (← getString "text")
    replyWithGoals proof proof.goals
  | "theorem" =>
    let (name, commandSnapshot) ← findTheorem axiomCache.reader (← getString "name").toName
    let proof ← startTheorem settings (← getKey) name commandSnapshot
    resumeWithGoals proof proof.goals
  | "resume" =>
    let proof ← engine.getProof request
    resumeWithGoals proof (← decodeGoals proof request "goals")
  | "continue" =>
    let (proof, branch) := (← engine.getProof request, ← engine.getProof request "branch")
    unless proof.goals.isEmpty do throw <| .userError "The target still has goals."
    unless proof.rootKey == branch.rootKey do throw <| .userError "The two states belong to different proofs."
    resumeWithGoals proof (← decodeGoals proof request "goals")
  | "subsume" =>
    let proof ← engine.getProof request
    let source ← if (request.getObjVal? "source").isOk then some <$> engine.getProof request "source" else pure none
    let [goal] ← decodeGoals proof request "goal" | throw <| .userError "One goal is needed."
    let candidates ← decodeGoals (source.getD proof) request "candidates"
    proof.snapshot.run (limits := limits) do
      unless ← isOpen goal do throwError "The goal is already closed."
      let some (candidate, isClosed) ← subsumeGoal goal candidates source | return (Json.mkObj [], #[])
      let fields := [("candidate", toJson (candidates.idxOf candidate))]
      if isClosed then replyWithGoals { proof with script := none } proof.goals fields
      else return (Json.mkObj fields, #[])
  | "root" =>
    let proof ← engine.getProof request
    replyWithoutItems <| proof.snapshot.run (limits := limits) <| proof.root.withContext do
      if ← isOpen proof.root then return none
      some <$> withOptions (·.setBool `pp.proofs true) (exprToString (← instantiatePartialProof proof.root))
  | "hints" =>
    let proof ← engine.getProof request
    replyWithoutItems <| proof.snapshot.run (proof.goals.mapM (computeHints ·)) limits
  | "check" =>
    let proof ← engine.getProof request
    replyWithoutItems <| proof.snapshot.run
      (proof.check axiomCache (← decodeNames request "axioms") (← decodeNames request "given")) limits
  | "source" =>
    let proof ← engine.getProof request
    replyWithoutItems <| proof.snapshot.run (proof.findSource? axiomCache.reader) limits
  | "type" => replyWithoutItems <| runInContext (inferTypeOfText settings (← getString "text"))
  | "add" =>
    let levels := (← decodeNames request "levels").toList
    let addAction := addConstant settings (← getString "name").toName levels
      (← getString "type") (← getString "value") (← getFlag "theorem")
    return (.null, #[.context { ← engine.getContext request with state.env := ← runInContext addAction }])
  | "inspect" =>
    replyWithoutItems <| runInContext
      (inspectConstant (← getString "name").toName (← getFlag "value") (← getFlag "dependencies"))
  | "catalog" =>
    replyWithoutItems <| pure
      (listConstants (← engine.getContext request).env (← decodeField _ request "prefix") (← getFlag "invert"))
  | "module" => replyWithoutItems <| readModule (← engine.getContext request).env (← getString "name").toName
  | "parse" =>
    replyWithoutItems <| runInContext (splitAfter (← getString "category").toName (← getString "text").crlfToLf)
  | "define" => return (.null, #[.context (← compileOrThrow (← getCommandSource) limits).2])
  | "compile" =>
    replyWithoutItems <| compileToJson (← getCommandSource) limits (← getFlag "constants") (← getFlag "invocations")
  | "track" =>
    replyWithoutItems <| checkTrack axiomCache (← decodeNames request "axioms") (← getCommandSource) limits
      (← getString "text") (← getString "solution")
  | "refactor" =>
    let overrides ← decodeField (Array (String × String)) request "options"
    let frontend ← getCommandSource
    let options ← Language.Lean.reparseOptions
      (overrides.foldl (fun options (key, value) => options.set key.toName value) {})
    let frontend := frontend.withOptions (·.mergeBy (fun _ _ override => override) options)
    replyWithoutItems <| refactor (← compileOrThrow frontend limits).1
  | "sorries" =>
    let binder := (← decodeField (Option String) request "binder").map String.toName
    let results ← (← findTargets (← compileOrThrow (← getCommandSource) limits).1).mapIdxM fun index target => do
      (← Snapshot.create target.frontend).run (limits := limits) do
        let proof ← target.createProof ((← getKey) + index) binder (← getFlag "ignoreValues")
        replyWithGoals proof proof.goals
    return (.arr (results.map (·.1)), results.flatMap (·.2))
  | other => throw <| .userError s!"There is no request `{other}`."

end Prover

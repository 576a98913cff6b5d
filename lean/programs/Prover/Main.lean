import Prover.Requests
/-!
The process behind `lean.prover`. It imports once, then handles batches of requests, optionally on several threads.
-/
open Lean Common Prover

/-- Runs `action` with a token that is set after `timeoutMs` (0 for no timeout). Also returns whether it was set. -/
def withTimeout (timeoutMs : Nat) (action : Option IO.CancelToken → BaseIO α) : BaseIO (α × Bool) := do
  if timeoutMs == 0 then return (← action none, false)
  let (token, isDone, deadline) := (← IO.CancelToken.new, ← IO.mkRef false, (← IO.monoMsNow) + timeoutMs)
  discard <| BaseIO.asTask (prio := .dedicated) do
    while !(← isDone.get) do
      if (← IO.monoMsNow) ≥ deadline then return ← token.set
      IO.sleep 5
  let result ← action token
  isDone.set true
  return (result, ← token.isSet)

/-- Returns the reply and the items that the request created, or a timeout or error reply. -/
def Prover.Engine.runRequest (engine : Engine) (timeoutMs : Nat) (request : Json) : BaseIO (Json × Array Item) := do
  let heartbeats := (request.getObjValAs? Nat "heartbeats").toOption
  match ← withTimeout timeoutMs fun cancel => (engine.handleRequest request { cancel, heartbeats }).toBaseIO with
  | (_, true) => return (Json.mkObj [("late", true)], #[])
  | (.error error, _) => return (Json.mkObj [("error", toString error)], #[])
  | (.ok (reply, items), _) => return (Json.mkObj [("reply", reply), ("made", toJson items.size)], items)

/-- Maps `function` over `jobs` on `threadCount` threads, including this one. An idle thread takes the next job. -/
def mapInParallel (threadCount : Nat) (jobs : Array α) (function : α → BaseIO β) : BaseIO (Array β) := do
  if threadCount ≤ 1 then return ← jobs.mapM function
  let nextIndex ← IO.mkRef 0
  let runWorker : BaseIO (Array (Nat × β)) := do
    let mut results := #[]
    repeat
      let index ← nextIndex.modifyGet fun index => (index, index + 1)
      let some job := jobs[index]? | break
      results := results.push (index, ← function job)
    return results
  let tasks ← (Array.range (threadCount - 1)).mapM fun _ => BaseIO.asTask runWorker
  let results := (← runWorker) ++ (← tasks.mapM (IO.wait ·)).flatten
  return (results.qsort (·.1 < ·.1)).map (·.2)

/-- With `linters`, commands are compiled as `lean` compiles them; without, linters are disabled. -/
def createReader (setup : ModuleConfig) (linters : Bool) : IO ModuleReader := do
  unless linters do return ← ModuleReader.create setup
  let input := Parser.mkInputContext setup.source setup.file
  let (parser, state) ← importHeader setup input
  let frontend : FrontendState := { input, parser, state := { state with infoState.enabled := false } }
  return { initial := frontend, frontend, cut := setup.getModuleCut }

/-- The environment after the imports has the key -1. -/
def createHandler (setup : Json) : IO (Json → IO Json) := do
  installCompilerGuard
  let reader ← createReader (← decodeField ModuleConfig setup "setup") (← decodeField Bool setup "linters")
  let engine : Engine := {
    settings := ← decodeField Settings setup "settings"
    axiomCache := { reader := ← IO.mkRef reader, importedAxioms := ← IO.mkRef {}, localDependencies := ← IO.mkRef {} }
    items := ← IO.mkRef (Std.HashMap.insert {} (-1) (.context reader.initial)) }
  return fun message => do
    let droppedKeys ← decodeField (Array Int) message "drop"
    engine.items.modify (droppedKeys.foldl (·.erase ·))
    let requests ← decodeField (Array Json) message "requests"
    let results ← mapInParallel (← decodeField Nat message "threads") requests
      (engine.runRequest (← decodeField Nat message "milliseconds"))
    for request in requests, (_, items) in results do
      for item in items, index in [0:items.size] do
        let key ← decodeField Int request "key"
        engine.items.modify (·.insert (key + index) item)
    return .arr (results.map (·.1))

def main : IO Unit := serveWithSetup createHandler

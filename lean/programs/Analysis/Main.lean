import Analysis.Graph
import Analysis.Outline
import Grader.Handlers
/-!
`analysis graph` reads the dependency graph of compiled modules. `analysis elaborator` is the grader's elaborator with
a method for the module's outline, so that mining reads a module once for its outline and its original proofs.
-/
open Lean Common Analysis

def createElaboratorHandler (setup : Json) : IO (Json → IO Json) := do
  let elaborator ← Grader.Elaborator.create setup
  return fun request => do
    match ← decodeField String request "method" with
    | "getOutline" => return toJson (computeOutline (← readToEnd elaborator.fastReader.uncut))
    | _ => elaborator.handleRequest request

def main : List String → IO Unit
  | ["elaborator"] => serveWithSetup createElaboratorHandler
  | ["graph"] => serve fun request => do
    toJson <$> readGraph (← decodeNames request "modules") (← decodeField (Array String) request "packageModules")
  | _ => throw <| .userError "usage: analysis elaborator|graph"

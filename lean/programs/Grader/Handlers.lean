import Common.Protocol
import Grader.Extension
/-! The requests that `grading/core/module_grader.py` and `runs/extension/check.py` send to the elaborator and the checker. -/
open Lean Common

namespace Grader

private def encodeExtensionResult [ToJson α] (action : ExtensionM α) : IO Json := do
  match ← action.run with
  | .ok result => return toJson result
  | .error message => return Json.mkObj [("errorMessage", message)]

structure Elaborator where
  /-- Skips the module's proofs where it can. -/
  fastReader : CutReader
  /-- Elaborates every proof that the cut keeps. -/
  fullReader : CutReader

def Elaborator.create (setup : Json) : IO Elaborator := do
  installCompilerGuard
  let reader ← ModuleReader.create (← decodeJson ModuleConfig setup)
  return { fastReader := ← CutReader.create reader,
           fullReader := ← CutReader.create { reader with skipsProofs := false } }

def Elaborator.handleRequest (elaborator : Elaborator) (request : Json) : IO Json := do
  let { fastReader, fullReader } := elaborator
  let getSnapshot (reader : CutReader) := do
    reader.getSnapshot (← decodeField ModuleCut request "cut") (← decodeField String request "theorem").toName
  let getFinalState : IO FrontendState := return (← readToEnd fastReader.uncut).frontend
  match ← decodeField String request "method" with
  | "listImports" =>
    return toJson <| (← fastReader.uncut.get).initial.env.header.moduleNames.map (·.toStringWithSep "/" false)
  | "seekTheorem" => getSnapshot fastReader *> pure Json.null
  | "elaborateAnswers" =>
    let answers := (← decodeField (Array (String × String)) request "answers").map (Prod.map String.toName id)
    let result ← elaborateAnswers (← getSnapshot fastReader) answers
    if result.mayNeedProofs then return toJson (← elaborateAnswers (← getSnapshot fullReader) answers)
    return toJson result
  | "getSignatures" => toJson <$> (← decodeField (Array String) request "names").mapM (getSignature (← getFinalState))
  | "elaborateExtension" =>
    encodeExtensionResult (elaborateExtension (← getFinalState) (← decodeField String request "code"))
  | method => throw <| .userError s!"The elaborator has no method `{method}`."

def createCheckerHandler (setup : Json) : IO (Json → IO Json) := do
  let collector ← AxiomCollector.create (← importDeclarations #[(← decodeField String setup "module").toName])
  return fun request => do
    match ← decodeField String request "method" with
    | "checkAnswers" => toJson <$> checkAnswers collector (← decodeJson CheckRequest request)
    | "checkExtension" =>
      let extension ← decodeJson ElaboratedExtension request
      encodeExtensionResult (checkExtension collector extension (← decodeNames request "allowedAxioms"))
    | method => throw <| .userError s!"The checker has no method `{method}`."

end Grader

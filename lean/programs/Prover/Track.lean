import Prover.Check
import Prover.Environment
import Prover.Files
/-! Checks that a solution's source completes a specification's source. -/
open Lean Elab Meta Common

namespace Prover

/-- Whether `info`, or an auxiliary constant extracted from it, contains a `sorry`. -/
private partial def containsSorry (env : Environment) (info : ConstantInfo) : Bool :=
  (getUsedConstants (findKernelConstant? env) info).any fun name =>
    name == ``sorryAx || name != info.name && !env.isImportedConst name && (findSourceRange? env name).isNone &&
      (findKernelConstant? env name).any fun auxiliary =>
        (getValue? auxiliary).isSome && !auxiliary.isUnsafe && containsSorry env auxiliary

private def findMismatch? (source target : Environment) (expected : ConstantInfo) : Option String := do
  let name := expected.name
  -- The solution need not have the auxiliary constants of a value that contains `sorry`.
  guard <| (findSourceRange? source name).isSome || !containsSorry source expected
  let some actual := findKernelConstant? target name | s!"{name} is missing"
  if getKindCode actual != getKindCode expected then s!"Kind clash of {name}"
  else if actual.levelParams != expected.levelParams then s!"Universe clash of {name}"
  else if actual.type != expected.type then s!"Type clash of {name}"
  else if !containsSorry source expected && getValue? actual != getValue? expected then s!"Value clash of {name}"
  else if (actual.isUnsafe, actual.isPartial) != (expected.isUnsafe, expected.isPartial) then s!"Safety clash of {name}"
  else if isNoncomputable target name && !isNoncomputable source name then s!"{name} became noncomputable"
  else match expected, actual with
    | .inductInfo expectedType, .inductInfo actualType =>
      if expectedType.ctors == actualType.ctors then none else s!"Constructor clash of {name}"
    | _, _ => none

private def findViolation? (axiomCache : AxiomCache) (allowedAxioms : Array Name)
    (baseEnv source target : Environment) : IO (Option String) := do
  let getAddedConstants (env : Environment) :=
    (getLocalConstants env).filter (findKernelConstant? baseEnv ·.name |>.isNone) |>.qsort (·.name.lt ·.name)
  let (expected, actual) := (getAddedConstants source, getAddedConstants target)
  if let some info := actual.find? (containsSorry target) then return s!"{info.name} contains sorry"
  let specAxioms := (expected.filter (· matches .axiomInfo _)).map (·.name)
  if let some info := actual.find? fun info => (info matches .axiomInfo _) && !specAxioms.contains info.name then
    return s!"{info.name} is a new axiom"
  -- Source declarations are compared first, so that the error message names one of them.
  let (sourceDeclarations, auxiliaries) := expected.partition (findSourceRange? source ·.name |>.isSome)
  if let some failure := (sourceDeclarations ++ auxiliaries).findSome? (findMismatch? source target) then return failure
  -- The solution may use the specification's axioms, except `sorryAx`.
  let permittedAxioms := (← axiomCache.collectAxioms source (expected.map (·.name)) #[]).filter
    (· != ``sorryAx) ++ allowedAxioms
  let safeConstants := actual.filter (!·.isUnsafe)
  if let some name := (← axiomCache.collectAxioms target (safeConstants.map (·.name)) #[]).find?
      (!permittedAxioms.contains ·) then
    return s!"The solution depends on the axiom {name}"
  replayConstants baseEnv actual

def checkTrack (axiomCache : AxiomCache) (allowedAxioms : Array Name) (frontend : FrontendState)
    (limits : ResourceLimits) (source target : String) : IO Json := do
  let (sourceCommands, source) ← compileAll (frontend.withSource source) limits
  let (targetCommands, target) ← compileAll (frontend.withSource target) limits
  let (sourceLog, targetLog) := (collectMessages sourceCommands, collectMessages targetCommands)
  if sourceLog.hasErrors || targetLog.hasErrors then
    return .arr #[← messagesToJson sourceLog, ← messagesToJson targetLog, .null]
  let violation ← findViolation? axiomCache allowedAxioms frontend.env source.env target.env
  return .arr #[.arr #[], .arr #[], toJson violation]

end Prover

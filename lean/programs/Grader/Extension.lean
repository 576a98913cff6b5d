import Grader.Checker
import Grader.Elaborator
/-!
An extension is two new theorems. They are elaborated and checked in separate processes, as answers are, but have no
sealed statement.
-/
open Lean Common

namespace Grader

/-- Fails with an error message for the author of the theorems. -/
abbrev ExtensionM := ExceptT String IO

structure ElaboratedExtension where
  theorems : Array String
  terms : Terms
  deriving ToJson, FromJson

structure ExtensionDependencies where
  /-- For each theorem, the source declarations that its proof uses. -/
  usedDeclarations : Array (Array String)
  axioms : Array String
  deriving ToJson

private def maxErrors := 8
private def maxErrorLength := 2000
private def maxSignatureLength := 3000

private def throwAt (frontend : FrontendState) (stx : Syntax) (message : String) : ExtensionM α :=
  throw s!"line {(byteToPosition frontend.input.fileMap (getStartByte stx)).line}: {message}"

private def requireNoErrors (frontend : FrontendState) : ExtensionM Unit := do
  let errors := frontend.state.messages.toArray.filter (·.severity == .error) |>.extract 0 maxErrors
  let messages ← errors.mapM fun error => do
    return s!"line {error.pos.line}: {truncateString (← error.data.toString) maxErrorLength}"
  unless messages.isEmpty do throw ("\n".intercalate messages.toList)

/-- Whether `command` is a `theorem` with no modifier other than a doc comment. -/
private def isPlainTheorem (command : Syntax) : Bool :=
  command.isOfKind ``Parser.Command.declaration && command[1].isOfKind ``Parser.Command.theorem &&
    command[0].getArgs.toList.tail.all (·.getNumArgs == 0)

/-- Parses and validates every command before any is elaborated. The policy applies to statements too. -/
private def parseTheorems (initial : FrontendState) : ExtensionM (Array Syntax) := do
  let mut (frontend, commands) := (initial, #[])
  repeat
    let (command, parsed) := frontend.parse
    requireNoErrors parsed
    if command.isOfKind ``Parser.Command.eoi then break
    unless isPlainTheorem command do
      throwAt initial command "Only `theorem` commands are allowed, with no attribute or modifier."
    if let some violation := findPolicyViolation? command then throwAt initial violation.stx violation.message
    (frontend, commands) := (parsed, commands.push command)
  unless commands.size == 2 do throw s!"There must be exactly two theorems, not {commands.size}."
  return commands

def elaborateExtension (header : FrontendState) (code : String) : ExtensionM ElaboratedExtension := do
  let mut (frontend, names) := (header.withSource code, (#[] : Array Name))
  for command in ← parseTheorems frontend do
    let after ← frontend.runUntrusted command
    requireNoErrors after
    let some name := (findTheoremSyntax command)[0]?.bind (·.findDeclaredName? frontend after)
      | throwAt frontend command "This declares no new theorem."
    (frontend, names) := (after, names.push name)
  let terms ← ExceptT.mk (serializeTheorems header.env frontend.env names).toIO
  return { theorems := names.map nameToString, terms }

/-- The output of `#check name`. -/
def getSignature (header : FrontendState) (name : String) : IO String := do
  let (command, parsed) := (header.withSource s!"#check {name}").parse
  let messages := (← parsed.run command).state.messages.toList.filter (·.severity == .information)
  return String.join (← messages.mapM fun message => return truncateString (← message.data.toString) maxSignatureLength)

/-- The source declarations that `proof` references, directly or through auxiliary constants, as in `Analysis.Graph`. -/
private def findUsedDeclarations (findConstant? : Name → Option ConstantInfo) (isInSource : Name → Bool)
    (proof : ConstantInfo) : Array ConstantInfo := Id.run do
  let mut (used, pending, visited) := (#[], collectConstants (getValue? proof).toArray, ({} : NameHashSet))
  while let some name := pending.back? do
    pending := pending.pop
    if visited.contains name then continue
    visited := visited.insert name
    let some info := findConstant? name | continue
    if isInSource name then used := used.push info
    else pending := pending ++ collectConstants (getValue? info).toArray
  return used

def checkExtension (collector : AxiomCollector) (extension : ElaboratedExtension) (allowedAxioms : Array Name) :
    ExtensionM ExtensionDependencies := do
  let env := collector.env
  let validateExists (name : Name) : IO Unit :=
    unless (findKernelConstant? env name).isSome do throw <| .userError s!"`{name}` does not exist."
  let linked ← ExceptT.mk (linkTerms extension.terms validateExists fun info _ => pure info).toIO
  let theorems ← extension.theorems.mapM fun name =>
    (findLinkedTheorem? linked name.toName).getDM (throw s!"{name} has no proof.")
  let { axioms, .. } ← collector.collectDependencies (linked.map (·.1)) #[] (getLinkedReferences env linked)
  match ← checkSoundness env (toDeclarations linked) axioms allowedAxioms with
  | some (.forbiddenAxiom name) => throw s!"The theorems depend on the axiom {name}, which is not allowed."
  | some (.kernelRejected message) => throw message
  | none => pure ()
  let linkedByName := Std.HashMap.ofList linked.toList
  let findConstant? (name : Name) := linkedByName[name]? <|> findKernelConstant? env name
  let isInSource (name : Name) := theorems.any (·.1 == name) || (findSourceRange? env name).isSome
  let usedDeclarations ← theorems.mapM fun (_, info) => do
    let used := findUsedDeclarations findConstant? isInSource info
    if let some original := used.find? (·.type == info.type) then throw s!"{info.name} only restates {original.name}."
    pure (used.map (nameToString ·.name))
  return { usedDeclarations, axioms := axioms.map nameToString }

end Grader

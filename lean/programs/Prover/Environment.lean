import Prover.Proof
/-! Queries the environment, and adds single constants to it. -/
open Lean Elab Meta Common

namespace Prover

/-- The term may contain metavariables, as `id` does. -/
def inferTypeOfText (settings : Settings) (text : String) : TermElabM String := do
  let stx ← ofExcept (← parseText settings termParser text)
  try exprToString (← instantiateMVars (← inferType (← Term.withSynthesize (Term.elabTerm stx none))))
  finally throwLoggedErrors

def addConstant (settings : Settings) (name : Name) (levels : List Name) (type value : String) (isTheorem : Bool) :
    TermElabM Environment := Term.withDeclName name <| Term.withLevelNames levels do
  let type ← elabClosed settings type Term.elabType
  let value ← elabClosed settings value (Term.elabTermEnsuringType · type)
  let hints := .regular (getMaxHeight (← getEnv) value + 1)
  addDecl <| if isTheorem then .thmDecl { name, levelParams := levels, type, value }
    else .defnDecl { name, levelParams := levels, type, value, hints, safety := .safe }
  enableRealizationsForConst name
  throwLoggedErrors
  getEnv

private def namesToJson (nameList : List Name) : Json := toJson (nameList.map nameToString)

private def exprToJson (expr : Expr) : MetaM Json := return Json.mkObj [("pp", ← exprToString expr)]

private def getKindSpecificFields : ConstantInfo → MetaM (List (String × Json))
  | .inductInfo info => return [("inductInfo", Json.mkObj [
      ("numParams", toJson info.numParams), ("numIndices", toJson info.numIndices), ("all", namesToJson info.all),
      ("ctors", namesToJson info.ctors), ("isRec", info.isRec), ("isReflexive", info.isReflexive),
      ("isNested", info.isNested)])]
  | .ctorInfo info => return [("constructorInfo", Json.mkObj [
      ("induct", nameToString info.induct), ("cidx", toJson info.cidx), ("numParams", toJson info.numParams),
      ("numFields", toJson info.numFields)])]
  | .recInfo info => do
    let rules ← info.rules.mapM fun rule =>
      return Json.mkObj [("ctor", nameToString rule.ctor), ("nFields", toJson rule.nfields),
        ("rhs", ← exprToJson rule.rhs)]
    return [("recursorInfo", Json.mkObj [
      ("all", namesToJson info.all), ("numParams", toJson info.numParams), ("numIndices", toJson info.numIndices),
      ("numMotives", toJson info.numMotives), ("numMinors", toJson info.numMinors), ("k", info.k),
      ("rules", toJson rules)])]
  | _ => return []

private def findModule? (env : Environment) (name : Name) : Option Name :=
  (env.getModuleIdxFor? name).bind (env.header.moduleNames[·.toNat]?)

def inspectConstant (name : Name) (withValue withDependencies : Bool) : MetaM Json := do
  let (env, info) := (← getEnv, ← getConstInfo name)
  let value := (getValue? info).filter fun _ => withValue
  let encodeDependencies (expr : Option Expr) :=
    (expr.filter fun _ => withDependencies).map (namesToJson ·.getUsedConstants.toList)
  let range := findSourceRange? env name
  let optionalFields : List (String × Option Json) := [
    ("module", (findModule? env name).map (toJson ∘ nameToString)),
    ("publicName", (privateToUserName? name).map (toJson ∘ nameToString)),
    ("sourceStart", range.map (toJson ·.pos)), ("sourceEnd", range.map (toJson ·.endPos)),
    ("value", ← value.mapM exprToJson),
    ("typeDependency", encodeDependencies info.type), ("valueDependency", encodeDependencies value)]
  return Json.mkObj <| [("type", ← exprToJson info.type), ("isUnsafe", toJson info.isUnsafe)] ++
    (← getKindSpecificFields info) ++
    optionalFields.filterMap fun (key, result) => result.map (key, ·)

def getKindCode : ConstantInfo → String
  | .axiomInfo _ => "a" | .defnInfo _ => "d" | .thmInfo _ => "t" | .opaqueInfo _ => "o"
  | .quotInfo _ => "q" | .inductInfo _ => "i" | .ctorInfo _ => "c" | .recInfo _ => "r"

def listConstants (env : Environment) (modulePrefix : Option String) (invert : Bool) : Array String :=
  let isModuleSelected := env.header.moduleNames.map fun module => modulePrefix.all ((nameToString module).startsWith ·)
  env.toKernelEnv.constants.fold (init := #[]) fun result name info =>
    let isSelected := ((env.getModuleIdxFor? name).bind (isModuleSelected[·.toNat]?)).getD modulePrefix.isNone
    let isAuxiliary := match name with
      | .str _ last => last.startsWith "_proof_" || last.startsWith "_simp_" || last.startsWith "_auxLemma"
      | _ => true
    if info.isUnsafe || isAuxiliary || name.hasMacroScopes || isSelected == (invert && modulePrefix.isSome) then result
    else result.push (getKindCode info ++ nameToString name)

def readModule (env : Environment) (module : Name) : IO Json := do
  let some data := (env.getModuleIdx? module).bind (env.header.moduleData[·.toNat]?)
    | throw <| .userError s!"The module {module} is not imported."
  return Json.mkObj [("imports", namesToJson (data.imports.toList.map (·.module)).eraseDups),
    ("constNames", namesToJson data.constNames.toList), ("extraConstNames", namesToJson data.extraConstNames.toList)]

/-- Splits `text` after its first node of the syntax `category`. -/
def splitAfter (category : Name) (text : String) : CoreM Json := do
  unless Parser.isParserCategory (← getEnv) category do throwError "There is no syntax category `{category}`."
  match ← parseWith (Parser.categoryParser category 0).fn text (requireEndOfInput := false) with
  | .ok (_, stop) =>
    return Json.mkObj [("head", extractBytes text 0 stop), ("tail", extractBytes text stop text.utf8ByteSize)]
  | .error error => return Json.mkObj [("parseError", error)]

end Prover

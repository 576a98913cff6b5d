import Common.Axioms
import Common.Reason
import Common.Soundness
import Grader.Terms
/-!
Checks terms that the elaborator process produced. It imports the compiled module and never runs an answer.

A proof must reference only constants declared before its theorem, depend only on the allowed axioms and on other
slots, and pass the kernel at the theorem's sealed type.
-/
open Lean Common

namespace Grader

/-- A task's slots as (module, name), which a proof may assume, and the lemmas removed with their proofs. -/
structure TaskCut where
  slots : Array (String × String)
  removed : Array String
  deriving FromJson

structure CheckRequest where
  terms : Terms
  /-- One theorem, or those of a `mutual` block. -/
  theorems : Array String
  allowedAxioms : Array String
  /-- Every task that has `theorems` as slots. The kernel runs once for all of them. -/
  cuts : Array TaskCut
  deriving FromJson

structure DependencyReport where
  axioms : Array String
  usedSlots : Array String
  removedLemmas : Array String
  deriving ToJson

structure CheckResult where
  /-- Set if the terms are rejected for every cut. -/
  reason : Option Reason := none
  message : String := ""
  /-- Indexed by cut, then by theorem. -/
  dependencies : Array (Array DependencyReport) := #[]
  /-- The kernel does not run if the terms depend on a forbidden axiom in every cut. -/
  kernelAccepted : Bool := false
  deriving ToJson

/-- The embedded constants in dependency order, each with its fresh name. `ConstantInfo.name` is the original name. -/
abbrev LinkedConstants := Array (Name × ConstantInfo)

/--
Deserializes `terms`, giving each embedded constant a fresh name so that none can shadow an imported one.
`resolve` returns the constant to declare, or `none` to use the imported constant of the same name.
-/
def linkTerms (terms : Terms) (validateReference : Name → IO Unit)
    (resolve : ConstantInfo → (isNew : Bool) → IO (Option ConstantInfo)) : BaseIO (Except String LinkedConstants) := do
  let linked ← IO.mkRef (#[] : LinkedConstants)
  let define (info : ConstantInfo) (isNew : Bool) : IO Name := do
    let some resolved ← resolve info isNew | return info.name
    linked.modifyGet fun constants =>
      let freshName := Name.num `_answer constants.size
      (freshName, constants.push (freshName, resolved))
  match ← (terms.read { validateReference, define }).toBaseIO with
  | .ok _ => return .ok (← linked.get)
  | .error error => return .error (toString error)

/-- The fresh name and the constant of the embedded theorem `name`. -/
def findLinkedTheorem? (linked : LinkedConstants) (name : Name) : Option (Name × ConstantInfo) :=
  linked.find? fun (_, info) => info.name == name && (info matches .thmInfo _)

/-- The constants that each linked constant references, by fresh name. -/
def getLinkedReferences (env : Environment) (linked : LinkedConstants) : Std.HashMap Name (Array Name) :=
  .ofList <| linked.toList.map fun (name, info) => (name, getUsedConstants (findKernelConstant? env) info)

def toDeclarations (linked : LinkedConstants) : Array Declaration :=
  linked.filterMap fun (name, info) => toDeclaration? name info

/-- Throws unless `name` is imported, or is declared before all of `theorems` in their module. -/
private def validateScope (env : Environment) (theorems : Array Name) (name : Name) : IO Unit := do
  let isEarlier (range : DeclarationRange) :=
    theorems.all fun name => (findSourceRange? env name).any (range.pos.lt ·.pos)
  let isVisible := (findKernelConstant? env name).any fun info =>
    env.getModuleIdxFor? name != env.getModuleIdxFor? theorems[0]! ||
      ((findSourceRange? env name).map isEarlier).getD (getValue? info).isNone
  unless isVisible do throw <| .userError s!"The proof references `{name}`, which is not in scope at the theorem."

/-- Gives each of `theorems` its sealed type, and drops an auxiliary constant that equals the module's own. -/
private def resolveConstant (env : Environment) (theorems : Array Name) (info : ConstantInfo) (isNew : Bool) :
    IO (Option ConstantInfo) := do
  let compiled? := findKernelConstant? env info.name
  if theorems.contains info.name then
    let (.thmInfo claimed, some sealed) := (info, compiled?) | throw <| .userError "The proof is not a theorem."
    let levelParams := if claimed.levelParams.isPerm sealed.levelParams then claimed.levelParams else sealed.levelParams
    return some (.thmInfo { claimed with type := sealed.type, levelParams })
  let isUnchanged := compiled?.any fun compiled =>
    compiled.levelParams == info.levelParams && compiled.type == info.type && getValue? compiled == getValue? info
  return if !isNew && isUnchanged then none else some info

def checkAnswers (collector : AxiomCollector) (request : CheckRequest) : IO CheckResult := do
  let env := collector.env
  let (theorems, allowedAxioms) := (request.theorems.map (·.toName), request.allowedAxioms.map (·.toName))
  if request.cuts.isEmpty then throw <| .userError "`cuts` must not be empty."
  for name in theorems do
    unless findKernelConstant? env name matches some (.thmInfo _) do
      throw <| .userError s!"The build contains no theorem {name}."
  let linked ← match ← linkTerms request.terms (validateScope env theorems) (resolveConstant env theorems) with
    | .ok linked => pure linked
    | .error message => return { reason := some .kernelRejected, message }
  let some proofs := theorems.mapM (findLinkedTheorem? linked)
    | return { reason := some .kernelRejected, message := "The answer produced no proof." }
  let references := getLinkedReferences env linked
  let (axiomsByCut, dependencies) ← Array.unzip <$> request.cuts.mapM fun cut => do
    -- A module that this one does not import may use a slot's name for another constant.
    let slots := cut.slots.filterMap fun (module, name) =>
      if (env.getModuleIdx? module.toName).isSome then some name.toName else none
    let assumed := slots ++ cut.removed.map (·.toName)
    let results ← proofs.mapM fun (name, _) => collector.collectDependencies #[name] assumed references
    let reports := results.map fun { axioms, assumptions } =>
      let (usedSlots, removedLemmas) := assumptions.partition slots.contains
      { axioms := axioms.map nameToString, usedSlots := usedSlots.map nameToString,
        removedLemmas := removedLemmas.map nameToString : DependencyReport }
    return (results.flatMap (·.axioms), reports)
  -- The kernel's result is needed if any one cut has only allowed axioms.
  let usedAxioms := (axiomsByCut.find? (·.all allowedAxioms.contains)).getD axiomsByCut.flatten
  match ← checkSoundness env (toDeclarations linked) usedAxioms allowedAxioms with
  | some (.forbiddenAxiom _) => return { dependencies }
  | some (.kernelRejected message) => return { reason := some .kernelRejected, message }
  | none => return { dependencies, kernelAccepted := true }

end Grader

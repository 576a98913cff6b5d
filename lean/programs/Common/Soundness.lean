import Common.Compat
/-! The check that every accepted proof passes: only allowed axioms, then the kernel. -/
open Lean

namespace Common

inductive SoundnessError where
  | forbiddenAxiom (name : Name)
  | kernelRejected (message : String)

private def maxKernelMessageLength := 4000

/-- A declaration of `name` with the type and value of the constant. `none` if the constant has no value. -/
def toDeclaration? (name : Name) : ConstantInfo → Option Declaration
  | .thmInfo info => some (.thmDecl { info with name, all := [name] })
  | .defnInfo info => some (.defnDecl { info with name, all := [name] })
  | .opaqueInfo info => some (.opaqueDecl { info with name, all := [name] })
  | _ => none

/-- Checks that `usedAxioms` are all in `allowedAxioms`, and then adds `declarations` to the kernel in order. -/
def checkSoundness (env : Environment) (declarations : Array Declaration) (usedAxioms allowedAxioms : Array Name) :
    IO (Option SoundnessError) := do
  -- Axioms come first: on `Lean.reduceBool` the kernel would run compiled code in this process.
  if let some name := usedAxioms.find? (!allowedAxioms.contains ·) then return some (.forbiddenAxiom name)
  let .error error := declarations.foldlM addKernelDeclaration env.toKernelEnv | return none
  return some (.kernelRejected (truncateString (← (error.toMessageData {}).toString) maxKernelMessageLength))

end Common

import Common.Reason
/-!
The syntax that is forbidden in an answer. It inspects parsed syntax, so names, strings and comments never match.

`Common.Guard` is what keeps an answer from running a program. This check gives the common cases a clear message
before elaboration, and covers what needs no compiled code: options, attributes and reading files.
-/
open Lean

namespace Common

structure PolicyViolation where
  reason : Reason
  message : String
  stx : Syntax

private def sorryKinds : List Name :=
  [`Lean.Parser.Term.sorry, `Lean.Parser.Tactic.tacticSorry, `Lean.Parser.Tactic.tacticAdmit,
   `Lean.Parser.Tactic.tacticStop_]

private def nativeTokens := ["native_decide", "bv_decide", "bv_decide?", "bv_check"]

private def programTokens :=
  ["run_tac", "by_elab", "run_conv", "run_cmd", "run_elab", "run_meta", "eval%", "#eval", "#eval!", "include_str"]

private def programKinds : List Name :=
  [`Lean.Parser.Term.unsafe, `Lean.Parser.Tactic.sleep, `Lean.Parser.Term.idbg, `Lean.Parser.Term.doIdbg]

private def forbiddenOptions : List Name :=
  [`debug, `compiler, `interpreter, `bootstrap, `internal, `Elab.async, `sat.solver, `trace.profiler.output,
   `aesop.stats.file]

private def allowedAttributes :=
  ["simp", "grind", "reducible", "irreducible", "semireducible", "inline", "specialize", "elab_as_elim"]

private partial def getFirstToken (stx : Syntax) : String :=
  match stx with
  | .atom _ token => token
  | .ident _ _ name _ => toString name
  | _ => (stx.getArgs.map getFirstToken).find? (!·.isEmpty) |>.getD ""

/-- Whether `stx` is a tactic's `(name := value)` with a `do` block in its value. -/
private def isProgramSetting (stx : Syntax) : Bool :=
  (stx.getKind matches .str _ "valConfigItem" || stx[1].isToken "config") && stx[2].isToken ":=" &&
    (stx[3].find? (·.isOfKind ``Parser.Term.do)).isSome

/-- The option that `stx` sets. Libraries have forms of their own, such as `sudo set_option`. -/
private def findOptionName? (stx : Syntax) : Option Name := do
  let index ← stx.getArgs.findIdx? (·.isToken "set_option")
  return stx[index + 1].getId.eraseMacroScopes

/-- Matches `foo._proof_1`, but not a hypothesis named `_proof_x`. -/
private def isProofFragmentName (name : Name) : Bool :=
  name.components.tail.any fun component => component.toString.startsWith "_proof_"

private def checkNode? (stx : Syntax) : Option PolicyViolation := do
  let mkViolation (reason : Reason) (message : String) : Option PolicyViolation := some { reason, message, stx }
  let token := stx.getAtomVal
  let isNative (node : Syntax) := node.getId.eraseMacroScopes == `native
  if sorryKinds.contains stx.getKind then
    mkViolation .sorry s!"`{getFirstToken stx}` leaves the proof unfinished."
  else if nativeTokens.contains token then
    mkViolation .nativeEvaluation s!"`{token}` trusts compiled code, which the kernel cannot check."
  else if stx.getKind matches .str _ "posConfigItem" && (stx.find? isNative).isSome then
    mkViolation .nativeEvaluation "The `native` setting trusts compiled code, which the kernel cannot check."
  else if programTokens.contains token || programKinds.contains stx.getKind then
    mkViolation .forbiddenSyntax s!"`{getFirstToken stx}` is not allowed: an answer may not run programs or read files."
  else if isProgramSetting stx then
    mkViolation .forbiddenSyntax "A tactic's settings must be plain data: literals, names, and records of them."
  else if let some option := (findOptionName? stx).filter fun option => forbiddenOptions.any (·.isPrefixOf option) then
    mkViolation .forbiddenSyntax s!"The option `{option}` is not allowed."
  else if stx.isOfKind ``Parser.Term.attrInstance && !allowedAttributes.contains (getFirstToken stx[1]) then
    mkViolation .forbiddenSyntax s!"The attribute `{getFirstToken stx[1]}` is not allowed."
  else if stx.isIdent && isProofFragmentName stx.getId then
    mkViolation .forbiddenSyntax s!"`{stx.getId}` names a part of another proof, and such names are not stable."
  else none

/-- The first forbidden node of `stx`, in pre-order. -/
partial def findPolicyViolation? (stx : Syntax) : Option PolicyViolation :=
  checkNode? stx <|> stx.getArgs.findSome? findPolicyViolation?

end Common

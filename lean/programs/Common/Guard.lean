import Common.Frontend
import Common.Reason
/-!
Keeps an answer from running a program of its own, at the two points where one would start.

* The code generator compiles nothing that an answer declares. Of the terms that tactics evaluate, it compiles only
  plain data, which is what their settings need.
* A command elaborator refuses to run beneath a term or a tactic.
-/
open Lean Elab Meta

namespace Common

/-- Marks an elaboration as untrusted. No option, macro or tactic lets an answer change its `Core.Context.fileName`. -/
def untrustedFileName := "<answer>"

/-- The reasons with which the guards tag their errors. -/
def guardReasons : List Reason := [.nativeEvaluation, .forbiddenSyntax]

private def scalarTypes : List Name := [``Nat, ``Int, `Rat, ``Float, ``String, ``Bool]

/-- Functions that an evaluated term may apply, to scalars only. -/
private def scalarOperators : List Name :=
  [``OfNat.ofNat, ``OfScientific.ofScientific, ``Neg.neg, ``HAdd.hAdd, ``HSub.hSub, ``HMul.hMul, ``HDiv.hDiv,
   ``HMod.hMod, ``HPow.hPow, ``HAppend.hAppend, ``Nat.cast, ``Int.cast, ``Min.min, ``Max.max, ``ToString.toString]

/-- Functions that literals and record notation elaborate to. They call none of their arguments. -/
private def isLiteralFunction (name : Name) : Bool :=
  [``id, ``List.toArray, ``Char.ofNat, ``EmptyCollection.emptyCollection, ``Inhabited.default].contains name ||
    name.getPrefix == ``Name && name.getString!.startsWith "mkStr"

/-- Whether the constant is safe and not the answer's. An answer's constants are the local ones without code. -/
private def isLibraryConstant (name : Name) : CoreM Bool := do
  let env ← getEnv
  return !(← getConstInfo name).isUnsafe && (env.isImportedConst name || (IR.findEnvDecl env name).isSome)

/-- Whether `expr` is made of the library's instances alone, as instance synthesis would make it. -/
private partial def isLibraryInstance (expr : Expr) : MetaM Bool := do
  if expr.isRawNatLit || (← isType expr) then return true
  let .const name _ := expr.getAppFn | return false
  isLibraryConstant name <&&> isInstance name <&&> expr.getAppArgs.allM isLibraryInstance

/-- The default field values of the structures in `expr`. They are library code, so they may contain functions. -/
private def collectFieldDefaults (expr : Expr) : MetaM (Array Expr) := do
  let env ← getEnv
  let structures := expr.getUsedConstants.filterMap fun name => do
    let .ctorInfo { induct, .. } ← env.find? name | none
    if isStructure env induct then induct else none
  structures.flatMapM fun name => (getStructureFieldsFlattened env name false).filterMapM fun field => do
    let some value := (getEffectiveDefaultFnForField? env name field).bind (env.find? · >>= getValue?) | return none
    lambdaTelescope value fun _ body => return if body.isAppOfArity ``id 2 then body.appArg! else body

/-- Literals, arithmetic on them, constructors, the library's constants unapplied, and the fields' `defaults`. -/
private partial def isPlainData (defaults : Array Expr) (expr : Expr) : MetaM Bool := withIncRecDepth do
  if expr.isLit || expr.isFVar || defaults.contains expr then return true
  match expr with
  | .mdata _ inner | .proj _ _ inner => isPlainData defaults inner
  | .letE name type value body _ =>
    isPlainData defaults value <&&> withLetDecl name type value fun localVariable =>
      isPlainData defaults (body.instantiate1 localVariable)
  | _ =>
    if ← isType expr then return true
    -- A false proof would let compiled code break the invariant of a value, such as an array's bounds.
    if ← isProof expr then return false
    let (.const name _, arguments) := (expr.getAppFn, expr.getAppArgs) | return false
    let isScalar (term : Expr) : MetaM Bool := return scalarTypes.contains (← whnfR (← inferType term)).constName
    let parameters := (← getFunInfoNArgs expr.getAppFn arguments.size).paramInfo
    let checkArguments (checkValue : Expr → MetaM Bool) := (arguments.zip parameters).allM fun (argument, parameter) =>
      if parameter.isInstImplicit then isLibraryInstance argument
      else isType argument <||> (checkValue argument <&&> isPlainData defaults argument)
    if scalarOperators.contains name then return ← isScalar expr <&&> checkArguments isScalar
    if arguments.isEmpty && !((← getConstInfo name) matches .ctorInfo _) then return ← isLibraryConstant name
    let arity := (← getConstInfo name).type.getNumHeadForalls
    let isProjection := (← getProjectionFnInfo? name).any fun info => arguments.size == info.numParams + 1
    let isConstructor := (← getConstInfo name) matches .ctorInfo _
    pure (isProjection || (isConstructor || isLiteralFunction name) && arguments.size ≤ arity) <&&>
      checkArguments fun _ => pure true

/-- Whether an untrusted elaboration may compile `names`. Throws if they are a program that would then run. -/
private def mayCompile (names : Array Name) : CoreM Bool := do
  let components := names.toList.flatMap (privateToUserName · |>.eraseMacroScopes.components)
  if components.contains `_native then
    throwError MessageData.tagged Reason.nativeEvaluation.toTag
      "The proof trusts compiled code, which the kernel cannot check."
  -- `Meta.evalExpr` declares the term as `_tmp`. Any other declaration is left without code, and so cannot run.
  unless components.contains `_tmp do return false
  for name in names do
    let some value := getValue? (← getConstInfo name) | return false
    unless ← MetaM.run' (do isPlainData (← collectFieldDefaults value) value) do
      throwError MessageData.tagged Reason.forbiddenSyntax.toTag <|
        m!"An answer may not run programs. A tactic may evaluate only plain data: literals, arithmetic, names and \
          records of them. This term is not:{indentExpr value}"
  return true

/-- Call once, before any untrusted elaboration. -/
def installCompilerGuard : IO Unit :=
  wrapCodeGenerator fun names compile => do
    -- Constants that Lean realizes on demand, such as a matcher's splitter, are cached for trusted commands too.
    let isTrusted := (← read).fileName != untrustedFileName || (← getEnv).isRealizing
    if ← pure isTrusted <||> mayCompile names then compile

/-- The `cmdPos` of an untrusted command. A command context created inside a term or a tactic cannot inherit it. -/
private def topLevelPosition : Nat := 1

/-- The same state with both guards enabled. Requires `installCompilerGuard`. -/
def FrontendState.asUntrusted (frontend : FrontendState) : FrontendState :=
  let env := wrapCommandElaborators frontend.env fun elaborate stx => do
    unless (← read).cmdPos.byteIdx == topLevelPosition do
      throwError MessageData.tagged Reason.forbiddenSyntax.toTag
        "An answer may not run a command from inside a proof or a docstring."
    elaborate stx
  { frontend with input := Parser.mkInputContext frontend.source untrustedFileName, state.env := env }

/-- `FrontendState.run` for a command that contains an answer. Only `command` and its macro expansions may run. -/
def FrontendState.runUntrusted (frontend : FrontendState) (command : Syntax) : IO FrontendState :=
  frontend.asUntrusted.run command (position := topLevelPosition)

end Common

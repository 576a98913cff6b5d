import Common.Header
/-! Elaborates a Lean file one command at a time. States are immutable, so any of them can be resumed. -/
open Lean Elab

namespace Common

/-- The parser and elaborator state between two commands. -/
structure FrontendState where
  input : Parser.InputContext
  parser : Parser.ModuleParserState
  state : Command.State

namespace FrontendState

/-- The state after a module's imports. A process can import only once. -/
def create (config : ModuleConfig) : IO FrontendState := do
  let input := Parser.mkInputContext config.source config.file
  let (parser, state) ← importHeader config input
  disableLinters
  return { input, parser, state := { state with infoState.enabled := false } }

def env (frontend : FrontendState) : Environment := frontend.state.env
def scope (frontend : FrontendState) : Command.Scope := frontend.state.scopes.head!
def source (frontend : FrontendState) : String := frontend.input.fileMap.source

/-- The same elaborator state, with the parser at the start of `text`. -/
def withSource (frontend : FrontendState) (text : String) : FrontendState :=
  { frontend with input := Parser.mkInputContext text frontend.input.fileName, parser := {} }

def withOptions (frontend : FrontendState) (modifyOptions : Options → Options) : FrontendState :=
  { frontend with state.scopes := frontend.state.scopes.modifyHead fun scope =>
      { scope with opts := modifyOptions scope.opts } }

/-- Parses the next command. The returned state contains only the parser's messages. -/
def parse (frontend : FrontendState) : Syntax × FrontendState :=
  let { opts, currNamespace, openDecls, .. } := frontend.scope
  let context := { env := frontend.env, options := opts, currNamespace, openDecls }
  let (command, parser, messages) := Parser.parseCommand frontend.input context frontend.parser {}
  (command, { frontend with parser, state.messages := messages })

/-- Elaborates `command` and appends its messages to the parser's. Its standard output and error are discarded. -/
def run (frontend : FrontendState) (command : Syntax) (cancelToken : Option IO.CancelToken := none)
    (position := getStartByte command) : IO FrontendState := do
  let (_, state) ← IO.FS.withIsolatedStreams (elabTopLevel frontend.input command frontend.state position cancelToken)
  return { frontend with state := { state with messages := frontend.state.messages ++ state.messages } }

def hasErrors (frontend : FrontendState) : Bool := frontend.state.messages.hasErrors

end FrontendState

/-- The syntax of a theorem, declared by `theorem` or by a repository's own command. Positions are byte offsets. -/
structure TheoremSyntax where
  id : Syntax
  /-- The offset of its keyword. -/
  start : Nat
  statementStop : Nat
  /-- Everything after the statement. -/
  value : Syntax
  deriving Inhabited

/-- The `:=`, unless the proof is given by equations or fields. -/
def TheoremSyntax.assign? (declaration : TheoremSyntax) : Option Syntax :=
  if declaration.value[0].isToken ":=" then some declaration.value[0] else none

def TheoremSyntax.bodyStart (declaration : TheoremSyntax) : Nat :=
  getStartByte (if declaration.assign?.isSome then declaration.value[1] else declaration.value)

open Parser.Command in
/-- The declarations in `stx` that may be theorems: each has a name, then a statement, then a value. -/
partial def findTheoremSyntax (stx : Syntax) : Array TheoremSyntax := Id.run do
  let otherKinds := [``definition, ``«abbrev», ``«instance», ``«opaque», ``«example», ``«structure», ``«inductive»]
  if otherKinds.contains stx.getKind || stx.isQuot then return #[]
  let args := stx.getArgs
  let isValue (arg : Syntax) := [``declValSimple, ``declValEqns, ``whereStructInst].contains arg.getKind
  let nameIndex? := args.findIdx? (·.isOfKind ``declId) <|> args.findIdx? (·.isIdent)
  if let (some name, some value) := (nameIndex?, args.findIdx? fun arg => isValue arg || arg.isToken ":=") then
    if 0 < name && name + 1 < value then
      return #[{
        id := if args[name]!.isIdent then args[name]! else args[name]![0]
        start := getStartByte args[name - 1]!
        statementStop := getStopByte (mkNullNode (args.extract 0 value))
        value := if isValue args[value]! then args[value]! else mkNullNode (args.extract value args.size) }]
  return args.flatMap findTheoremSyntax

/-- The public and the private name that `declaration` may declare in the scope of `frontend`. -/
def TheoremSyntax.getCandidateNames (declaration : TheoremSyntax) (frontend : FrontendState) : List Name :=
  let id := declaration.id.getId
  let name := if (`_root_).isPrefixOf id then id.replacePrefix `_root_ .anonymous
    else frontend.scope.currNamespace ++ id
  [name, mkPrivateName frontend.env name]

/-- The theorem that `declaration` added to the environment between `before` and `after`. -/
def TheoremSyntax.findDeclaredName? (declaration : TheoremSyntax) (before after : FrontendState) : Option Name :=
  (declaration.getCandidateNames before).find? fun name =>
    (findKernelConstant? before.env name).isNone && (findKernelConstant? after.env name) matches some (.thmInfo _)

end Common

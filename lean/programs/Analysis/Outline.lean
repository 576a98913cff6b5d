import Common.ModuleReader
import Common.Policy
/-! The byte offsets of each theorem's statement and proof in its file, from Lean's parser. -/
open Lean Common

namespace Analysis

structure TheoremSpan where
  name : String
  /-- The theorems that share its command, itself included. -/
  group : Array String
  commandStart : Nat
  commandStop : Nat
  start : Nat
  statementStop : Nat
  /-- The offset of `:=`, unless the proof is given by equations or fields. -/
  assignStart : Option Nat
  bodyStart : Nat
  stop : Nat
  /-- The proof parses to the same syntax when its first line is moved to column 0. -/
  canDedent : Bool
  /-- The value of the option `warningAsError`, which a `sorry` needs turned off. -/
  warningAsError : Bool
  tacticCount : Nat
  /-- The message with which the grader would reject this proof as an answer. -/
  policyViolation : Option String
  deriving ToJson

structure Outline where
  spans : Array TheoremSpan
  evaluatedConstants : Array String
  deriving ToJson

private partial def countTactics (stx : Syntax) : Nat :=
  let isSequence := stx.isOfKind ``Parser.Tactic.tacticSeq1Indented || stx.isOfKind ``Parser.Tactic.tacticSeqBracketed
  let directCount := if isSequence then stx[stx.getNumArgs / 2].getSepArgs.size else 0
  stx.getArgs.foldl (· + countTactics ·) directCount

private def canDedent (snapshot : CommandSnapshot) (index : Nat) (declaration : TheoremSyntax) : Bool :=
  let body := extractBytes snapshot.before.source declaration.bodyStart (getStopByte declaration.value)
  !body.contains '\n' ||
    let value := (if declaration.assign?.isSome then " :=\n" else "\n") ++ body
    let values := snapshot.declarations.mapIdx fun otherIndex _ => if otherIndex == index then some value else none
    let (command, parsed) := (snapshot.spliceValues values).1.parse
    !parsed.hasErrors && (findTheoremSyntax command)[index]?.any (·.value.structEq declaration.value)

private def computeSpans (snapshot : CommandSnapshot) : Array TheoremSpan :=
  let group := snapshot.declarations.filterMap (·.1.map nameToString)
  snapshot.declarations.zipIdx.filterMap fun ((name?, declaration), index) => name?.map fun name => {
    name := nameToString name, group
    commandStart := getStartByte snapshot.command, commandStop := getStopByte snapshot.command
    start := declaration.start, statementStop := declaration.statementStop
    assignStart := declaration.assign?.map getStartByte
    bodyStart := declaration.bodyStart, stop := getStopByte declaration.value
    canDedent := canDedent snapshot index declaration
    warningAsError := warningAsError.get snapshot.before.scope.opts
    tacticCount := countTactics declaration.value
    policyViolation := (findPolicyViolation? declaration.value).map (·.message) }

/-- `reader` must have read the whole module. -/
def computeOutline (reader : ModuleReader) : Outline :=
  { spans := reader.snapshots.flatMap computeSpans,
    evaluatedConstants := reader.evaluatedConstants.toArray.map nameToString }

end Analysis

import Grader.Handlers
/-! The grader's two processes: `grader elaborator` runs answers, and `grader checker` never does. -/
open Common Grader

def main : List String → IO Unit
  | ["elaborator"] => serveWithSetup fun setup => return (← Elaborator.create setup).handleRequest
  | ["checker"] => serveWithSetup createCheckerHandler
  | _ => throw <| .userError "usage: grader elaborator|checker"

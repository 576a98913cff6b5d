import Common.Compat
/-! The request loop of `lean/process/worker.py`. A request or a reply is one line: a token, a space and JSON. -/
open Lean

namespace Common

def decodeJson (α) [FromJson α] (json : Json) : IO α := IO.ofExcept (fromJson? json)

def decodeField (α) [FromJson α] (json : Json) (key : String) : IO α := IO.ofExcept (json.getObjValAs? α key)

def decodeNames (json : Json) (key : String) : IO (Array Name) := Array.map String.toName <$> decodeField _ json key

/-- The length of the request token and the space after it. -/
private def prefixLength := 17

/-- Handles requests until standard input closes. An exception becomes the reply `{"exception": MESSAGE}`. -/
def serve (handle : Json → IO Json) : IO Unit := do
  let (input, output) := (← IO.getStdin, ← IO.getStdout)
  initSearchPath ((← IO.getEnv "LEAN_SYSROOT").getD ".")
  repeat
    let line ← input.getLine
    if line.isEmpty then break
    let reply ← try handle (← IO.ofExcept (Json.parse (extractBytes line prefixLength line.utf8ByteSize)))
      catch error => pure (Json.mkObj [("exception", toString error)])
    output.putStr s!"{extractBytes line 0 prefixLength}{reply.compress}\n"
    output.flush

/-- Passes the first request to `createHandler`, and every later request to the handler that it returns. -/
def serveWithSetup (createHandler : Json → IO (Json → IO Json)) : IO Unit := do
  let handler ← IO.mkRef none
  serve fun request => do
    if let some handle ← handler.get then return ← (handle : Json → IO Json) request
    handler.set (some (← createHandler request))
    return Json.mkObj []

end Common

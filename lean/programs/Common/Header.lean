import Common.Cut
/-! Imports a module's header as `lean` does under Lake, and applies a task's cut to the imported modules. -/
open Lean Elab

namespace Common

/-- The arguments that Lake passes to `lean` for one module, and the module's source. -/
structure ModuleConfig where
  module : String
  package : Option String := none
  file : String
  source : String
  options : Array (String × String) := #[]
  plugins : Array String := #[]
  dynlibs : Array String := #[]
  /-- A task's cut, by module name. -/
  cut : Option (Array (String × ModuleCut)) := none
  deriving FromJson

def ModuleConfig.getModuleCut (config : ModuleConfig) : ModuleCut :=
  ((config.cut.getD #[]).toList.lookup config.module).getD {}

private def applyCut (state : ImportState) (module : Name) (cut : ModuleCut) : ImportState :=
  mapField% state moduleNameMap fun modules => modules.modify module fun imported =>
    let filterData := cut.createFilter ((getField% imported parts).map (·.1))
    let filterParts (parts : Array (ModuleData × CompactedRegion)) := parts.map (Prod.map filterData id)
    let imported := mapField% imported parts filterParts
    oneOf% [mapField% imported irParts filterParts, mapField% imported irData? (Option.map (Prod.map filterData id))]

/-- Runs the header's imports and returns the parser and command states before the first command. -/
def importHeader (config : ModuleConfig) (input : Parser.InputContext) :
    IO (Parser.ModuleParserState × Command.State) := do
  unsafe enableInitializersExecution
  for library in config.dynlibs do loadDynlib library
  let (header, parser, messages) ← Parser.parseHeader input
  for message in messages.toList do
    if message.severity == .error then throw <| .userError (← message.data.toString)
  let (imports, level) := (HeaderSyntax.imports header, if HeaderSyntax.isModule header then .exported else .private)
  let env ← withImporting do
    for plugin in config.plugins do loadPlugin plugin
    let (_, state) ← (importModulesCore imports level).run
    let state := (config.cut.getD #[]).foldl (init := state) fun state (module, cut) => applyCut state module.toName cut
    finalizeImport state imports {} (trustLevel := 1024) (leakEnv := true) (loadExts := true) (level := level)
  let options := config.options.foldl (init := ({} : Options)) fun options (key, value) => options.set key.toName value
  let options ← Language.Lean.reparseOptions options
  let env := env.setMainModule config.module.toName
  let env : Environment := oneOf% [env.setModulePackage config.package, env]
  return (parser, Command.mkState env {} (options.setBool `Elab.async false))

end Common

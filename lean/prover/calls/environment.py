"""Reading and changing the server's environment. A state keeps the environment that it was created in."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lean.prover.calls.base import BaseServer
from lean.prover.engine import Request
from lean.prover.expr import Expr
from lean.prover.inspection import ConstantInfo, ModuleInfo
from lean.prover.protocol import decode_parse_result, decode_verbatim
from lean.prover.replay import ImportSource, ReplayRecord, load_record, save_record
from lean.prover.utils import to_async


class EnvironmentMixin(BaseServer):
    def expr_type(self, expr: Expr) -> Expr:
        return self._send_request({"do": "type", "text": expr}, str, "elab").value

    def env_add(self, name: str, levels: Sequence[str], t: Expr, v: Expr, is_theorem: bool = True) -> None:
        """Add a theorem or a definition with type `t` and value `v`. The kernel checks it."""
        payload = {"do": "add", "name": name, "levels": list(levels), "type": t, "value": v, "theorem": is_theorem}
        self._extend_environment(payload)

    def env_inspect(self, name: str, print_value: bool = False, print_dependency: bool = False) -> ConstantInfo:
        info = self._inspect_constant(name, print_value, print_dependency)
        if "module" in info and (source_path := self._engine.project.find_source_file(info["module"])):
            info["sourceUri"] = source_path.resolve().as_uri()
        return info

    def env_catalog(self, module_prefix: str | None = None, invert_filter: bool = False) -> list[str]:
        """List the constants. Each entry is one letter for the constant's kind, followed by its name."""
        return self._send_request({"do": "catalog", "prefix": module_prefix, "invert": invert_filter}, list[str]).value

    def env_module_read(self, module: str) -> ModuleInfo:
        info: ModuleInfo = self._send_request({"do": "module", "name": module}, decode_verbatim).value
        return info

    def env_parse(self, src: str, category: str = "tactic") -> tuple[str, str]:
        """Split `src` after its first item of the syntax `category`."""
        return self._send_request({"do": "parse", "text": src, "category": category}, decode_parse_result).value

    def env_save(self, path: str | Path) -> None:
        """Write the imports and all later additions to `path`."""
        save_record(self._environment, path, "environment")

    def env_load(self, path: str | Path) -> None:
        """Replace the environment with a saved one. Loading runs the file's commands, so it must be trusted."""
        with self._engine.lock:
            record = load_record(path, "environment", self._engine.reserve_keys)
            self._engine.ensure_loaded(record)
            self._replace_environment(record)

    def load_header(self, header: str) -> None:
        """Replace the environment with the imports of `header`, and run the commands that follow them."""
        self._extend_environment({"do": "define"}, "frontend", ReplayRecord(ImportSource(header)))

    def load_definitions(self, snippet: str) -> None:
        """Run the commands of `snippet`, and keep the resulting environment and scope. If one fails, keep nothing."""
        self._extend_environment({"do": "define", "text": snippet}, "frontend")

    expr_type_async = to_async(expr_type)
    env_add_async = to_async(env_add)
    env_inspect_async = to_async(env_inspect)
    env_catalog_async = to_async(env_catalog)
    env_module_read_async = to_async(env_module_read)
    env_parse_async = to_async(env_parse)
    env_save_async = to_async(env_save)
    env_load_async = to_async(env_load)
    load_header_async = to_async(load_header)
    load_definitions_async = to_async(load_definitions)

    def _extend_environment(
        self, payload: Mapping[str, object], error_category: str | None = None, base: ReplayRecord | None = None
    ) -> None:
        engine = self._engine
        with engine.lock:
            request: Request[None] = Request(
                payload, {"context": base or self._environment}, decode_verbatim, error_category
            )
            self._replace_environment(engine.send_request(request, first_key=engine.reserve_keys(1)).records[0])

    def _replace_environment(self, record: ReplayRecord) -> None:
        self._engine.release_keys([self._environment.key])
        self._environment = record

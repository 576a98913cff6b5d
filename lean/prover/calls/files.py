"""Calls on whole files. None of them changes the server's environment."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from lean.prover.calls.base import BaseServer
from lean.prover.data import CheckTrackResult, CompilationUnit, SearchTarget
from lean.prover.engine import Request
from lean.prover.message import ServerError
from lean.prover.project import parse_core_options
from lean.prover.protocol import decode_states, decode_track_result, decode_units
from lean.prover.replay import ImportSource, ReplayRecord
from lean.prover.utils import to_async
from lean.slot import ALLOWED_AXIOMS


class FilesMixin(BaseServer):
    def check_compile(self, code: str, new_constants: bool = False, read_header: bool = False) -> list[CompilationUnit]:
        """Compile `code`. Lean's errors are returned as messages, not raised."""
        payload = {"do": "compile", "constants": new_constants, "invocations": False}
        if read_header:
            return self._compile_with_own_imports(ImportSource(code), code, payload)
        return self._send_request({**payload, "text": code}, partial(decode_units, code), "frontend").value

    def tactic_invocations(self, file_name: str | Path | None = None) -> list[CompilationUnit]:
        """Compile a file with its own imports, and list the tactics written in it.

        `file_name` is relative to the project. For a server from `on_module`, it defaults to the module's file.
        """
        workspace = self._engine.project.workspace
        path = workspace.root / self._initial_source.file if file_name is None else workspace.package / file_name
        try:
            text = path.read_bytes().decode()  # not `decode_text`: the units' byte offsets refer to the file
        except (OSError, UnicodeDecodeError) as error:
            raise ServerError({"error": "io", "desc": f"Cannot read {path}: {error}"}) from error
        source = self._initial_source if file_name is None else ImportSource(text, file=str(path))
        return self._compile_with_own_imports(source, text, {"do": "compile", "constants": False, "invocations": True})

    def load_sorry(self, src: str, binder_name: str | None = None, ignore_values: bool = False) -> list[SearchTarget]:
        """Return a target for each declaration that contains `sorry`, merged with the later ones that mention it."""
        payload = {"do": "sorries", "text": src, "binder": binder_name, "ignoreValues": ignore_values}
        contents, records = self._send_request(payload, decode_states, "frontend")
        return [SearchTarget(state) for state in map(self._create_state, contents, records, strict=True)]

    def check_track(self, src: str, dst: str) -> CheckTrackResult:
        """Check whether `dst` completes the specification `src`."""
        payload = {"do": "track", "text": src, "solution": dst, "axioms": ALLOWED_AXIOMS}
        return self._send_request(payload, decode_track_result, "frontend").value

    def refactor_search_target(self, code: str, core_options: Sequence[str] = ()) -> str:
        """Return `code` with each definition that contains `sorry` merged with its properties into one definition."""
        payload = {"do": "refactor", "text": code, "options": parse_core_options(core_options)}
        return self._send_request(payload, str, "frontend").value

    check_compile_async = to_async(check_compile)
    tactic_invocations_async = to_async(tactic_invocations)
    load_sorry_async = to_async(load_sorry)
    check_track_async = to_async(check_track)
    refactor_search_target_async = to_async(refactor_search_target)

    def _compile_with_own_imports(
        self, source: ImportSource, text: str, payload: Mapping[str, object]
    ) -> list[CompilationUnit]:
        """Compile in a temporary process, unless `source` is the server's own: Lean cannot unload imports."""
        engine = self._engine
        request = Request(payload, {"context": ReplayRecord(source)}, partial(decode_units, text), "frontend")
        with engine.lock:
            try:
                return engine.send_request(request).value
            finally:
                if source != self._environment.source:
                    engine.stop_process(source)

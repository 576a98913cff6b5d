"""The server's life cycle: starting, restarting, closing and freeing states."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self, TypedDict, Unpack

from lean.errors import SmithError
from lean.package.workspace import Workspace
from lean.process.worker import Limits, Worker
from lean.prover.engine import PRINT_OPTIONS, Decoder, Engine, Options, Request, Response
from lean.prover.expr import GoalState
from lean.prover.inspection import ConstantInfo
from lean.prover.message import ServerError, StartError
from lean.prover.project import Project
from lean.prover.protocol import JsonValue, StateContent, decode_verbatim
from lean.prover.replay import ImportSource, ReplayRecord
from lean.prover.utils import to_async
from lean.slot import ModuleCut, Slot, split_cut_by_module

# These affect only PyPantograph's wire format. They are accepted and ignored.
IGNORED_OPTIONS = ("printExprAST", "noRepeat", "printJsonPretty", "printExprPretty")
OPTION_NAMES = ("automaticMode", "timeout", *PRINT_OPTIONS, *IGNORED_OPTIONS)


class ServerSettings(TypedDict, total=False):
    """The arguments of `Server` that `on_module` and `on_slot` forward."""

    options: Options | None
    core_options: Sequence[str]
    timeout: float | None
    buffer_limit: int | None
    memory_mb: float | None


class BaseServer:
    def __init__(
        self,
        imports: Sequence[str] = ("Init",),
        project_path: str | Path | None = None,
        lean_path: str | bytes | None = None,
        options: Options | None = None,
        core_options: Sequence[str] = (),
        timeout: float | None = 60,
        buffer_limit: int | None = 1000000,
        *,
        memory_mb: float | None = None,
        start: bool = True,
    ) -> None:
        """`timeout` (seconds) and `memory_mb` (memory growth) limit each call. `buffer_limit` is ignored."""
        self.imports = list(imports)
        self.project_path = project_path
        self.lean_path = lean_path
        self.options = dict(options or {})
        self.core_options = list(core_options)
        self.timeout = timeout
        self.buffer_limit = buffer_limit
        self.memory_mb = memory_mb
        self.assumed_theorems: list[str] = []
        """Theorems that `check_proof` assumes to be proved, such as a task's other slots."""
        if unknown_options := self.options.keys() - OPTION_NAMES:
            raise ValueError(f"Unknown options {sorted(unknown_options)}; the options are {', '.join(OPTION_NAMES)}.")
        self._project: Project | None = None
        self._running_engine: Engine | None = None
        self._initial_source = ImportSource("".join(f"import {module}\n" for module in self.imports) or "prelude")
        self._environment = ReplayRecord(self._initial_source)
        if start:
            self.restart()

    @classmethod
    async def create(
        cls,
        imports: Sequence[str] = ("Init",),
        project_path: str | Path | None = None,
        lean_path: str | bytes | None = None,
        options: Options | None = None,
        core_options: Sequence[str] = (),
        timeout: float = 120,
        buffer_limit: int | None = 1000000,
        start: bool = True,
        *,
        memory_mb: float | None = None,
    ) -> Self:
        arguments = (imports, project_path, lean_path, options, core_options, timeout, buffer_limit)
        return await asyncio.to_thread(lambda: cls(*arguments, memory_mb=memory_mb, start=start))

    @classmethod
    def on_module(
        cls,
        workspace: Workspace,
        module: str,
        file: str,
        *,
        sandboxed: bool = True,
        assumed_theorems: Sequence[str] = (),
        cut: Mapping[str, ModuleCut] | None = None,
        **settings: Unpack[ServerSettings],
    ) -> Self:
        """Start a server for the theorems of one module of a built package.

        If `sandboxed`, it runs in the grader's sandbox with the module's source and compiled files hidden,
        applies the grader's policy to all input, and runs no commands.
        """
        server = cls([], workspace.package, start=False, **settings)
        server.assumed_theorems = list(assumed_theorems)
        server._project = Project(workspace, sandboxed=sandboxed, cut=cut)
        server._initial_source = ImportSource(module=module, file=file)
        server.restart()
        return server

    @classmethod
    def on_slot(
        cls,
        workspace: Workspace,
        slot: Slot,
        slots: Sequence[Slot],
        removed: Sequence[str] = (),
        *,
        sandboxed: bool = True,
        **settings: Unpack[ServerSettings],
    ) -> Self:
        """Start a server for `slot`. Its proof may assume the other `slots`, and cannot see the `removed` names."""
        assumed_theorems = [other_slot.full_name for other_slot in slots if other_slot != slot]
        cut = split_cut_by_module(slots, removed)
        return cls.on_module(
            workspace,
            slot.module,
            slot.file,
            sandboxed=sandboxed,
            assumed_theorems=assumed_theorems,
            cut=cut,
            **settings,
        )

    def restart(self) -> None:
        """Start a new process, discarding all states and added definitions."""
        self.close()
        try:
            self._project = self._project or Project.from_path(self.project_path, self.lean_path)
        except SmithError as error:
            raise StartError(str(error)) from error
        engine = Engine(self._project, self.options, self.core_options, self._get_limits())
        self._environment = ReplayRecord(self._initial_source)
        engine.ensure_loaded(self._environment)
        self._running_engine = engine

    def close(self) -> None:
        """Kill the server's processes. They are also killed when the server is garbage-collected."""
        if engine := self._running_engine:
            self._running_engine = None
            engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self.close()

    @property
    def proc(self) -> Worker | None:
        """The process that holds the server's environment, if it is running."""
        return self._running_engine.get_worker(self._environment.source) if self._running_engine else None

    @property
    def to_remove_goal_states(self) -> list[int]:
        """The ids of the states that were garbage-collected since the last call."""
        return self._running_engine.release_queue if self._running_engine else []

    def is_automatic(self) -> bool:
        return bool(self.options.get("automaticMode", True))

    def gc(self) -> None:
        """Free `to_remove_goal_states` in Lean now instead of with the next call."""
        self._engine.collect_garbage()

    def run(self, cmd: str, payload: Mapping[str, JsonValue]) -> JsonValue:
        """Send a raw request of `Prover/Requests.lean` in the server's environment, and return its reply."""
        reply: JsonValue = self._send_request({**payload, "do": cmd}, decode_verbatim, cmd).value
        return reply

    restart_async = to_async(restart)
    gc_async = to_async(gc)
    run_async = to_async(run)

    @property
    def _engine(self) -> Engine:
        if not (engine := self._running_engine):
            raise ServerError("The server is not running. Call `restart` to start it.")
        if engine.limits.wall_seconds != self.timeout:  # callers may assign `timeout` between calls
            engine.limits = self._get_limits()
        return engine

    def _get_limits(self) -> Limits:
        return Limits(wall_seconds=self.timeout, memory_mb=self.memory_mb)

    def _send_request[T](
        self, payload: Mapping[str, object], decode: Decoder[T], error_category: str | None = None
    ) -> Response[T]:
        """Send a request that reads the server's environment."""
        return self._engine.send_request(Request(payload, {"context": self._environment}, decode, error_category))

    def _inspect_constant(self, name: str, with_value: bool = False, with_dependencies: bool = False) -> ConstantInfo:
        payload = {"do": "inspect", "name": name, "value": with_value, "dependencies": with_dependencies}
        info: ConstantInfo = self._send_request(payload, decode_verbatim).value
        return info

    def _get_record(self, state: GoalState) -> ReplayRecord:
        if state._sentinel.release_queue is not self._engine.release_queue:
            description = f"State {state.state_id} belongs to another server, or was created before a restart."
            raise ServerError({"error": "index", "desc": description})
        return state._sentinel.record

    def _create_state(self, content: StateContent, record: ReplayRecord) -> GoalState:
        return GoalState(record.key, content.goals, content.messages, self._engine.create_handle(record))

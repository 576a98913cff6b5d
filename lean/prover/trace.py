"""Extracts a package's tactic steps as JSON-serializable rows. Each module compiles in its own sandboxed process."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import TypedDict, cast

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.host import get_cpu_count
from lean.package.build import CompiledPackage
from lean.prover.inspection import PositionDict
from lean.prover.message import ServerError, Severity
from lean.prover.server import Server

MAX_PENDING_MODULES_PER_CPU = 4


class TraceStep(TypedDict):
    """One line of `theoremsmith trace`: a `TacticInvocation` with its module and file."""

    module: str
    file: str
    before: str
    after: str
    tactic: str
    used_constants: list[str]
    pos: PositionDict
    pos_end: PositionDict
    declaration: str | None


@dataclass(frozen=True)
class ModuleTrace:
    module: str
    steps: list[TraceStep]
    error: str = ""
    """The first error, if any. `steps` still has the steps of the commands that compiled."""


def trace_modules(
    compiled: CompiledPackage, modules: Sequence[str], timeout: float, context: ExecutionContext = NULL_CONTEXT
) -> Iterator[ModuleTrace]:
    """Trace `modules` in parallel and yield them in order. The number of results held in memory is bounded."""
    executor = ThreadPoolExecutor(get_cpu_count())
    max_pending = MAX_PENDING_MODULES_PER_CPU * get_cpu_count()
    pending: deque[Future[ModuleTrace]] = deque()
    try:
        for index in range(len(modules)):
            context.raise_if_cancelled()
            context.progress("Tracing", index, len(modules))
            for module in modules[index + len(pending) : index + max_pending]:
                pending.append(executor.submit(_trace_module, compiled, module, timeout))
            yield pending.popleft().result()
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def _trace_module(compiled: CompiledPackage, module: str, timeout: float) -> ModuleTrace:
    file = compiled.modules[module]
    try:
        with Server.on_module(compiled.workspace, module, file, timeout=timeout) as server:
            units = server.tactic_invocations()
    except ServerError as error:
        return ModuleTrace(module, [], str(error))
    invocations, errors = [], []
    for unit in units:
        if unit_errors := [message for message in unit.messages if message.severity is Severity.ERROR]:
            errors += unit_errors
        else:
            invocations += unit.invocations or []
    steps = [cast(TraceStep, {"module": module, "file": file, **asdict(invocation)}) for invocation in invocations]
    return ModuleTrace(module, steps, str(errors[0]) if errors else "")

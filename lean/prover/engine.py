"""Manages a server's Lean processes. A process that exited is restarted, and its states are replayed on demand.

A process can import only once, so each `ImportSource` has its own, in an LRU cache of `MAX_PROCESSES` entries.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypedDict

from lean.errors import ProcessStalledError, ProcessTimeoutError, SmithError
from lean.host import get_cpu_count
from lean.process.worker import Limits, Worker
from lean.prover.message import ServerCrash, ServerError, ServerStalled, ServerTimeout, StartError
from lean.prover.project import Project
from lean.prover.replay import IMPORTS_KEY, ImportSource, ReplayRecord, StateHandle, get_input_keys, get_replay_order

type Options = Mapping[str, bool | float]
type Decoder[T] = Callable[[Any], T]
"""A function of `protocol.py`. Its parameter's type declares the JSON that `Worker.call` returns untyped."""

MAX_PROCESSES = 3
PRINT_OPTIONS = ("printDependentMVars", "printAuxDecls", "printImplementationDetailHyps")


class Request[T](NamedTuple):
    payload: Mapping[str, object]
    inputs: Mapping[str, ReplayRecord]
    """The items that the request reads, by JSON field name. All have the same `source`."""
    decode: Decoder[T]
    error_category: str | None = None
    """The `error` field of a ServerError's dict. If None, the error's argument is the description alone."""

    @property
    def source(self) -> ImportSource:
        return next(iter(self.inputs.values())).source


class Response[T](NamedTuple):
    value: T
    records: list[ReplayRecord]
    """One record for each item that the request created."""


class _ReplyEnvelope(TypedDict, total=False):
    """Has `reply` and `made`, the number of items created; or `error`; or `late`, after `options["timeout"]`."""

    reply: object
    made: int
    error: str
    late: bool


@dataclass
class _ProcessEntry:
    worker: Worker
    loaded_keys: set[int] = field(default_factory=lambda: {IMPORTS_KEY})
    keys_to_drop: list[int] = field(default_factory=list)
    """Sent with the next batch of requests."""

    def unload_keys(self, keys: Iterable[int]) -> None:
        unloaded_keys = self.loaded_keys.intersection(keys) - {IMPORTS_KEY}
        self.loaded_keys -= unloaded_keys
        self.keys_to_drop += unloaded_keys


class Engine:
    """Thread-safe: `lock` serializes requests."""

    def __init__(self, project: Project, options: Options, core_options: Sequence[str], limits: Limits) -> None:
        self.project = project
        self.limits = limits
        self.lock = threading.RLock()
        self.release_queue: list[int] = []
        """`StateHandle.__del__` appends to it from any thread, without `lock`."""
        self._options = options
        self._core_options = core_options
        self._processes: dict[ImportSource, _ProcessEntry] = {}
        self._referenced_keys: set[int] = set()
        self._next_state_id = 0
        self._lowest_reserved_key = IMPORTS_KEY
        self._closed = False

    def get_worker(self, source: ImportSource) -> Worker | None:
        process = self._processes.get(source)
        return process.worker if process else None

    def close(self) -> None:
        self._closed = True
        for source in list(self._processes):
            self.stop_process(source)

    def stop_process(self, source: ImportSource) -> None:
        """Kill the process for `source`. The next request that needs it restarts it."""
        if process := self._processes.pop(source, None):
            process.worker.close()

    def reserve_keys(self, count: int) -> int:
        """Return the first of `count` new keys for internal items. They are negative, so they use no state id."""
        with self.lock:
            self._lowest_reserved_key -= count
            return self._lowest_reserved_key

    def create_handle(self, record: ReplayRecord) -> StateHandle:
        self._referenced_keys.add(record.key)
        return StateHandle(record, self.release_queue)

    def ensure_loaded(self, record: ReplayRecord) -> None:
        """Start the process and replay `record` now, so that a failure is raised here and not by a later request."""
        with self.lock:
            self._replay_records(self._ensure_process(record.source), [record])

    def release_keys(self, keys: list[int]) -> None:
        self._referenced_keys.difference_update(keys)
        for process in self._processes.values():
            process.unload_keys(keys)

    def collect_garbage(self) -> None:
        """Free the states in `release_queue` now instead of with the next request."""
        with self.lock:
            self._drain_release_queue()
            for process in list(self._processes.values()):
                if process.keys_to_drop and process.worker.is_alive:
                    self._call_worker(process, [])

    def send_request[T](self, request: Request[T], *, first_key: int | None = None) -> Response[T]:
        """Run `request`. Its items are stored from `first_key` on, by default under the next state ids."""
        with self.lock:
            (response,) = self._run_batch([request], self._next_state_id if first_key is None else first_key)
        if isinstance(response, ServerError):
            raise response
        return response

    def send_requests[T](self, requests: Sequence[Request[T]]) -> list[Response[T] | ServerError]:
        """Run in parallel `requests` that each create at most one state. An error affects only its own request."""
        indices_by_source: defaultdict[ImportSource, list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            indices_by_source[request.source].append(index)
        responses: dict[int, Response[T] | ServerError] = {}
        with self.lock:
            for indices in indices_by_source.values():
                batch = [requests[index] for index in indices]
                responses.update(zip(indices, self._run_batch_with_retry(batch), strict=True))
        return [responses[index] for index in range(len(requests))]

    def _run_batch_with_retry[T](self, requests: list[Request[T]]) -> list[Response[T] | ServerError]:
        try:
            return self._run_batch(requests, self._next_state_id)
        except (ServerTimeout, ServerCrash) as error:
            if len(requests) == 1:
                return [error]
            # The error does not identify the request that caused it, so retry each request separately.
            return [response for request in requests for response in self._run_batch_with_retry([request])]

    def _run_batch[T](self, requests: list[Request[T]], first_key: int) -> list[Response[T] | ServerError]:
        self._drain_release_queue()
        source = requests[0].source
        process = self._ensure_process(source)
        self._replay_records(process, [record for request in requests for record in request.inputs.values()])
        payloads = [_add_keys(request.payload, request.inputs, key) for key, request in enumerate(requests, first_key)]
        envelopes = self._call_worker(process, payloads, self._options.get("timeout", 0))
        responses: list[Response[T] | ServerError] = []
        for key, (request, envelope) in enumerate(zip(requests, envelopes, strict=True), first_key):
            if "reply" not in envelope:
                responses.append(self._decode_error(envelope, request.error_category))
                continue
            output_count = envelope["made"]
            records = [
                ReplayRecord(source, key + index, request.payload, request.inputs, index, output_count)
                for index in range(output_count)
            ]
            if records:
                process.loaded_keys.update(range(key, key + output_count))
                self._next_state_id = max(self._next_state_id, key + output_count)
            responses.append(Response(request.decode(envelope["reply"]), records))
        return responses

    def _decode_error(self, envelope: _ReplyEnvelope, category: str | None) -> ServerError:
        if "late" in envelope:
            return ServerTimeout(f"Lean did not finish in {self._options['timeout']} ms and was interrupted.")
        return ServerError({"error": category, "desc": envelope["error"]} if category else envelope["error"])

    def _drain_release_queue(self) -> None:
        # Another thread may append meanwhile, so remove only the `count` keys that were copied.
        if count := len(self.release_queue):
            keys = self.release_queue[:count]
            del self.release_queue[:count]
            self.release_keys(keys)

    def _replay_records(self, process: _ProcessEntry, records: list[ReplayRecord]) -> None:
        if not (missing_records := get_replay_order(records, process.loaded_keys)):
            return
        initial_keys = set(process.loaded_keys)
        for record in missing_records:
            first_key = record.key - record.output_index
            # Replay without the `heartbeats` limit: with cold caches, a step can exceed a limit that it once met.
            payload = {**_add_keys(record.payload, record.inputs, first_key), "heartbeats": None}
            (envelope,) = self._call_worker(process, [payload])
            if envelope.get("made") != record.output_count:
                raise ServerError(f"The state could not be replayed. {envelope.get('error', 'A step failed.')}")
            process.loaded_keys.update(range(first_key, first_key + record.output_count))
        required_keys = self._referenced_keys | {record.key for record in records}
        process.unload_keys(process.loaded_keys - initial_keys - required_keys)

    def _call_worker(
        self, process: _ProcessEntry, payloads: list[dict[str, object]], timeout_ms: float = 0
    ) -> list[_ReplyEnvelope]:
        batch = {
            "drop": process.keys_to_drop,
            "requests": payloads,
            "threads": min(get_cpu_count(), len(payloads)) if len(payloads) > 1 else 1,
            "milliseconds": int(timeout_ms),
        }
        process.keys_to_drop = []
        try:
            envelopes: list[_ReplyEnvelope] = process.worker.call(batch, self.limits)
        except ProcessStalledError as error:
            raise ServerStalled(str(error)) from error
        except ProcessTimeoutError as error:
            raise ServerTimeout(str(error)) from error
        except SmithError as error:
            raise ServerCrash(str(error)) from error
        return envelopes

    def _ensure_process(self, source: ImportSource) -> _ProcessEntry:
        if self._closed:
            raise ServerError("The server is closed. Call `restart` to use it again.")
        process = self._processes.pop(source, None)
        if process is None or not process.worker.is_alive:
            while len(self._processes) >= MAX_PROCESSES:
                self.stop_process(next(iter(self._processes)))
            process = _ProcessEntry(self._start_worker(source))
        self._processes[source] = process  # reinserted last, as the most recently used
        return process

    def _start_worker(self, source: ImportSource) -> Worker:
        print_settings = {name: bool(self._options.get(name)) for name in PRINT_OPTIONS}
        try:
            initial_request = {
                "setup": self.project.build_setup(source, self._core_options),
                "settings": {**print_settings, "sandboxed": self.project.sandboxed},
                "linters": source.module is None,
            }
            worker = Worker(self.project.build_command(source))
            # `memory_mb` limits one request; importing can legitimately exceed it.
            worker.call(initial_request, replace(self.limits, memory_mb=None))
        except (SmithError, OSError) as error:
            version = self.project.workspace.toolchain.version
            raise StartError(f"Lean {version} could not start: {error}") from error
        return worker


def _add_keys(payload: Mapping[str, object], inputs: Mapping[str, ReplayRecord], first_key: int) -> dict[str, object]:
    """Return `payload` with the keys of its `inputs`, and the key for the first item that it creates."""
    return {**payload, **get_input_keys(inputs), "key": first_key}

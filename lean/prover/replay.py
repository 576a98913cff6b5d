"""Records the request that created each state and environment, to replay it after a crash or from a file.

Lean's elaborator is deterministic, so the same requests produce the same goals with the same ids.
"""

import json
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Self

from lean.host import write_atomic
from lean.prover.message import ServerError

type SavedKind = Literal["state", "environment"]

FORMAT_VERSION = 1
IMPORTS_KEY = -1
"""The key under which every process stores the environment of its imports."""


@dataclass(frozen=True)
class ImportSource:
    """The file whose header a process imports: a project's `module`, or else `text`.

    The field names are keys of the saved format.
    """

    text: str = ""
    module: str | None = None
    file: str = "<input>"


@dataclass(eq=False, slots=True)
class ReplayRecord:
    """The request that creates the item, a state or an environment, that a process stores under `key`."""

    source: ImportSource
    key: int = IMPORTS_KEY
    payload: Mapping[str, object] = field(default_factory=dict)
    inputs: Mapping[str, ReplayRecord] = field(default_factory=dict, repr=False)
    output_index: int = 0
    """This item's index among the request's `output_count` items, which have consecutive keys."""
    output_count: int = 1


class StateHandle:
    """Queues a state's key for release when it is finalized. It holds no engine, so it keeps no process alive."""

    __slots__ = ("record", "release_queue")

    def __init__(self, record: ReplayRecord, release_queue: list[int]) -> None:
        self.record = record
        self.release_queue = release_queue

    def __del__(self) -> None:
        self.release_queue.append(self.record.key)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def get_replay_order(records: Iterable[ReplayRecord], loaded_keys: Container[int]) -> list[ReplayRecord]:
    """Return `records` and their transitive inputs in topological order, omitting those in `loaded_keys`."""
    ordered: dict[int, ReplayRecord] = {}
    stack = [record for record in records if record.key not in loaded_keys]
    while stack:
        inputs = stack[-1].inputs.values()
        if missing := [record for record in inputs if record.key not in loaded_keys and record.key not in ordered]:
            stack += missing
        else:
            record = stack.pop()
            ordered[record.key] = record
    return list(ordered.values())


def get_input_keys(inputs: Mapping[str, ReplayRecord]) -> dict[str, int]:
    return {name: record.key for name, record in inputs.items()}


def save_record(record: ReplayRecord, path: str | Path, kind: SavedKind) -> None:
    """Write `record` and its transitive inputs to `path` as JSON."""
    steps = [
        [step.key, step.payload, get_input_keys(step.inputs), step.output_index, step.output_count]
        for step in get_replay_order([record], {IMPORTS_KEY})
    ]
    document = {"format": FORMAT_VERSION, "kind": kind, "origin": asdict(record.source), "steps": steps}
    try:
        write_atomic(Path(path), json.dumps(document).encode())
    except OSError as error:
        raise ServerError(f"Cannot write {path}: {error.strerror}.") from error


def load_record(path: str | Path, kind: SavedKind, reserve_keys: Callable[[int], int]) -> ReplayRecord:
    """Read a file of `save_record` and assign new keys. `reserve_keys(count)` returns the first of `count` keys."""
    try:
        document = json.loads(Path(path).read_bytes())
        if (document["format"], document["kind"]) != (FORMAT_VERSION, kind):
            raise ValueError
        record = ReplayRecord(ImportSource(**document["origin"]))
        records_by_saved_key = {IMPORTS_KEY: record}
        for saved_key, payload, input_keys, output_index, output_count in document["steps"]:
            inputs = {name: records_by_saved_key[key] for name, key in input_keys.items()}
            new_key = reserve_keys(output_count) + output_index
            record = ReplayRecord(record.source, new_key, payload, inputs, output_index, output_count)
            records_by_saved_key[saved_key] = record
    except OSError as error:
        raise ServerError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ServerError(f"{path} is not a saved {kind}.") from error
    return record

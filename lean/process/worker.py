"""A client for a long-lived Lean process. Each request and each reply is one line of JSON.

A request starts with a random token that its reply repeats, so other output of the process, such as an answer's
`dbg_trace`, cannot forge a reply. A worker is not thread-safe.
"""

from __future__ import annotations

import json
import os
import select
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import (
    InfrastructureError,
    ProcessCrashError,
    ProcessMemoryError,
    ProcessStalledError,
    ProcessTimeoutError,
)
from lean.process.runner import POLL_INTERVAL_SECONDS, Command, Process

MAX_REPLY_BYTES = 1 << 30
# How much output before the token is kept, to find a token that spans two reads and to report a crash.
OUTPUT_TAIL_BYTES = 2000
# `cpu_seconds` is independent of system load, but a blocked process never reaches it. This multiple of it is the
# wall-clock timeout.
WALL_FACTOR = 10
# A longer interval between two polls means that this process was suspended too. The excess is not counted.
MAX_POLL_INTERVAL_SECONDS = 0.5


@dataclass(frozen=True)
class Limits:
    """The resource limits of one request. None means unlimited.

    A process that gets less than 1/WALL_FACTOR of a CPU until its timeout raises ProcessStalledError.
    """

    wall_seconds: float | None = None
    cpu_seconds: float | None = None
    memory_mb: float | None = None
    """The growth of the process's private memory; mapped `.olean` files do not count."""
    idle_seconds: float | None = None
    """The longest wait during which the process uses no CPU time, for a request whose other limits are long."""


NO_LIMITS = Limits()


class Worker:
    def __init__(self, command: Command) -> None:
        self._process = Process(command)
        self._name = command.name
        self._closed = False
        self._token = b""
        self._unsent = memoryview(b"")
        os.set_blocking(self._process.stdin, False)
        self._stdout_poller = select.poll()
        self._stdout_poller.register(self._process.stdout, select.POLLIN)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return not self._closed and self._process.running

    def close(self) -> None:
        self._closed = True
        self._process.stop()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def read_resource_usage(self) -> tuple[float, float]:
        """Return the process's CPU time in seconds and its private memory in MB, or zeros if /proc is unavailable."""
        try:
            stat_fields = Path(f"/proc/{self.pid}/stat").read_bytes().rpartition(b")")[2].split()
            page_counts = Path(f"/proc/{self.pid}/statm").read_bytes().split()
        except OSError:
            return 0.0, 0.0
        seconds = (int(stat_fields[11]) + int(stat_fields[12])) / os.sysconf("SC_CLK_TCK")
        return seconds, (int(page_counts[1]) - int(page_counts[2])) * os.sysconf("SC_PAGE_SIZE") / (1 << 20)

    def call(self, request: object, limits: Limits = NO_LIMITS, context: ExecutionContext = NULL_CONTEXT) -> Any:
        self.send(request)
        return self.receive(limits, context)

    def send(self, request: object) -> None:
        """Send `request` without waiting, so that several workers can run at once. `receive` must follow."""
        if self._closed:
            raise ProcessCrashError(f"`{self._name}` has already exited.", self._process.stop())
        self._token = os.urandom(8).hex().encode() + b" "
        text = json.dumps(request, ensure_ascii=False, separators=(",", ":"))
        self._unsent = memoryview(self._token + text.encode(errors="replace") + b"\n")
        self._write_unsent()

    def receive(self, limits: Limits = NO_LIMITS, context: ExecutionContext = NULL_CONTEXT) -> Any:
        """Wait for the reply. Any error closes the worker, except an exception that the program itself reports."""
        try:
            reply = json.loads(self._read_reply(limits, context))
        except BaseException:
            self.close()
            raise
        if isinstance(reply, dict) and "exception" in reply:
            raise InfrastructureError(reply["exception"])
        return reply

    def _write_unsent(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._process.stdin, self._unsent) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent = memoryview(b"")

    def _read_reply(self, limits: Limits, context: ExecutionContext) -> bytes:
        last_check_time, wall_seconds = time.monotonic(), 0.0
        baseline: tuple[float, float] | None = None
        last_cpu_seconds = last_active_seconds = 0.0
        data, token_seen = bytearray(), False
        while True:
            if self._unsent:
                stdin_poller = select.poll()
                stdin_poller.register(self._process.stdin, select.POLLOUT)
                stdin_poller.poll(POLL_INTERVAL_SECONDS * 1000)
                self._write_unsent()
            if self._stdout_poller.poll(0 if self._unsent else POLL_INTERVAL_SECONDS * 1000):
                if not (chunk := os.read(self._process.stdout, 1 << 16)):
                    raise self._build_crash_error(data)
                data += chunk
                if not token_seen and (start := data.find(self._token)) >= 0:
                    del data[: start + len(self._token)]
                    token_seen, chunk = True, bytes(data)
                if token_seen and b"\n" in chunk:
                    return bytes(data[: data.index(b"\n")])
                if not token_seen:
                    del data[:-OUTPUT_TAIL_BYTES]
                elif len(data) > MAX_REPLY_BYTES:
                    raise ProcessMemoryError(f"`{self._name}` replied with more than {MAX_REPLY_BYTES >> 20} MB.")
            if (now := time.monotonic()) - last_check_time >= POLL_INTERVAL_SECONDS:
                wall_seconds += min(now - last_check_time, MAX_POLL_INTERVAL_SECONDS)
                # Most requests finish within POLL_INTERVAL_SECONDS, and so never read /proc.
                last_check_time, usage = now, self.read_resource_usage()
                baseline = baseline or usage
                if usage[0] != last_cpu_seconds:
                    last_cpu_seconds, last_active_seconds = usage[0], wall_seconds
                context.raise_if_cancelled()
                if limits.idle_seconds and wall_seconds - last_active_seconds > limits.idle_seconds:
                    raise ProcessStalledError(
                        f"Lean used 0 s of CPU time in {limits.idle_seconds:g} s, and was stopped."
                    )
                self._enforce_limits(limits, wall_seconds, usage[0] - baseline[0], usage[1] - baseline[1])

    def _enforce_limits(self, limits: Limits, wall_seconds: float, cpu_seconds: float, memory_mb: float) -> None:
        if limits.memory_mb and memory_mb > limits.memory_mb:
            raise ProcessMemoryError(f"Lean needed more than {limits.memory_mb:g} MB of memory and was stopped.")
        if limits.cpu_seconds and cpu_seconds > limits.cpu_seconds:
            raise ProcessTimeoutError(f"Lean needed more than {limits.cpu_seconds:g} s and was stopped.")
        if limits.wall_seconds and wall_seconds > limits.wall_seconds:
            is_cpu_time_unknown = not any(self.read_resource_usage())  # there is no /proc
            if cpu_seconds * WALL_FACTOR >= wall_seconds or is_cpu_time_unknown:
                raise ProcessTimeoutError(f"Lean did not reply in {limits.wall_seconds:g} s and was stopped.")
        elif not limits.cpu_seconds or wall_seconds <= limits.cpu_seconds * WALL_FACTOR:
            return
        raise ProcessStalledError(
            f"Lean did not reply in {wall_seconds:.1f} s, used only {cpu_seconds:.1f} s of CPU time, and was stopped."
        )

    def _build_crash_error(self, output: bytearray) -> ProcessCrashError:
        code = self._process.stop()
        output_tail = output[-600:].decode(errors="replace").strip()
        return ProcessCrashError(
            f"`{self._name}` exited with code {code}" + (f": {output_tail}" if output_tail else "."), code
        )

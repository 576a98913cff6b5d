"""Starts subprocesses. Each has an allow-listed environment, and is killed when this process exits."""

from __future__ import annotations

import marshal
import os
import select
import shutil
import socket
import subprocess
import sys
import time
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InfrastructureError, InputError, ProcessTimeoutError
from lean.host import FORK_LOCK, detach_on_fork
from lean.process import launcher
from lean.process.sandbox import Sandbox

POLL_INTERVAL_SECONDS = 0.05
MAX_LINE_BYTES = 4000
MAX_CAPTURE_BYTES = 256 << 20
MAX_LOG_BYTES = 64 << 20
TAIL_LINE_COUNT = 40
NETWORK_VARIABLES = (
    "http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
)  # fmt: skip


def inherit_variables(*names: str) -> dict[str, str]:
    """Return the environment variables among `names` that are set, to pass to a child."""
    return {name: os.environ[name] for name in names if name in os.environ}


@dataclass(frozen=True)
class Command:
    argv: Sequence[str | Path]
    cwd: Path = Path("/")
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to PATH and a UTF-8 locale. No other environment variable is inherited."""
    sandbox: Sandbox | None = None
    """None only for programs that run no untrusted code."""

    @property
    def name(self) -> str:
        return " ".join([Path(self.argv[0]).name, *map(str, self.argv[1:2])])


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    """The exit code, or 128 + N if signal N killed the process."""
    tail: str
    """The last `TAIL_LINE_COUNT` lines that were logged."""
    stdout: bytes
    """Empty unless `capture` was set."""


class Process:
    """A running command and its pipes. `stop`, or garbage collection, kills it and all its descendants."""

    def __init__(self, command: Command, *, split_stderr: bool = False) -> None:
        env = {"PATH": os.environ.get("PATH", os.defpath), "LANG": "C.UTF-8", **command.env}
        config: launcher.LaunchConfig = {
            "program": shutil.which(str(command.argv[0]), path=env["PATH"]) or str(command.argv[0]),
            "argv": [str(argument) for argument in command.argv],
            "cwd": str(command.cwd),
            "env": env,
            "sandbox": command.sandbox.to_config() if command.sandbox else None,
        }
        with FORK_LOCK:  # a child forked during Popen would inherit the launcher's ends of the pipes
            control_socket, launcher_socket = socket.socketpair()
            with launcher_socket:
                self._launcher = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-B", "-X", "utf8", launcher.__file__, str(launcher_socket.fileno())],
                    bufsize=0,  # buffered files have locks, which a fork could copy while held
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE if split_stderr else subprocess.STDOUT,
                    pass_fds=[launcher_socket.fileno()],
                    env=inherit_variables("LD_LIBRARY_PATH"),
                    start_new_session=True,
                )
            pipes = (self._launcher.stdin, self._launcher.stdout, self._launcher.stderr)
            detach_on_fork(control_socket, *filter(None, pipes))
        self._finalizer = weakref.finalize(self, _stop_launcher, os.getpid(), control_socket, self._launcher)
        self.stdin, self.stdout, self.stderr = (pipe.fileno() if pipe else -1 for pipe in pipes)
        control_socket.sendall(marshal.dumps(dict(config)))
        if not (pid_bytes := control_socket.recv(32)):
            raise InfrastructureError(f"Could not start {command.name}: the launcher exited with code {self.stop()}.")
        self.pid = int(pid_bytes)

    @property
    def running(self) -> bool:
        return self._launcher.poll() is None

    def close_stdin(self) -> None:
        assert self._launcher.stdin
        with FORK_LOCK:
            self._launcher.stdin.close()

    def stop(self) -> int:
        """Kill any remaining processes and return the command's exit code."""
        self._finalizer()
        code = self._launcher.wait()  # another thread may still be stopping it
        return code if code >= 0 else 128 - code


def _stop_launcher(owner_pid: int, control_socket: socket.socket, process: subprocess.Popen[bytes]) -> None:
    if owner_pid != os.getpid():  # a forked child must not kill its parent's subprocesses
        return
    try:
        control_socket.shutdown(socket.SHUT_RDWR)
    finally:
        control_socket.close()
    with process:
        process.wait()


def run_command(
    command: Command, *, timeout: float, context: ExecutionContext = NULL_CONTEXT, capture: bool = False
) -> CommandResult:
    """Run `command` to completion, passing each output line to `watch.log`. With `capture`, return stdout instead."""
    start_time = time.monotonic()
    tail: deque[str] = deque(maxlen=TAIL_LINE_COUNT)
    captured, partial_line, logged_byte_count = bytearray(), b"", 0

    def log_line(line: bytes) -> None:
        if text := line[:MAX_LINE_BYTES].decode(errors="replace").rstrip():
            tail.append(text)
            context.log(text)

    process = Process(command, split_stderr=capture)
    try:
        process.close_stdin()
        poller = select.poll()
        open_pipes = {process.stdout, process.stderr} - {-1}
        for pipe in open_pipes:
            poller.register(pipe, select.POLLIN)
        # The launcher also holds the pipes open, so EOF means that the command has exited.
        while open_pipes:
            context.raise_if_cancelled()
            if time.monotonic() - start_time > timeout:
                raise ProcessTimeoutError(f"`{command.name}` did not finish in {timeout:g} s and was stopped.")
            was_running = process.running  # read before `poll`: the command may write and exit right after it
            events = poller.poll(POLL_INTERVAL_SECONDS * 1000)
            if not events and not was_running:
                break
            for pipe, _ in events:
                if not (data := os.read(pipe, 1 << 16)):
                    poller.unregister(pipe)
                    open_pipes.remove(pipe)
                elif capture and pipe == process.stdout:
                    captured += data
                    if len(captured) > MAX_CAPTURE_BYTES:
                        raise InfrastructureError(
                            f"`{command.name}` wrote more than {MAX_CAPTURE_BYTES >> 20} MB to stdout."
                        )
                elif (logged_byte_count := logged_byte_count + len(data)) > MAX_LOG_BYTES:
                    raise InputError(f"`{command.name}` exceeded the output limit of {MAX_LOG_BYTES >> 20} MB.")
                else:
                    *lines, partial_line = (partial_line + data).replace(b"\r", b"\n").split(b"\n")
                    partial_line = partial_line[:MAX_LINE_BYTES]
                    for line in lines:
                        log_line(line)
        log_line(partial_line)
    finally:
        code = process.stop()
    return CommandResult(code, "\n".join(tail), bytes(captured))

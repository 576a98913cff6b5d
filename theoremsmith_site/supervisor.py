"""Runs and restarts the web server and the worker, as child processes that exit with this one, even on SIGKILL."""

import os
import select
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path

from django.conf import settings

from lean.errors import InfrastructureError
from lean.process.runner import Command, Process

# A child that exits MAX_EXITS times within EXIT_WINDOW_SECONDS is not restarted.
MAX_EXITS, EXIT_WINDOW_SECONDS = 4, 60


class ChildProcess:
    def __init__(self, name: str, *module_and_arguments: str) -> None:
        env = {**os.environ, "PYTHONUNBUFFERED": "1"}
        if settings.IN_CHECKOUT:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(settings.BASE_DIR), env.get("PYTHONPATH")]))
        # -P: a directory named `lean` or `runs` in the working directory must not shadow our packages.
        self.name, self.command = name, Command([sys.executable, "-P", "-m", *module_and_arguments], Path.cwd(), env)
        self.exit_times: list[float] = []
        self.process = Process(self.command)

    def fileno(self) -> int:
        return self.process.stdout

    def forward_output(self) -> None:
        """Copy the child's output to stderr. End of file means that the child exited, so restart it."""
        if output := os.read(self.fileno(), 1 << 16):
            sys.stderr.buffer.write(output)
            sys.stderr.flush()
            return
        exit_code, now = self.process.stop(), time.monotonic()
        self.exit_times = [*(exit_time for exit_time in self.exit_times if now - exit_time < EXIT_WINDOW_SECONDS), now]
        if len(self.exit_times) >= MAX_EXITS:
            raise InfrastructureError(
                f"The {self.name} exited {MAX_EXITS} times (last exit code {exit_code}). See its output above."
            )
        print(f"The {self.name} exited with code {exit_code}. Restarting it.", file=sys.stderr, flush=True)
        self.process = Process(self.command)


def _require_free_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise InfrastructureError(
            f"Cannot listen on {host}, port {port}: {reason}. Try another with --port."
        ) from error


def _is_listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True


def supervise_processes(host: str, port: int, *, worker: bool, on_ready: Callable[[], None]) -> None:
    """Never returns: raises KeyboardInterrupt or InfrastructureError."""
    _require_free_port(host, port)
    # Disable the access log, which would record sign-in links.
    daphne_options = ("--bind", host, "--port", str(port), "--verbosity", "0")
    children = [ChildProcess("web server", "daphne", *daphne_options, "theoremsmith_site.asgi:application")]
    try:
        if worker:
            children.append(ChildProcess("worker", "django", "run_huey", "--quiet", "--skip-checks"))
        is_ready = False
        while True:
            for child in select.select(children, [], [], None if is_ready else 0.05)[0]:
                child.forward_output()
            if not is_ready and (is_ready := _is_listening(host, port)):
                on_ready()
    finally:
        for child in children:
            child.process.stop()

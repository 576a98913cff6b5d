import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lean.context import ExecutionContext
from lean.errors import CancelledError, ProcessTimeoutError
from lean.process.runner import Command, Process, run_command
from lean.process.sandbox import Sandbox
from tests.support.cli import ROOT, write_tree


def run_shell(script, cwd=Path("/"), sandbox=None, **options):
    return run_command(Command(["bash", "-c", script], cwd, sandbox=sandbox), **{"timeout": 60, **options})


def wait_for_exit(pid):
    for _ in range(1000):
        if not Path(f"/proc/{pid}").exists():
            return True
        time.sleep(0.01)
    return False


def test_output_is_kept_when_the_command_exits_between_two_polls(monkeypatch):
    is_running = Process.running.fget

    def wait_for_launcher_exit(process):
        while is_running(process):
            time.sleep(0.01)
        return False

    monkeypatch.setattr(Process, "running", property(wait_for_launcher_exit))
    assert run_shell("sleep 0.3; echo late", capture=True).stdout == b"late\n"


def test_child_cannot_read_the_parent_environment(monkeypatch):
    monkeypatch.setenv("THEOREMSMITH_API_KEY", "secret")
    result = run_shell(f"env; cat /proc/{os.getpid()}/environ /proc/$PPID/environ", sandbox=Sandbox(spawn=True))
    assert "secret" not in result.tail
    assert result.tail.count("Permission denied") == 2


def test_output_is_logged_by_line_or_captured():
    lines = []
    result = run_shell(
        "printf 'out\\n'; printf 'a\\r\\nb\\xff' >&2; exit 3", context=ExecutionContext(lines.append), capture=True
    )
    assert (result.exit_code, result.stdout, lines) == (3, b"out\n", ["a", "b\ufffd"])


@pytest.mark.parametrize(
    ("error", "expected_message"), [(ProcessTimeoutError, "did not finish in 3 s"), (CancelledError, "Cancelled")]
)
def test_stopping_a_command_stops_its_descendants(error, expected_message):
    pids = []
    context = ExecutionContext(pids.append, is_cancelled=lambda: error is CancelledError and bool(pids))
    with pytest.raises(error, match=expected_message):
        run_shell("(sleep 600 & echo $!; wait) & wait", timeout=3, context=context)
    assert wait_for_exit(pids[0])


def test_sandboxed_command_cannot_leave_its_process_group():
    assert "not permitted" in run_shell("setsid true & wait", sandbox=Sandbox(spawn=True)).tail


def test_descendants_are_killed_when_the_parent_receives_sigkill():
    script = (
        "from lean.process.runner import *\n"
        "run_command(Command(['bash', '-c', 'sleep 600 & echo $!; wait']), timeout=600, "
        "context=ExecutionContext(print))"
    )
    with subprocess.Popen([sys.executable, "-u", "-c", script], cwd=ROOT, stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        parent.send_signal(signal.SIGKILL)
    assert wait_for_exit(pid)


def test_a_sandbox_grants_only_what_it_lists(tmp_path):
    write_tree(
        tmp_path,
        {"readable/open": "1", "readable/deep/open": "2", "readable/deep/hidden": "3", "other": "4", "writable/x": ""},
    )
    sandbox = Sandbox(
        (tmp_path / "readable",), (tmp_path / "writable",), (tmp_path / "readable/deep/hidden",), spawn=True
    )
    script = "cat readable/open readable/deep/open readable/deep/hidden other; "
    script += "touch writable/new readable/new new; echo > readable/open"
    assert run_shell(script, tmp_path, sandbox, capture=True).stdout == b"12"
    assert [str(file.relative_to(tmp_path)) for file in tmp_path.rglob("new")] == ["writable/new"]
    assert (tmp_path / "readable/open").read_text() == "1"


def test_network_access_is_denied_by_default():
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert run_shell(script, sandbox=Sandbox(network=True)).exit_code == 0
        assert "not permitted" in run_shell(script, sandbox=Sandbox()).tail


def test_sandbox_without_spawn_denies_fork_and_chmod(tmp_path):
    (file := tmp_path / "file").touch(0o600)
    sandbox = Sandbox(read=(tmp_path,))
    assert "fork: Operation not permitted" in run_shell("(echo forked); true", sandbox=sandbox).tail
    result = run_command(Command(["chmod", "777", file], sandbox=sandbox), timeout=60)
    assert result.exit_code == 1
    assert "not permitted" in result.tail
    assert file.stat().st_mode & 0o777 == 0o600


def test_elaborator_cannot_read_its_own_module_files(awkward):
    workspace = awkward.workspace
    hidden = workspace.list_module_files("Awkward.Sums", "Awkward/Sums.lean")

    def is_readable(file):
        return run_command(workspace.build_command(["/bin/cat", file], hidden), timeout=60, capture=True).exit_code == 0

    assert is_readable(workspace.get_artifact_path("Awkward.Base", ".olean"))
    assert not is_readable(workspace.get_artifact_path("Awkward.Sums", ".olean"))
    assert not is_readable(workspace.root / "Awkward/Sums.lean")

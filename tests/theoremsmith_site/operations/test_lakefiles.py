"""A lakefile runs arbitrary code. These lakefiles access only secrets and files that the tests create."""

import json
import socket
import sys
from pathlib import Path

from lean.process.runner import MAX_LINE_BYTES, Command, run_command
from lean.process.sandbox import Sandbox
from tests.support.cli import write_package
from tests.theoremsmith_site.operations.site import THEOREMS

FAKE_API_KEY = "sk-planted-0123456789"


def write_script_package(root, script):
    lakefile = f"""\
import Lake
open Lake DSL
package tiny_package
@[default_target] lean_lib Tiny
#eval show IO Unit from do
  discard (← IO.Process.spawn {{ cmd := "sh", args := #["-c", {json.dumps(script)}], stdout := .inherit }}).wait
"""
    write_package(root, THEOREMS, **{"lakefile.lean": lakefile})
    (root / "lakefile.toml").unlink()
    return root


def test_a_lakefile_reads_no_secret_and_writes_nothing_outside(site, tmp_path):
    (secret_file := site.data / "planted").parent.mkdir()
    secret_file.write_text(FAKE_API_KEY)
    script = f"""exec >&2
        env; cat /proc/$PPID/environ /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/environ
        cat {secret_file} {site.data}/secret_key {site.data}/theoremsmith.sqlite3
        echo escaped > {tmp_path}/outside; echo escaped >> ../../source/Tiny.lean; echo escaped > {secret_file}
        ln -s {site.data} link; mkfifo pipe; ln -s Tiny.lean inner; echo "the script ran" """
    result = site.run_command(
        "forge", write_script_package(tmp_path / "package", script), THEOREMSMITH_API_KEY=FAKE_API_KEY
    )
    assert result.returncode == 0, result.stderr
    log = "\n".join(site.query_column("SELECT text FROM runs_event"))
    assert "the script ran" in log
    for secret in (FAKE_API_KEY, (site.data / "secret_key").read_text(), "SQLite format", "postgresql://", "redis://"):
        assert secret not in log
    assert not (tmp_path / "outside").exists()
    assert secret_file.read_text() == FAKE_API_KEY
    assert next(site.data.glob("builds/*/source/Tiny.lean")).read_text() == THEOREMS
    # Builds are read outside the sandbox, so they must contain no escaping symlink and no FIFO.
    remaining = {path.name for path in site.data.glob("builds/*/work/repo/*")}
    assert remaining & {"link", "pipe", "inner"} == {"inner"}


def test_a_lakefile_with_unbounded_output_is_stopped_with_a_bounded_log(site, tmp_path):
    verbose_package = write_script_package(tmp_path / "verbose", f"yes {'x' * 20 * MAX_LINE_BYTES} >&2")
    assert "exceeded the output limit" in site.get_error("forge", verbose_package)
    assert not site.list_processes()
    assert site.query_column("SELECT max(length(text)) FROM runs_event") == [MAX_LINE_BYTES]


def test_a_sandbox_with_network_access_cannot_connect_to_a_unix_socket(tmp_path, monkeypatch):
    """With peer authentication, a database would accept a lakefile's connection as the operator's."""
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("service")
        listener.listen()
        argv = [sys.executable, "-ISc", "import socket; socket.socket(socket.AF_UNIX).connect('service')"]
        sandbox = Sandbox(read=(Path(sys.base_prefix), Path(sys.prefix)), network=True, spawn=True)
        assert run_command(Command(argv, tmp_path), timeout=60).exit_code == 0
        assert "PermissionError" in run_command(Command(argv, tmp_path, sandbox=sandbox), timeout=60).tail

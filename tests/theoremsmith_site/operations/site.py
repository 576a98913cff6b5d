"""An isolated installation with real processes. Under `.ci/services` it uses PostgreSQL and Redis."""

import os
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import redis

from lean.host import get_cache_directory
from tests.support.cli import ROOT, CliRunner

POSTGRES, REDIS = os.environ.get("DATABASE_URL"), os.environ.get("REDIS_URL")
TIMEOUT_SECONDS = 300

THEOREMS = """\
theorem helper (n : Nat) : n ≤ n + n := by
  omega

theorem goal (n : Nat) : n < n + n + 1 :=
  Nat.lt_succ_of_le (helper n)
"""
# Its build blocks in Lean until the file `open` exists. A cut copy, built outside `work`, does not block.
BLOCKING_SOURCE = f"""\
#eval show IO Unit from do
  if (← IO.currentDir).components.contains "work" && !(← System.FilePath.pathExists "open") then
    IO.FS.writeFile "waiting" ""
    while !(← System.FilePath.pathExists "open") do IO.sleep 20

{THEOREMS}"""


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "The condition was still false after TIMEOUT_SECONDS."
        time.sleep(0.05)
    return result


class Site(CliRunner):
    def __init__(self, home, toolchain):
        super().__init__(home)
        self.data, self.cache, self._processes = home / "data", home / "cache", []
        self.cache.mkdir(parents=True)
        (self.cache / "programs").symlink_to(get_cache_directory() / "programs")
        self.env |= {"THEOREMSMITH_CACHE": str(self.cache), "THEOREMSMITH_LEAN": str(toolchain.prefix)}
        self.env["PYTHONPATH"] = str(ROOT)
        if POSTGRES:
            with psycopg.connect(POSTGRES, autocommit=True) as server:
                server.execute(f"CREATE DATABASE {(name := f'site_{uuid.uuid4().hex}')}")
            self.env["DATABASE_URL"] = f"{POSTGRES.rpartition('/')[0]}/{name}"
        if REDIS:
            database_index = 1 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
            self.env["REDIS_URL"] = f"{REDIS.rpartition('/')[0]}/{database_index}"
            with redis.Redis.from_url(self.env["REDIS_URL"]) as server:
                server.flushdb()

    def start_command(self, *arguments, script=ROOT / "manage.py", **env):
        """Start a command in the background. `process.log` is the path of its stdout and stderr."""
        log = self.home / f"process-{len(self._processes)}.log"
        with log.open("wb") as file:
            argv = [sys.executable, script, *map(str, arguments)]
            process = subprocess.Popen(argv, env=self.env | env, stdout=file, stderr=file, cwd=ROOT)
        process.log = log
        self._processes.append(process)
        return process

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
            print(process.args[2:], process.log.read_text()[-3000:])  # pytest shows it after a failure

    def run_shell(self, code):
        process_result = self.run_python(ROOT / "manage.py", "shell", "-v0", "-c", code)
        assert process_result.returncode == 0, process_result.stderr

    def submit_runs(self, *sources):
        """Queue a run for each source, as the web app does."""
        self.run_shell(
            "from grading.database import ensure_migrated; ensure_migrated()\n"
            "from runs.sources.address import parse_source; from runs.jobs.queue import enqueue_job\n"
            "from runs.pipeline.start import create_run\n"
            f"for text in {list(map(str, sources))}: enqueue_job(create_run(parse_source(text)))"
        )

    def query_column(self, query):
        """Return the first column of `query`. It bypasses Django, so it is fast enough to poll."""
        url, sqlite_path = self.env["DATABASE_URL"], self.data / "theoremsmith.sqlite3"
        with closing(psycopg.connect(url) if url else sqlite3.connect(sqlite_path, timeout=20)) as connection:
            return [row[0] for row in connection.execute(query).fetchall()]

    def get_states(self):
        return self.query_column("SELECT state FROM runs_job ORDER BY job_id")

    def wait_for_final_states(self):
        """Wait until no job is queued or running, and return the states."""
        wait_until(lambda: not {"queued", "running"} & set(self.get_states()))
        return self.get_states()

    def count_builds(self):
        return len(self.query_column("SELECT id FROM runs_event WHERE text LIKE 'Building with Lean%'"))

    def list_processes(self):
        """Return the name, by pid, of each process whose cwd is under `self.home`."""
        result = {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "cwd").readlink().is_relative_to(self.home):
                    result[int(process.name)] = (process / "comm").read_text().strip()
        return result

    def wait_for_blocked_builds(self, count=1):
        """Wait until `count` builds of BLOCKING_SOURCE are blocked."""
        wait_until(lambda: len(list(self.data.glob("builds/*/work/repo/waiting"))) >= count)

    def unblock_builds(self):
        """Unblock the running builds of BLOCKING_SOURCE, and any that restart."""
        for directory in (*self.data.glob("builds/*/work/repo"), *self.data.glob("builds/*/source")):
            (directory / "open").touch()

    def get_reward(self, task, answers):
        return self.run_json("grade", task, "--answers", answers)["reward"]

"""A `serve` subprocess and a Chromium page, for end-to-end tests."""

import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import connection
from playwright.sync_api import expect, sync_playwright

from tests.support.cli import ROOT

TIMEOUT_SECONDS = 120


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} was still false after {TIMEOUT_SECONDS} seconds."
        time.sleep(0.02)
    return result


def get_shared_database_env():
    """The environment in which a server shares this process's data directory and database, but has its own queue."""
    name, url = connection.settings_dict["NAME"], ""
    if connection.vendor == "sqlite":
        if (default_path := Path(settings.DATA_DIR, "theoremsmith.sqlite3")) != Path(name):
            default_path.unlink(missing_ok=True)
            default_path.symlink_to(name)
    else:
        url = re.sub(r"/[^/?]*(?=\?|$)", f"/{name}", os.environ["DATABASE_URL"], count=1)
    env = {**os.environ, "THEOREMSMITH_DATA": str(settings.DATA_DIR), "DATABASE_URL": url, "REDIS_URL": ""}
    return {name: value for name, value in env.items() if name != "DJANGO_SETTINGS_MODULE"}


class ServerProcess:
    def __init__(self, env, *arguments):
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        argv = [sys.executable, ROOT / "manage.py", "serve", "--port", str(self.port), *arguments]
        self.process = subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.output = ""
        threading.Thread(target=self._read_output, daemon=True).start()

    def _read_output(self):
        with self.process.stdout as lines:
            for line in lines:
                self.output += line

    def wait_for_output(self, pattern):
        wait_until(lambda: re.search(pattern, self.output) or self.process.poll() is not None)
        result = re.search(pattern, self.output)
        assert result, self.output
        return result[0]

    def __enter__(self):
        self.wait_for_output("is running at")
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait(TIMEOUT_SECONDS)

    def list_descendants(self):
        """The command line of every process beneath `serve`, by id."""
        table = subprocess.run(["ps", "-eww", "-o", "pid=,ppid=,args="], capture_output=True, text=True).stdout
        rows = [(int(pid), int(parent), args) for pid, parent, args in (r.split(None, 2) for r in table.splitlines())]
        result = {self.process.pid: ""}
        while children := {pid: args for pid, parent, args in rows if parent in result and pid not in result}:
            result |= children
        return {pid: args for pid, args in result.items() if pid != self.process.pid}

    def wait_for_child(self, substring):
        return wait_until(
            lambda: next((pid for pid, args in self.list_descendants().items() if substring in args), None)
        )


@contextmanager
def open_browser_page(url):
    """Yield a page, and assert on exit that it had no script error or CSP violation."""
    chromium = shutil.which("chromium")
    if not chromium:
        subprocess.run([sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"], check=True)
    errors = []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(base_url=url)
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        yield page
    assert not errors

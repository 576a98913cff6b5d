import os
import signal
import socket
import subprocess

import httpx
import pytest

from tests.support.cli import CliRunner
from tests.support.server import ServerProcess, wait_until


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return CliRunner(tmp_path_factory.mktemp("serve"))


def is_healthy(server):
    try:
        return httpx.get(f"{server.url}/health", trust_env=False).json() == {"status": "ok"}
    except httpx.TransportError:
        return False


def list_live_processes(pids):
    result = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(map(str, pids))], capture_output=True, text=True)
    return [state for state in result.stdout.split() if not state.startswith("Z")]


def test_serve_restarts_killed_children_and_leaves_no_orphans(site):
    with ServerProcess(site.env) as server:
        for substring, name in (("daphne", "web server"), ("run_huey", "worker")):
            os.kill(first := server.wait_for_child(substring), signal.SIGKILL)
            server.wait_for_output(f"The {name} exited with code 137")
            assert server.wait_for_child(substring) != first
        wait_until(lambda: is_healthy(server))
        children = server.list_descendants()
        assert list_live_processes(children)
        server.process.kill()
        wait_until(lambda: not list_live_processes(children))


def test_serve_exits_with_an_error_after_repeated_child_crashes(site):
    with ServerProcess(site.env) as server:
        children, killed = server.list_descendants(), set()
        for _ in range(4):
            worker = wait_until(lambda: {server.wait_for_child("run_huey")} - killed).pop()
            killed.add(worker)
            os.kill(worker, signal.SIGKILL)
        assert server.process.wait(60) == 2
        wait_until(lambda: "error: The worker exited 4 times" in server.output)
        assert not list_live_processes(children)


def test_links_and_tokens_from_the_command_line_work_and_stopping_is_clean(site):
    with (
        ServerProcess(site.env, "--no-worker") as server,
        httpx.Client(base_url=server.url, trust_env=False) as browser,
    ):
        link = site.run_command("signin", "--port", server.port).stdout.strip()
        assert "No runs yet" in browser.get(link, follow_redirects=True).text
        token = site.run_command("signin", "admin", "--token", "script").stdout.strip()
        assert browser.get("/api/config", headers={"Authorization": f"Bearer {token}"}).json()["user"] == "admin"
        assert not any("run_huey" in args for args in server.list_descendants().values())
    assert server.process.returncode == 0
    assert server.output.count("/sign-in/") == 1  # the link that `serve` announces; a visit is never logged
    assert token not in server.output


def test_the_error_names_a_port_in_use(site):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"port {port}: Address already in use" in site.get_error("serve", PORT=str(port))

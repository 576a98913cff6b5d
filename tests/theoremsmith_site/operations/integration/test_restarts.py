"""Run as `.ci/services pytest tests/theoremsmith_site/operations/integration`, with nothing else using the services."""

import os
import pickle
import subprocess
from contextlib import contextmanager

import redis

from tests.theoremsmith_site.operations.site import wait_until


@contextmanager
def stop_service(*services):
    control = f"{os.environ['SERVICES']}/control"
    for service in services:
        subprocess.run([control, "stop", service], check=True)
    try:
        yield
    finally:
        for service in services:
            subprocess.run([control, "start", service], check=True)


def test_a_worker_survives_service_restarts_and_loses_no_run_and_no_build(site, blocking_package, tiny_package):
    site.submit_runs(blocking_package)
    worker = site.start_command("run_huey")
    site.wait_for_blocked_builds()
    with stop_service("redis"):
        site.submit_runs(tiny_package)  # its message is lost
        with stop_service("postgres"):
            site.unblock_builds()
            wait_until(lambda: "Unhandled exception in task" in worker.log.read_text())
    assert site.wait_for_final_states() == ["done", "done"]
    assert site.count_builds() == 2
    assert worker.poll() is None


def test_a_command_that_loses_its_database_reports_the_error_and_resumes(site, blocking_package):
    process = site.start_command("forge", blocking_package)
    site.wait_for_blocked_builds()
    wait_until(site.count_builds)
    with stop_service("postgres"):
        site.unblock_builds()
        assert process.wait() == 2
    assert "error: The database failed" in process.log.read_text()
    assert "Traceback" not in process.log.read_text()
    assert site.run_json("forge", blocking_package)["run"] == 1
    assert site.count_builds() == 1


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_message_in_the_queue_cannot_run_code(site, tiny_package, tmp_path):
    with redis.Redis.from_url(site.env["REDIS_URL"]) as server:
        site.submit_runs(tiny_package)
        (queue,) = server.keys()
        server.rpush(queue, pickle.dumps(Payload(str(tmp_path / "ran"))))
        site.start_command("run_huey")
        assert site.wait_for_final_states() == ["done"]
    assert not (tmp_path / "ran").exists()

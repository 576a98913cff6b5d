import json
import tomllib

import pytest

from tests.integration.conftest import get_tool_path
from tests.integration.oddish_service import API_KEY, FakeOddishServer
from tests.runs.exports.jobs import build_harbor_result
from tests.runs.exports.package import find_files_containing


@pytest.fixture
def service():
    with FakeOddishServer() as server:
        yield server
        server.shutdown()


@pytest.fixture
def env(service):
    urls = {"ODDISH_API_URL": service.url, "ODDISH_DASHBOARD_URL": service.url, "no_proxy": "127.0.0.1"}
    return {**urls, "ODDISH_API_KEY": API_KEY, "THEOREMSMITH_ODDISH_BIN": str(get_tool_path("oddish"))}


def test_a_task_is_published_once_without_its_proof_and_polled_until_it_has_a_reward(cli, tasks, service, env):
    env |= {"THEOREMSMITH_ODDISH_TIMEOUT": "600", "THEOREMSMITH_ODDISH_ENV": "daytona"}
    submission = cli.run_json("submit", tasks["first"], "--yes", **env)
    assert (submission["state"], submission["public_url"]) == ("running", f"{service.url}/share/token")
    (sweep,) = service.sweeps
    (trial_config,) = sweep["configs"]
    assert (trial_config["agent"], trial_config["model"], trial_config["n_trials"]) == (
        "claude-code",
        "fireworks/minimax-m3",
        1,
    )
    assert (sweep["publish_experiment"], sweep["environment"]) == (True, "daytona")
    assert tomllib.loads(service.uploaded["task.toml"].decode())["agent"]["timeout_sec"] == 600
    assert find_files_containing("hush_first", service.uploaded) == []
    assert find_files_containing("theorem first", service.uploaded)

    assert cli.run_json("submit", tasks["first"], "--yes", **env)["state"] == "running"
    service.trial = {"status": "success", "reward": 1.0}
    service.files = {
        "try/result.json": json.dumps(build_harbor_result(service.name, 1)).encode(),
        "try/artifacts/app/answers/first.lean": b"by simp [double, Nat.two_mul]",
    }
    finished = cli.run_json("submit", tasks["first"], "--wait", **env)
    assert (finished["id"], finished["state"], finished["reward"], len(service.sweeps)) == (
        submission["id"],
        "done",
        1,
        1,
    )
    stored = "list(Grading.objects.filter(trial__startswith='oddish:').values_list('solver', 'report__isolation'))"
    assert cli.evaluate_query(stored) == [["fireworks/minimax-m3", "landlock"]]


def test_a_missing_public_link_is_reported_and_never_leads_to_a_second_trial(cli, tasks, service, env):
    service.sharing_enabled = False
    for _ in range(2):
        submission = cli.run_json("submit", tasks["second"], "--yes", **env)
        assert (submission["state"], submission["public_url"], submission["url"]) == (
            "running",
            None,
            f"{service.url}/experiments/e1",
        )
        assert "no public link" in submission["note"]
    assert len(service.sweeps) == 1


def test_a_rejected_key_or_a_closed_port_starts_no_trial_and_can_be_retried(cli, tasks, service, env):
    error_message = cli.get_error("submit", tasks["third"], "--yes", **env | {"ODDISH_API_KEY": "ok_wrong"})
    assert "Oddish did not accept the task" in error_message and "Invalid API key" in error_message
    error_message = cli.get_error("submit", tasks["third"], "--yes", **env | {"ODDISH_API_URL": "http://127.0.0.1:9"})
    assert (
        "Oddish did not accept the task" in error_message
        and "Connection refused" in error_message
        and len(error_message) < 200
    )
    assert service.sweeps == []
    assert cli.run_json("submit", tasks["third"], "--yes", **env)["state"] == "running"

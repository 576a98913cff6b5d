import json

import pytest

from tests.support.cli import write_tree


def run_doctor(site, expected_exit_code, **env):
    result = site.run_command("doctor", "--json", **env)
    assert result.returncode == expected_exit_code, result.stdout + result.stderr
    return {check["name"]: check for check in json.loads(result.stdout)["checks"]}


def list_failed_checks(checks):
    return {name for name, check in checks.items() if check["state"] == "failed" and check["remedy"]}


def test_a_healthy_machine_passes_and_its_key_is_not_shown(site, toolchain):
    checks = run_doctor(site, 0, THEOREMSMITH_API_KEY="sk-planted-0123456789")
    assert toolchain.version in checks["lean"]["detail"]
    assert {checks[name]["state"] for name in ("lean", "git", "isolation", "database", "queue")} == {"ok"}
    assert "planted" not in json.dumps(checks)


def test_all_failed_checks_are_reported_in_one_run(site, tmp_path):
    write_tree(site.data, dict.fromkeys(("theoremsmith.sqlite3", "queue.sqlite3"), "Not a database. " * 100))
    invalid_env = {"PATH": str(tmp_path), "THEOREMSMITH_LEAN": str(tmp_path), "THEOREMSMITH_ISOLATION": "jail"}
    checks = run_doctor(site, 1, DATABASE_URL="", REDIS_URL="", **invalid_env)
    assert list_failed_checks(checks) == {"lean", "git", "isolation", "database", "queue"}


def test_unreachable_servers_are_reported_without_their_passwords(site):
    unreachable_env = {
        "DATABASE_URL": "postgresql://u:hunter2@127.0.0.1:9/x",
        "REDIS_URL": "redis://:hunter2@127.0.0.1:9",
    }
    checks = run_doctor(site, 1, THEOREMSMITH_ISOLATION="none", **unreachable_env)
    assert list_failed_checks(checks) == {"database", "queue"}
    assert checks["isolation"]["state"] == "warning"
    assert "hunter2" not in json.dumps(checks)


@pytest.mark.parametrize(
    ("name", "url"), [("DATABASE_URL", "postgres://u:hunter#2@db/x"), ("REDIS_URL", "hunter:6379")]
)
def test_a_malformed_url_error_names_the_variable_but_not_its_value(site, name, url):
    message = site.get_error("doctor", **{name: url})
    assert name in message
    assert "hunter" not in message

"""Bind mounts of one filesystem, as under Compose: `st_dev` is equal, yet `link` and `rename` between them fail."""

import json
import subprocess
import sys

import pytest

from tests.support.cli import ROOT

BIND_MOUNT_SCRIPT = 'while [ "$1" != -- ]; do mount --bind "$1" "$1" || exit; shift; done; shift; exec "$@"'


def run_with_bind_mounts(site, mount_points, *argv):
    """Run `argv` in a private mount namespace in which each of `mount_points` is a separate mount."""
    for mount_point in mount_points:
        mount_point.mkdir(exist_ok=True)
    unshare_argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", BIND_MOUNT_SCRIPT, "sh", *mount_points, "--"]
    return subprocess.run([*unshare_argv, *argv], env=site.env, capture_output=True, text=True, timeout=900)


def run_command(site, mount_points, *arguments):
    process = run_with_bind_mounts(site, mount_points, sys.executable, ROOT / "manage.py", *arguments)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture
def mount_points(site, tmp_path):
    """The data, cache, temporary and output directories."""
    site.env |= {"TMPDIR": str(tmp_path / "tmp"), "LC_ALL": "C.UTF-8", "DATABASE_URL": ""}
    return [site.data, site.cache, tmp_path / "tmp", tmp_path / "output"]


def test_hard_links_between_the_mounts_fail(site, mount_points):
    (source := site.cache / "source").touch()
    process = run_with_bind_mounts(site, mount_points, "ln", source, site.data / "link")
    assert "cross-device link" in process.stderr
    assert site.data.stat().st_dev == site.cache.stat().st_dev


def test_commands_work_across_mounts(site, mount_points, tmp_path):
    output_directory = tmp_path / "output"
    task_directory, backup_path = output_directory / "task", output_directory / "backup.tar.gz"
    task_id = json.loads(run_command(site, mount_points, "forge", "example", "--out", task_directory, "--json"))["task"]
    report = run_command(site, mount_points, "grade", task_directory, "--answers", task_directory / "solution")
    assert "REWARD=1" in report
    run_command(site, mount_points, "export", task_id, "--format", "harbor", "--out", output_directory / "harbor")
    assert (output_directory / "harbor/task.toml").is_file()
    run_command(site, mount_points, "backup", backup_path)
    site.data = tmp_path / "restored"
    site.env |= {"THEOREMSMITH_DATA": str(site.data)}
    run_command(site, [*mount_points, site.data], "restore", backup_path)
    assert site.query_column("SELECT id FROM runs_task WHERE verified") == [task_id]


def test_the_output_directory_may_be_a_mount_point(site, mount_points, tiny_package, tmp_path):
    task_directory, harbor_directory = tmp_path / "output", tmp_path / "harbor"
    run_command(site, mount_points, "forge", tiny_package, "--out", task_directory)
    run_command(site, [harbor_directory], "export", task_directory, "--format", "harbor", "--out", harbor_directory)
    assert (task_directory / "task.json").is_file()
    assert (harbor_directory / "task.toml").is_file()
    assert [*task_directory.glob(".*"), *harbor_directory.glob(".*")] == []

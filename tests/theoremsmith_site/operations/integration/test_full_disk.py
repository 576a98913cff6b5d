"""Tests on a full tmpfs in a private mount namespace, which not every machine permits."""

import subprocess
import sys

import pytest

from tests.support.cli import ROOT

DISK_SIZE_MB = 24


class Disk:
    def __init__(self, site, directory):
        self.site, self.directory = site, directory
        directory.mkdir(exist_ok=True)
        script = f'mount -t tmpfs -o size={DISK_SIZE_MB}m none "$0" && echo mounted && cat'
        argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, directory]
        self.namespace_process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.namespace_process.stdout.readline() == b"mounted\n"

    def run_in_namespace(self, *argv):
        nsenter_argv = [
            "nsenter",
            f"--target={self.namespace_process.pid}",
            "--user",
            "--mount",
            "--preserve-credentials",
        ]
        return subprocess.run(
            [*nsenter_argv, *map(str, argv)], env=self.site.env, capture_output=True, text=True, timeout=900
        )

    def run_command(self, *arguments):
        result = self.run_in_namespace(sys.executable, ROOT / "manage.py", *arguments)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def fill_space(self, free_kb):
        self.run_in_namespace(
            "sh", "-c", f'cat /dev/zero > "$0"; truncate -s -{free_kb}K "$0"', self.directory / "filler"
        )

    def free_space(self):
        self.run_in_namespace("rm", self.directory / "filler")


@pytest.fixture
def mount_disk(site):
    disks = []
    yield lambda directory: disks.append(Disk(site, directory)) or disks[-1]
    for disk in disks:
        disk.namespace_process.communicate()


def assert_disk_full_error(result):
    assert result.returncode == 2, result.stderr
    assert any(
        message in result.stderr.rpartition("\nerror: ")[2] for message in ("No space left", "is full", "disk I/O")
    )


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_forge_that_fills_the_data_directory_succeeds_once_space_is_freed(site, mount_disk, tiny_package, database):
    site.env |= {"DATABASE_URL": ""} if database == "sqlite" else {}
    disk = mount_disk(site.data)
    assert disk.run_command("scan", tiny_package).returncode == 0
    for free_kb in (0, 100, 200):
        disk.fill_space(free_kb)
        assert_disk_full_error(disk.run_command("forge", tiny_package))
        disk.free_space()
    assert disk.run_command("forge", tiny_package).returncode == 0
    disk.fill_space(0)
    assert "No space left" in disk.run_command("doctor").stdout
    assert "/work" in disk.run_command("prune", "--days", "0").stdout


def test_a_full_cache_neither_unverifies_a_task_nor_gives_a_reward(site, mount_disk, tiny_package, forged_task):
    disk, directory = mount_disk(site.cache / "sealed"), forged_task[1]
    for free_kb in (0, 24, 48):
        disk.fill_space(free_kb)
        assert_disk_full_error(disk.run_command("forge", tiny_package))
        assert_disk_full_error(disk.run_command("grade", directory, "--answers", directory / "solution"))
        disk.free_space()
    assert site.query_column("SELECT verified FROM runs_task") == [True]
    assert disk.run_command("grade", directory, "--answers", directory / "solution").returncode == 0

"""These tests run real third-party tools. CI installs them, and sets INTEGRATION_TOOLS to their directory."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.runs.exports.package import write_split_package


def get_tool_path(package, program=None):
    path = Path(os.environ.get("INTEGRATION_TOOLS", "INTEGRATION_TOOLS"), package, "bin", program or package)
    assert path.is_file(), f"{path} is missing. Run .ci/integration."
    return path


def run_command(*argv, **options):
    process = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=900, **options)
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]
    return process.stdout


@pytest.fixture(scope="session")
def remotes(tmp_path_factory):
    return tmp_path_factory.mktemp("remotes")


@pytest.fixture(scope="session")
def tasks(cli, remotes, tmp_path_factory):
    """The ids of three tasks from one commit, by goal. Two of them cut the same file."""
    source = write_split_package(tmp_path_factory.mktemp("source") / "tiny", remotes / "base")
    return {goal: cli.run_json("forge", source, "--theorem", goal)["task"] for goal in ("first", "second", "third")}

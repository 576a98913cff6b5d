from contextlib import closing

import pytest

from grading.core.selftest import ensure_self_test_passed
from tests.support.cli import write_package
from tests.theoremsmith_site.operations.site import BLOCKING_SOURCE, THEOREMS, Site


@pytest.fixture
def site(toolchain, tmp_path):
    ensure_self_test_passed(toolchain)  # every site symlinks the compiled programs
    with closing(Site(tmp_path / "site", toolchain)) as installation:
        yield installation


@pytest.fixture
def tiny_package(tmp_path):
    return write_package(tmp_path / "tiny", THEOREMS)


@pytest.fixture
def blocking_package(tmp_path):
    return write_package(tmp_path / "blocking_package", BLOCKING_SOURCE)


@pytest.fixture
def forged_task(site, tiny_package):
    """A task's id and directory."""
    return site.run_json("forge", tiny_package, "--out", directory := site.create_output_path())["task"], directory

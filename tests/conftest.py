import shutil

import pytest

from lean.package.build import build_package, find_package, list_source_files
from lean.package.lake import Lake
from lean.toolchain.find import DEFAULT_PIN
from lean.toolchain.install import obtain
from tests.support.cli import PACKAGES, CliRunner


@pytest.fixture(scope="session")
def toolchain():
    """The `DEFAULT_PIN` toolchain, installed if missing. Dependent tests fail if the installation fails."""
    return obtain(DEFAULT_PIN)


def build_copy(toolchain, source, root):
    shutil.copytree(source, root)
    return build_package(Lake(toolchain, root, root / find_package(list_source_files(root))), local_remotes=True)


@pytest.fixture(scope="session")
def awkward(toolchain, tmp_path_factory):
    """`tests/fixtures/packages/awkward`, built. Treat it as read-only."""
    return build_copy(toolchain, PACKAGES / "awkward", tmp_path_factory.mktemp("awkward") / "repo")


@pytest.fixture(scope="session")
def nested(toolchain, tmp_path_factory):
    """`tests/fixtures/packages/nested`, built: modules, a subdirectory, srcDir and warningAsError."""
    return build_copy(toolchain, PACKAGES / "nested", tmp_path_factory.mktemp("nested") / "repo")


@pytest.fixture(scope="session")
def cli(toolchain, tmp_path_factory):
    """A `CliRunner` with one data directory per session, so that each package is built once."""
    return CliRunner(tmp_path_factory.mktemp("product"))

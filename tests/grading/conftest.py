import pytest

from grading.core.folder import TaskFolder
from grading.core.module_grader import Problem
from grading.core.pool import Pool
from tests.support.cli import PACKAGES

AWKWARD = PACKAGES / "awkward"


@pytest.fixture(scope="session")
def pool():
    with Pool() as pool:
        yield pool


@pytest.fixture(scope="session")
def uncut(cli, awkward):
    """A factory that returns the `Problem` for `goals` on the uncut build of `awkward`."""

    def create_problem(*goals):
        task = TaskFolder(cli.forge_task(AWKWARD, *goals) / "tests")
        return Problem(awkward.workspace, task.slots, task.removed)

    return create_problem

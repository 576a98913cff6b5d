import re

import pytest
from django.core.management import get_commands

from tests.support.cli import ROOT, CliRunner
from theoremsmith_site.cli import COMMAND_GROUPS, PROJECT_APPS

GROUPED_NAMES = [name for group in COMMAND_GROUPS.values() for name in group]


def test_every_project_command_is_in_exactly_one_help_group():
    assert sorted(GROUPED_NAMES) == sorted(name for name, app in get_commands().items() if app in PROJECT_APPS)


@pytest.mark.parametrize("argument", ["--help", "help"])
def test_help_lists_project_commands_first_without_importing_them(tmp_path, argument):
    process = CliRunner(tmp_path).run_python("-v", ROOT / "manage.py", argument)
    assert process.returncode == 0
    project_section, _, other_section = process.stdout.partition("Django and huey:")
    assert re.findall(r"(?m)^  (\w+)  +\w", project_section) == GROUPED_NAMES
    assert set(re.findall(r"\w+", other_section)) >= get_commands().keys() - set(GROUPED_NAMES)
    imported_modules = re.findall(r"(?m)^import '([\w.]+)'", process.stderr)
    assert "runs.models" in imported_modules
    assert [name for name in imported_modules if ".management.commands." in name or name == "httpx"] == []

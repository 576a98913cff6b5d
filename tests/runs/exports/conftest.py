import json
import sys
from pathlib import Path

import pytest
from django.core import serializers
from django.core.management import call_command
from huey.contrib.djhuey import HUEY

from runs.models import Task
from tests.runs.exports.package import write_split_package
from tests.support.cli import CliRunner

DUMPED_MODELS = "runs.Repository runs.Build runs.Task runs.Slot"
CORRECT_ANSWERS = {"first.lean": "by simp [double, Nat.two_mul]"}


@pytest.fixture(scope="session")
def forged_data(toolchain, tmp_path_factory):
    """Forge two tasks from one commit; return the data directory and the `dumpdata` JSON of their rows."""
    cli = CliRunner(home := tmp_path_factory.mktemp("forged"))
    source = write_split_package(home / "tiny", home / "base")
    for goal in ("first", "third"):
        cli.run_json("forge", source, "--theorem", goal)
    return home / "data", cli.run_command("dumpdata", *DUMPED_MODELS.split()).stdout


@pytest.fixture
def tasks(forged_data, db, settings, tmp_path):
    """Load the forged tasks into the test database, with a per-test `DATA_DIR` that symlinks their builds."""
    settings.DATA_DIR = tmp_path / "data"
    settings.DATA_DIR.mkdir()
    (settings.DATA_DIR / "builds").symlink_to(forged_data[0] / "builds")
    for row in serializers.deserialize("json", forged_data[1]):
        row.save()
    Task.objects.update(split="train")
    return {task.title: task for task in Task.objects.all()}


@pytest.fixture
def first_task(tasks):
    return tasks["first"]


@pytest.fixture
def run_json_command(capsys):
    """Return a function that runs a management command in-process with `--json` and parses its stdout."""

    def run_command(*arguments):
        capsys.readouterr()
        call_command(*map(str, arguments), "--json")
        return json.loads(capsys.readouterr().out)

    return run_command


@pytest.fixture
def immediate_queue():
    """Set `HUEY.immediate`, so that enqueued jobs run synchronously in this process."""
    HUEY.immediate = True
    yield
    HUEY.immediate = False


class FakeOddish:
    """Installs `fake_oddish.py` as an executable, writes its script.json and reads its call log."""

    def __init__(self, home):
        self.home, self.program = home, home / "oddish"
        home.mkdir()
        self.program.write_text(f"#!{sys.executable}\n{(Path(__file__).parent / 'fake_oddish.py').read_text()}")
        self.program.chmod(0o755)
        self.configure_responses()

    def configure_responses(self, **script):
        (self.home / "script.json").write_text(json.dumps(script))

    def get_calls(self, subcommand):
        log_path = self.home / "calls.jsonl"
        calls = map(json.loads, log_path.read_text().splitlines()) if log_path.exists() else ()
        return [call for call in calls if call["argv"][0] == subcommand]


@pytest.fixture
def oddish(settings, tmp_path):
    fake_oddish = FakeOddish(tmp_path / "oddish")
    settings.ODDISH_BIN, settings.ODDISH_API_KEY = str(fake_oddish.program), "ok_secret"
    return fake_oddish

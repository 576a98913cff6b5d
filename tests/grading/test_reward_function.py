"""`reward` when its task changes, its database fails, or its process forks."""

import json

import pytest

from tests.grading.conftest import AWKWARD
from tests.grading.test_interfaces import read_task_id
from tests.support.cli import CliRunner

PRELUDE = """
import os, shutil, sys
from grading.reward import reward, verdict
from lean.errors import SmithError

def print_outcome(task, answers="by decide"):
    try:
        print(verdict(task, answers)["slots"][0]["name"])
    except SmithError as error:
        print(type(error).__name__)
"""


def run_script(cli, source, *arguments):
    result = cli.run_python("-c", PRELUDE + source, *arguments)
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    return result


def test_changed_directory_is_loaded_again(cli):
    source = """
first, second = sys.argv[1:]
for directory in (first, second):
    os.chdir(os.path.dirname(directory))
    print_outcome("task")
for directory in (first, second):
    os.symlink(directory, "new")
    os.replace("new", "link")
    print_outcome("link")
shutil.copytree(first, "current")
for directory in (first, second, first):
    shutil.copytree(directory, "current", dirs_exist_ok=True)  # overwrites in place and preserves mtimes
    print_outcome("current")
with open("current/tests/sealed.zip", "ab") as archive:
    archive.write(b"x")
print_outcome("current")
print_outcome(first, ["by decide"])
shutil.rmtree(first)
print_outcome(first)
"""
    result = run_script(cli, source, cli.forge_task(AWKWARD, "tri_ten"), cli.forge_task(AWKWARD, "aligned"))
    assert result.stdout.split() == ["tri_ten", "aligned"] * 3 + ["tri_ten"] + ["InputError"] * 3


def test_stored_task_is_checked_on_every_call(toolchain, tmp_path):
    source = """
directory, task_id = sys.argv[1:]
print_outcome(task_id)
print_outcome(directory)
from grading.models import Grading
from runs.models import Task
for verified in (False, True):
    Task.objects.filter(pk=task_id).update(verified=verified)
    print_outcome(task_id)
Task.objects.filter(pk=task_id).delete()
print_outcome(task_id)
print_outcome(directory)
print(Grading.objects.filter(task_name=task_id).count())
"""
    isolated_cli, task = CliRunner(tmp_path), tmp_path / "task"
    isolated_cli.run_json("forge", "example", "--theorem", "Sorting.mem_sort", "--out", task)
    name = "Sorting.mem_sort"
    expected = [name, name, "InputError", name, "InputError", name, "1"]
    assert run_script(isolated_cli, source, task, read_task_id(task)).stdout.split() == expected


def test_reward_is_returned_during_a_database_outage(cli):
    source = """
task_id = sys.argv[1]
print(reward(task_id, "by decide"))
from unittest import mock
from django.db import OperationalError
from grading.models import Grading
count = Grading.objects.count()
with mock.patch("django.db.backends.utils.CursorWrapper.execute", side_effect=OperationalError("unreachable")):
    print(reward(task_id, "by decide"))
    print_outcome("not-loaded")
print(reward(task_id, "rfl"), Grading.objects.count() - count)
"""
    result = run_script(cli, source, read_task_id(cli.forge_task(AWKWARD, "tri_ten")))
    assert result.stdout.split() == ["1.0", "1.0", "InfrastructureError", "0.0", "1"]
    assert "Could not record 1 grading(s): unreachable" in result.stderr


def test_task_directory_is_graded_without_a_database(cli, tmp_path):
    task, damaged = cli.forge_solved_task(AWKWARD, "tri_ten"), CliRunner(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/theoremsmith.sqlite3").write_bytes(b"damaged" * 1000)
    assert run_script(damaged, "print(reward(sys.argv[1], 'by decide'))", task).stdout == "1.0\n"
    assert damaged.run_json("grade", task)["reward"] == 1
    result = damaged.run_command("grade", task, "--batch", "-", stdin='{"answers": {"tri_ten.lean": "by decide"}}')
    assert (result.returncode, json.loads(result.stdout)["reward"]) == (0, 1)
    assert "Could not record" in result.stderr


FORK_STRESS = """
import multiprocessing, random, signal, threading, time
task, rng = sys.argv[1], random.Random(sys.argv[2])
stopped, rewards = threading.Event(), []

def grade_until_stopped():
    while not stopped.is_set():
        rewards.append(reward(task, "by decide"))

def grade_in_child():
    signal.alarm(300)
    assert [reward(task, answer) for answer in ("by decide", "rfl")] == [1, 0]

threads = [threading.Thread(target=grade_until_stopped) for _ in range(3)]
for thread in threads:
    thread.start()
children = [multiprocessing.get_context("fork").Process(target=grade_in_child) for _ in range(5)]
for index, child in enumerate(children):  # during setup, loading and warm grading
    while index == 3 and not rewards and threads[0].is_alive():
        time.sleep(0.01)
    time.sleep(rng.uniform(0, 0.1))
    child.start()
stopped.set()
for worker in threads + children:
    worker.join()
from grading.models import Grading
print([child.exitcode for child in children], set(rewards), Grading.objects.count() - len(rewards))
"""


@pytest.mark.parametrize("seed", range(3))
def test_children_forked_after_random_delays_grade_and_record(cli, tmp_path, seed):
    result = run_script(CliRunner(tmp_path), FORK_STRESS, cli.forge_task(AWKWARD, "tri_ten"), seed)
    assert result.stdout == "[0, 0, 0, 0, 0] {1.0} 10\n", result.stderr


def test_child_holds_none_of_the_parents_locks_or_pipes(cli, tmp_path):
    source = """
from pathlib import Path
from lean.host import acquire_lock, try_lock
from lean.process.runner import Command, Process
process, (started_read, started_write), (exit_read, exit_write) = Process(Command(["cat"])), os.pipe(), os.pipe()
with acquire_lock(Path(sys.argv[1])):
    if not os.fork():
        os.close(exit_write)
        os.write(started_write, b"x")
        os.read(exit_read, 1)
        os._exit(0)
os.read(started_read, 1)
with try_lock(Path(sys.argv[1])) as held:
    process.close_stdin()
    print(held, os.read(process.stdout, 1))
"""
    assert run_script(cli, source, tmp_path / "resource").stdout == "True b''\n"

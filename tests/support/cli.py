"""Helpers that create test packages and run `manage.py` in a subprocess."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = ROOT / "tests" / "fixtures" / "packages"
LAKEFILE = 'name = "tiny"\ndefaultTargets = ["Tiny"]\n\n[[lean_lib]]\nname = "Tiny"\n'


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root


def write_package(root, source, **extra_files):
    """Write a Lake package to `root`, with `source` as its `Tiny.lean`."""
    files = {"lakefile.toml": LAKEFILE, "lean-toolchain": "leanprover/lean4:v4.33.0\n", "Tiny.lean": source}
    return write_tree(root, files | extra_files)


def run_git(directory, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "init.defaultBranch=main"]
    process = subprocess.run(["git", *identity, *arguments], cwd=directory, check=True, capture_output=True, text=True)
    return process.stdout.strip()


def commit_all(directory):
    run_git(directory, "init")
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-m", "Change")
    return run_git(directory, "rev-parse", "HEAD")


def read_slots(task):
    return json.loads((task / "tests/slots.json").read_bytes())


def read_files(directory):
    return {str(file.relative_to(directory)): file.read_bytes() for file in directory.rglob("*") if file.is_file()}


class CliRunner:
    """Runs `manage.py` with an isolated data directory and SQLite database under `home`."""

    def __init__(self, home):
        self.home = home
        self.env = {**os.environ, "THEOREMSMITH_DATA": str(home / "data"), "DATABASE_URL": "", "REDIS_URL": ""}
        self.env.pop("DJANGO_SETTINGS_MODULE", None)
        self._forged = {}

    def run_python(self, *arguments, stdin="", **env):
        argv = [sys.executable, *map(str, arguments)]
        return subprocess.run(argv, env=self.env | env, input=stdin, capture_output=True, text=True, timeout=900)

    def run_command(self, *arguments, **options):
        process = self.run_python(ROOT / "manage.py", *arguments, **options)
        assert "Traceback" not in process.stderr, process.stderr
        return process

    def run_json(self, *arguments, **options):
        process = self.run_command(*arguments, "--json", **options)
        assert process.returncode == 0, process.stderr[-2000:]
        return json.loads(process.stdout)

    def get_error(self, *arguments, **options):
        process = self.run_command(*arguments, **options)
        assert process.returncode == 2, process.stderr[-2000:]
        return process.stderr[process.stderr.index("error: ") :]

    def evaluate_query(self, expression):
        """Evaluate an ORM expression in this product's database."""
        process = self.run_command("shell", "-v0", "-c", f"import json; print(json.dumps({expression}))")
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)

    def create_output_path(self):
        return Path(tempfile.mkdtemp(dir=self.home)) / "task"

    def forge_task(self, source, *goals):
        """Return a new copy of the task directory for `goals`. Each task is forged once."""
        if (source, goals) not in self._forged:
            theorem_options = [word for goal in goals for word in ("--theorem", goal)]
            self._forged[source, goals] = self.run_json(
                "forge", source, *theorem_options, "--out", self.create_output_path()
            )["out"]
        return Path(shutil.copytree(self._forged[source, goals], self.create_output_path()))

    def forge_solved_task(self, source, *goals):
        task = self.forge_task(source, *goals)
        shutil.copytree(task / "solution", task / "answers", dirs_exist_ok=True)
        return task

    def run_shipped_grader(self, task, *arguments, **env):
        """Run the task's own grader. Returns the process, and its report if it wrote one."""
        logs = task.parent / "logs"
        env = self.env | {"THEOREMSMITH_LOGS": str(logs)} | env
        argv = ["bash", "tests/run_test.sh", *arguments]
        process = subprocess.run(argv, cwd=task, env=env, capture_output=True, text=True, timeout=900)
        return process, json.loads((logs / "report.json").read_bytes()) if (logs / "report.json").exists() else None

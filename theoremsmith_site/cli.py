"""The entry point behind `manage.py` and the `theoremsmith` script: it migrates, and reports errors."""

import os
import signal
import sys
import textwrap
import traceback
from contextlib import nullcontext
from typing import override

import django
from django.core.management import ManagementUtility, get_commands
from django.db import Error

from grading.database import ensure_migrated, log_database_errors
from lean.errors import SmithError
from lean.host import configure_output_streams

PROJECT_APPS = ("runs", "grading", "theoremsmith_site")
# These must work whatever state the database is in.
COMMANDS_WITHOUT_MIGRATION = ("doctor", "prune", "restore")
# The descriptions are not read from each command's `help`, because importing every command would slow `--help`.
COMMAND_GROUPS = {
    "Create tasks": {
        "scan": "List ten candidate theorems of a repository, without building it",
        "forge": "Create one verified proof task from a repository",
        "mine": "Create a verified task from every eligible theorem of a repository",
        "extend": "Generate and check two new theorems that build on a task",
    },
    "Grade and evaluate": {
        "grade": "Grade answers to a task",
        "submit": "Publish a task on Oddish and run a trial",
        "import_results": "Store the trials of a Harbor job or an `oddish pull` as gradings",
    },
    "Export data": {
        "export": "Write tasks as Harbor tasks, a dataset or zip files",
        "trace": "Write every tactic step of a repository as JSON Lines",
    },
    "Run the web app": {
        "serve": "Start the web app and its worker",
        "signin": "Print a one-time sign-in link or a new API token",
    },
    "Maintain the installation": {
        "doctor": "Check Lean, git, isolation, the database, the queue and the disks",
        "prune": "Delete unused builds and mirrors",
        "backup": "Write the database and the repositories' sources to one file",
        "restore": "Restore a backup into a new data directory",
    },
}


class GroupedHelpUtility(ManagementUtility):
    @override
    def main_help_text(self, commands_only: bool = False) -> str:
        if commands_only:
            return super().main_help_text(commands_only)
        descriptions = {name: text for group in COMMAND_GROUPS.values() for name, text in group.items()}
        name_width = max(map(len, descriptions))
        lines = [f"usage: {self.prog_name} COMMAND [OPTIONS]"]
        for heading, group in COMMAND_GROUPS.items():
            lines += ["", f"{heading}:", *(f"  {name:{name_width}}  {text}" for name, text in group.items())]
        other_names = ", ".join(sorted(get_commands().keys() - descriptions.keys()))
        lines += ["", "Django and huey:", textwrap.indent(textwrap.fill(other_names, 78), "  ")]
        return "\n".join([*lines, "", f"Run `{self.prog_name} help COMMAND` for a command's options."])


def main() -> None:
    configure_output_streams()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "theoremsmith_site.settings")
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # a shell starts background jobs with SIGINT ignored
        signal.signal(signal_number, signal.default_int_handler)
    try:
        django.setup()
        if _uses_database(sys.argv[1:]):
            # `grade` needs the database only to record the grading, unless its task is stored.
            with log_database_errors("migrate the database") if sys.argv[1] == "grade" else nullcontext():
                ensure_migrated()
        GroupedHelpUtility(sys.argv).execute()
        if sys.argv[1:2] == ["run_huey"]:
            # Skip interpreter shutdown: finalizers would kill the subprocesses of running stages, failing their runs.
            sys.stdout.flush()
            os._exit(0)
    except (SmithError, OSError, Error) as error:
        print("error:", *(["The database failed:"] if isinstance(error, Error) else []), error, file=sys.stderr)
        if isinstance(error, BrokenPipeError):  # or the flush at exit would fail too, and set the exit code to 120
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(2)
    except KeyboardInterrupt:
        print("error: Interrupted.", file=sys.stderr)
        sys.exit(130)
    except Exception:  # Python would exit with code 1, which `grade` reserves for reward 0
        traceback.print_exc()
        sys.exit(2)


def _uses_database(arguments: list[str]) -> bool:
    name = next(iter(arguments), "")
    is_project_command = get_commands().get(name) in PROJECT_APPS and name not in COMMANDS_WITHOUT_MIGRATION
    return (is_project_command or name in ("run_huey", "createsuperuser")) and {"-h", "--help"}.isdisjoint(arguments)

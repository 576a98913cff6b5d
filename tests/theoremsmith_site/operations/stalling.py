"""A `manage.py` wrapper that appends each stage name to $TRACE and blocks in the stage $STALL.

It suspends the first sandboxed process of that stage with SIGSTOP. A stage that starts no such process blocks
after `run_stage` returns, before its completion is recorded.
"""

import os
import signal
import threading

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "theoremsmith_site.settings"
django.setup()

from lean.process.runner import Process  # noqa: E402
from runs.pipeline.job import RunHandler  # noqa: E402
from theoremsmith_site.cli import main  # noqa: E402

run_stage, original_init = RunHandler.run_stage, Process.__init__


def append_trace(line):
    with open(os.environ["TRACE"], "a") as file:
        print(line, file=file)


def block_forever():
    append_trace("stalled")
    threading.Event().wait()


def start_suspended(process, command, **options):
    original_init(process, command, **options)
    if command.sandbox:
        while os.readlink(f"/proc/{process.pid}/cwd") != str(command.cwd):
            pass
        os.kill(process.pid, signal.SIGSTOP)
        block_forever()


def run_stalling_stage(handler, run, stage_name, context):
    append_trace(stage_name)
    if should_stall := stage_name == os.environ["STALL"]:
        Process.__init__ = start_suspended
    run_stage(handler, run, stage_name, context)
    if should_stall:
        block_forever()


RunHandler.run_stage = run_stalling_stage
main()

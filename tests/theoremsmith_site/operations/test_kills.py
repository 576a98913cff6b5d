"""After a signal or timeout no Lean process survives, and the run either resumes or ends with an error."""

import os
import signal
import socket
from contextlib import suppress

import pytest

from runs.jobs.executor import MAX_ATTEMPTS
from runs.models.run import STAGES
from tests.support.cli import ROOT
from tests.theoremsmith_site.operations.site import wait_until

STALLING_SCRIPT = ROOT / "tests/theoremsmith_site/operations/stalling.py"


@pytest.mark.parametrize("command", ["forge", "mine", "run_huey"])
def test_a_run_killed_in_every_stage_repeats_only_that_stage(site, tiny_package, command):
    trace = site.home / "trace"
    trace.touch()
    arguments = {"forge": [tiny_package], "mine": [tiny_package, "--no-screen"], "run_huey": []}[command]
    if command == "run_huey":
        site.submit_runs(tiny_package)
    stages_with_lean = set()
    for stall_count, stage in enumerate(STAGES):
        process = site.start_command(command, *arguments, script=STALLING_SCRIPT, TRACE=str(trace), STALL=stage)
        wait_until(lambda: trace.read_text().count("stalled") > stall_count or process.poll() is not None)  # noqa: B023
        stages_with_lean |= {stage} if site.list_processes() else set()
        process.kill()
        process.wait()
        wait_until(lambda: not site.list_processes())
    site.start_command(command, *arguments, script=STALLING_SCRIPT, TRACE=str(trace), STALL="")
    assert site.wait_for_final_states() == ["done"]
    assert trace.read_text().split() == [line for stage in STAGES for line in (stage, "stalled", stage)]
    assert stages_with_lean >= {"build", "probe", "select", "verify"}
    assert len(site.query_column("SELECT id FROM runs_task WHERE verified")) == (2 if command == "mine" else 1)
    assert len(site.query_column("SELECT id FROM runs_theorem")) == 2


def test_a_stopped_worker_and_a_killed_server_leave_their_run_resumable(site, blocking_package):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    site.submit_runs(blocking_package)
    for arguments, stop_signal in ((["run_huey"], signal.SIGTERM), (["serve", "--port", port], signal.SIGKILL)):
        process = site.start_command(*arguments)
        wait_until(lambda: "lean" in site.list_processes().values())
        process.send_signal(stop_signal)
        process.wait()
        wait_until(lambda: not site.list_processes())
        assert site.get_states() == ["running"]
    site.unblock_builds()
    site.start_command("serve", "--port", port)
    assert site.wait_for_final_states() == ["done"]


def test_ctrl_c_and_a_timeout_end_the_run_with_one_message(site, blocking_package):
    process = site.start_command("forge", blocking_package, "--out", output_directory := site.create_output_path())
    site.wait_for_blocked_builds()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert process.log.read_text().endswith("error: Interrupted.\n")
    assert not site.list_processes()
    assert "did not finish in 1 s" in site.get_error(
        "forge", blocking_package, "--out", output_directory, THEOREMSMITH_BUILD_TIMEOUT="1"
    )
    assert not site.list_processes()
    assert site.get_states() == ["cancelled", "failed"]
    assert not any(output_directory.parent.iterdir())


def test_a_lean_killed_while_building_is_not_reported_as_a_repository_error(site, blocking_package):
    process = site.start_command("forge", blocking_package)
    site.wait_for_blocked_builds()
    os.kill(next(pid for pid, name in site.list_processes().items() if name == "lean"), signal.SIGKILL)
    assert process.wait() == 2
    assert "was killed" in process.log.read_text()


def test_a_lean_killed_while_grading_never_gives_a_wrong_reward(site, forged_task):
    task, directory = forged_task

    def run_grade(kill_count):
        process, killed = site.start_command("grade", task, "--answers", directory / "solution"), set()
        while process.poll() is None:
            for pid in [pid for pid, name in site.list_processes().items() if name == "grader" and pid not in killed]:
                if len(killed) < kill_count:
                    killed.add(pid)
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
        assert killed
        return process.returncode, process.log.read_text()

    assert run_grade(1)[0] == 0
    exit_code, output = run_grade(1000)
    assert exit_code == 2
    assert "the answer was not graded" in output
    assert site.query_column("SELECT reward FROM grading_grading WHERE origin = 'command' ORDER BY id") == [1, None]


def test_a_killed_reverification_is_resumed_and_recorded_once(site, forged_task):
    task_id, _ = forged_task
    site.run_shell(
        "from runs.pipeline.reverification import start_reverification\n"
        f"start_reverification([{task_id!r}], User.objects.create_user('curator').pk)"
    )
    worker = site.start_command("run_huey")
    wait_until(site.list_processes)
    worker.kill()
    worker.wait()
    wait_until(lambda: not site.list_processes())
    assert site.get_states() == ["done", "running"]
    site.start_command("run_huey")
    assert site.wait_for_final_states() == ["done", "done"]
    assert site.query_column("SELECT change_message FROM django_admin_log") == ["Verified again."]


def test_a_job_that_keeps_killing_its_worker_fails_but_a_clean_shutdown_uses_no_attempt(site, blocking_package):
    site.submit_runs(blocking_package)
    for stop_signal in [signal.SIGTERM, *[signal.SIGKILL] * MAX_ATTEMPTS]:
        worker = site.start_command("run_huey")
        wait_until(lambda: "lean" in site.list_processes().values())
        worker.send_signal(stop_signal)
        worker.wait()
        wait_until(lambda: not site.list_processes())
    site.start_command("run_huey")
    assert site.wait_for_final_states() == ["failed"]
    assert site.query_column("SELECT error FROM runs_job") == [
        "The job failed after 3 attempts. The process that ran the job was killed or crashed."
    ]


def test_ctrl_c_on_serve_uses_no_attempt_of_a_running_job(site, blocking_package):
    site.submit_runs(blocking_package)
    for _ in range(MAX_ATTEMPTS):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        server = site.start_command("serve", "--port", port)
        wait_until(lambda: "lean" in site.list_processes().values())
        server.send_signal(signal.SIGINT)
        assert server.wait() == 0
        wait_until(lambda: not site.list_processes())
    site.unblock_builds()
    site.start_command("run_huey")
    assert site.wait_for_final_states() == ["done"]

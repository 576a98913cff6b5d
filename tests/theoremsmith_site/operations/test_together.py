"""Concurrent commands and workers that share one data directory."""

from tests.support.cli import read_files, write_package
from tests.theoremsmith_site.operations.site import BLOCKING_SOURCE, wait_until


def test_commands_on_one_version_share_one_build_and_one_task(site, tiny_package):
    directories = [site.create_output_path() for _ in range(2)]
    processes = [
        site.start_command("forge", tiny_package, "--theorem", "goal", "--out", directory) for directory in directories
    ]
    processes.append(site.start_command("mine", tiny_package, "--no-screen"))
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert site.count_builds() == 1
    assert read_files(directories[0]) == read_files(directories[1])
    assert sorted(site.query_column("SELECT title FROM runs_task WHERE verified")) == ["goal", "helper"]


def test_two_workers_respect_max_runs_and_start_runs_in_order(site, blocking_package, tmp_path):
    site.submit_runs(blocking_package, blocking_package, write_package(tmp_path / "other", BLOCKING_SOURCE))
    site.run_shell("Run.objects.update(updated_at='2020-01-01T00:00Z')")  # simulate a long time in the queue
    for _ in range(2):
        site.start_command("run_huey")
    site.wait_for_blocked_builds()
    wait_until(lambda: site.get_states().count("running") >= 2)
    assert site.get_states() == ["running", "running", "queued"]
    for _ in range(2):  # the third run is denied admission and retries
        last_poll_time = site.query_column("SELECT updated_at FROM runs_job ORDER BY job_id")[2]
        wait_until(lambda: site.query_column("SELECT updated_at FROM runs_job ORDER BY job_id")[2] != last_poll_time)  # noqa: B023
    assert site.get_states() == ["running", "running", "queued"]
    site.unblock_builds()
    site.wait_for_blocked_builds(2)
    site.unblock_builds()
    assert site.wait_for_final_states() == ["done"] * 3
    assert site.count_builds() == 2
    assert len(site.query_column("SELECT id FROM grading_grading")) == 2 * 3

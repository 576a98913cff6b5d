import json
import os
import time

from lean.host import acquire_lock
from tests.support.cli import commit_all, read_files, write_tree
from tests.theoremsmith_site.operations.site import wait_until


def list_pruned_kinds(site, *options):
    return sorted(entry["kind"] for entry in site.run_json("prune", *options)["freed"])


def test_prune_deletes_unused_entries_and_the_task_still_works(site, tiny_package):
    commit_all(tiny_package)
    task = site.run_json("forge", tiny_package.as_uri(), "--out", directory := site.create_output_path())["task"]
    write_tree(
        site.data, dict.fromkeys(("tmpold/file", "tmpnew/file", "builds/x/.source.a.part/file", "runs/99/f"), "")
    )
    for stale_path in ("tmpold", "builds/x/.source.a.part"):
        os.utime(site.data / stale_path, (0, time.time() - 3 * 24 * 3600))
    sources = read_files(source := next(site.data.glob("builds/*/source")))

    assert list_pruned_kinds(site) == ["leftover", "leftover", "run"]
    assert (site.data / "tmpnew").exists()
    assert list_pruned_kinds(site, "--days", "0", "--dry-run") == ["build", "mirror", "sealed"]
    with acquire_lock(source.with_name("work")):
        assert list_pruned_kinds(site, "--days", "0") == ["mirror", "sealed"]
    assert site.run_json("prune", "--days", "0")["bytes"] > 0

    assert not list(site.home.rglob("Tiny.olean"))
    assert read_files(source) == sources
    assert site.get_reward(task, directory / "solution") == 1


def test_a_build_is_kept_for_a_live_grader_and_for_an_unfinished_run(site, forged_task):
    task, directory = forged_task
    os.mkfifo(batch := site.home / "batch")
    process = site.start_command("grade", task, "--batch", batch)
    with batch.open("w") as lines:
        answers = {file.name: file.read_text() for file in (directory / "solution").iterdir()}
        print(json.dumps({"answers": answers}), file=lines, flush=True)
        wait_until(site.list_processes)
        assert list_pruned_kinds(site, "--days", "0") == ["sealed"]
    assert process.wait() == 0
    site.run_shell("Run.objects.update(state='running')")
    assert list_pruned_kinds(site, "--days", "0") == []

"""Missing or corrupt build and cache files are rebuilt."""

import shutil

from lean.host import get_cache_directory
from lean.package.workspace import ANALYSIS_MAIN, GRADER_MAIN
from lean.toolchain import programs


def truncate_files(root, pattern):
    files = list(root.glob(pattern))
    assert files
    for file in files:
        truncated_bytes = file.read_bytes()[: file.stat().st_size // 2]
        file.unlink()
        file.write_bytes(truncated_bytes)


def test_a_corrupt_or_deleted_build_is_rebuilt_for_grading(site, forged_task):
    task, directory = forged_task
    truncate_files(site.home, "**/lib/lean/Tiny.olean")
    assert [site.get_reward(target, directory / "solution") for target in (task, directory)] == [1, 1]
    shutil.rmtree(site.cache / "sealed")
    shutil.rmtree(next(site.data.glob("builds/*/work")))
    assert [site.get_reward(target, directory / "solution") for target in (task, directory)] == [1, 1]


def test_a_corrupt_outline_graph_or_program_is_rebuilt_for_forging(site, forged_task, tiny_package, toolchain):
    (site.cache / "programs").unlink()
    cache_keys = [
        programs._get_cache_key(toolchain, module)
        for module in (*programs.list_import_closure(ANALYSIS_MAIN), GRADER_MAIN)
    ]
    for name in (*cache_keys, f"{cache_keys[-2]}-bin", f"{cache_keys[-1]}-bin"):
        shutil.copytree(get_cache_directory() / "programs" / name, site.cache / "programs" / name)
    truncate_files(site.cache, "programs/*/*-bin/grader")
    truncate_files(site.data, "builds/*/work/analysis-*/outlines/*.json")
    truncate_files(site.data, "builds/*/work/analysis-*/graph/*.json")
    assert "Try again" in site.get_error("forge", tiny_package)
    assert site.run_json("forge", tiny_package)["task"] == forged_task[0]


def test_a_build_that_finished_during_a_database_outage_is_reused(site, forged_task, tiny_package):
    site.run_shell("Build.objects.update(toolchain='')")
    assert site.run_json("forge", tiny_package)["task"] == forged_task[0]
    assert site.count_builds() == 1

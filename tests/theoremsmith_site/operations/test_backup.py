import io
import json
import tarfile

from tests.support.cli import read_files
from tests.theoremsmith_site.operations.site import Site


def rewrite_manifest(backup, **manifest):
    with tarfile.open(backup) as old, tarfile.open(target := backup.with_name("changed.tar.gz"), "w:gz") as new:
        for member in old:
            data = old.extractfile(member).read() if member.isfile() else b""
            if member.name == "manifest.json":
                member.size = len(data := json.dumps(json.loads(data) | manifest).encode())
            new.addfile(member, io.BytesIO(data))
    return target


def test_a_restored_installation_has_the_same_tasks_and_resumes_jobs(
    site, forged_task, tiny_package, toolchain, tmp_path
):
    task, directory = forged_task
    site.run_shell(
        "Task.objects.update(notes='Curated ✓'); Submission.objects.create(task=Task.objects.get(), name='n')"
    )
    site.run_json("backup", backup := tmp_path / "sauvegarde été.tar.gz")
    assert backup.stat().st_mode & 0o077 == 0
    backup_bytes = backup.read_bytes()
    assert "already exists" in site.get_error("backup", backup)
    assert "already in use" in site.get_error("restore", backup)
    assert backup.read_bytes() == backup_bytes

    target_site = Site(tmp_path / "other", toolchain)
    for invalid_backup in (backup_bytes[: len(backup_bytes) // 2], backup_bytes[:-8] + bytes(8), b"Something else"):
        (tmp_path / "bad").write_bytes(invalid_backup)
        assert "not a complete theoremsmith backup" in target_site.get_error("restore", tmp_path / "bad")
    assert "newer" in target_site.get_error("restore", rewrite_manifest(backup, migrations=["runs.9999_future"]))
    assert "DATABASE_URL" in target_site.get_error("restore", rewrite_manifest(backup, database="another"))
    assert not (target_site.data / "builds").exists()

    assert target_site.run_json("restore", backup)["builds"] == 1
    assert target_site.query_column("SELECT notes FROM runs_task") == ["Curated ✓"]
    assert target_site.query_column("SELECT state FROM runs_submission") == ["unknown"]
    assert target_site.get_reward(task, directory / "solution") == 1
    assert (
        target_site.run_json("forge", tiny_package, "--out", restored_task := target_site.create_output_path())["run"]
        == 2
    )
    assert read_files(restored_task) == read_files(directory)


CREATE_INITIAL_SCHEMA_ROWS = """
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
apps = MigrationExecutor(connection).migrate([("runs", "0001_initial"), ("grading", "0001_initial")]).apps
run = apps.get_model("runs.Run").objects.create(pk=7, kind="mine", state="running", result={"theorems": 3})
run.events.create(number=1, stage="build", text="compiling")
apps.get_model("runs.Scan").objects.create(pk=5, state="failed", error="no theorem", log="first\\nsecond\\n")
apps.get_model("grading.Batch").objects.create(pk=3, size=1).chunks.create(start=0, size=1, entries="[]")
"""


def test_rows_of_the_initial_schema_become_jobs_and_keep_their_ids(site):
    """Unlike the released fixtures, this also runs on PostgreSQL."""
    site.run_shell(CREATE_INITIAL_SCHEMA_ROWS)
    assert site.run_command("migrate").returncode == 0
    rows = "[row for model in (Run, Scan, Batch) for row in model.objects.all()]"
    assert site.evaluate_query(f"[[row.pk, row.job_type, row.state, row.error, row.log_tail] for row in {rows}]") == [
        [7, "mine", "running", "", "compiling\n"],
        [5, "scan", "failed", "no theorem", "first\nsecond\n"],
        [3, "batch", "queued", "", ""],
    ]
    assert site.evaluate_query("[Run.objects.get().result.theorems, Scan.objects.create().job_id]") == [3, 4]

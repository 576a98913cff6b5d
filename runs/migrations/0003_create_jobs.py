"""Gives every run, scan, extension and export a job, and moves their logs and results."""

from typing import Any

from django.db import migrations
from django.db.migrations.state import StateApps


def create_job(apps: StateApps, row: Any, **columns: object) -> Any:
    return apps.get_model("runs", "Job").objects.create(
        owner_id=row.owner_id, state=row.state, error=row.error, created=row.created, **columns
    )


def convert_runs(apps: StateApps, schema_editor: object) -> None:
    for run in apps.get_model("runs", "Run").objects.order_by("pk"):
        run.job_ptr = create_job(
            apps, run, job_type=run.kind, cancelling=run.cancelling, progress=run.progress, updated_at=run.touched
        )
        run.goals = run.result.get("goals", [])
        run.forged_task = apps.get_model("runs", "Task").objects.filter(pk=run.result.get("task")).first()
        run.goals_note = run.result.get("goals_note", "")
        run.description_note = run.result.get("description_note", "")
        run.theorem_count = run.result.get("theorems")
        run.task_count = run.result.get("tasks")
        run.skip_counts = run.result.get("skipped")
        run.save()
        run.events.update(job=run.job_ptr)


def convert_other_jobs(apps: StateApps, schema_editor: object) -> None:
    event_model = apps.get_model("runs", "Event")
    for job_type in ("scan", "extension", "export"):
        for row in apps.get_model("runs", job_type).objects.order_by("pk"):
            row.job_ptr = create_job(apps, row, job_type=job_type, updated_at=row.created)
            row.save(update_fields=["job_ptr"])
            event_model.objects.bulk_create(
                event_model(job=row.job_ptr, number=number, stage=job_type, text=text, at=row.created)
                for number, text in enumerate(row.log.splitlines(), 1)
            )


class Migration(migrations.Migration):
    dependencies = [("runs", "0002_add_job_table")]

    operations = [
        migrations.RunPython(convert_runs),
        migrations.RunPython(convert_other_jobs),
    ]

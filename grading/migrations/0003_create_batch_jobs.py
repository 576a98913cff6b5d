"""Gives every batch a job."""

from django.db import migrations
from django.db.migrations.state import StateApps


def convert_batches(apps: StateApps, schema_editor: object) -> None:
    for batch in apps.get_model("grading", "Batch").objects.order_by("pk"):
        state = "queued" if batch.chunks.filter(done=False).exists() else "done"
        batch.job_ptr = apps.get_model("runs", "Job").objects.create(
            job_type="batch", owner_id=batch.user_id, state=state, created=batch.created, updated_at=batch.created
        )
        batch.save(update_fields=["job_ptr"])


class Migration(migrations.Migration):
    dependencies = [("grading", "0002_add_batch_job")]

    operations = [
        migrations.RunPython(convert_batches),
    ]

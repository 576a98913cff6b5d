"""Links batches to the job table."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("grading", "0001_initial"), ("runs", "0004_remove_job_columns")]

    operations = [
        migrations.AddField("batch", "job_ptr", models.OneToOneField("runs.job", models.CASCADE, null=True)),
    ]

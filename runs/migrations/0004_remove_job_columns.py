"""Removes the columns that moved to the job table."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0003_create_jobs")]

    operations = [
        migrations.RemoveField("scan", "owner"),
        migrations.RemoveField("scan", "state"),
        migrations.RemoveField("scan", "error"),
        migrations.RemoveField("scan", "created"),
        migrations.RemoveField("scan", "log"),
        migrations.RemoveField("extension", "owner"),
        migrations.RemoveField("extension", "state"),
        migrations.RemoveField("extension", "error"),
        migrations.RemoveField("extension", "created"),
        migrations.RemoveField("extension", "log"),
        migrations.RemoveField("export", "owner"),
        migrations.RemoveField("export", "state"),
        migrations.RemoveField("export", "error"),
        migrations.RemoveField("export", "created"),
        migrations.RemoveField("export", "log"),
        migrations.RemoveField("export", "model"),
        migrations.RemoveField("run", "owner"),
        migrations.RemoveField("run", "state"),
        migrations.RemoveField("run", "error"),
        migrations.RemoveField("run", "created"),
        migrations.RemoveField("run", "cancelling"),
        migrations.RemoveField("run", "progress"),
        migrations.RemoveField("run", "result"),
        migrations.RemoveField("run", "touched"),
        migrations.RemoveField("event", "run"),
        migrations.AlterField("run", "job_ptr", models.OneToOneField("runs.job", models.CASCADE, parent_link=True)),
        migrations.AlterField("scan", "job_ptr", models.OneToOneField("runs.job", models.CASCADE, parent_link=True)),
        migrations.AlterField(
            "extension", "job_ptr", models.OneToOneField("runs.job", models.CASCADE, parent_link=True)
        ),
        migrations.AlterField("export", "job_ptr", models.OneToOneField("runs.job", models.CASCADE, parent_link=True)),
        migrations.AlterField("run", "id", models.BigAutoField(primary_key=True, serialize=False)),
        migrations.AlterField("scan", "id", models.BigAutoField(primary_key=True, serialize=False)),
        migrations.AlterField("extension", "id", models.BigAutoField(primary_key=True, serialize=False)),
        migrations.AlterField("export", "id", models.BigAutoField(primary_key=True, serialize=False)),
        migrations.AlterField("event", "job", models.ForeignKey("runs.job", models.CASCADE, related_name="events")),
        migrations.AddConstraint(
            "event", models.UniqueConstraint(fields=("job", "number"), name="one_event_per_job_and_number")
        ),
    ]

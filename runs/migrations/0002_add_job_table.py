"""Schema and data change in separate migrations: PostgreSQL cannot alter a table that has pending constraint checks."""

import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0001_initial"), migrations.swappable_dependency(settings.AUTH_USER_MODEL)]

    operations = [
        migrations.CreateModel(
            "Job",
            [
                ("job_id", models.BigAutoField(primary_key=True, serialize=False)),
                ("job_type", models.CharField(max_length=40)),
                ("arguments", models.JSONField(blank=True, default=dict)),
                (
                    "owner",
                    models.ForeignKey(
                        settings.AUTH_USER_MODEL, models.SET_NULL, blank=True, null=True, related_name="+"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("cancelling", models.BooleanField(default=False)),
                ("failed_attempt_count", models.PositiveSmallIntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                ("error_type", models.CharField(blank=True, max_length=200)),
                ("progress", models.JSONField(blank=True, default=dict)),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.AddField("run", "job_ptr", models.OneToOneField("runs.job", models.CASCADE, null=True)),
        migrations.AddField("scan", "job_ptr", models.OneToOneField("runs.job", models.CASCADE, null=True)),
        migrations.AddField("extension", "job_ptr", models.OneToOneField("runs.job", models.CASCADE, null=True)),
        migrations.AddField("export", "job_ptr", models.OneToOneField("runs.job", models.CASCADE, null=True)),
        migrations.AddField("run", "goals", models.JSONField(blank=True, default=list)),
        migrations.AddField(
            "run",
            "forged_task",
            models.ForeignKey("runs.task", models.SET_NULL, blank=True, null=True, related_name="+"),
        ),
        migrations.AddField("run", "goals_note", models.TextField(blank=True)),
        migrations.AddField("run", "description_note", models.TextField(blank=True)),
        migrations.AddField("run", "theorem_count", models.PositiveIntegerField(blank=True, null=True)),
        migrations.AddField("run", "task_count", models.PositiveIntegerField(blank=True, null=True)),
        migrations.AddField("run", "skip_counts", models.JSONField(blank=True, null=True)),
        migrations.RemoveConstraint("event", "one_event_per_number"),
        migrations.AlterField(
            "event", "run", models.ForeignKey("runs.run", models.CASCADE, null=True, related_name="events")
        ),
        migrations.AlterField("event", "stage", models.CharField(max_length=40)),
        migrations.AddField(
            "event", "job", models.ForeignKey("runs.job", models.CASCADE, null=True, related_name="events")
        ),
    ]

"""Removes the columns that moved to the job table."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("grading", "0003_create_batch_jobs")]

    operations = [
        migrations.RemoveField("batch", "user"),
        migrations.RemoveField("batch", "created"),
        migrations.AlterField("batch", "job_ptr", models.OneToOneField("runs.job", models.CASCADE, parent_link=True)),
        migrations.AlterField("batch", "id", models.BigAutoField(primary_key=True, serialize=False)),
    ]

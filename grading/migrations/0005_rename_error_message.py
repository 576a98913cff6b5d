from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("grading", "0004_remove_batch_columns")]

    operations = [migrations.RenameField("grading", "fault", "error_message")]

"""Tasks in the forms that other tools read: Harbor tasks, a dataset, and zip files."""

"""Executes all background jobs. To add a job type, subclass `JobHandler` and register it in a `tasks.py`."""

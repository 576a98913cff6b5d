"""The module that huey discovers: the job types of `grading`."""

from runs.jobs.registry import register_handler
lazy from grading.batches.job import BatchHandler

register_handler("batch", lambda: BatchHandler())

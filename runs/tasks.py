"""The module that huey discovers: the job types of `runs`, and the one recovery task."""

from functools import cache

from huey import crontab
from huey.contrib.djhuey import db_periodic_task, on_startup, signal
from huey.signals import SIGNAL_INTERRUPTED

import runs.builds.tasks  # noqa: F401
from runs.jobs.attempts import remove_active_markers
from runs.jobs.queue import requeue_all_jobs, requeue_stale_jobs
from runs.jobs.registry import register_handler
from runs.oddish.tasks import enqueue_due_submissions
lazy from runs.exports.archive import ExportHandler
lazy from runs.extension.job import ExtensionHandler
lazy from runs.mining.stages import MiningHandler
lazy from runs.pipeline.forge import ForgeHandler
lazy from runs.pipeline.reverification import ReverificationHandler
lazy from runs.scan.job import ScanHandler

register_handler("forge", lambda: ForgeHandler())
register_handler("mine", lambda: MiningHandler())
register_handler("scan", lambda: ScanHandler())
register_handler("extension", lambda: ExtensionHandler())
register_handler("export", lambda: ExportHandler())
register_handler("reverification", lambda: ReverificationHandler())


@db_periodic_task(crontab())
def recover_work() -> None:
    requeue_stale_jobs()
    enqueue_due_submissions()


@on_startup()
@cache  # huey calls it in each of its threads
def recover_after_restart() -> None:
    requeue_all_jobs()


@signal(SIGNAL_INTERRUPTED)
def handle_shutdown(signal_name: str, task: object) -> None:
    remove_active_markers()

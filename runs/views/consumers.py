"""Streams a job's log and status to a page, by polling the event table from the client's `after` cursor."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress

from asgiref.sync import sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.contrib.auth.models import User
from django.db import Error, connection
from django.template.loader import render_to_string

from runs.access import may_view
from runs.jobs.registry import load_job
from runs.models import Run

POLL_SECONDS = 0.08
STATUS_SECONDS = 0.4
MAX_LINES_PER_FRAME = 4000
CLOSE_NORMAL, CLOSE_NOT_FOUND, CLOSE_RETRY = 1000, 4404, 4503


class LogConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    """Takes `?after=N`. Sends `{"lines": [[number, stage, text], …]}` and `{"status": html}`, then closes."""

    stream_task: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        if not self.scope["user"].is_authenticated:
            await self.close()
            return
        await self.accept()
        after = self.scope["query_string"].removeprefix(b"after=")[:9]
        self.stream_task = asyncio.create_task(self.stream_log(int(after) if after.isdigit() else 0))

    async def disconnect(self, code: int) -> None:
        if self.stream_task:
            self.stream_task.cancel()

    async def stream_log(self, after: int) -> None:
        clock = asyncio.get_running_loop().time
        last_status, next_status_time, code = "", 0.0, CLOSE_RETRY
        try:
            job_id = await _find_visible_job_id(self.scope["url_route"]["kwargs"], self.scope["user"])
            update = None
            while job_id and (update := await _read_update(job_id, after, with_status=clock() >= next_status_time)):
                finished, lines, status = update
                if lines:
                    after = lines[-1][0]
                    await self.send(json.dumps({"lines": lines}))
                if status:
                    next_status_time = clock() + STATUS_SECONDS
                    if status != last_status:
                        await self.send(json.dumps({"status": (last_status := status)}))
                if len(lines) < MAX_LINES_PER_FRAME:
                    if finished:
                        break
                    await asyncio.sleep(POLL_SECONDS)
            code = CLOSE_NORMAL if update else CLOSE_NOT_FOUND
        except Error:  # the client reconnects with its current cursor
            await sync_to_async(lambda: connection.close())()
        finally:
            with suppress(Exception):  # the client may have disconnected already
                await self.close(code)


# Not `database_sync_to_async`, which would open a new connection for every poll.
@sync_to_async
def _read_update(job_id: int, after: int, *, with_status: bool) -> tuple[bool, list[tuple[int, str, str]], str] | None:
    # The job is read first: if it had finished by then, the lines that follow are its last.
    if (job := load_job(job_id)) is None:
        return None
    lines = list(job.events.filter(number__gt=after).values_list("number", "stage", "text")[:MAX_LINES_PER_FRAME])
    status = render_to_string("jobs/status.html", {"job": job}) if with_status or job.finished else ""
    return job.finished, lines, status


@sync_to_async
def _find_visible_job_id(route: Mapping[str, int], user: User) -> int | None:
    """`route` has `run_id` or `job_id`. None if the job does not exist, or `user` may not see it."""
    job = Run.objects.filter(pk=route["run_id"]).first() if "run_id" in route else load_job(route["job_id"])
    return job.job_id if job and may_view(job, user.pk, is_staff=user.is_staff) else None

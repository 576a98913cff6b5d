"""Serves the API's grading endpoint on persistent threads, each with its own database connection.

Django's ASGI handler creates a thread and a connection for every request. That costs as much as grading a short proof,
and a training loop's burst would exhaust PostgreSQL's connections. Both handlers call the same view.
"""

import asyncio
import io
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.exception import convert_exception_to_response
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.middleware.csp import ContentSecurityPolicyMiddleware
from django.urls import resolve

from grading.core.pool import GraderBusyError
from grading.targets import get_shared_pool
from theoremsmith_site.middleware import RequestValidationMiddleware, render_exception

PATH = re.compile(r"/api/tasks/[^/]+/grade")


def _call_view(request: HttpRequest) -> HttpResponse:
    match = resolve(request.path_info)
    response: HttpResponse = match.func(request, **match.kwargs)
    return response


class GradingASGIHandler:
    def __init__(self) -> None:
        thread_count = 2 * get_shared_pool().size  # so that the pool need not wait while a verdict is stored
        self._executor, self._semaphore = ThreadPoolExecutor(thread_count, "grade"), asyncio.Semaphore(thread_count)
        handler = RequestValidationMiddleware(convert_exception_to_response(_call_view))  # type: ignore[arg-type]
        self._handler = ContentSecurityPolicyMiddleware(handler)

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        body, has_more_body = io.BytesIO(), True
        while has_more_body and body.tell() <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            if (message := await receive())["type"] == "http.disconnect":
                return
            body.write(message.get("body", b""))
            has_more_body = message.get("more_body", False)
        body.seek(0)
        response = await self._run_in_executor(ASGIRequest(scope, body))
        response["Content-Length"] = len(response.content)
        headers = [(name.encode(), value.encode()) for name, value in response.items()]
        await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
        await send({"type": "http.response.body", "body": response.content})

    async def _run_in_executor(self, request: HttpRequest) -> HttpResponse:
        try:
            async with asyncio.timeout(settings.GRADE_WAIT):
                await self._semaphore.acquire()
        except TimeoutError:
            return render_exception(request, GraderBusyError("The grader is busy. Try again shortly."))
        future = asyncio.get_running_loop().run_in_executor(self._executor, self._get_response, request)
        future.add_done_callback(lambda _: self._semaphore.release())
        return await asyncio.shield(future)  # hold the semaphore until the thread ends, even after a disconnect

    def _get_response(self, request: HttpRequest) -> HttpResponse:
        connection.close_at = None  # reuse the connection until it fails
        connection.close_if_unusable_or_obsolete()
        return cast(HttpResponse, self._handler(request))

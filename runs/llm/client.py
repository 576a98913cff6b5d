"""Requests one streamed chat completion, with retries and a timeout. Only this module reads the API key."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue
from threading import Event
from typing import Literal, TypedDict

from django.conf import settings
lazy import httpx

from lean.context import ExecutionContext
from runs.llm.stream import MAX_ERROR_BYTES, ChatStreamParser, ModelError, RequestError, parse_error

__all__ = ["JsonSchema", "Message", "ModelError", "is_model_configured", "request_completion", "require_key"]

MAX_ATTEMPTS = 3
INITIAL_BACKOFF_SECONDS = 1.0
MAX_RETRY_AFTER_SECONDS = 30.0
POLL_SECONDS = 0.05
CONNECT_TIMEOUT_SECONDS = 15
# Returned by an endpoint that does not support `response_format`, or has no provider that does.
UNSUPPORTED_SCHEMA_STATUSES = (400, 404, 422)

type JsonSchema = Mapping[str, object]


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


def is_model_configured() -> bool:
    return bool(settings.LLM_API_KEY)


def require_key() -> None:
    if not is_model_configured():
        raise ModelError("No model is configured: set THEOREMSMITH_API_KEY to use one.")
    if not re.fullmatch(r"[!-~]+", settings.LLM_API_KEY):
        raise ModelError("THEOREMSMITH_API_KEY must contain only printable ASCII characters, with no spaces.")


def request_completion(messages: Sequence[Message], context: ExecutionContext, schema: JsonSchema | None = None) -> str:
    """Return the reply's text, or raise ModelError. The endpoint may ignore `schema`, so validate the reply."""
    require_key()
    context.log(f"Requesting a completion from {settings.LLM_MODEL}")
    body: dict[str, object] = {
        "model": settings.LLM_MODEL,
        "messages": list(messages),
        "max_tokens": settings.LLM_MAX_TOKENS,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if schema:
        json_schema = {"name": "reply", "strict": True, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
    log_queue: SimpleQueue[str | None] = SimpleQueue()
    stop_event = Event()
    # `context` may query the database, which Django forbids inside an event loop, so the loop runs in another thread.
    with ThreadPoolExecutor(1) as executor:
        try:
            future = executor.submit(asyncio.run, _request_with_timeout(body, log_queue.put, stop_event))
            future.add_done_callback(lambda _: log_queue.put(None))
            _forward_log_lines(log_queue, context)
            return future.result()
        finally:
            stop_event.set()


def _forward_log_lines(log_queue: SimpleQueue[str | None], context: ExecutionContext) -> None:
    while True:
        context.raise_if_cancelled()
        try:
            if (line := log_queue.get(timeout=POLL_SECONDS)) is None:
                return
        except Empty:
            continue
        context.log(line)


async def _request_with_timeout(body: dict[str, object], log: Callable[[str], None], stop_event: Event) -> str:
    """Keep-alive comments reset a read timeout, so `LLM_TIMEOUT` is one deadline for all attempts."""
    request, loop = asyncio.create_task(_request_with_retries(body, log)), asyncio.get_running_loop()
    deadline = loop.time() + settings.LLM_TIMEOUT
    while not stop_event.is_set() and loop.time() < deadline:
        if (await asyncio.wait([request], timeout=POLL_SECONDS))[0]:
            return request.result()
    raise ModelError(f"The model did not finish in {settings.LLM_TIMEOUT:g} s (THEOREMSMITH_MODEL_TIMEOUT).")


async def _request_with_retries(body: dict[str, object], log: Callable[[str], None]) -> str:
    failure_count = 0
    while True:
        try:
            return await _send_request(body, log)
        except RequestError as error:
            if error.status in UNSUPPORTED_SCHEMA_STATUSES and body.pop("response_format", None):
                continue
            failure_count += 1
            if not error.retryable or failure_count == MAX_ATTEMPTS or error.retry_after > MAX_RETRY_AFTER_SECONDS:
                raise
            log(f"{error} Retrying.")
            await asyncio.sleep(error.retry_after or INITIAL_BACKOFF_SECONDS * failure_count)


async def _send_request(body: dict[str, object], log: Callable[[str], None]) -> str:
    api_key = settings.LLM_API_KEY
    parser = ChatStreamParser(log, api_key)
    headers = {"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"}
    url, content = f"{settings.LLM_BASE_URL}/chat/completions", json.dumps(body).encode()
    try:
        # One connection per request: llama.cpp often closes a connection after it has streamed a response.
        async with (
            httpx.AsyncClient(timeout=httpx.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS)) as client,
            client.stream("POST", url, content=content, headers=headers) as response,
        ):
            if response.status_code != 200:
                raise await _read_error_response(response, api_key)
            await parser.read_response(response)
    except httpx.InvalidURL, httpx.UnsupportedProtocol:
        raise ModelError("THEOREMSMITH_BASE_URL is not an http or https URL.") from None
    except httpx.ConnectError, httpx.ConnectTimeout:
        message = "The model's endpoint cannot be reached. Check THEOREMSMITH_BASE_URL."
        raise RequestError(message, retryable=True) from None
    except httpx.HTTPError:
        pass  # `finish_reply` raises if the reply is incomplete
    return parser.finish_reply()


async def _read_error_response(response: httpx.Response, api_key: str) -> RequestError:
    body = b""
    async for chunk in response.aiter_bytes():
        if len(body := body + chunk) > MAX_ERROR_BYTES:
            break
    error = parse_error(body.decode(errors="replace"), api_key, response.status_code)
    if re.fullmatch(r"\d{1,9}(\.\d+)?", retry_after := response.headers.get("Retry-After", "")):
        error.retry_after = float(retry_after)
    return error

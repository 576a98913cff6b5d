"""Assembles a chat completion from its server-sent events. The API key is redacted from every log line and result."""

import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from typing import Any

lazy import httpx
lazy from httpx_sse import EventSource

from lean.errors import SmithError

MAX_STREAM_BYTES = 64 << 20
MAX_LINE_BYTES = 1 << 20
MAX_ERROR_BYTES = 1 << 16
LOG_WIDTH = 160
# Providers' error messages quote the end of the API key, so a suffix of this length is redacted too.
KEY_SUFFIX_LENGTH = 8
RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504)
STATUS_MESSAGES = {
    401: "The model's endpoint rejected the API key",
    402: "The model's account has no credit left",
    404: "The endpoint has no such model or URL",
    429: "The model's endpoint is rate-limiting requests",
}


class ModelError(SmithError):
    """No model is configured, or it returned no usable reply."""


class RequestError(ModelError):
    """One request failed."""

    def __init__(self, message: str, *, retryable: bool, status: int = 0) -> None:
        super().__init__(message)
        self.retryable, self.status, self.retry_after = retryable, status, 0.0


def redact_text(text: str, api_key: str) -> str:
    """Remove `api_key`, control characters and lone surrogates, so that `text` can be stored and printed."""
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "", text)
    # Local servers accept placeholder keys such as `x` or `none`. Redacting those would corrupt every reply.
    if len(api_key) < KEY_SUFFIX_LENGTH:
        return text
    return re.sub(rf"{re.escape(api_key)}|{re.escape(api_key[-KEY_SUFFIX_LENGTH:])}", "[key]", text)


def _decode_json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return None


def _get_field(value: Any, *path: str | int) -> object:
    """Return the element of `value` at `path`, or None if the JSON has another structure."""
    try:
        for key in path:
            value = value[key]
    except KeyError, IndexError, TypeError:
        return None
    return value


def parse_error(text: str, api_key: str, status: int = 0) -> RequestError:
    """Parse an error body. An error inside a stream has no HTTP `status`, so its `code` field is used."""
    error = _get_field(body := _decode_json(text), "error") or body
    if not status and re.fullmatch("[0-9]{3}", code := str(_get_field(error, "code"))):
        status = int(code)
    message = error if isinstance(error, str) else _get_field(error, "message") or ""
    detail = " ".join(redact_text(str(message), api_key).split())[:300].rstrip(".")
    summary = STATUS_MESSAGES.get(status, "The model's endpoint failed") + (f" ({status})" if status else "")
    retryable = status in (0, *RETRYABLE_STATUSES)
    return RequestError(f"{summary}: {detail}." if detail else f"{summary}.", retryable=retryable, status=status)


class ChatStreamParser:
    """Parses one response, and passes its content and reasoning to `log` line by line."""

    def __init__(self, log: Callable[[str], None], api_key: str) -> None:
        self._log, self._api_key = log, api_key
        self._body_tail = b""
        self._content: list[str] = []
        self._log_buffer, self._log_label = "", ""
        self._event_count, self._finish_reason, self._usage_message = 0, "", ""

    async def read_response(self, response: httpx.Response) -> None:
        # EventSource has no size limit, and trusts a Content-Type that some endpoints omit, so it reads a wrapper.
        headers = {"Content-Type": "text/event-stream; charset=utf-8-sig"}
        wrapper = httpx.Response(200, headers=headers, content=self._read_limited_body(response))
        async with aclosing(EventSource(wrapper).aiter_sse()) as events:
            async for event in events:
                for data in filter(None, map(str.strip, event.data.split("\n"))):
                    if data == "[DONE]":
                        return
                    self._process_event(data)

    def finish_reply(self) -> str:
        """Flush the log and return the reply's text, or raise ModelError if the reply is incomplete."""
        self._check_nonstandard_errors()
        self._log_text("\n", self._log_label)
        if self._usage_message:
            self._log(self._usage_message)
        if self._finish_reason == "length":
            raise ModelError("The reply reached the token limit. Increase THEOREMSMITH_MODEL_MAX_TOKENS.")
        if self._finish_reason == "content_filter":
            raise ModelError("The provider's content filter blocked the reply.")
        if not self._event_count:
            raise RequestError("The model's endpoint sent no chat stream. Check THEOREMSMITH_BASE_URL.", retryable=True)
        if not self._finish_reason:
            raise RequestError("The model's reply was truncated: the stream has no finish_reason.", retryable=True)
        if not (text := redact_text("".join(self._content), self._api_key).rpartition("</think>")[2].strip()):
            raise RequestError("The model's reply was empty.", retryable=True)
        return text

    async def _read_limited_body(self, response: httpx.Response) -> AsyncIterator[bytes]:
        stream_size = line_size = 0
        with suppress(httpx.HTTPError):  # `finish_reply` raises if the connection closed before the reply's end
            async for chunk in response.aiter_bytes():
                line_start = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
                line_size = len(chunk) - line_start + (0 if line_start else line_size)
                stream_size += len(chunk)
                if stream_size > MAX_STREAM_BYTES or line_size > MAX_LINE_BYTES:
                    raise ModelError(
                        f"The response stream exceeded its limit: {stream_size} bytes (maximum {MAX_STREAM_BYTES}), "
                        f"with a line of {line_size} bytes (maximum {MAX_LINE_BYTES})."
                    )
                self._body_tail = (self._body_tail + chunk)[-MAX_ERROR_BYTES:]
                yield chunk
        yield b"\n\n"  # EventSource discards a final event that no blank line terminates

    def _check_nonstandard_errors(self) -> None:
        """Raise for the errors that an SSE parser ignores: llama.cpp's `error` field, and a plain JSON body."""
        for line in (line.decode(errors="replace") for line in self._body_tail.splitlines()):
            if line.startswith("{") and _get_field(_decode_json(line), "error"):
                raise parse_error(line, self._api_key)
            if line.startswith("error:") and (data := line.removeprefix("error:").strip()):
                raise parse_error(data, self._api_key)

    def _process_event(self, data: str) -> None:
        event = _decode_json(data)
        finish_reason = _get_field(event, "choices", 0, "finish_reason")
        if _get_field(event, "error") or finish_reason == "error":
            raise parse_error(data, self._api_key)
        if not isinstance(event, dict):
            raise RequestError("The model's stream contains an event that is not a JSON object.", retryable=True)
        self._event_count += 1
        delta = _get_field(event, "choices", 0, "delta")
        if isinstance(reasoning := _get_field(delta, "reasoning") or _get_field(delta, "reasoning_content"), str):
            self._log_text(reasoning, "thinking")
        if isinstance(content := _get_field(delta, "content"), str) and content:
            self._content.append(content)
            self._log_text(content, "model")
        self._finish_reason = str(finish_reason or self._finish_reason)
        token_counts = [_get_field(event, "usage", name) for name in ("prompt_tokens", "completion_tokens")]
        if all(isinstance(count, int) for count in token_counts):
            self._usage_message = "Usage: {} prompt tokens, {} completion tokens".format(*token_counts)

    def _log_text(self, text: str, label: str) -> None:
        if label != self._log_label and self._log_buffer:
            self._log_text("\n", self._log_label)
        *lines, remainder = (self._log_buffer + text).split("\n")
        # Wrap only at a space: an API key contains none, so wrapping cannot split it and prevent its redaction.
        if len(remainder) > LOG_WIDTH and " " in text:
            wrapped_line, _, remainder = remainder.rpartition(" ")
            lines.append(wrapped_line)
        self._log_buffer, self._log_label = remainder, label
        for line in filter(str.strip, lines):
            self._log(f"{label}: {redact_text(line, self._api_key)[:4000]}")

"""A mock chat completions server on loopback that sends one queued response per request."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

API_KEY = "sk-test-0123456789abcdefghij"
MODEL = "scripted/model"
DONE_EVENT = b"data: [DONE]\n\n"


@dataclass
class ScriptedResponse:
    chunks: object
    """An iterable of `bytes`, each sent as one HTTP chunk. A generator can run code between chunks."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    disconnect: bool = False
    """Close the connection without the terminating HTTP chunk."""


def encode_event(value):
    return f"data: {json.dumps(value, ensure_ascii=False)}\n\n".encode()


def encode_delta(content=None, finish_reason=None, **delta_fields):
    return encode_event({"choices": [{"delta": {"content": content, **delta_fields}, "finish_reason": finish_reason}]})


def create_reply(reply):
    text = reply if isinstance(reply, str) else json.dumps(reply, indent=1)
    return ScriptedResponse(
        [
            *(encode_delta(text[offset : offset + 7]) for offset in range(0, len(text), 7)),
            encode_delta(finish_reason="stop"),
            DONE_EVENT,
        ]
    )


def create_failure(status, message="No", **headers):
    return ScriptedResponse([json.dumps({"error": {"code": status, "message": message}}).encode()], status, headers)


class MockChatServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.steps, self.requests, self.keys = [], [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def enqueue_responses(self, *responses):
        self.steps += responses

    @property
    def requests_received(self):
        """The content of every message in every request."""
        return "\n".join(message["content"] for request in self.requests for message in request["messages"])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.keys.append(self.headers["Authorization"])
        is_scripted = self.server.steps and self.path == "/v1/chat/completions"
        response = (
            self.server.steps.pop(0) if is_scripted else create_failure(418, "No response is queued for this request")
        )
        self.close_connection = True
        with suppress(OSError):  # the client may disconnect first
            self.send_response(response.status)
            for name, value in {"Transfer-Encoding": "chunked", **response.headers}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            for chunk in response.chunks:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            if not response.disconnect:
                self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass

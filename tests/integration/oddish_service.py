"""A fake Oddish API on a loopback port."""

import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

API_KEY = "ok_test_key"
TASK_ID, TRIAL_ID = "remote-1a2b", "remote-1a2b-0"


class FakeOddishServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.name, self.uploaded, self.sweeps, self.sharing_enabled = "", {}, [], True
        self.trial, self.files = {"status": "running", "reward": None}, {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def get_response(self, path, body):
        if path == "/tasks/upload/init":
            self.name = json.loads(body)["name"]
            return {"task_id": TASK_ID, "name": self.name, "version": 1, "upload_url": f"{self.url}/storage"}
        if path == "/storage":
            with tarfile.open(fileobj=io.BytesIO(body)) as archive:
                self.uploaded = {
                    member.name: archive.extractfile(member).read() for member in archive if not member.isdir()
                }
            return {}
        if path == "/tasks/sweep":
            self.sweeps.append(json.loads(body))
            return {"id": TASK_ID, "trials_count": 1, "experiment_id": "e1", "experiment_name": "trial-run"}
        trial = {"id": TRIAL_ID, "agent": "claude-code", "model": "fireworks/minimax-m3", **self.trial}
        return {
            "/tasks/upload/complete": {"task_id": TASK_ID},
            "/experiments/e1/share": {"public_token": "token"} if self.sharing_enabled else None,
            f"/tasks/{TASK_ID}": {"id": TASK_ID, "name": self.name, "trials": [trial]},
            f"/trials/{TRIAL_ID}/files": {"files": [{"path": name} for name in self.files]},
            **{f"/trials/{TRIAL_ID}/files/{name}": data for name, data in self.files.items()},
        }.get(path)


class RequestHandler(BaseHTTPRequestHandler):
    def handle_request(self):
        path, body = unquote(urlsplit(self.path).path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path != "/storage" and self.headers.get("Authorization") != f"Bearer {API_KEY}":
            status, reply = 401, {"detail": "Invalid API key"}
        else:
            status = 404 if (reply := self.server.get_response(path, body)) is None else 200
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = handle_request

    def log_message(self, *arguments):
        pass

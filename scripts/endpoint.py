"""What the checks of webhooks share: an endpoint on loopback, and ways to run and to wait."""

import json
import queue
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PATIENCE_SECONDS = 60


@dataclass
class Arrival:
    path: str
    headers: dict[str, str]
    body: bytes


class Endpoint(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), EndpointHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/in?key=1"
        self.status = 204
        self.body = b""
        self.arrivals: queue.Queue[Arrival] = queue.Queue()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next(self) -> Arrival:
        return self.arrivals.get(timeout=PATIENCE_SECONDS)


class EndpointHandler(BaseHTTPRequestHandler):
    server: Endpoint

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.body)
        self.server.arrivals.put(Arrival(self.path, dict(self.headers), body))

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def postroom(*args: str, status: int = 0, binary: str = "postroom", folder: str = ".") -> Any:
    done = subprocess.run([binary, *args, "--json"], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def eventually(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < deadline, f"this never happened: {what}"
        time.sleep(0.2)
    print(f"ok: {what}")

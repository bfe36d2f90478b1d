"""A webhook on loopback that can be made to fail or hang."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers import wait_until

TOKEN = "s3cr3t-token"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        hook, mode = self.server, self.server.mode
        hook.attempts += 1
        if mode == "hang":
            hook.closing.wait()
            return
        if mode == "up":
            hook.received.append(payload)
        self.send_response(200 if mode == "up" else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


class Webhook(ThreadingHTTPServer):
    """`mode` is up, fail or hang."""

    def __init__(self, mode="up"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.mode, self.attempts, self.received = mode, 0, []
        self.closing = threading.Event()
        self.url = f"json://127.0.0.1:{self.server_port}/{TOKEN}"
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def titles(self, at_least=0):
        wait_until(lambda: len(self.received) >= at_least, what=f"{at_least} messages")
        return [payload["title"] for payload in self.received]

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

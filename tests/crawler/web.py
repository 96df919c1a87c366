"""Web servers on loopback, which the tests start and the crawler reads."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Reply(NamedTuple):
    body: str | bytes = ""
    status: int = 200
    headers: dict | None = None


class Visit(NamedTuple):
    host: str
    path: str
    query: dict  # with a form's posted fields
    headers: dict
    time: float


def redirect(location):
    return Reply("", 302, {"Location": location})


class Web:
    """`answer(visit)` gives a Reply, a page, or None for 404. A dict of those by path will do too."""

    def __init__(self, answer, tls=None):
        self.answer = answer
        self.visits = []
        web = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                url = urlsplit(self.path)
                posted = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                query = dict(parse_qsl(posted or url.query, encoding=web.encoding))
                visit = Visit(self.headers["Host"], url.path, query, dict(self.headers), time.monotonic())
                web.visits.append(visit)
                reply = web.answer.get(visit.path) if isinstance(web.answer, dict) else web.answer(visit)
                reply = Reply("", 404) if reply is None else reply if isinstance(reply, Reply) else Reply(reply)
                body = reply.body.encode() if isinstance(reply.body, str) else reply.body
                self.send_response(reply.status)
                headers = {"Content-Type": "text/html", "Content-Length": len(body), **(reply.headers or {})}
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def handle(self):
                with suppress(OSError):  # the crawler hangs up on what it refuses
                    super().handle()

            def log_message(self, *arguments):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 512

        self.encoding = "utf-8"
        self._server = Server(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def paths(self):
        return [visit.path for visit in self.visits]

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

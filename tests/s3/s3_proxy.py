# SPDX-License-Identifier: BSD-3-Clause
"""Stands before a server on loopback, counts what passes, and misbehaves when told to."""

import dataclasses
import http.client
import http.server
import threading


@dataclasses.dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes


@dataclasses.dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = dataclasses.field(default_factory=dict)
    cut_at: int | None = None  # the connection ends after so much of the body; -1 before the head


def refusal(status, code, more=""):
    return Reply(status, f"<Error><Code>{code}</Code>{more}</Error>".encode())


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        length = int(self.headers.get("Content-Length", 0))
        request = Request(self.command, self.path,
                          {name.lower(): value for name, value in self.headers.items()},
                          self.rfile.read(length))
        reply = self.server.take(request) if len(request.body) == length else Reply(0, cut_at=-1)
        self.close_connection = reply.cut_at is not None
        if reply.cut_at == -1:
            return
        self.send_response_only(reply.status)
        for name, value in {"content-length": len(reply.body), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body[:reply.cut_at])

    do_GET = do_PUT = do_HEAD = do_DELETE = answer

    def log_message(self, *_):
        pass


class Front(http.server.ThreadingHTTPServer):
    """`fault(request)` may give a reply of its own, in place of `serve(request)`'s."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.port = self.server_address[1]
        self.mutex = threading.RLock()
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self, fault=None):
        self.fault = fault
        self.requests = self.uploaded = self.downloaded = 0

    def handle_error(self, *_):
        """Clients get killed."""

    def take(self, request):
        with self.mutex:
            self.requests += 1
            self.uploaded += len(request.body)
        reply = (self.fault or (lambda _: None))(request) or self.serve(request)
        with self.mutex:
            self.downloaded += len(reply.body) if request.method == "GET" else 0
        return reply


class Proxy(Front):
    def __init__(self, upstream):
        self.upstream = upstream
        super().__init__()

    def serve(self, request):
        connection = http.client.HTTPConnection("127.0.0.1", self.upstream)
        try:
            connection.request(request.method, request.target, request.body,
                               {name: value for name, value in request.headers.items()
                                if name != "expect"})
            response = connection.getresponse()
            return Reply(response.status, response.read(),
                         {name.lower(): value for name, value in response.getheaders()
                          if name.lower() not in ("transfer-encoding", "connection")})
        finally:
            connection.close()

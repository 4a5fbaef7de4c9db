# SPDX-License-Identifier: BSD-3-Clause
"""
A mail server and a web server on loopback, which can be down, slow or refusing.

As a program, it takes a port and a password, makes mail.pem and prints the subject of each mail.
"""

import email
import email.policy
import http.server
import json
import logging
import os
import socket
import ssl
import subprocess
import sys
import threading
import warnings

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

os.environ["no_proxy"] = "*"
logging.getLogger("mail.log").disabled = True
warnings.filterwarnings("ignore", module="aiosmtpd")


def make_certificate(name):
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:prime256v1", "-nodes", "-subj", "/CN=test", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-keyout", f"{name}.key", "-out", f"{name}.pem"],
                   check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{name}.pem", f"{name}.key")
    return context


class MailServer:
    """With `tls`, it wants STARTTLS and the password. It is down until started."""

    def __init__(self, tls=None, password=None, port=0):
        with socket.create_server(("127.0.0.1", port)) as probe:
            self.port, self.inbox, self.logins = probe.getsockname()[1], [], []
        self._password = password
        self._controller = Controller(self, "127.0.0.1", self.port, server_hostname="test",
                                      tls_context=tls, require_starttls=bool(tls),
                                      auth_required=bool(tls), auth_require_tls=bool(tls),
                                      authenticator=self._log_in, ready_timeout=90)

    def start(self):
        self._controller.start()
        return self

    def _log_in(self, server, session, envelope, mechanism, login):
        self.logins.append(login)
        return AuthResult(success=login.password.decode() == self._password, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone@"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.inbox.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        print("#", self.inbox[-1]["Subject"])
        return "250 OK"

    def about(self, event):
        return [mail for mail in self.inbox if f" {event} on " in mail["Subject"]]


class WebServer:
    """Answers with `status`, once `open` is set."""

    def __init__(self):
        self.posts, self.beats, self.status, self.open = [], 0, 200, threading.Event()
        self.open.set()
        receiver = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                receiver.open.wait()
                status = receiver.status
                if status == 200:
                    receiver.posts.append(body)
                self.answer(status)

            def do_GET(self):
                receiver.beats += 1
                self.answer(receiver.status)

            def answer(self, status):
                self.send_response(status)
                self.end_headers()

            def log_message(self, *arguments):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def about(self, event):
        return [post for post in self.posts if post["event"] == event]


if __name__ == "__main__":
    MailServer(make_certificate("mail"), sys.argv[2], int(sys.argv[1])).start()
    threading.Event().wait()

# SPDX-License-Identifier: BSD-3-Clause
"""Connections that never finish their handshake are closed, and keep no genuine client out."""

import contextlib
import resource
import selectors
import socket
import struct
import subprocess
import sys
import threading
import time

import nbd

import tap
from servers import Server, TlsServer, make_volume

CROWD = 1100
PATIENCE_SECONDS = 15
TURN_SECONDS = 2  # the crowd needs longer than this to make a newcomer the oldest
CLIENT_FLAGS = struct.pack(">I", 3)
STARTTLS = b"IHAVEOPT" + struct.pack(">II", 5, 0)
SILENT_PROCESS = """
import socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect(sys.argv[1])
while connection.recv(100):
    pass
"""


def is_closed(connection):
    """Discards whatever the server has sent."""
    try:
        while connection.recv(4096, socket.MSG_DONTWAIT):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


def dial(server, says=b"", host="127.0.0.1"):
    connection = socket.create_connection(server.address, source_address=(host, 0))
    connection.sendall(says)
    return connection


def haggling(server):
    handle = nbd.NBD()
    handle.set_opt_mode(True)
    handle.set_uri_allow_local_file(True)
    handle.connect_uri(server.uri())
    return handle


def socket_of(handle):
    return socket.fromfd(handle.aio_get_fd(), socket.AF_INET, socket.SOCK_STREAM)


def is_served(connect):
    try:
        return connect().pread(1, 0) == b"\0"
    except nbd.Error as error:
        tap.note(error)
        return False


def gets_past_crowd(server):
    """A client that this machine has held up is rightly displaced, and tries again."""
    for _ in range(5):
        began = time.monotonic()
        if is_served(server.connect):
            return True
        if time.monotonic() - began < TURN_SECONDS:
            break
    return False


def test_stages():
    server = TlsServer(make_volume("office.rdbt", "4M"))
    local = Server(make_volume("local.rdbt", "4M"))
    idle, idle_local = server.connect(), local.connect()
    began = time.monotonic()
    with_key, informed, refused = (haggling(server) for _ in range(3))
    informed.opt_info()
    refused.set_export_name("absent")
    with contextlib.suppress(nbd.Error):
        refused.opt_go()
    stalled = {
        "says nothing": dial(server),
        "stops before its first option": dial(server, CLIENT_FLAGS),
        "stops in the TLS handshake": dial(server, CLIENT_FLAGS + STARTTLS),
        "stops after TLS": socket_of(with_key),
        "only asks about an export": socket_of(informed),
        "was refused its export": socket_of(refused),
    }
    trickling = dial(server, CLIENT_FLAGS + STARTTLS)
    trickling.recv(38, socket.MSG_WAITALL)
    trickling.sendall(b"\x16\x03\x03\x30\x00")  # the start of a long record
    stalled["trickles its TLS handshake"] = trickling
    stranger = subprocess.Popen([sys.executable, "-c", SILENT_PROCESS, local.socket])
    own = socket.socket(socket.AF_UNIX)
    own.connect(local.socket)

    def closed():
        with contextlib.suppress(OSError):
            trickling.send(b"\0")
        return [is_closed(connection) for connection in stalled.values()]

    tap.wait_for(lambda: any(closed()))
    tap.ok(time.monotonic() - began > PATIENCE_SECONDS - 1, "a slow client is given time")
    tap.eventually(lambda: all(closed()), 20)  # GnuTLS itself gives up after 40 s
    for what, connection in stalled.items():
        tap.ok(is_closed(connection), f"a client that {what} is closed")
    tap.ok(tap.eventually(lambda: stranger.poll() == 0), "so is a silent one on a Unix socket")
    stranger.kill()
    tap.ok("did not finish the handshake, as from 127.0.0.1" in server.log(), "the log says so")
    tap.ok(is_served(lambda: idle), "an idle client with an export stays")
    tap.ok(is_served(lambda: idle_local), "also on a Unix socket, beside a silent one of its own")
    return server, idle


class Crowd(threading.Thread):
    """Silent connections, each of which comes back as soon as it is closed."""

    def __init__(self, server):
        super().__init__(daemon=True)
        self.server, self.returns, self.wanted = server, 0, True
        self.selector = selectors.DefaultSelector()
        for _ in range(CROWD):
            self.selector.register(dial(server), selectors.EVENT_READ)
        self.start()

    def run(self):
        while self.wanted:
            for key, _ in self.selector.select(0.1):
                if is_closed(key.fileobj):
                    self.selector.unregister(key.fileobj).fileobj.close()
                    self.selector.register(dial(self.server), selectors.EVENT_READ)
                    self.returns += 1


def test_crowd(server, idle):
    began = time.monotonic()
    elsewhere = dial(server, host="127.0.0.2")
    first = dial(server)
    first.recv(1)
    crowd = Crowd(server)
    tap.ok(gets_past_crowd(server), f"a client with the key gets past {CROWD} silent ones")
    tap.ok(tap.eventually(lambda: is_closed(first))
           and (not is_closed(elsewhere) or time.monotonic() - began > PATIENCE_SECONDS - 1),
           "the oldest of them makes room, and not an older one from another host")
    tap.ok(tap.eventually(lambda: crowd.returns > CROWD // 2), "they keep coming back")
    tap.ok(all(gets_past_crowd(server) for _ in range(10)), "and still keep no client out")
    tap.ok(is_served(lambda: idle), "nor displace one")
    crowd.wanted = False
    crowd.join()
    tap.equal(server.stop(), 0, "nor keep the server from stopping cleanly")


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
test_crowd(*test_stages())
tap.done()

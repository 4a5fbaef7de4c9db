# SPDX-License-Identifier: BSD-3-Clause
"""A tunnel between two Unix sockets that can sit on one write, and deliver it long afterwards."""

import contextlib
import select
import socket
import threading


class Tunnel:
    def __init__(self, path, server_path):
        self._listener = socket.create_server(path, family=socket.AF_UNIX)
        self._server_path = server_path
        self._awaited = None
        self._held = None
        threading.Thread(target=self._accept, daemon=True).start()

    def hold(self, length):
        """The client that next writes that many bytes is cut off, and its request is kept."""
        self._awaited = length

    def deliver(self):
        """Sends the request on, and returns the error in the server's reply."""
        server, request = self._held
        server.sendall(request)
        return int.from_bytes(server.recv(16, socket.MSG_WAITALL)[4:8], "big")

    def _accept(self):
        while True:
            client, server = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
            server.connect(self._server_path)
            threading.Thread(target=self._carry, args=(client, server), daemon=True).start()

    def _carry(self, client, server):
        ends = {client: server, server: client}
        with contextlib.suppress(OSError):
            while True:
                source = select.select(list(ends), [], [])[0][0]
                data = source.recv(1 << 20)
                if source is client and self._is_awaited(data):
                    missing = 28 + self._awaited - len(data)
                    data += client.recv(missing, socket.MSG_WAITALL) if missing else b""
                    self._awaited, self._held = None, (server, data)
                    client.close()
                    return
                if not data:
                    break
                ends[source].sendall(data)
        client.close()
        server.close()

    def _is_awaited(self, data):
        """By its header, which may come alone: magic, flags, type 1, cookie, offset, length."""
        return (self._awaited and data[:4] == b"\x25\x60\x95\x13" and data[6:8] == b"\0\1"
                and int.from_bytes(data[24:28], "big") == self._awaited)

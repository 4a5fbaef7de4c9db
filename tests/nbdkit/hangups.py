# SPDX-License-Identifier: BSD-3-Clause
"""Clients that go away with replies pending harm neither the server nor its other clients."""

import json
import os
import socket
import time

import nbd

import tap
from servers import Server, TlsServer, make_volume, redoubt

MIB = 1 << 20
ROUNDS = 12
DATA = os.urandom(MIB)


def with_replies_pending(client, size):
    """Large replies queue up behind a full socket, and small ones are still being sent."""
    for _ in range(15 if size > MIB else 64):
        client.aio_pread(nbd.Buffer(size), 0)
    while client.aio_get_direction() & nbd.AIO_DIRECTION_WRITE:
        client.poll(100)
    if size > MIB:
        time.sleep(0.05)
    return socket.socket(fileno=os.dup(client.aio_get_fd()))


def close(connection):
    connection.close()


def break_off_a_request(connection):
    connection.send(b"\x25\x60\x95")
    connection.shutdown(socket.SHUT_WR)
    time.sleep(0.05)
    connection.close()


def stop_reading(connection):
    connection.shutdown(socket.SHUT_RD)
    connection.close()


def hang_up(server, how, size):
    client = server.connect()
    connection = with_replies_pending(client, size)
    del client
    how(connection)


def count_clients():
    status = redoubt("status", "office.rdbt", "--json").stdout
    return len(json.loads(status)["clients"])


def is_served_after(server, how, bystander):
    try:
        for size in (4 * MIB, 4096, MIB // 8) * (ROUNDS // 3):
            hang_up(server, how, size)
        return bystander.pread(MIB, 0) == DATA
    except (nbd.Error, OSError) as error:
        tap.note(error)
        return False


def test(kind, server):
    bystander = server.connect()
    bystander.pwrite(DATA, 0)
    for how in close, break_off_a_request, stop_reading:
        tap.ok(is_served_after(server, how, bystander),
               f"{kind}: a client is still served after others {how.__name__.replace('_', ' ')}",
               server.log())
    tap.ok(tap.eventually(lambda: count_clients() == 1),
           f"{kind}: their connections are all closed")
    del bystander
    tap.equal(server.stop(), 0, f"{kind}: the server stops cleanly")


make_volume("office.rdbt", "64M")
test("TLS", TlsServer("office.rdbt"))
test("plain", Server("office.rdbt"))
tap.done()

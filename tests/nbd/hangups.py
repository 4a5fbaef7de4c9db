# SPDX-License-Identifier: BSD-3-Clause
"""Clients that go away with replies pending harm neither the server nor its other clients."""

import json
import os
import socket
import time

import nbd

import tap
from servers import Server, make_volume, redoubt

MIB = 1 << 20
ROUNDS = 8


def with_replies_pending(client):
    """Asks for far more than the socket holds, so that the server's threads queue to reply."""
    for _ in range(15):
        client.aio_pread(nbd.Buffer(4 * MIB), 0)
    while client.aio_get_direction() & nbd.AIO_DIRECTION_WRITE:
        client.poll(100)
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


def hang_up(how):
    client = server.connect()
    connection = with_replies_pending(client)
    del client
    how(connection)


def count_clients():
    return len(json.loads(redoubt("status", "office.rdbt", "--json").stdout)["clients"])


def is_served_after(how):
    try:
        for _ in range(ROUNDS):
            hang_up(how)
        return bystander.pread(MIB, 0) == data
    except nbd.Error as error:
        tap.note(error.string)
        return False


server = Server(make_volume("office.rdbt", "64M"))
bystander = server.connect()
data = os.urandom(MIB)
bystander.pwrite(data, 0)
for how in close, break_off_a_request, stop_reading:
    tap.ok(is_served_after(how),
           f"a client is still served after others {how.__name__.replace('_', ' ')}", server.log())
tap.ok(tap.wait_for(lambda: count_clients() == 1), "their connections are all closed")
bystander.shutdown()
tap.equal(server.stop(), 0, "the server stops cleanly")
tap.done()

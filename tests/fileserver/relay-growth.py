#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""A relay follows a volume that grows, and keeps its lease and its unflushed writes."""

import os
import threading

import tap
from relaying import Relay, fails
from servers import Server, make_volume, redoubt

MIB = 1 << 20
BLOCK = 65536  # large enough for the shared buffers

volume = make_volume("v.rdbt", 8 * MIB)
server = Server(volume)
relay = Relay("relay", server.uri())


def has_size(size):
    return relay.connect().get_size() == size


def grow(size):
    redoubt("resize", volume, "--size", str(size))


def block_for(number):
    return number.to_bytes(8, "big") * (BLOCK // 8)


def keep_writing(place, enough, written):
    disk, number = relay.connect(), 0
    while not enough.is_set():
        number += 1
        disk.pwrite(block_for(number), place)
        if disk.pread(BLOCK, place) != block_for(number):
            return
    written[place] = number


def test_under_load():
    enough, written = threading.Event(), {}
    writers = [threading.Thread(target=keep_writing, args=(n * BLOCK, enough, written))
               for n in range(4)]
    for writer in writers:
        writer.start()
    for size in range(9, 13):
        grow(size * MIB)
        tap.ok(tap.eventually(lambda: has_size(size * MIB)), f"it follows to {size} MiB under load")
    enough.set()
    for writer in writers:
        writer.join()
    tap.equal(len(written), 4, "no request failed or read wrongly")
    tap.equal(relay.reason(), "", "and the relay had nothing to tell")


def test_unflushed():
    global server
    relay.connect().pwrite(block_for(77), MIB)
    grow(16 * MIB)
    tap.eventually(lambda: has_size(16 * MIB))
    disk = relay.connect()
    places = (12 * MIB, 16 * MIB - 512)  # where the lease sector was, and just before it now
    for place in places:
        disk.pwrite(b"d" * 512, place)
    server.crash()
    server = Server(volume)
    disk.flush()
    stored = server.connect()
    tap.ok(stored.pread(BLOCK, MIB) == block_for(77)
           and all(stored.pread(512, place) == b"d" * 512 for place in places),
           "writes from before and after it outlast a crash")


def test_unreachable():
    path = server.uri().split("socket=")[1]
    os.rename(path, "elsewhere")
    grow(20 * MIB)
    tap.ok(tap.eventually(lambda: "old size" in relay.reason()),
           "new connections that fail are told")
    disk = relay.connect()
    tap.ok(not fails(disk.pwrite, block_for(5), 0) and not fails(disk.flush), "the old ones go on")
    os.rename("elsewhere", path)
    tap.ok(tap.eventually(lambda: has_size(20 * MIB)), "and it follows once it can")


def test_lease():
    disk = relay.connect()
    server.connect().pwrite(b"o" * 512, 0)
    tap.ok(fails(disk.pwrite, block_for(6), 0) and "another client" in relay.reason(),
           "another writer still ends the lease", relay.reason())


test_under_load()
test_unflushed()
test_unreachable()
test_lease()
tap.done()

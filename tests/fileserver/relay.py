#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""The relay against a real server that crashes, stops and is rolled back."""

import random
import re
import threading

import nbd

import tap
from relaying import Relay, fails
from servers import Server, make_volume, redoubt

MIB = 1 << 20
SIZE = 8 * MIB


def contents(server):
    handle = server.connect()
    data = handle.pread(SIZE, 0)
    handle.shutdown()
    return data


def restart(server):
    server.crash()
    return Server(VOLUME)


def change_randomly(handle, model, start, span, rng):
    length = rng.randrange(1, 64) * 512
    offset = start + rng.randrange((span - length) // 512) * 512
    kind = rng.choices(["write", "fua", "zero", "flush"], [85, 2, 12, 1])[0]
    if kind == "flush":
        handle.flush()
    elif kind == "zero":
        handle.zero(length, offset)
        model[offset:offset + length] = bytes(length)
    else:
        data = model[offset:offset + length] = rng.randbytes(length)
        handle.pwrite(data, offset, nbd.CMD_FLAG_FUA if kind == "fua" else 0)


def test_replay(server):
    direct = server.connect()
    direct.pwrite(b"d" * 4096, 0)
    server = restart(server)
    tap.ok(contents(server)[:4096] == bytes(4096), "alone, a crash loses an unflushed write")

    relay = Relay("replay", server.uri())
    handle = relay.connect()
    handle.pwrite(b"a" * 12288, 0)
    handle.pwrite(b"b" * 4096, 4096, nbd.CMD_FLAG_FUA)
    handle.trim(4096, 8192)
    handle.pwrite(b"c" * 512, 12288)
    server = restart(server)
    handle.flush()
    handle.shutdown()
    relay.process.kill()
    server = restart(server)
    tap.ok(contents(server)[:12800] == b"a" * 4096 + b"b" * 4096 + bytes(4096) + b"c" * 512,
           "through the relay it loses none, and their order holds")
    return server


def test_load(server):
    relay = Relay("load", server.uri())
    model, finish, counts = bytearray(contents(server)), threading.Event(), [0] * 4

    def work(index):
        handle, rng = relay.connect(), random.Random(index)
        while not finish.is_set():
            change_randomly(handle, model, index * SIZE // 4, SIZE // 4, rng)
            counts[index] += 1
        handle.shutdown()

    def progress():
        before = list(counts)
        return tap.eventually(lambda: all(now > then + 100 for now, then in zip(counts, before)))

    workers = [threading.Thread(target=work, args=(i,), daemon=True) for i in range(4)]
    for worker in workers:
        worker.start()
    for _ in range(4):
        progress()
        server = restart(server)
    progress()
    tap.equal(server.stop(), 0, "the server can stop under a relay")
    server = Server(VOLUME)
    tap.ok(progress(), "four writers go on through four crashes and a restart")
    finish.set()
    for worker in workers:
        worker.join()
    tap.equal(relay.stop(), 0, "the relay stops")
    server = restart(server)
    tap.ok(contents(server) == model, "having flushed exactly what they wrote")
    return server


def test_backlog_is_bounded(server):
    relay = Relay("bounded", server.uri())
    handle = relay.connect()
    handle.pwrite(b"e" * 4096, 0)
    for _ in range(140):
        handle.pwrite(bytes(MIB), MIB)
    relay.process.kill()
    server = restart(server)
    tap.ok(contents(server)[:4096] == b"e" * 4096, "a long backlog is flushed without being asked")

    def flushes():
        metrics = redoubt("metrics", VOLUME).stdout
        return re.search(r"^redoubt_flushes_total\S* (\d+)", metrics, re.M)[1]

    relay = Relay("quiet", server.uri())
    handle, before = relay.connect(), flushes()
    handle.pwrite(b"q" * 4096, 0)
    tap.ok(tap.eventually(lambda: flushes() != before), "and so is a short one, after a pause")
    relay.process.kill()
    return server


def test_hangups(server):
    relay = Relay("hangups", server.uri())
    bystander = relay.connect()
    for size in (4 * MIB, 4096, MIB // 8) * 8:
        client = relay.connect()
        for _ in range(15):
            client.aio_pread(nbd.Buffer(size), 0)
        while client.aio_get_direction() & nbd.AIO_DIRECTION_WRITE:
            client.poll(100)
        client.poll(100)
        del client
    tap.ok(not fails(bystander.pread, 512, 0), "clients that hang up do not end the relay",
           relay.reason())
    bystander.shutdown()
    tap.equal(relay.stop(), 0, "which still stops cleanly")
    return server


def test_rollback(server):
    redoubt("snapshot", "create", VOLUME, "good")
    good = contents(server)
    relay = Relay("rollback", server.uri())
    handle = relay.connect()
    redoubt("snapshot", "create", VOLUME, "later")
    server = restart(server)
    tap.ok(not fails(handle.pwrite, b"f" * 4096, 0), "a snapshot is no reason to give up")
    server.crash()
    redoubt("rollback", VOLUME, "good")
    server = Server(VOLUME)
    tap.ok(fails(handle.flush) and fails(handle.pread, 512, 0), "after a rollback, requests fail")
    tap.ok(contents(server) == good, "and nothing is replayed into the result")
    tap.ok("rolled back" in relay.reason(), "the reason is on record", relay.reason())
    handle.shutdown()
    relay.stop()
    return server


def test_patience(server):
    relay = Relay("patience", server.uri(), patience_ms=300)
    handle = relay.connect()
    handle.pwrite(b"g" * 4096, 0)
    server.crash()
    tap.ok(fails(handle.flush), "an outage that lasts too long fails the flush")
    server = Server(VOLUME)
    tap.ok(fails(handle.flush), "which goes on failing when the server is back")
    tap.ok("gave up" in relay.reason(), "the log says so", relay.reason())
    handle.shutdown()
    relay.stop()
    return server


VOLUME = make_volume("office.rdbt", SIZE)
current = Server(VOLUME)
for test in (test_replay, test_load, test_backlog_is_bounded, test_hangups, test_rollback,
             test_patience):
    current = test(current)
tap.done()

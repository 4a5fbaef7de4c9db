#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Large requests pass through memory that a relay shares with a server on its own host."""

import ctypes
import os
import random
import struct

import tap
from relaying import Relay, fails
from servers import Server, TlsServer, make_volume

MIB = 1 << 20
SIZE = 16 * MIB
BEGIN, MAP, READ, WRITE = 1, 6, 7, 8
IPC_RMID, NOBODY = 0, 65534

libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p


def make_segment():
    """Its number and bytes. Any user may map it, so that only the server's own rules refuse it."""
    number = libc.shmget(0, ctypes.c_size_t(MIB), 0o666)
    memory = (ctypes.c_char * MIB).from_address(libc.shmat(number, None, 0))
    libc.shmctl(number, IPC_RMID, None)
    return number, memory


def say(disk, verb, segment=0, length=0, offset=0, position=0):
    message = struct.pack("<8sIIQQQIIQQ", b"RDBTLMSG", verb, 0, 7, 1, 0, segment, length, offset,
                          position)
    disk.pwrite(message.ljust(512, b"\0"), SIZE)


def claim(server):
    disk = server.connect("/lease")
    say(disk, BEGIN)
    return disk


def in_child(job):
    child = os.fork()
    if child == 0:
        try:
            os._exit(0 if job() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


def test_messages(server):
    segment, memory = make_segment()
    disk = claim(server)
    tap.ok(fails(say, disk, WRITE, 0, 4096), "nothing is written from memory that is not mapped")
    say(disk, MAP, segment)
    memory[100:5100] = b"w" * 5000
    say(disk, WRITE, length=5000, offset=8000, position=100)
    tap.equal(disk.pread(5002, 7999), b"\0" + b"w" * 5000 + b"\0", "a write comes from the memory")
    say(disk, READ, length=3, offset=7999, position=MIB - 3)
    tap.equal(memory[MIB - 4:], b"\0\0ww", "a read goes into it, up to its last byte")
    for what, length, offset, position in (("the memory", 4, 0, MIB - 3),
                                           ("all addresses", 4096, 0, 2 ** 64 - 1),
                                           ("the volume", 512, SIZE, 0)):
        tap.ok(all(fails(say, disk, verb, 0, length, offset, position) for verb in (READ, WRITE)),
               f"neither reaches past {what}")
    tap.ok(fails(say, disk, MAP, make_segment()[0]), "a connection maps only once")
    server.connect().pwrite(b"x", 0)
    tap.ok(fails(say, disk, WRITE, 0, 4096), "without the lease it cannot write")
    tap.ok(in_child(lambda: fails(say, claim(server), MAP, segment)),
           "another process's memory is declined")


def is_declined_as_nobody(server):
    os.setuid(NOBODY)
    return fails(say, claim(server), MAP, make_segment()[0])


def test_other_user(server):
    description = "so is that of an ordinary account"
    if os.geteuid() != 0:
        return tap.skip(description, "becoming another user needs root")
    for path in server.socket, tap.SCRATCH:
        os.chmod(path, 0o777)
    tap.ok(in_child(lambda: is_declined_as_nobody(server)), description)


def mappers(relay):
    with open("/proc/sysvipc/shm") as table:
        return [int(row[6]) for row in map(str.split, table) if row[4] == str(relay.process.pid)]


def test_relay(start, how, expected_mappers):
    server = start()
    relay = Relay(f"relay{expected_mappers}", server.uri())
    disk, rng = relay.connect(), random.Random(1)
    model = bytearray(disk.pread(SIZE, 0))
    tap.equal(mappers(relay), [expected_mappers], f"{how}: so many processes map the buffers")
    for _ in range(24):
        length = rng.choice([16384, 300_000, 600_000, MIB, MIB + 512])
        offset = rng.randrange(SIZE // 4)
        model[offset:offset + length] = data = rng.randbytes(length)
        disk.pwrite(data, offset)
    server.crash()
    server = start(server)
    tap.ok(b"".join(disk.pread(MIB, at) for at in range(0, SIZE, MIB)) == model,
           f"{how}: large writes are repeated after a crash, and read back")
    tap.equal(mappers(relay), [expected_mappers], f"{how}: the new server does as the old one")
    relay.process.kill()
    tap.ok(tap.eventually(lambda: not mappers(relay)), f"{how}: they end with the relay")
    server.stop()


def over_tls(previous=None):
    return TlsServer(VOLUME, address=previous and previous.address)


VOLUME = make_volume("office.rdbt", SIZE)
first = Server(VOLUME)
test_messages(first)
test_other_user(first)
first.stop()
test_relay(lambda previous=None: Server(VOLUME), "on a Unix socket", 2)
test_relay(over_tls, "over TLS", 1)
tap.done()

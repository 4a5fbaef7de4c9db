# SPDX-License-Identifier: BSD-3-Clause
"""Each NBD command and flag, at its limits, through libnbd."""

import concurrent.futures
import errno
import os
import random
import threading

import nbd

import tap
from servers import Server, make_volume, redoubt

VOLUME = os.environ.get("TEST_VOLUME", "disk.rdbt")
BLOCK = 4096
MIB = 1 << 20
GIB = 1 << 30
SIZE = 6 * GIB + 512
HOLE = nbd.STATE_HOLE | nbd.STATE_ZERO

chance = random.Random(1)


def error_of(call, *arguments):
    try:
        call(*arguments)
    except nbd.Error as error:
        return error.errnum
    return 0


def extents(handle, offset, length):
    """[length, state] pairs that cover the range, with equal neighbours joined."""
    found, end = [], offset + length

    def take(_context, _offset, entries, _error):
        nonlocal offset
        for size, state in zip(entries[::2], entries[1::2]):
            size = min(size, end - offset)
            offset += size
            if found and found[-1][1] == state:
                found[-1][0] += size
            elif size:
                found.append([size, state])

    while offset < end:
        handle.block_status(min(end - offset, 4 * GIB - 1), offset, take)
    return found


def test_handshake(handle):
    tap.equal(handle.get_size(), SIZE, "the export has the volume's size")
    for ability in "multi_conn", "flush", "fua", "trim", "zero", "fast_zero":
        tap.ok(getattr(handle, f"can_{ability}")(), f"it offers {ability}")
    tap.equal(handle.get_block_size(nbd.SIZE_PREFERRED), BLOCK, "it prefers whole blocks")
    tap.ok(handle.get_block_size(nbd.SIZE_MINIMUM) <= 512, "and takes sectors")
    tap.equal(extents(handle, 0, SIZE), [[SIZE, HOLE]], "a new volume is one hole")


def test_extents(handle):
    handle.pwrite(b"x" * 3 * BLOCK, BLOCK)
    handle.pwrite(b"y", 5 * GIB + 1)
    tap.equal(extents(handle, 0, SIZE),
              [[BLOCK, HOLE], [3 * BLOCK, 0], [5 * GIB - 4 * BLOCK, HOLE], [BLOCK, 0],
               [SIZE - 5 * GIB - BLOCK, HOLE]], "extents show exactly the written blocks")
    tap.equal(extents(handle, BLOCK - 7, 20), [[7, HOLE], [13, 0]], "also from an odd offset")
    handle.pwrite(bytes(BLOCK), BLOCK)
    handle.trim(BLOCK, 2 * BLOCK)
    handle.zero(BLOCK, 3 * BLOCK)
    tap.equal(extents(handle, 0, MIB), [[MIB, HOLE]], "zeros, a trim and a zero leave holes")


def test_any_alignment(handle):
    """Random requests against a plain copy, at the volume's end, whose last block is partial."""
    model = bytearray(MIB + 512)
    base = SIZE - len(model)
    wrong = 0
    for _ in range(1500):
        start = chance.choice([chance.randrange(len(model)), chance.randrange(257) * BLOCK])
        length = min(chance.choice([1, 511, BLOCK, chance.randrange(1, 70000)]), len(model) - start)
        action = chance.choice(["write", "write", "zero", "read"])
        if action == "write":
            model[start:start + length] = data = chance.randbytes(length)
            handle.pwrite(data, base + start)
        elif action == "zero":
            model[start:start + length] = bytes(length)
            handle.zero(length, base + start, chance.choice([0, nbd.CMD_FLAG_NO_HOLE]))
        else:
            wrong += handle.pread(length, base + start) != model[start:start + length]
    tap.ok(not wrong and handle.pread(len(model), base) == model, "requests take any alignment")
    for name, *request in (("pread", 2, SIZE - 1), ("pwrite", b"xx", SIZE - 1),
                           ("zero", 2, SIZE - 1), ("trim", 2, SIZE - 1)):
        tap.ok(error_of(getattr(handle, name), *request), f"a {name} past the end is refused")
    tap.ok(handle.pread(len(model), base) == model, "which changes nothing")


def test_largest_requests(handle):
    data = chance.randbytes(64 * MIB)
    handle.pwrite(data, GIB - 77)
    tap.ok(handle.pread(len(data), GIB - 77) == data, "64 MiB go in and out as one request")

    length, start = 4 * GIB - 1, BLOCK + 100
    end = start + length
    for name in "zero", "trim":
        for offset in start - BLOCK, 3 * GIB, end - BLOCK:
            handle.pwrite(b"x" * 2 * BLOCK, offset)
        getattr(handle, name)(length, start)
        tap.equal(extents(handle, 2 * BLOCK, 4 * GIB - BLOCK), [[4 * GIB - BLOCK, HOLE]],
                  f"a {name} of 4 GiB - 1 empties every block inside it")
        tap.equal(handle.pread(BLOCK, start - BLOCK) + handle.pread(BLOCK, end), b"x" * 2 * BLOCK,
                  "and spares the bytes on either side")
        if name == "zero":
            tap.equal(handle.pread(BLOCK, start) + handle.pread(BLOCK, end - BLOCK),
                      bytes(2 * BLOCK), "and zeroes its ragged ends")


def test_fast_zero(handle):
    handle.pwrite(b"x" * MIB, 0)
    handle.zero(MIB - BLOCK, 0, nbd.CMD_FLAG_FAST_ZERO)
    tap.ok(handle.pread(MIB, 0) == bytes(MIB - BLOCK) + b"x" * BLOCK, "a fast zero is done")


def test_shared_block(server):
    """Each connection counts up in a sector of its own, and must always read back its count."""
    together = threading.Barrier(8)

    def count_up(sector):
        handle, lost = server.connect(), 0
        together.wait()
        for count in range(1, 150):
            handle.pwrite(bytes([count]) * 512, sector * 512)
            lost += handle.pread(512, sector * 512) != bytes([count]) * 512
        handle.shutdown()
        return lost

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        tap.equal(sum(pool.map(count_up, range(8))), 0, "writers in one block lose no update")


def test_snapshots(server, handle):
    handle.pwrite(b"old", 0)
    redoubt("snapshot", "create", VOLUME, "monday")
    handle.pwrite(b"new", 0)
    snapshot = server.connect("disk@monday")
    tap.ok(snapshot.is_read_only(), "a snapshot is a read-only export")
    tap.equal([error_of(snapshot.pwrite, b"bad", 0), error_of(snapshot.zero, BLOCK, 0),
               error_of(snapshot.trim, BLOCK, 0)], [errno.EPERM] * 3, "which refuses every change")
    tap.equal((snapshot.pread(3, 0), handle.pread(3, 0)), (b"old", b"new"), "and has the old data")
    snapshot.shutdown()

    lister, names = nbd.NBD(), []
    lister.set_opt_mode(True)
    lister.connect_unix(server.socket)
    lister.opt_list(lambda name, _description: names.append(name))
    lister.opt_abort()
    tap.equal(sorted(names), ["disk", "disk@monday"], "the listing has volume and snapshot")
    for name in "other", "disk@", "disk@tuesday", "disk+monday", "@monday", "disk@" + "x" * 4000:
        try:
            server.connect(name).shutdown()
            tap.ok(False, f"the export {name:.20} is refused")
        except nbd.Error:
            tap.ok(True, f"the export {name:.20} is refused")


def write_then_flush_elsewhere(server):
    server.connect().pwrite(b"f" * BLOCK, 0)
    server.connect().flush()


def test_durability(server):
    """One kill for each promise, so that no later flush can cover for an earlier one."""
    fua = nbd.CMD_FLAG_FUA
    for what, request, wanted in [
        ("a write with FUA", lambda s: s.connect().pwrite(b"w" * BLOCK, 0, fua), b"w"),
        ("a zero with FUA", lambda s: s.connect().zero(BLOCK, 0, fua), b"\0"),
        ("a write flushed on another connection", write_then_flush_elsewhere, b"f"),
        ("a trim with FUA", lambda s: s.connect().trim(BLOCK, 0, fua), b"\0"),
    ]:
        request(server)
        server.crash()
        server = Server(VOLUME)
        tap.equal(server.connect().pread(BLOCK, 0), wanted * BLOCK, f"{what} outlives a kill")
    tap.equal(server.stop(), 0, "the server stops cleanly")


def main():
    server = Server(make_volume(VOLUME, SIZE))
    handle = server.connect()
    test_handshake(handle)
    test_extents(handle)
    test_any_alignment(handle)
    test_largest_requests(handle)
    test_fast_zero(handle)
    test_shared_block(server)
    test_snapshots(server, handle)
    handle.shutdown()
    tap.equal(server.stop(), 0, "the server stops cleanly")
    test_durability(Server(VOLUME))
    tap.done()


main()

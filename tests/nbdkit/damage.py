# SPDX-License-Identifier: BSD-3-Clause
"""One flipped bit in the backing file, as a client and the log see it."""

import errno
import os
import re
import zlib

import nbd

import tap
from servers import Server, make_volume

BLOCK = 4096
BLOCKS = 64
START = 3 << 20


def find_ciphertext(path):
    """The offsets of the pages that do not compress."""
    with open(path, "rb") as file:
        pages = enumerate(iter(lambda: file.read(BLOCK), b""))
        return [number * BLOCK for number, page in pages
                if page.count(0) < 100 and len(zlib.compress(page)) > BLOCK]


def flip_a_bit(path, offset):
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 1]), offset)


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except nbd.Error as error:
        return error.errnum


contents = {START + i * BLOCK: bytes([i + 1]) * BLOCK for i in range(BLOCKS)}
server = Server(make_volume("disk.rdbt", "8M"))
server.connect().pwrite(b"".join(contents.values()), START)
server.stop()
ciphertext = find_ciphertext("disk.rdbt")
flip_a_bit("disk.rdbt", ciphertext[len(ciphertext) // 2] + 1234)

server = Server("disk.rdbt")
handle = server.connect()
results = {offset: outcome(handle.pread, BLOCK, offset) for offset in contents}
damaged = [offset for offset in contents if results[offset] != contents[offset]]
tap.equal([results[offset] for offset in damaged], [errno.EIO],
          "one block gives EIO, and all its neighbours their data")
offset = damaged[0]
tap.ok(tap.eventually(lambda: re.search(rf"\b{offset}\b", server.log())),
       "the log gives its offset", server.log())
tap.equal(outcome(handle.pread, BLOCKS * BLOCK, START), errno.EIO, "a read across it fails")
tap.equal(outcome(handle.pread, 1, offset), errno.EIO, "as does one of an undamaged byte in it")
tap.equal(outcome(handle.pwrite, b"x" * 512, offset), errno.EIO,
          "a partial write does not pass the rest off as good")
handle.pwrite(contents[offset], offset)
tap.equal(handle.pread(BLOCKS * BLOCK, START), b"".join(contents.values()),
          "writing the whole block heals it")
handle.shutdown()
tap.equal(server.stop(), 0, "the server stops cleanly")
tap.done()

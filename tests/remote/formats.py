# SPDX-License-Identifier: BSD-3-Clause
"""Streams and link messages, written from docs/internals/format-stream.md alone."""

import dataclasses
import hashlib
import os
import struct
import zlib

BLOCKS, HOLES, END, LOST_BLOCKS, LOST_PART = 1, 2, 3, 4, 5
HEADER_BYTES, SEAL_BYTES, TABLE_BYTES, LINK_BYTES = 1568, 48, 848, 64
SNAPSHOT_AT, BASE_AT, KEYSLOTS_AT, HASH_AT = 48, 280, 512, 1536
NAME_AT, SIZE_AT = SNAPSHOT_AT + 16, SNAPSHOT_AT + 152


@dataclasses.dataclass
class Frame:
    type: int
    block: int = 0
    count: int = 0
    seals: bytes = b""  # or a lost part's digest and summary
    data: bytes = b""


class Stream:
    """A stream taken apart. bytes() puts it together again, with checksums that fit."""

    def __init__(self, raw):
        self.header = bytearray(raw[:HASH_AT])
        self.frames = []
        at = HEADER_BYTES
        if raw[12] & 1:
            links, = struct.unpack_from("<I", raw, at + TABLE_BYTES)
            at += TABLE_BYTES + 4 + links * LINK_BYTES + 32
        self.keys = raw[HEADER_BYTES:at]
        while at < len(raw):
            kind, _, block, count = struct.unpack_from("<IIQQ", raw, at)
            at += 32
            seals = raw[at:at + {HOLES: 0, END: 0, LOST_PART: 64}.get(kind, count * SEAL_BYTES)]
            at += len(seals)
            length = sum(struct.unpack_from("<H", seals, i + 2)[0]
                         for i in range(0, len(seals), SEAL_BYTES) if kind == BLOCKS)
            self.frames.append(Frame(kind, block, count, seals, raw[at:at + length]))
            at += length

    def set(self, offset, value):
        self.header[offset:offset + len(value)] = value
        return self

    def renamed(self, name):
        self.set(SNAPSHOT_AT, os.urandom(16))
        return self.set(NAME_AT, name.encode().ljust(128, b"\0"))

    def __bytes__(self):
        parts = [self.header, hashlib.sha256(b"redoubt stream header\0" + self.header).digest(),
                 self.keys]
        for sequence, frame in enumerate(self.frames):
            head = struct.pack("<IIQQI", frame.type, sequence, frame.block, frame.count,
                               zlib.crc32(frame.seals))
            parts += [head, struct.pack("<I", zlib.crc32(head)), frame.seals, frame.data]
        return b"".join(parts)


def with_same_checksum(data):
    """Other bytes with the same CRC-32: a multiple of its polynomial is added."""
    polynomial = (0x1DB710641).to_bytes(5, "little")
    edited = bytes(a ^ b for a, b in zip(data, polynomial)) + data[5:]
    assert edited != data and zlib.crc32(edited) == zlib.crc32(data)
    return edited


REQUEST, DATA, DATA_END, EVENT, REPLY = 1, 2, 3, 4, 5


def message(kind, tag, payload=b""):
    checksum = 0 if kind == DATA else zlib.crc32(payload)
    head = b"RDBTLINK" + struct.pack("<IIII", kind, tag, len(payload), checksum)
    return head + struct.pack("<I", zlib.crc32(head)) + payload


def data_messages(tag, stream):
    return b"".join(message(DATA, tag, stream[at:at + 65536])
                    for at in range(0, len(stream), 65536))


def read_message(file):
    """Its kind, tag and payload, or None at the end."""
    head = file.read(28)
    if not head:
        return None
    kind, tag, length = struct.unpack_from("<III", head, 8)
    return kind, tag, file.read(length)

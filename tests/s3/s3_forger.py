# SPDX-License-Identifier: BSD-3-Clause
"""Objects as docs/internals/format-s3.md has them, made without the key."""

import hashlib
import struct

HEADER_HASH_AT, RECORD_AT, RECORD_BYTES, SHARES_AT = 1536, 48, 232, 224


def labelled(label, data):
    return hashlib.sha256(label.encode() + b"\0" + data).digest()


class Root:
    def __init__(self, stored):
        count, = struct.unpack_from("<I", stored, 124)
        self.head = bytearray(stored[:SHARES_AT])
        self.shares = stored[SHARES_AT:SHARES_AT + 16 * count]
        self.header = bytearray(stored[SHARES_AT + 16 * count:-32])

    def record(self):
        return bytes(self.header[RECORD_AT:RECORD_AT + RECORD_BYTES])

    def name(self):
        return self.record()[16:144].rstrip(b"\0").decode()

    def renamed(self, name):
        self.header[RECORD_AT + 16:RECORD_AT + 144] = name.encode().ljust(128, b"\0")
        return self

    def misplaced(self):
        """Keeps the record, points nowhere, and claims to need nothing."""
        self.head[112:124] = struct.pack("<QI", 7, 0)
        self.shares = b""
        return self

    def with_census(self, pack):
        self.head[128:136], self.head[168:172] = struct.pack("<Q", pack), struct.pack("<I", 1)
        return self

    def with_links(self, links):
        table = self.header[1568:1568 + 848] + struct.pack("<I", len(links) // 64) + links
        self.header[1568:] = table + labelled("redoubt stream keys", table)
        return self

    def key(self):
        return (f"snapshots/{labelled('redoubt bucket name', self.name().encode())[:8].hex()}-"
                f"{labelled('redoubt bucket token', self.record())[:16].hex()}")

    def stored(self):
        self.head[124:128] = struct.pack("<I", len(self.shares) // 16)
        self.header[HEADER_HASH_AT:HEADER_HASH_AT + 32] = labelled(
            "redoubt stream header", self.header[:HEADER_HASH_AT])
        body = bytes(self.head + self.shares + self.header)
        return body + labelled("redoubt bucket root", body)

# SPDX-License-Identifier: BSD-3-Clause
"""Reads and edits a stopped volume's log, from docs/internals/format-log.md alone."""

import hashlib
import json
import os
import struct

from servers import redoubt

PAGE, SLOT, ENTRY = 4096, 512, 48
KEPT, RECENT, KEPT_COPIES = 0, 1, 2
FIRST_PAGE = {KEPT: 1027, RECENT: 259, KEPT_COPIES: 514}
HEADS = 1025 * PAGE, 1026 * PAGE
KEYLESS = {name: value for name, value in os.environ.items() if name != "REDOUBT_KEY_FILE"}


def log(volume, *options):
    return json.loads(redoubt("log", volume, "--json", *options, env=KEYLESS, check=False).stdout)


def events(volume):
    return [entry["event"] for entry in log(volume)]


def labelled(label, data):
    return hashlib.sha256(label.encode() + b"\0" + data).digest()


def read(volume, offset, length):
    with open(volume, "rb") as file:
        return bytearray(os.pread(file.fileno(), length, offset))


def write(volume, offset, data):
    with open(volume, "r+b") as file:
        os.pwrite(file.fileno(), data, offset)


def slots(volume, ring=KEPT):
    found = []
    while any(slot := read(volume, FIRST_PAGE[ring] * PAGE + len(found) * SLOT, SLOT)):
        found.append(slot)
    return found


def put(volume, new, ring=KEPT):
    """Replaces all slots, as they are."""
    length = len(slots(volume, ring)) * SLOT
    write(volume, FIRST_PAGE[ring] * PAGE, b"".join(new).ljust(length, b"\0"))


def seal(slot, ring=KEPT):
    slot[:16] = labelled("redoubt log slot", bytes([ring]) * 16 + slot[16:])[:16]
    return slot


def rewrite(volume, new):
    """Replaces the kept entries, with every hash as the format demands."""
    last_seal, last_hash = bytes(16), bytes(32)
    for position, slot in enumerate(new):
        slot[16:40] = last_seal + struct.pack("<Q", position)
        slot[ENTRY + 8:ENTRY + 16] = struct.pack("<Q", position)
        slot[ENTRY + 32:ENTRY + 64] = last_hash
        last_seal, last_hash = bytes(seal(slot)[:16]), labelled("redoubt log entry", slot[ENTRY:])
    put(volume, new)
    for offset in HEADS:
        head = read(volume, offset, PAGE)
        head[80:104] = struct.pack("<Q", len(new)) + last_seal
        write(volume, offset, labelled("redoubt log head", head[32:]) + head[32:])

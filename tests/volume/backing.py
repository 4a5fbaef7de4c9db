# SPDX-License-Identifier: BSD-3-Clause
"""Finds and damages things in a backing file, knowing next to nothing of its format.

With the cipher `none` a block is stored as it was written, so it can be found by its contents,
and the pages that point to it by its checksum.
"""

import collections
import json
import random
import struct
import zlib

from servers import make_volume, redoubt

BLOCK = 4096
MIB = 1 << 20


def report(*arguments, **options):
    """The exit status of a command, and what it printed with --json."""
    result = redoubt(*arguments, "--json", check=False, **options)
    if result.returncode not in (0, 3) or not result.stdout:
        raise RuntimeError(f"redoubt {arguments} exited with {result.returncode}: {result.stderr}")
    return result.returncode, json.loads(result.stdout)


def status(volume):
    return report("status", volume)[1]


def noise(seed, length):
    return random.Random(seed).randbytes(length)


def make_transparent_volume(path, size="64M"):
    return make_volume(path, size, "--cipher", "none", "--allow-weak-cipher")


def pages(path):
    with open(path, "rb") as backing:
        offset = 0
        while page := backing.read(BLOCK):
            yield offset, page
            offset += BLOCK


def find_block(path, block):
    return next(offset for offset, page in pages(path) if page == block)


def find_pointers(path, block):
    """The pages that hold a pointer to the block: leaves of the map, and journal batches."""
    checksum = struct.pack("<I", zlib.crc32(block))
    return [offset for offset, page in pages(path) if checksum in page]


def find_twins(path):
    """The offsets of pages that are stored exactly twice."""
    places = collections.defaultdict(list)
    for offset, page in pages(path):
        places[page].append(offset)
    return [offsets for offsets in places.values() if len(offsets) == 2]


def read(path, offset, length=BLOCK):
    with open(path, "rb") as backing:
        backing.seek(offset)
        return backing.read(length)


def flip(path, offset, mask=b"\x01"):
    changed = bytes(a ^ b for a, b in zip(read(path, offset, len(mask)), mask))
    with open(path, "r+b") as backing:
        backing.seek(offset)
        backing.write(changed)


def wreck(path, offset):
    flip(path, offset, b"\xff" * BLOCK)


def forge(path, offset):
    """Changes a block but not its CRC-32, by adding the generator polynomial."""
    flip(path, offset, bytes.fromhex("410671db01"))


def names(versions):
    return sorted(version["name"] for version in versions)

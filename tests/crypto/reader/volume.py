# SPDX-License-Identifier: BSD-3-Clause
"""Reads a volume as docs/internals/format.md describes it, sharing no code with Redoubt.

It checks every hash, MAC and tag on its way, and holds the whole file in memory.
"""

import collections
import struct
import zlib

import lz4.block

from .keys import LINK_BYTES, TABLE_BYTES, Keys, Seal, Unreadable, labelled_hash, require

PAGE = BLOCK = 4096
SECTOR = 512
SUPERBLOCK_OFFSETS = (0, 4 << 20)
JOURNAL_OFFSET = 6 << 20
REPLICA, CLEAN = 1, 2
FAR_AREA = 1
LEASES, LEASE_ENTRY, LEASE_BYTES = 1, 3, 16
ROTATION, FIRST_LINK_LEAF = 2, 1 << 18

REF_BYTES, POINTER_BYTES, RECORD_BYTES = 128, 64, 512
JOURNALLED_POINTER_BYTES, ENTRY_HEADER_BYTES, BATCH_HEADER_BYTES = 56, 32, 80
FAN_OUT, LEAF_BLOCKS = 32, 64
HEAD, CLONE, SNAPSHOT = 1, 2, 3
RAW, LZ4 = 0, 1
BLOCKS_ENTRY, HOLES_ENTRY = 1, 2
BLOCKS_WERE_SYNCED = 1

SUPERBLOCK_MAC = "redoubt superblock"
RECORD_MAC = "redoubt snapshot record"
BATCH_MAC = "redoubt journal batch"
MARK_MAC = "redoubt mended node"
MAC_LABELS = (SUPERBLOCK_MAC, RECORD_MAC, BATCH_MAC, MARK_MAC)

# A leaf is entries of `entry_bytes`, each starting with `portable_bytes`.
Tree = collections.namedtuple("Tree", "kind root_level entry_bytes portable_bytes")
MAP = Tree(1, 6, POINTER_BYTES, 48)
CATALOG = Tree(2, 3, PAGE, PAGE)
KEY_SETS = Tree(3, 4, PAGE, PAGE)

Version = collections.namedtuple("Version", "kind name serial size map")
Pointer = collections.namedtuple("Pointer", "seal sector")
# `pointers` has None for a hole, and is None itself if the whole range is holes.
Change = collections.namedtuple("Change", "serial blocks pointers")


def number(data, offset, size):
    return int.from_bytes(data[offset:offset + size], "little")


def pieces(data, size):
    return [data[start:start + size] for start in range(0, len(data), size)]


def parse_pointer(data):
    if not any(data):
        return None
    *seal, sector = struct.unpack_from("<BBHIQ12sI16sQ", data)
    return Pointer(Seal(*seal), sector)


def node_hashes(node, tree, level):
    """The digest, then the local hash."""
    size, portable = (REF_BYTES, 32) if level else (tree.entry_bytes, tree.portable_bytes)
    entries = pieces(node, size)
    digest = labelled_hash("redoubt node digest", bytes([tree.kind, level])
                           + b"".join(entry[:portable] for entry in entries))
    local = labelled_hash("redoubt node local",
                          digest + b"".join(entry[portable:] for entry in entries))
    return digest + local


def split_mark(node, level):
    """A map node without the mark that it has if it was mended, and that mark."""
    places = [i // 2 * REF_BYTES + 120 + i % 2 if level else i * POINTER_BYTES + 55
              for i in range(64)]
    bare = bytearray(node)
    for place in places:
        bare[place] = 0
    return bytes(bare), bytes(node[place] for place in places)


class Volume:
    """`head` is a Version, or None on a replica; `snapshots` and `clones` hold them by name."""

    def __init__(self, path, key_file):
        with open(path, "rb") as file:
            self._file = file.read()
        self._superblock = self._open_superblock(key_file)
        self._generation = number(self._superblock, 48, 8)
        self.keys.follow(self._links())

        versions = list(self._versions())
        self.head = next((version for version in versions if version.kind == HEAD), None)
        self.snapshots = {version.name: version for version in versions if version.kind == SNAPSHOT}
        self.clones = {version.name: version for version in versions if version.kind == CLONE}
        self.journalled = [] if number(self._superblock, 12, 4) & (REPLICA | CLEAN) \
            else self._replay()

    def read(self, version):
        """All that a client would read."""
        image = bytearray(version.size + BLOCK)
        for block, pointer in self.pointers(version).items():
            image[block * BLOCK:(block + 1) * BLOCK] = self._read_block(block, pointer)
        return bytes(image[:version.size])

    def pointers(self, version):
        """By block number, without the holes."""
        pointers = {}
        for index, leaf in self._leaves(MAP, version.map, MAP.root_level, 0):
            pointers.update(enumerate(map(parse_pointer, pieces(leaf, POINTER_BYTES)),
                                      index * LEAF_BLOCKS))
        for change in self.journalled:
            if change.serial != version.serial:
                continue
            if change.pointers is None:
                pointers = {block: pointers[block] for block in pointers
                            if block not in change.blocks}
            else:
                pointers.update(zip(change.blocks, change.pointers))
        return {block: pointer for block, pointer in pointers.items() if pointer}

    def _page(self, offset):
        return self._file[offset:offset + PAGE]

    def _sound_superblocks(self, offsets):
        return {offset: copy for offset, copy in zip(offsets, map(self._page, offsets))
                if copy.startswith(b"REDOUBT\x1a")
                and copy[3040:3072] == labelled_hash("redoubt superblock checksum", copy[:3040])
                and copy[640:672] == labelled_hash("redoubt key slots checksum", copy[3072:])}

    def _far_superblocks(self):
        pages = [(top << shift) - 1 for shift in range(5, 33) for top in range(32, 64)]
        found = self._sound_superblocks([page * PAGE for page in pages])
        copies = [copy for offset, copy in found.items()
                  if number(copy, 24, 8) & FAR_AREA and number(copy, 232, 8) * PAGE == offset]
        require(all(number(copy, 12, 4) & (REPLICA | CLEAN) for copy in copies),
                "the journal may have been overwritten")
        return copies

    def _open_superblock(self, key_file):
        copies = self._sound_superblocks(SUPERBLOCK_OFFSETS).values() or self._far_superblocks()
        require(copies, "no superblock is sound")
        newest = max(copies, key=lambda copy: (number(copy, 248, 4), number(copy, 48, 8)))
        require(number(newest, 8, 4) == 1 and not number(newest, 16, 8) & ~(LEASES | ROTATION),
                "the format is newer")

        self.keys = Keys(newest[32:48], newest[3072:], key_file, newest[2048:2048 + TABLE_BYTES])
        require(number(newest, 12, 4) & REPLICA
                or newest[3008:3040] == self.keys.mac(SUPERBLOCK_MAC, newest[:3008]),
                "the superblock's MAC does not hold")
        return newest

    def _links(self):
        leaves = self._leaves(KEY_SETS, self._superblock[384:512], KEY_SETS.root_level, 0)
        links = b"".join(leaf for index, leaf in leaves if index >= FIRST_LINK_LEAF)
        return links[:number(self._superblock, 248, 4) * LINK_BYTES]

    def _is_mended(self, ref, node, level):
        bare, mark = split_mark(node, level)
        hashes = node_hashes(bare, MAP, level)
        tie = ref[32:64] + hashes[32:]
        return (hashes[:32] == ref[:32]
                and mark[:32] == labelled_hash("redoubt mended node checksum", tie)
                and (number(self._superblock, 12, 4) & REPLICA
                     or any(mark[32:] == self.keys.mac(MARK_MAC, tie, epoch)
                            for epoch in self.keys.masters)))

    def _node(self, tree, ref, level):
        for page in filter(None, struct.unpack_from("<QQ", ref, 64)):
            node = self._page(page * PAGE)
            if node_hashes(node, tree, level) == ref[:64]:
                return node
            if tree == MAP and len(node) == PAGE and self._is_mended(ref, node, level):
                return split_mark(node, level)[0]
        raise Unreadable(f"a node of level {level} does not match its ref")

    def _leaves(self, tree, ref, level, index):
        """Yields the number and bytes of each leaf below the `index`th node of its level."""
        if not any(ref):
            return
        node = self._node(tree, ref, level)
        if level == 0:
            yield index, node
            return
        for place, child in enumerate(pieces(node, REF_BYTES)):
            yield from self._leaves(tree, child, level - 1, index * FAN_OUT + place)

    def _versions(self):
        for _, leaf in self._leaves(CATALOG, self._superblock[256:384], CATALOG.root_level, 0):
            for record in filter(any, pieces(leaf, RECORD_BYTES)):
                kind, ref = record[232], record[256:384]
                name = record[16:144].rstrip(b"\0").decode()
                size = number(self._superblock, 56, 8)
                if kind == SNAPSHOT:
                    size = number(record, 152, 8)
                    epoch, time = number(record, 162, 4), struct.unpack_from("<q", record, 144)[0]
                    mac = self.keys.mac(RECORD_MAC, self.keys.volume_id + record[:200], epoch)
                    require(record[200:232] == mac and record[168:200] == ref[:32]
                            and time <= self.keys.retired[epoch],
                            f"the snapshot {name} is not authentic")
                yield Version(kind, name, number(record, 240, 8), size, ref)

    def _read_block(self, block, pointer):
        seal, start = pointer.seal, pointer.sector * SECTOR
        sealed = self._file[start:start + seal.length]
        require(zlib.crc32(sealed) == seal.checksum, f"the checksum of block {block} is wrong")
        plain = self.keys.unseal(seal, block, sealed)
        if seal.encoding == LZ4:
            plain = lz4.block.decompress(plain, uncompressed_size=BLOCK)
        require(seal.encoding in (RAW, LZ4) and len(plain) == BLOCK, f"block {block} is malformed")
        return plain

    def _batches(self):
        """Yields the flags and the entries of each batch that follows the checkpoint."""
        pages = number(self._superblock, 80, 4)
        ring = self._file[JOURNAL_OFFSET:JOURNAL_OFFSET + pages * PAGE] * 2
        position, sequence = struct.unpack_from("<QQ", self._superblock, 96)
        while True:
            start = position % pages * PAGE
            mac, seed, found, length, flags = struct.unpack_from("<32s32sQII", ring, start)
            batch = ring[start:start + BATCH_HEADER_BYTES + length]
            if (seed, found) != (self._superblock[112:144], sequence) \
                    or mac != self.keys.mac(BATCH_MAC, batch[32:]):
                return
            yield flags, batch[BATCH_HEADER_BYTES:]
            position += -(-len(batch) // PAGE)
            sequence += 1

    def _changes(self, entries):
        at = 0
        while at < len(entries):
            serial, generation, first, count, kind = struct.unpack_from("<QQQII", entries, at)
            if kind == LEASE_ENTRY and number(self._superblock, 16, 8) & LEASES:
                at += ENTRY_HEADER_BYTES + LEASE_BYTES
                continue
            require(kind in (BLOCKS_ENTRY, HOLES_ENTRY), "a journal entry is of an unknown type")
            at += ENTRY_HEADER_BYTES
            pointers = None
            if kind == BLOCKS_ENTRY:
                stored = entries[at:at + count * JOURNALLED_POINTER_BYTES]
                pointers = list(map(parse_pointer, pieces(stored, JOURNALLED_POINTER_BYTES)))
                at += len(stored)
            if generation > self._generation:
                yield Change(serial, range(first, first + count), pointers)

    def _arrived(self, change):
        try:
            for block, pointer in zip(change.blocks, change.pointers or ()):
                if pointer:
                    self._read_block(block, pointer)
        except Unreadable:
            return False
        return True

    def _replay(self):
        batches = [(flags, list(self._changes(entries))) for flags, entries in self._batches()]
        if batches:
            flags, changes = batches[-1]
            if not flags & BLOCKS_WERE_SYNCED and not all(map(self._arrived, changes)):
                batches.pop()
        return [change for _, changes in batches for change in changes]

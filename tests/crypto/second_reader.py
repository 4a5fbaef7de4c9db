# SPDX-License-Identifier: BSD-3-Clause
"""A reader written from the format's documents alone gets back what a server was given."""

import random
import shutil

import tap
from reader.keys import Unreadable
from reader.volume import BLOCK, LZ4, RAW, SECTOR, Volume
from servers import KEY_FILE, Server, make_volume, redoubt

# Several leaves under two nodes, ending inside a block.
SIZE = (9 << 20) + SECTOR
CIPHERS = ("aes-256-ocb", "aes-256-gcm", "chacha20-poly1305", "aes-128-ocb", "aes-256-xts", "none")

with open(KEY_FILE, "rb") as file:
    KEY = file.read()


class Writer:
    """A client that remembers what it has written."""

    def __init__(self, server):
        self.client = server.connect()
        self.image = bytearray(SIZE)
        self.random = random.Random(1)

    def write(self, data, offset):
        self.client.pwrite(data, offset)
        self.image[offset:offset + len(data)] = data

    def scribble(self):
        """Leaves text, noise and holes at any alignment, flushes, and returns the image."""
        for _ in range(6):
            text = b"".join(b"line %d\n" % self.random.randrange(999) for _ in range(3000))
            for data in (text, self.random.randbytes(3 * BLOCK)):
                self.write(data, self.random.randrange(SIZE - len(data)))
        self.write(self.random.randbytes(700), SIZE - 700)

        self.write(text, 0)
        self.client.flush()
        self.client.trim(2 * BLOCK, BLOCK)
        self.image[BLOCK:3 * BLOCK] = bytes(2 * BLOCK)
        self.client.flush()
        return bytes(self.image)


def refuses(path, key):
    try:
        volume = Volume(path, key)
        volume.read(volume.head)
    except Unreadable:
        return True
    return False


def test_cipher(cipher):
    path = make_volume(f"{cipher}.rdbt", SIZE, "--cipher", cipher, "--allow-weak-cipher",
                       "--compress", "lz4")
    server = Server(path, name=cipher)
    writer = Writer(server)
    wanted = {}
    for name in ("monday", "kedd délután"):
        wanted[name] = writer.scribble()
        redoubt("snapshot", "create", path, name)
    latest = writer.scribble()

    running = Volume(path, KEY)
    tap.ok(running.read(running.head) == latest, f"{cipher}: the head, by way of the journal")
    writer.client.shutdown()
    server.stop()

    volume = Volume(path, KEY)
    encodings = {pointer.seal.encoding for pointer in volume.pointers(volume.head).values()}
    tap.ok(volume.read(volume.head) == latest and encodings == {RAW, LZ4},
           f"{cipher}: the head after a clean stop, compressed in part")
    tap.ok({name: volume.read(snapshot) for name, snapshot in volume.snapshots.items()} == wanted,
           f"{cipher}: both snapshots")
    return path


def test_keys(path):
    recovery_key = redoubt("key", "add", path, "--recovery").stdout.encode()
    tap.ok(not refuses(path, recovery_key.upper()), "the reader takes the recovery key")
    tap.ok(not refuses(path, KEY.decode().encode("utf-16")), "and the passphrase as UTF-16")
    tap.ok(refuses(path, b"another"), "but no other key")


def test_far_superblock(path):
    before = Volume(path, KEY)
    with open(path, "r+b") as file:
        file.write(bytes(8 << 20))
    after = Volume(path, KEY)
    tap.ok(after.read(after.head) == before.read(before.head),
           "without the first 8 MiB, the reader finds the far superblock")


def salts_and_nonces(path):
    """Writes the same to whatever volume it is given, over a crash, and returns every pair used."""
    pairs = []
    for end in (Server.crash, Server.stop):
        server = Server(path, name="copy")
        client = server.connect()
        client.pwrite(b"x" * 300 * BLOCK, 0)
        for block in range(300, 340):
            client.pwrite(b"x" * BLOCK, block * BLOCK)
        client.flush()
        client.shutdown()
        end(server)
        volume = Volume(path, KEY)
        pairs += [(seal.salt, seal.nonce) for seal, _ in volume.pointers(volume.head).values()]
    return pairs


def test_copies_never_repeat_a_nonce():
    original = make_volume("original.rdbt", "2M")
    copy = shutil.copy(original, "copy.rdbt")
    pairs = salts_and_nonces(original) + salts_and_nonces(copy)
    tap.equal(len({nonce for _, nonce in pairs}), 4 * 340,
              "two copies written alike, each over a crash, never repeat a nonce")
    tap.ok(len({salt for salt, _ in pairs}) >= 4, "and each start draws a new salt")


paths = [test_cipher(cipher) for cipher in CIPHERS]
test_keys(paths[0])
test_far_superblock(paths[1])
test_copies_never_repeat_a_nonce()
tap.done()

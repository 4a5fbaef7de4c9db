# SPDX-License-Identifier: BSD-3-Clause
"""Usage: make fixtures NAME=SET. Writes a new set of fixtures; see README.md here."""

import glob
import json
import os
import random
import subprocess
import sys

import tap
from images import (BLOCK, LEASE_BEGIN, LEASE_FLUSH, LEASE_LOSS, PASSPHRASE_FILE, WRITER, ask,
                    describe, image_hash, tang_server)
from servers import Server, redoubt, tell_lease

MIB = 1 << 20
LEAF = 64 * BLOCK
CENTURY = "5200w"
KDF = ("--kdf-memory", "1M", "--kdf-time", "0.001s")

dice = random.Random(1)
hashes = {}  # by export, of what was written and not of what Redoubt read back


def noise(length=BLOCK):
    return dice.randbytes(length)


def text(length=BLOCK):
    """Compresses to a few dozen bytes a block, which keeps the archive small."""
    return (b"line %d\n" % dice.getrandbits(32) * length)[:length]


class Disk:
    """A volume or clone, beside a plain record of what has been written to it."""

    def __init__(self, name, size):
        self.name, self.size = name, size
        self.path = f"{name.split('+')[0]}.rdbt"
        self.image = {}
        self.kept = {}
        self.note()

    def note(self):
        hashes[self.name] = image_hash(self.size, self.image)

    def write(self, server, *writes):
        """Each is an offset, and bytes to write or a length to trim. They are flushed together."""
        client = server.connect(self.name)
        for offset, data in writes:
            if isinstance(data, int):
                client.trim(data, offset)
                data = bytes(data)
            else:
                client.pwrite(data, offset)
            self.remember(offset, data)
        client.flush()
        client.shutdown()
        self.note()

    def remember(self, offset, data):
        while data:
            number, at = divmod(offset, BLOCK)
            piece, data = data[:BLOCK - at], data[BLOCK - at:]
            old = self.image.get(number, bytes(min(BLOCK, self.size - number * BLOCK)))
            self.image[number] = old[:at] + piece + old[at + len(piece):]
            offset += len(piece)

    def keep(self, name):
        self.kept[name] = dict(self.image)
        hashes[f"{self.name}@{name}"] = hashes[self.name]

    def snapshot(self, name, *options):
        redoubt("snapshot", "create", self.path, name, *options)
        self.keep(name)

    def clone(self, snapshot, name):
        redoubt("clone", "create", self.path, snapshot, name)
        clone = Disk(f"{self.name}+{name}", self.size)
        clone.image = dict(self.kept[snapshot])
        clone.note()
        return clone


def create(name, size, *options):
    redoubt("create", f"{name}.rdbt", "--size", str(size), "--compress", "lz4", *KDF, *options)
    return Disk(name, size), Server(f"{name}.rdbt")


def send(output, *arguments):
    with open(output, "wb") as stream:
        subprocess.run(["redoubt", "send", *arguments], stdout=stream, check=True)


def make_ciphers():
    """A raw and a compressed block under each cipher."""
    disk, server = create("ciphers", MIB)
    for place, cipher in enumerate(ask("ciphers")):
        redoubt("recipher", disk.path, "--cipher", cipher["name"], "--allow-weak-cipher",
                "--new-writes-only")
        disk.write(server, (2 * place * BLOCK, noise() + text()))
    disk.snapshot("all")
    server.stop()


def make_office():
    """A branching history, three kinds of key, an alarm, a replica and streams."""
    disk, server = create("office", 9 * MIB + 512)
    disk.write(server, (0, text(20 * BLOCK)), (LEAF - 100, noise(200)),
               (disk.size - 700, noise(700)))
    disk.snapshot("monday", "--lock", CENTURY)
    disk.write(server, (BLOCK, 3 * BLOCK), (8 * MIB, noise(2 * BLOCK)))
    disk.snapshot("Zoë’s Tuesday")
    redoubt("replicate", disk.path, "replica.rdbt", "--lock", CENTURY)

    redoubt("key", "add", disk.path, "--new-key-file", "binary.key", *KDF)
    with open("recovery.key", "w") as file:
        file.write(redoubt("key", "add", disk.path, "--recovery").stdout)
    redoubt("key", "backup", disk.path, "office.keys")

    disk.size = 12 * MIB
    disk.image[9 * MIB // BLOCK] = disk.image[9 * MIB // BLOCK].ljust(BLOCK, b"\0")
    redoubt("resize", disk.path, "--size", str(disk.size))
    disk.write(server, (0, BLOCK), (5 * BLOCK, noise()), (11 * MIB, text(4 * BLOCK)))
    disk.snapshot("wednesday")
    disk.clone("wednesday", "trial").write(server, (7 * BLOCK + 9, noise(100)))
    disk.write(server, (0, text(8 * BLOCK)))
    redoubt("rollback", disk.path, "wednesday", "--force", "--undo-name", "undone")
    disk.keep("undone")
    disk.image = dict(disk.kept["wednesday"])
    disk.write(server, (MIB, text()))
    redoubt("scrub", disk.path)
    redoubt("alarm", "raise", disk.path, "a decoy was renamed")
    disk.keep(ask("snapshot", "list", disk.path)[-1]["name"])
    server.stop()

    send("full.stream", disk.path, "monday")
    send("incremental.stream", disk.path, "wednesday", "--from", "monday")
    send("cut", disk.path, "wednesday", "--from", "Zoë’s Tuesday")
    os.truncate("cut", os.path.getsize("cut") - 64)
    with open("cut") as stream:
        assert "truncated" in redoubt("receive", "replica.rdbt", stdin=stream, check=False).stderr
    os.remove("cut")
    for name in ("monday", "Zoë’s Tuesday"):
        hashes[f"replica@{name}"] = hashes[f"office@{name}"]


def make_killed():
    """Flushed writes and a trim, to the volume and a clone, that only the journal knows of."""
    disk, server = create("killed", 4 * MIB)
    disk.write(server, (0, text(8 * BLOCK)))
    disk.snapshot("before")
    clone = disk.clone("before", "trial")
    disk.write(server, (BLOCK, noise()), (4 * BLOCK, 2 * BLOCK))
    clone.write(server, (0, text()))
    disk.write(server, (MIB, text(100 * BLOCK)))
    server.crash()


def make_unfinished():
    """A deletion and a change of cipher, each stopped part of the way."""
    disk, server = create("unfinished", 24 * LEAF, "--cipher", "aes-256-gcm")
    for name in ("first", "deleted", "last"):
        disk.write(server, *((leaf * LEAF + dice.randrange(2) * BLOCK, text())
                             for leaf in range(24)))
        disk.snapshot(name)
    server.stop()
    subprocess.run([os.path.join(os.environ["REDOUBT_BUILD"], "tests/compat/interrupt"), disk.path,
                    PASSPHRASE_FILE, "deleted", "chacha20-poly1305"], check=True)
    del hashes["unfinished@deleted"]


def make_vast():
    """Block numbers beyond 32 bits, in a primary that was demoted."""
    disk, server = create("vast", 17 << 40, "--capacity", "1G")
    disk.write(server, (0, text()), (1 << 32, text()), (disk.size - BLOCK, text()))
    server.stop()
    redoubt("demote", disk.path, "--name", "last")
    disk.keep("last")
    del hashes["vast"]


def make_rotated():
    """Blocks, snapshots and a journal under three master keys; a replica and a stream of them."""
    disk, server = create("rotated", MIB)
    with open("rotated-recovery.key", "w") as file:
        file.write(redoubt("key", "add", disk.path, "--recovery").stdout)
    redoubt("key", "backup", disk.path, "rotated.keys")
    for place, name in enumerate(("first", "second")):
        disk.write(server, (place * BLOCK, text()))
        disk.snapshot(name)
        redoubt("key", "rotate", disk.path)
        hashes[f"follower@{name}"] = hashes[f"rotated@{name}"]
    redoubt("key", "add", disk.path, "--new-key-file", "binary.key", *KDF)
    redoubt("replicate", disk.path, "follower.rdbt", "--lock", CENTURY)
    send("rotated.stream", disk.path, "second")
    disk.write(server, (2 * BLOCK, text()))
    server.crash()


def make_leased():
    """A loss of writes in the memo, and a lease that only the journal knows of."""
    disk, server = create("leased", MIB)
    client = server.connect("leased/lease")
    tell_lease(client, LEASE_BEGIN, WRITER)
    tell_lease(client, LEASE_LOSS, WRITER, loss=3)
    data = text()
    client.pwrite(data, 0)
    tell_lease(client, LEASE_FLUSH, WRITER, mark=5)
    disk.remember(0, data)
    disk.note()
    server.crash()


def make_bound():
    """A slot that is bound to a tang server, with its binding and that server's keys."""
    disk, server = create("bound", MIB)
    disk.write(server, (0, text()))
    server.stop()
    redoubt("key", "add", disk.path, "--recovery")
    os.mkdir("tang")
    subprocess.run(["/usr/libexec/tangd-keygen", "tang"], check=True)
    thumbprint = min(os.path.basename(path) for path in glob.glob("tang/*.jwk")
                     if "sign" in json.load(open(path))["key_ops"]).removesuffix(".jwk")
    with tang_server() as environment:
        redoubt("key", "bind", disk.path, "--tang", "http://127.0.0.1:1",
                f"--thumbprint={thumbprint}", env=environment)


def main(target):
    os.mkdir(target)  # a set that exists is never made again
    os.umask(0o077)
    os.mkdir("set")
    os.chdir("set")
    with open(PASSPHRASE_FILE, "wb") as file:
        file.write("cafe\u0301 fixtures\r\n".encode("utf-16"))
    with open("binary.key", "wb") as file:
        file.write(b"\0\xff" + noise(30) + b"\n")
    os.environ["REDOUBT_KEY_FILE"] = PASSPHRASE_FILE

    for make in (make_ciphers, make_office, make_killed, make_unfinished, make_vast, make_rotated,
                 make_leased, make_bound):
        make()
    del os.environ["REDOUBT_KEY_FILE"]
    files = sorted(os.listdir())
    volumes = {path: describe(path) for path in files if path.endswith(".rdbt")}
    with open(os.path.join(target, "contents.json"), "w") as file:
        json.dump({"made_by": redoubt("--version").stdout.strip(), "hashes": hashes,
                   "volumes": volumes}, file, indent=1)
        file.write("\n")
    subprocess.run(["tar", "--create", "--xz", "--sparse", "--hole-detection=raw", "--owner=0",
                    "--group=0", "--numeric-owner", "--file",
                    os.path.join(target, "files.tar.xz"), *files], check=True)
    tap.note(f"wrote {target}")


main(sys.argv[1])

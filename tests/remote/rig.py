# SPDX-License-Identifier: BSD-3-Clause
"""What the replication tests share."""

import hashlib
import json
import os
import random
import re
import struct
import subprocess

import tap
from formats import DATA_END, REPLY, REQUEST, data_messages, message, read_message
from servers import Server, make_volume, redoubt

BLOCK = 4096
MIB = 1 << 20
KEYLESS = {name: value for name, value in os.environ.items() if name != "REDOUBT_KEY_FILE"}
dice = random.Random(int(os.environ.get("SEED", "1")))


def keyless(*arguments, **options):
    return redoubt(*arguments, env=KEYLESS, **options)


def report(*arguments, **options):
    return json.loads(keyless(*arguments, "--json", **options).stdout)


def listing(volume):
    return {snapshot["name"]: snapshot for snapshot in report("snapshot", "list", volume)}


def names(volume):
    return list(listing(volume))


def fails(result, status, pattern, description):
    return tap.ok(result.returncode == status and re.search(pattern, result.stderr), description,
                  f"wanted {status} and /{pattern}/, got {result.returncode}: {result.stderr}")


def scrubs_clean(volume):
    return keyless("scrub", volume, check=False).returncode == 0


def repair(volume, replica, *options):
    """How many blocks came from the replica, and how many are still lost."""
    result = json.loads(redoubt("scrub", volume, "--repair-from", replica, "--json", *options,
                                check=False).stdout)
    return result["fetched"], result["lost"]


def send(volume, name, *options):
    return subprocess.run(["redoubt", "send", volume, name, *options], env=KEYLESS, check=True,
                          stdout=subprocess.PIPE).stdout


def receive(volume, stream, *options):
    result = subprocess.run(["redoubt", "receive", volume, *options], env=KEYLESS, input=stream,
                            capture_output=True)
    result.stderr = result.stderr.decode()
    return result


def digest_of(server, export):
    handle = server.connect(export)
    digest = hashlib.sha256()
    for offset in range(0, handle.get_size(), 4 * MIB):
        digest.update(handle.pread(min(4 * MIB, handle.get_size() - offset), offset))
    handle.shutdown()
    return digest.hexdigest()


def digests(volume, snapshots, *serve_options):
    """Starts a server to read them; "" is the volume itself."""
    server = Server(volume, *serve_options, name="reader")
    stem = volume.removesuffix(".rdbt")
    found = {name: digest_of(server, f"{stem}@{name}" if name else "") for name in snapshots}
    server.stop()
    return found


class Primary:
    """A served volume, and beside it a model of what it and its snapshots must hold."""

    def __init__(self, path, size=None, *options, image=None):
        self.path = make_volume(path, size, *options) if size else path
        self.image = bytearray(image or size)
        self.images = {}
        self.server = Server(path, name=path)
        self.handle = self.server.connect()

    def write(self, offset, data):
        self.handle.pwrite(data, offset)
        self.image[offset:offset + len(data)] = data

    def scramble(self, offset, length):
        self.write(offset, dice.randbytes(length))

    def trim(self, offset, length):
        self.handle.trim(length, offset)
        self.image[offset:offset + length] = bytes(length)

    def snapshot(self, name, *options):
        redoubt("snapshot", "create", self.path, name, *options)
        self.images[name] = bytes(self.image)

    def detached(self, *command):
        self.handle.shutdown()
        tap.wait_for(lambda: not report("status", self.path)["clients"])
        redoubt(*command)
        self.handle = self.server.connect()

    def digests(self, snapshots=None):
        return {name: hashlib.sha256(self.images[name]).hexdigest()
                for name in (self.images if snapshots is None else snapshots)}

    def stop(self):
        self.handle.shutdown()
        self.server.stop()


def overwrite(path, old, new):
    """Replaces the one place in a file that holds `old`."""
    with open(path, "r+b") as file:
        file.seek(file.read().index(old))
        file.write(new)


def lose(path, snapshot, offset, level):
    """Ruins every copy of a map node above that offset, or with the level None its block."""
    with open(path, "r+b") as file:
        def read(page, at=0, length=BLOCK):
            return os.pread(file.fileno(), length, page * BLOCK + at)

        def pages(ref):
            return [page for page in struct.unpack_from("<QQ", ref, 64) if page]

        def descend(ref, top, bottom, leaf):
            for above in range(top, bottom, -1):
                ref = read(pages(ref)[0], (leaf >> 5 * (above - 1) & 31) * 128, 128)
            return ref

        records = (read(pages(descend(read(0, 256, 128), 3, 0, slot // 8))[0], slot % 8 * 512, 512)
                   for slot in range(64))
        record = next(one for one in records if one[16:144].rstrip(b"\0") == snapshot.encode())
        places = [page * BLOCK
                  for page in pages(descend(record[256:384], 6, level or 0, offset // BLOCK // 64))]
        if level is None:
            pointer = read(places[0] // BLOCK, offset // BLOCK % 64 * 64, 64)
            places = [struct.unpack_from("<Q", pointer, 48)[0] * 512]
        for place in places:
            os.pwrite(file.fileno(), b"\xee" * 512, place)


class Caller:
    """Speaks to `redoubt remote ...` without Redoubt's own client, and so without its manners."""

    def __init__(self, *arguments):
        self.process = subprocess.Popen(["redoubt", "remote", *arguments], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE)
        self.tag = 0

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def call(self, operation, stream=None, **arguments):
        self.tag += 1
        request = json.dumps({"operation": operation, "arguments": arguments}).encode()
        self.write(message(REQUEST, self.tag, request))
        if stream is not None:
            self.write(data_messages(self.tag, stream) + message(DATA_END, self.tag))
        return self.reply()

    def reply(self):
        while True:
            kind, _, payload = read_message(self.process.stdout)
            if kind == REPLY:
                return json.loads(payload)

    def close(self):
        self.process.stdin.close()
        return self.process.wait()

# SPDX-License-Identifier: BSD-3-Clause
"""What the maker and the reader of fixtures share. An image maps block numbers to contents."""

import contextlib
import hashlib
import json
import os
import struct
import subprocess

import nbd

import tap
from servers import redoubt

BLOCK = 4096
PASSPHRASE_FILE = "passphrase.key"

# What a snapshot's or clone's listing must go on saying.
LISTED = ("name", "id", "parent", "time_ms", "size", "ciphers", "held", "origin", "verdict",
          "validation")
# A shorter lock could run out on the machine that made the fixtures.
LASTING_LOCK_MS = 10 * 365 * 86400 * 1000
LEASE_BEGIN, LEASE_RESUME, LEASE_FLUSH, LEASE_LOSS = 1, 2, 3, 5
LEASE_HELD, LEASE_OLDER_COPY = 1, 3
WRITER = 77


def ask(*arguments, **options):
    return json.loads(redoubt(*arguments, "--json", **options).stdout)


def image_hash(size, image):
    """SHA-256 of the size, and of the number and contents of each block that is not all zeros."""
    digest = hashlib.sha256(struct.pack("<Q", size))
    for number, block in sorted(image.items()):
        if any(block):
            digest.update(struct.pack("<Q", number) + block)
    return digest.hexdigest()


def data_extents(client):
    extents = []
    size = client.get_size()
    at = 0

    def take(_context, _offset, entries, _error):
        nonlocal at
        for length, flags in zip(entries[::2], entries[1::2]):
            if not flags & nbd.STATE_ZERO:
                extents.append((at, min(at + length, size)))
            at += length

    while at < size:
        client.block_status(min(size - at, 1 << 31), at, take)
    return extents


def export_hash(server, export):
    client = server.connect(export)
    image = {at // BLOCK: bytes(client.pread(min(BLOCK, end - at), at))
             for start, end in data_extents(client) for at in range(start, end, BLOCK)}
    digest = image_hash(client.get_size(), image)
    client.shutdown()
    return digest


@contextlib.contextmanager
def tang_server():
    """Serves the keys in ./tang. A binding keeps its URL, so curl is led to a socket instead."""
    here = os.getcwd()
    with open(".curlrc", "w") as file:
        file.write("unix-socket = tang.sock\n")
    server = subprocess.Popen(["socat", "UNIX-LISTEN:tang.sock,fork",
                               "EXEC:/usr/libexec/tangd tang"])
    try:
        tap.wait_for(lambda: os.path.exists("tang.sock"))
        yield os.environ | {"CURL_HOME": here, "REDOUBT_BINDING_DIR": f"{here}/bindings"}
    finally:
        server.terminate()
        server.wait()
        os.remove(".curlrc")


def describe(path):
    """What can be seen of a stopped volume without its key, and without changing it."""
    status = ask("status", path)
    versions = ask("snapshot", "list", path) + ask("clone", "list", path)
    alarm = ask("alarm", "show", path, check=False)
    return {
        "status": {key: status[key] for key in (
            "id", "created", "replica", "size", "capacity", "cipher", "compression", "resealing",
            "deleting", "unclean", "used_bytes", "scrubbed_ms")},
        "versions": [{key: each[key] for key in LISTED if key in each} for each in versions],
        "locks": [each["name"] for each in versions
                  if each.get("lock_remaining_ms", 0) > LASTING_LOCK_MS],
        "slots": [[slot["slot"], slot["kind"]] for slot in ask("key", "list", path)],
        "alarm": {key: alarm.get(key) for key in ("active", "count", "source", "reason")},
        "log": [[entry["event"], entry["hash"]] for entry in ask("log", path)],
        "write_loss": status["write_loss"] and status["write_loss"]["cause"],
        "replicas": [[each["snapshot"], each["lock_ms"]] for each in status.get("replicas", ())],
    }

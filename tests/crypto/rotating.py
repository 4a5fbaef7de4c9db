# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of key rotation share."""

import os
import re

import tap
from servers import Server, redoubt

TINY_KDF = ("--kdf-memory", "64K", "--kdf-time", "0.001s")


def key_file(name, text=None):
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text or f"the passphrase called {name}")
    return name


def contents(path):
    with open(path, "rb") as file:
        return file.read()


def add(volume, new):
    redoubt("key", "add", volume, "--new-key-file", key_file(new), *TINY_KDF)
    return new


def add_recovery(volume, name="recovery"):
    return key_file(name, redoubt("key", "add", volume, "--recovery").stdout)


def change(volume, old, new, *options, **how):
    return redoubt("key", "change", volume, "--key-file", old, "--new-key-file", key_file(new),
                   *TINY_KDF, *options, **how)


def refused(arguments, pattern, description, status=1):
    result = redoubt(*arguments, check=False)
    return tap.ok(result.returncode == status and re.search(pattern, result.stderr), description,
                  f"wanted {status} and /{pattern}/, got {result.returncode}: {result.stderr}")


def write(path, data, offset, *options, snapshot=None):
    """To a stopped volume."""
    server = Server(path, *options, name="writer")
    client = server.connect()
    client.pwrite(data, offset)
    client.shutdown()
    if snapshot:
        redoubt("snapshot", "create", path, snapshot)
    server.stop()


def read(path, key, length, *snapshots):
    """The start of each snapshot of a stopped volume, or with "" of the volume itself."""
    server = Server(path, "--key-file", key, name="reader")
    found = []
    for name in snapshots:
        client = server.connect(name and f"{path.removesuffix('.rdbt')}@{name}")
        found.append(bytes(client.pread(length, 0)))
        client.shutdown()
    server.stop()
    return found

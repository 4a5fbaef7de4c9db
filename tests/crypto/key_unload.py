# SPDX-License-Identifier: BSD-3-Clause
"""`redoubt key unload` stops all I/O and leaves no secret in the server; `key load` resumes it."""

import json
import os
import random
import re
import subprocess

import nbd

import tap
from reader.volume import MAC_LABELS, Volume
from servers import CHEAP_KDF, KEY_FILE, Server, gain_right_to_inspect, make_volume, redoubt

BLOCK = 4096
CIPHERS = ("aes-256-ocb", "aes-256-gcm", "chacha20-poly1305", "aes-256-xts")
DATA = os.urandom(16 * BLOCK)
NEW_PASSPHRASE = b"typed while the server was running"
FRAGMENT = 16
PAGE = os.sysconf("SC_PAGESIZE")
SANITIZER_SHADOW_BYTES = 1 << 32  # nothing else is mapped this large

with open(KEY_FILE, "rb") as file:
    PASSPHRASE = file.read().strip()


def family(pid):
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
    return [pid] + [member for child in children for member in family(int(child))]


def used_runs(pagemap, start, end):
    """The stretches of a mapping that are in RAM or swap, since most of a stack never was."""
    entries = os.pread(pagemap.fileno(), (end - start) // PAGE * 8, start // PAGE * 8)
    for run in re.finditer(rb"[\x40-\xff]+", entries[7::8]):
        yield start + run.start() * PAGE, len(run[0]) * PAGE


def writable_memory(pid):
    with open(f"/proc/{pid}/maps") as maps:
        mappings = re.findall(r"^(\w+)-(\w+) rw.p", maps.read(), re.MULTILINE)
    with open(f"/proc/{pid}/mem", "rb") as memory, open(f"/proc/{pid}/pagemap", "rb") as pagemap:
        for start, end in ((int(start, 16), int(end, 16)) for start, end in mappings):
            if end - start >= SANITIZER_SHADOW_BYTES:
                continue
            for address, length in used_runs(pagemap, start, end):
                try:
                    yield os.pread(memory.fileno(), length, address)
                except OSError:
                    pass  # It was unmapped meanwhile.


def found_in(server, secrets):
    """The names of the secrets of which either end is in any process of the server."""
    memory = b"".join(run for pid in family(server.process.pid) for run in writable_memory(pid))
    return {name for name, secret in secrets
            if secret[:FRAGMENT] in memory or secret[-FRAGMENT:] in memory}


def secrets_of(path):
    volume = Volume(path, PASSPHRASE)
    keys = volume.keys
    secrets = {("passphrase", PASSPHRASE), ("new passphrase", NEW_PASSPHRASE),
               ("wrapping key", keys.wrapping_key), ("master key", keys.master),
               ("master key in hex", keys.master.hex().encode()), ("mac root", keys.mac_root)}
    secrets.update(("master key", key) for key in keys.masters.values())
    for seal, _ in volume.pointers(volume.head).values():
        secrets.add(("subkey", keys.subkey(seal)))
    secrets.update(("block key", key) for key in keys.block_keys(seal))
    secrets.update(("mac key", keys.mac_key(label)) for label in MAC_LABELS)
    return secrets


def fails(request, *arguments):
    try:
        request(*arguments)
    except nbd.Error:
        return True
    return False


def test_nothing_is_left(cipher):
    path = make_volume(f"{cipher}.rdbt", "4M", "--cipher", cipher)
    server = Server(path, name=cipher)
    client = server.connect()
    client.pwrite(DATA, 0, nbd.CMD_FLAG_FUA)
    client.pread(len(DATA), 0)
    redoubt("key", "add", path, "--new-key-file", "-", *CHEAP_KDF, input=NEW_PASSPHRASE.decode())
    redoubt("snapshot", "create", path, "written")
    if cipher == CIPHERS[0]:
        redoubt("key", "rotate", path)
        client.pwrite(DATA[:BLOCK], 0, nbd.CMD_FLAG_FUA)
        client.pread(len(DATA), 0)
    secrets = secrets_of(path)

    loaded = found_in(server, secrets)
    tap.ok({"master key", "subkey"} <= loaded and not any("passphrase" in name for name in loaded),
           f"{cipher}: a running server holds the keys, but no passphrase", loaded)
    redoubt("key", "unload", path)
    tap.equal(found_in(server, secrets), set(), f"{cipher}: after unload it holds no secret")
    return path, server, client, secrets


def test_loading_again(path, server, client, secrets):
    redoubt("key", "load", path)
    tap.equal(client.pread(len(DATA), 0), DATA, "after load the same client reads on")
    redoubt("key", "unload", path)
    tap.equal(found_in(server, secrets), set(), "a key that came by load is wiped as well")


def key_loaded(path):
    return json.loads(redoubt("status", path, "--json", check=False).stdout)["key_loaded"]


def test_unloaded_server():
    path = make_volume("office.rdbt", "4M")
    for command in ("load", "unload"):
        result = redoubt("key", command, path, check=False)
        tap.ok(result.returncode == 1 and "serve" in result.stderr, f"{command} needs a server",
               result.stderr)

    server = Server(path)
    client = server.connect()
    client.pwrite(DATA, 0)
    redoubt("key", "unload", path)
    tap.ok(fails(client.pread, BLOCK, 0) and fails(client.pwrite, DATA, 0)
           and fails(client.trim, BLOCK, 0), "reads, writes and trims fail while unloaded")
    tap.ok("already" in redoubt("key", "unload", path).stdout, "unloading twice is harmless")
    wrong = redoubt("key", "load", path, "--key-file", "-", input="wrong", check=False)
    tap.ok(wrong.returncode == 1 and not key_loaded(path), "a wrong key is not loaded")
    server.crash()

    server = Server(path, "--no-key")
    tap.ok(not key_loaded(path), "a server starts without the key")
    redoubt("key", "load", path, "--key-command", 'cat "$REDOUBT_KEY_FILE"')
    tap.equal(server.connect().pread(len(DATA), 0), DATA, "unload had flushed what was written")


def test_unloading_under_writes():
    path = make_volume("busy.rdbt", "4M")
    server = Server(path, name="busy")
    client = server.connect()
    image = bytearray(DATA.ljust(4 << 20, b"\0"))
    client.pwrite(DATA, 0)
    cycles = subprocess.Popen(
        ["sh", "-ec", 'for _ in 1 2 3; do redoubt key unload "$0"; redoubt key load "$0"; done',
         path], stdout=subprocess.DEVNULL)
    while cycles.poll() is None:
        offset, data = random.randrange(1024) * BLOCK, os.urandom(BLOCK)
        if not fails(client.pwrite, data, offset):
            image[offset:offset + BLOCK] = data
    tap.ok(cycles.wait() == 0 and client.pread(len(image), 0) == image,
           "no acknowledged write is lost to an unload, and no refused one lands")


def test_replica():
    source = make_volume("source.rdbt", "1M")
    for snapshot, since in (("old", ""), ("new", "--from old")):
        redoubt("snapshot", "create", source, snapshot)
        if snapshot == "new":
            redoubt("key", "change", source, "--new-key-command", "echo changed", *CHEAP_KDF)
        subprocess.run(f"redoubt send {source} {snapshot} {since} | redoubt receive replica.rdbt",
                       shell=True, check=True, capture_output=True)
    server = Server("replica.rdbt", "--no-key", name="replica")
    redoubt("key", "load", "replica.rdbt")
    tap.equal(server.connect("replica@new").pread(BLOCK, 0), bytes(BLOCK),
              "a replica loads a key that only an older snapshot came with")
    redoubt("key", "unload", "replica.rdbt")
    tap.equal(found_in(server, {("passphrase", PASSPHRASE)}), set(), "and keeps no passphrase")


gain_right_to_inspect()
test_unloaded_server()
test_unloading_under_writes()
test_replica()
unloaded = [test_nothing_is_left(cipher) for cipher in CIPHERS]
test_loading_again(*unloaded[0])
tap.done()

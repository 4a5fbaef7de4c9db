# SPDX-License-Identifier: BSD-3-Clause
"""`redoubt key unload` stops all I/O and leaves no secret in the server; `key load` resumes it."""

import json
import os
import re
import subprocess

import nbd

import tap
from reader.volume import MAC_LABELS, Volume
from servers import CHEAP_KDF, KEY_FILE, Server, make_volume, redoubt

BLOCK = 4096
CIPHERS = ("aes-256-ocb", "aes-256-gcm", "chacha20-poly1305", "aes-256-xts")
DATA = os.urandom(16 * BLOCK)
NEW_PASSPHRASE = b"typed while the server was running"
FRAGMENT = 16
PAGE = os.sysconf("SC_PAGESIZE")
SANITIZER_SHADOW_BYTES = 1 << 32  # nothing else is mapped this large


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
    with open(KEY_FILE, "rb") as file:
        passphrase = file.read().strip()
    volume = Volume(path, passphrase)
    keys = volume.keys
    secrets = {("passphrase", passphrase), ("new passphrase", NEW_PASSPHRASE),
               ("wrapping key", keys.wrapping_key), ("master key", keys.master),
               ("master key in hex", keys.master.hex().encode()), ("mac root", keys.mac_root)}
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
    secrets = secrets_of(path)

    loaded = found_in(server, secrets)
    tap.ok({"master key", "subkey"} <= loaded and not any("passphrase" in name for name in loaded),
           f"{cipher}: a running server holds the keys, but no passphrase", loaded)
    redoubt("key", "unload", path)
    tap.equal(found_in(server, secrets), set(), f"{cipher}: after unload it holds no secret")

    redoubt("key", "load", path)
    tap.equal(client.pread(len(DATA), 0), DATA, f"{cipher}: after load the same client reads on")
    redoubt("key", "unload", path)
    tap.equal(found_in(server, secrets), set(), f"{cipher}: nor is a loaded key left behind")
    client.shutdown()
    server.stop()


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


test_unloaded_server()
for name in CIPHERS:
    test_nothing_is_left(name)
tap.done()

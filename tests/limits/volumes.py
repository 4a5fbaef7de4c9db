#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""One server with 100 volumes of 16 TiB, of which some are damaged and one has another key."""

import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import nbd

import harness
import tap
from harness import MIB, TIB
from servers import Server, gain_right_to_inspect, make_volume, redoubt

SANITIZED = bool(os.environ["SANITIZER"])
KDF_MEMORY = 128 * MIB
CACHE = 16 * MIB
GOOD = [f"v{number}" for number in range(97)]
COSTLY = GOOD[:4]


def create(name):
    """The host sets aside each volume's journal and recovery reserve, which capacity keeps low."""
    return make_volume(f"all/{name}.rdbt", "16T", "--capacity", "80M")


def overwrite(path, offset, length):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * length)


def make_volumes():
    os.mkdir("all")
    for name in COSTLY:
        redoubt("create", f"all/{name}.rdbt", "--size", "16T", "--capacity", "80M",
                "--kdf-memory", str(KDF_MEMORY), "--kdf-time", "0.01s")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, GOOD[len(COSTLY):] + ["headless", "short"]))
    make_volume("all/locked.rdbt", "16T", "--capacity", "80M", "--key-command", "echo other")
    with open("all/headless.rdbt", "rb") as file:
        far_page = int.from_bytes(file.read(240)[232:], "little")
    for superblock in (0, 4 * MIB, far_page * 4096):
        overwrite("all/headless.rdbt", superblock + 64, 512)
    os.truncate("all/short.rdbt", 5 * MIB)


def contents(name):
    """Blocks all over the volume, each of which needs several map nodes to itself."""
    dice = random.Random(name)
    return {dice.randrange(16 * TIB // 4096) * 4096: dice.randbytes(4096) for _ in range(100)}


def fill(server, name):
    disk = server.connect(name)
    for offset, data in contents(name).items():
        disk.pwrite(data, offset)
    disk.flush()
    disk.shutdown()


def is_intact(server, name):
    try:
        disk = server.connect(name)
        intact = all(disk.pread(4096, offset) == data for offset, data in contents(name).items())
    except nbd.Error:
        return False
    disk.shutdown()
    return intact


def takes_large_request(server, name):
    dice = random.Random(name)
    offset, data = dice.randrange(MIB), dice.randbytes(600000)
    disk = server.connect(name)
    disk.pwrite(data, offset)
    found = disk.pread(2 * MIB, 0)
    disk.shutdown()
    return found == (bytes(offset) + data).ljust(2 * MIB, b"\0")


def pid_of(name):
    return json.loads(redoubt("status", f"all/{name}.rdbt", "--json").stdout)["pid"]


def test_start(server):
    log = server.log()
    tap.ok(all(f"cannot serve {os.getcwd()}/all/{name}.rdbt" in log
               for name in ("headless", "short")) and "locked: wrong key" in log,
           "the server starts, and names the damaged volumes and the one without its key", log)
    pid = pid_of("v0")
    peak = harness.peak_memory(pid)
    tap.ok(SANITIZED or KDF_MEMORY < peak < 2 * KDF_MEMORY,
           "four costly keys took the memory of one", peak)
    tap.ok(len(os.listdir(f"/proc/{pid}/task")) < 2 * 100 + 10
           and len(os.listdir(f"/proc/{pid}/fd")) < 5 * 100 + 20,
           "a volume costs two threads and at most five descriptors")
    with open(f"/proc/{pid}/clear_refs", "w") as peak_reset:
        peak_reset.write("5")
    return pid


def test_writes(server, pid):
    before = harness.peak_memory(pid)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: fill(server, name), GOOD))
    grown = harness.peak_memory(pid) - before
    tap.note(f"{before // MIB} MiB when idle, and {grown // MIB} MiB more under writes")
    tap.ok(SANITIZED or grown < 3 * CACHE, "200 MiB of maps pass through one cache of 16 MiB")
    with ThreadPoolExecutor(24) as pool:
        tap.ok(all(pool.map(lambda name: takes_large_request(server, name), GOOD[:24])),
               "large requests are whole, though so busy a server takes them in small pieces")
    redoubt("key", "load", "all/locked.rdbt", "--key-command", "echo other")
    fill(server, "locked")
    tap.ok(is_intact(server, "locked"), "the volume without a key joins once that is loaded")


def test_damage_while_serving(server):
    with open(f"/proc/{pid_of('v0')}/cmdline") as words:
        tap.ok("--threads=1" in words.read().split("\0"),
               "with so many volumes, a connection gets one thread and its buffer")
    overwrite("all/v9.rdbt", 6 * MIB, os.path.getsize("all/v9.rdbt") - 6 * MIB)
    redoubt("key", "unload", "all/v8.rdbt")
    with ThreadPoolExecutor(8) as pool:
        intact = list(pool.map(lambda name: is_intact(server, name), GOOD))
    tap.equal([name for name, good in zip(GOOD, intact) if not good], ["v8", "v9"],
              "all survive a kill; one that is then wrecked, or loses its key, harms no other")


gain_right_to_inspect()
make_volumes()
SERVER = Server("all", "--cache-size", str(CACHE), "--threads", "2")
test_writes(SERVER, test_start(SERVER))
SERVER.crash()
test_damage_while_serving(Server("all", "--cache-size", str(CACHE)))
tap.done()

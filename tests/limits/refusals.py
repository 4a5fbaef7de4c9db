#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Each limit of docs/reference/limits.md works at its edge, and is refused cheaply past it."""

import contextlib
import json
import os
import re
import resource
import socket
import struct
import subprocess

import nbd

import harness
import tap
from harness import MIB, TIB
from servers import CHEAP_KDF, Server, gain_right_to_inspect, make_volume, redoubt

# A sanitizer maps terabytes for itself, and multiplies what is in use.
SANITIZED = bool(os.environ["SANITIZER"])
MEMORY_CAP = 320 * MIB
CPU_SECONDS_CAP = 60 if SANITIZED else 10


def set_caps():
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP,) * 2)
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP,) * 2)


def capped(*arguments):
    return redoubt(*arguments, check=False, preexec_fn=set_caps, timeout=120)


def allowed(what, *arguments):
    result = capped(*arguments)
    tap.ok(result.returncode == 0, f"{what} is allowed", result)


def refused(what, words, *arguments):
    result = capped(*arguments)
    tap.ok(result.returncode in (1, 2) and re.search(words, result.stderr),
           f"{what} is refused", f"{result.returncode} {result.stderr:.600}")


def status(volume):
    return json.loads(redoubt("status", volume, "--json").stdout)


def test_sizes():
    create = ("create", "large.rdbt", *CHEAP_KDF)
    refused("a size past 256 TiB", "256 TiB", *create, "--size", str(256 * TIB + 1))
    refused("a size past 64 bits", "too large", *create, "--size", "9" * 100000)
    refused("a capacity past 1 PiB", "1 PiB", *create, "--size", "1G", "--capacity", "1025T")
    allowed("256 TiB with a capacity of 1 PiB", *create, "--size", "256T", "--capacity", "1P")
    refused("growing past that size", "256 TiB", "resize", "large.rdbt", "--size", "257T")
    refused("or that capacity", "1 PiB", "resize", "large.rdbt", "--capacity", "1025T")
    server = Server("large.rdbt")
    disk = server.connect()
    disk.pwrite(b"end", 256 * TIB - 3)
    tap.equal(disk.pread(3, 256 * TIB - 3), b"end", "its last bytes can be used")
    disk.shutdown()
    server.stop()
    allowed("scrubbing it", "scrub", "large.rdbt")


def test_snapshots():
    volume = make_volume("history.rdbt", "1G")
    subprocess.run([os.environ["REDOUBT_BUILD"] + "/tests/limits/fill_catalog", volume, "249999"],
                   check=True)
    allowed("snapshot 250,000", "snapshot", "create", volume, "last")
    refused("one more", "at most 250000 snapshots; delete", "snapshot", "create", volume, "more")
    allowed("deleting one", "snapshot", "delete", volume, "s9")
    allowed("taking its place", "snapshot", "create", volume, "more")
    allowed("rolling back at the limit", "rollback", volume, "last")
    os.remove(volume)


def test_names_locks_and_clones():
    volume = make_volume("v.rdbt", "128M")
    create = ("snapshot", "create", volume)
    allowed("a name of 127 bytes", *create, "é" * 63 + "x")
    refused("one of 128", "127 bytes", *create, "é" * 64)
    refused("one of 100,000", "127 bytes", *create, "x" * 100000)
    allowed("a lock of 100 years", *create, "base", "--lock", "100y")
    refused("one of 101", "100 years", *create, "other", "--lock", "101y")
    server = Server(volume)
    refused("such a name for a clone", "127 bytes", "clone", "create", volume, "base", "x" * 128)
    for number in range(64):
        redoubt("clone", "create", volume, "base", f"c{number}")
    refused("clone 65", "at most 64 clones; delete", "clone", "create", volume, "base", "more")
    for number in range(7):
        redoubt("key", "add", volume, "--new-key-command", f"echo {number}", *CHEAP_KDF)
    refused("key slot 9", "(8|eight) .*slots", "key", "add", volume, "--new-key-command", "echo 9",
            *CHEAP_KDF)
    refused("an endless key", "longer than 8 MiB", "key", "add", volume, "--key-file", "/dev/zero")
    refused("a control request past 64 KiB", "64 KiB", *create, "x" * 100000)
    tap.equal([status(volume)[count] for count in ("snapshots", "clones")], [2, 64],
              "and none of these left anything behind")
    server.stop()


def dial(address):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    connection.settimeout(120)
    return connection


def connects(server, export=""):
    try:
        server.connect(export).shutdown()
    except nbd.Error:
        return False
    return True


def test_nbd(server):
    disk = server.connect()
    tap.equal(len(disk.pread(64 * MIB, 0)), 64 * MIB, "a request of 64 MiB is served")
    disk.shutdown()
    tap.ok(not connects(server, "v@" + "x" * 4000) and "too long" in server.log(),
           "an export name of 4000 bytes is refused")

    tap.wait_for(lambda: not status("v.rdbt")["clients"])
    clients = [server.connect() for _ in range(512)]
    tap.ok(not connects(server) and "512 connections already" in server.log(),
           "connection 513 is refused, and the log says why")
    silent = []
    while len(silent) < 5000 and (not silent or silent[-1].recv(1)):
        silent.append(dial(server.socket))
    tap.ok(len(silent) <= 4096 - 512 + 1 and "are open already" in server.log(),
           "so are a local client's that never finish greeting, past 4096 in all", len(silent))
    tap.equal(clients[0].pread(1, 0), b"\0", "those within the limit are served meanwhile")
    for connection in silent:
        connection.close()
    clients.pop().shutdown()
    tap.ok(tap.eventually(lambda: connects(server)), "a place that is given up can be taken")
    for client in clients:
        client.shutdown()


def control_address(pid):
    inodes = set()
    for fd in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            inodes.add(os.readlink(f"/proc/{pid}/fd/{fd}"))
    with open("/proc/net/unix") as table:
        return next(("\0" + row[7][1:] for row in map(str.split, table)
                     if "@redoubt-control" in row[-1] and f"socket:[{row[6]}]" in inodes), None)


def admitted(address):
    """A connection that has been given a place, or None."""
    connection, request = dial(address), b'{"operation":"alarm.status"}'
    with contextlib.suppress(ConnectionError), connection.makefile("rb") as replies:
        connection.sendall(struct.pack("<I", len(request)) + request)
        if b'"result"' in replies.read(int.from_bytes(replies.read(4), "little")):
            return connection
    return connection.close()


def test_control(address):
    with dial(address) as connection:
        connection.sendall(struct.pack("<I", 0xffffffff))
        tap.ok(b"64 KiB" in connection.makefile("rb").read(),
               "a control message that announces 4 GiB is refused unread")
    held = [tap.wait_for(lambda: admitted(address)) for _ in range(64)]
    refused("control connection 65", "64 control connections", "status", "v.rdbt")
    for connection in held:
        connection.close()


def test_connections():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    refused("65 threads a connection", "1 to 64", "serve", "v.rdbt", "--threads", "65")
    server = Server("v.rdbt", "--threads", "1")
    address = tap.wait_for(lambda: control_address(status("v.rdbt")["pid"]))
    test_nbd(server)
    test_control(address)
    peak = harness.peak_memory(server.process.pid)
    tap.ok(SANITIZED or peak < MEMORY_CAP, "the server stayed under the cap through all that", peak)
    server.stop()


def test_volumes():
    os.mkdir("many")
    for number in range(257):
        open(f"many/{number}.rdbt", "w").close()
    refused("a directory of 257 volumes", "takes 256; split", "serve", "many", "--unix", "s.sock")


gain_right_to_inspect()
test_sizes()
test_snapshots()
test_names_locks_and_clones()
test_connections()
test_volumes()
tap.done()

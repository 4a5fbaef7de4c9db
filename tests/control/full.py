#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""A full volume, and a full filesystem under one: ENOSPC, nothing lost, and a way out."""

import atexit
import os
import subprocess

import nbd

import tap
from clients import MIB, error_of, read, report, write
from servers import Server, make_volume, redoubt

GOOD, JUNK = os.urandom(4 * MIB), os.urandom(MIB)


def fill(server):
    """Writes behind GOOD until that is refused; returns the error and where it struck."""
    client = server.connect()
    for offset in range(len(GOOD), client.get_size(), MIB):
        if error := error_of(client.pwrite, JUNK, offset, nbd.CMD_FLAG_FUA):
            break
    client.shutdown()
    return error, offset


def test_full(what, path, make_room):
    server = Server(path)
    write(server, GOOD)
    redoubt("snapshot", "create", path, "good", "--lock", "1d")
    error, end = fill(server)
    tap.equal(error, "ENOSPC", f"a full {what} gives ENOSPC")
    status = report("status", path)
    tap.ok(status["full"] and status["health"] == "warning" and "is full" in server.log(),
           "status and the log say so", status)
    server.crash()

    server = Server(path)
    tap.ok(read(server, length=len(GOOD)) == GOOD and all(
        read(server, offset=offset) == JUNK for offset in range(len(GOOD), end, 4 * MIB))
        and read(server, offset=end - MIB) == JUNK, "after a kill, what was acknowledged is there")
    fill(server)
    tap.equal(server.stop(), 0, "the server stops cleanly while full")
    undo = report("rollback", path, "good")["undo"]
    server = Server(path)
    tap.ok(read(server, length=len(GOOD) + MIB) == GOOD + bytes(MIB), "rollback works while full")
    fill(server)
    redoubt("snapshot", "delete", path, undo, "--wait")
    tap.equal(error_of(write, server, GOOD), None, "so does deletion, after which writes go on")

    error, end = fill(server)
    make_room()
    tap.equal((error, error_of(write, server, JUNK * 2, "", end)), ("ENOSPC", None),
              "more room is used at once")
    tap.equal(redoubt("scrub", path, check=False).returncode, 0, "a scrub finds nothing amiss")
    server.stop()


make_volume("v.rdbt", "1G", "--capacity", "96M")
test_full("volume", "v.rdbt", lambda: redoubt("resize", "v.rdbt", "--capacity", "160M"))

os.mkdir("host")
if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256M", "host", "host"]).returncode:
    tap.skip("a full host filesystem", "mounting needs root")
    tap.done()
atexit.register(subprocess.run, ["umount", "--lazy", os.path.abspath("host")])
make_volume("host/v.rdbt", "256M")


def resize_host(size):
    subprocess.run(["mount", "-o", f"remount,size={size}", "host"], check=True)


used = os.stat("host/v.rdbt").st_blocks * 512
resize_host(used + MIB)
result = redoubt("create", "host/w.rdbt", "--size", "1G", "--kdf-memory", "8M", "--kdf-time",
                 "0.01s", check=False)
tap.ok(result.returncode == 1 and os.listdir("host") == ["v.rdbt"],
       "create on a full filesystem leaves no file", result)
tap.ok("filesystem that holds it" in str(report("status", "host/v.rdbt")["warnings"]),
       "status warns before the filesystem is full")
resize_host(used + 48 * MIB)
test_full("host filesystem", "host/v.rdbt", lambda: resize_host(used + 128 * MIB))
tap.done()

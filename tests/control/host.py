#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Real filesystems under a volume, filled to the last block: warnings, a way out, space back."""

import contextlib
import os
import shutil
import subprocess

import nbd

import tap
from clients import MIB, error_of, read, report, write
from servers import Server, make_volume, redoubt

GOOD, JUNK = os.urandom(4 * MIB), os.urandom(4 * MIB)
VOLUME = "host/v.rdbt"
SIZE = ("384M", "--capacity", "1G")


def run(*command):
    subprocess.run(command, check=True, capture_output=True)


@contextlib.contextmanager
def host(kind):
    with open("host.img", "wb") as image:
        image.truncate(400 * MIB)
    run(f"mkfs.{kind}", "-q", "host.img")
    run("mount", "-o", "loop", "host.img", "host")
    try:
        yield
    finally:
        run("umount", "--lazy", "host")
        os.unlink("host.img")


def soon(condition):
    """Btrfs frees space at its next commit, which the test does not wait half a minute for."""
    return tap.eventually(lambda: run("sync", "--file-system", "host") or condition(), 60)


def host_free():
    return shutil.disk_usage("host").free


def fill_host():
    """Takes every block that is left, as another program's log would."""
    with open("host/filler", "ab", buffering=0) as filler:
        for step in (8 * MIB, MIB // 4, 4096):
            with contextlib.suppress(OSError):
                while True:
                    os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, step)
            os.fsync(filler.fileno())


def fill_volume(server):
    client = server.connect()
    for offset in range(0, client.get_size(), len(JUNK)):
        if error := error_of(client.pwrite, JUNK, offset, nbd.CMD_FLAG_FUA):
            break
    client.shutdown()
    return error


def start_with_snapshot():
    server = Server(VOLUME)
    write(server, GOOD)
    redoubt("snapshot", "create", VOLUME, "good")
    return server


def test_full_host(kind):
    make_volume(VOLUME, *SIZE)
    server = start_with_snapshot()
    status = report("status", VOLUME)
    tap.ok(100 * MIB < status["room_bytes"] < 400 * MIB < status["free_bytes"],
           f"{kind}: the room for writes is the host's", status)
    tap.equal(fill_volume(server), "ENOSPC", "writes end with it")
    fill_host()
    tap.equal(redoubt("status", "--check", VOLUME, check=False).returncode, 2, "which is critical")
    server.crash()

    server = Server(VOLUME)
    undo = report("rollback", VOLUME, "good")["undo"]
    tap.ok(read(server, length=len(GOOD)) == GOOD, "with no block left it restarts and rolls back")
    redoubt("snapshot", "delete", VOLUME, undo)
    tap.ok(soon(lambda: host_free() > 128 * MIB), "a deletion gives the host space back")

    fill_volume(server)
    os.unlink("host/filler")
    server.stop()
    undo = report("rollback", VOLUME, "good")["undo"]
    fill_host()
    redoubt("snapshot", "delete", VOLUME, undo)
    tap.ok(soon(lambda: host_free() > 128 * MIB), "also when the volume is stopped")
    tap.equal(redoubt("scrub", VOLUME, check=False).returncode, 0, "a scrub finds nothing amiss")


def test_early_warning():
    make_volume(VOLUME, *SIZE)
    server = Server(VOLUME, "--policy", "default")
    with open("host/filler", "wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, host_free() - 100 * MIB)
    check = redoubt("status", "--check", VOLUME, check=False)
    tap.ok(check.returncode == 1 and "filesystem that holds it" in check.stdout,
           "a host that runs short is a warning while writes still succeed", check)
    tap.ok(tap.eventually(lambda: "Free space on the host's filesystem" in server.log()),
           "and the snapshotter tells of it")
    server.stop()


def test_shared_blocks(kind):
    """After a reflink, or a snapshot of the host, even an overwrite needs room."""
    make_volume(VOLUME, *SIZE)
    server = start_with_snapshot()
    if kind == "xfs":
        run("cp", "--reflink=always", VOLUME, "host/copy")
    else:
        run("btrfs", "subvolume", "snapshot", "host", "host/copy")
    fill_host()
    result = redoubt("snapshot", "create", VOLUME, "late", check=False)
    status = report("status", VOLUME)
    tap.ok("not saved yet" in result.stderr and status["full"] and status["writable"],
           f"{kind}: a full host that shares the file's blocks holds a change up", (result, status))
    os.unlink("host/filler")
    tap.ok(soon(lambda: not report("status", VOLUME)["full"])
           and error_of(write, server, JUNK) is None
           and read(server, "v@late", len(GOOD)) == GOOD, "with room, all goes on by itself")
    tap.equal(server.stop(), 0, "and the server stops cleanly")


def test_copied_onto_btrfs():
    """Such a file is copied on write, as is one that an earlier release made."""
    make_volume("elsewhere.rdbt", *SIZE)
    shutil.copyfile("elsewhere.rdbt", VOLUME)
    server = start_with_snapshot()
    tap.ok("copies on write" in str(report("status", VOLUME)["warnings"]),
           "status names a file that btrfs copies on write")
    tap.ok(fill_volume(server) == "ENOSPC" and host_free() > 64 * MIB,
           "its clients leave the host some room")
    server.crash()
    server = Server(VOLUME)
    redoubt("snapshot", "delete", VOLUME, report("rollback", VOLUME, "good")["undo"], "--wait")
    tap.ok(soon(lambda: error_of(write, server, JUNK) is None),
           "in which it restarts, rolls back and deletes")
    server.stop()


if os.geteuid() != 0 or subprocess.run(["losetup", "--find"], capture_output=True).returncode:
    tap.skip("real host filesystems", "mounting needs root and a loop device")
    tap.done()
os.mkdir("host")
with open("/proc/filesystems") as known:
    KERNEL_HAS = known.read().split()
for kind, test, *arguments in (
        ("ext4", test_early_warning),
        ("ext4", test_full_host, "ext4"), ("xfs", test_full_host, "xfs"),
        ("btrfs", test_full_host, "btrfs"), ("xfs", test_shared_blocks, "xfs"),
        ("btrfs", test_shared_blocks, "btrfs"), ("btrfs", test_copied_onto_btrfs)):
    if kind not in KERNEL_HAS:
        tap.skip(test.__name__, f"the kernel has no {kind}")
        continue
    with host(kind):
        test(*arguments)
tap.done()

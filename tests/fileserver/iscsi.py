#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""An 8 GiB volume over iSCSI, by tgt: durability, restarts, huge requests and who gets in."""

import os
import socket
import subprocess
import threading

import tap
from servers import Server, free_port, make_volume, redoubt
from targets import (IQN, Target, check_admission, check_growth, check_one_writer, check_verify,
                     ended, write_file)

GIB = 1 << 30

if os.geteuid() != 0 or not os.path.exists("/dev/fuse"):
    tap.skip_main_job("tgt on a FUSE file needs root and /dev/fuse")
STATE = os.environ["REDOUBT_ATTACH_DIR"] = os.path.join(tap.SCRATCH, "run")


def stored(offset, length=4096):
    handle = server.connect()
    data = handle.pread(length, offset)
    handle.shutdown()
    return data


def crash_and_restart(meanwhile=lambda: None):
    global server
    server.crash()
    meanwhile()
    server = Server(VOLUME)


def test_huge_requests(disk):
    marks = [0, GIB, 4 * GIB - 4096]
    for mark in marks:
        disk.write(mark, b"m" * 4096)
    for name, request in [
        ("UNMAP of 4 GiB", lambda: disk.unmap(0, 4 * GIB)),
        ("WRITE SAME of 4 GiB", lambda: disk.write_same(0, 4 * GIB, unmap=False)),
        ("WRITE SAME of 4 GiB that unmaps", lambda: disk.write_same(0, 4 * GIB, unmap=True)),
        ("WRITE SAME to the end of the disk", lambda: disk.write_same(0, 0, unmap=False)),
    ]:
        tap.equal((request(), {disk.read(mark, 4096) for mark in marks}), (False, {b"m" * 4096}),
                  f"{name} is refused, and changes nothing")
    tap.equal(disk.page(0xB2)[5], 0, "and the disk promises no unmapping")
    tap.equal((disk.compare_and_write(0, b"m" * 512, b"n" * 512), disk.sense, disk.page(0xB0)[5]),
              (False, "052000", 0), "COMPARE AND WRITE is neither offered nor done")


def test_restarts():
    target = Target(server.uri())
    disk = target.login()
    tap.equal(disk.sector_sizes(), (512, 4096), "sectors are 512 bytes logical, 4096 physical")
    disk.write(7 * GIB + 512, b"a" * 1024)
    tap.equal(stored(7 * GIB, 2048), bytes(512) + b"a" * 1024 + bytes(512), "NBD reads it back")
    test_huge_requests(disk)
    check_verify(disk, "0e1d00")

    disk.write(8192, b"b" * 4096)
    crash_and_restart()
    tap.ok(disk.flush(), "the session outlasts a crash of the server")
    tap.equal(stored(8192), b"b" * 4096, "with its unflushed write")

    target.kill("tgtd")
    disk = tap.wait_for(lambda: ended(disk) and target.login())
    tap.equal(disk.read(8192, 4096), b"b" * 4096, "a tgtd that dies is replaced")

    identity = disk.page(0x83)
    redoubt("snapshot", "create", VOLUME, "good")
    disk.write(8192, b"c" * 4096)
    crash_and_restart(lambda: redoubt("rollback", VOLUME, "good"))
    tap.ok(not disk.flush() and not disk.write(0, b"c" * 512), "after a rollback, commands fail")
    tap.equal(target.stop(), 3, "and the exit status tells of the lost write")
    return identity


def test_durability(name, letter, write):
    """The relay dies first, so that only what reached the volume can survive."""
    target = Target(server.uri())
    disk = target.login()
    write(disk, 16384, letter * 4096)
    disk.write(32768, letter * 4096)
    target.kill("redoubt-relay")
    crash_and_restart()
    tap.equal((stored(16384), stored(32768)), (letter * 4096, bytes(4096)),
              f"{name} reaches the volume, where a plain write is lost in a crash")
    tap.equal(target.process.wait(), 3, "and without its relay the target ends")


def test_full():
    full = Server(make_volume("full.rdbt", "256M", "--capacity", "64M"), name="full")
    target = Target(full.uri())
    disk, block, written = target.login(), os.urandom(8192), []

    def fill():
        for offset in range(0, 64 << 20, len(block)):
            written.append(disk.write(offset, block))

    filler = threading.Thread(target=fill, daemon=True)
    filler.start()
    tap.ok(tap.eventually(lambda: "is full" in full.log()) and filler.is_alive(),
           "on a full volume, a write waits")
    redoubt("resize", "full.rdbt", "--capacity", "200M")
    filler.join()
    tap.ok(all(written) and disk.flush(), "with room it goes on, and no command has failed")
    tap.ok(full.connect().pread(64 << 20, 0) == block * len(written), "nor is any block missing")
    tap.equal(target.stop(), 0, "and the target ends with nothing lost")


def test_identity(earlier):
    target = Target(server.uri(), "--allow", "127.0.0.0/8")
    tap.equal(target.login().page(0x83), earlier, "the SCSI id outlasts restarts and a rollback")
    second = redoubt("iscsi", server.uri(), "--listen", f"127.0.0.1:{free_port()}", "--iqn", IQN,
                     check=False, timeout=90)
    tap.ok("two writers" in second.stderr, "a second target for it is refused", second.stderr)
    tap.equal(target.stop(), 0, "the target stops cleanly")

    target = Target(server.uri("office@good"))
    disk = target.login()
    tap.ok(disk.page(0x83) != earlier, "a snapshot is another disk")
    tap.equal((disk.write(8192, bytes(512)), disk.read(8192, 4096)), (False, b"b" * 4096),
              "and read-only")
    tap.ok(target.login(name=IQN + ":other"), "for any number of hosts")
    target.stop()


def test_identity_of_old():
    """As it was before there were two drivers. Windows takes another id for another disk."""
    archive = os.path.join(os.environ["REDOUBT_SOURCE"], "tests/compat/fixtures/1/files.tar.xz")
    subprocess.run(["tar", "--extract", "--file", archive, "ciphers.rdbt", "passphrase.key"],
                   check=True)
    target = Target(Server("ciphers.rdbt", "--key-file", "passphrase.key", name="old").uri())
    disk, serial = target.login(), "831f115dd00a8eb441d76e47a6f66d9d"
    binary = f"00000000 01030008 3831f11600000001 01030010 6{serial[1:]}"
    tap.equal((disk.page(0x80)[4:], disk.page(0x83)[8:]),
              (serial.rjust(36).encode(), serial.encode() + bytes.fromhex(binary)),
              "a stored volume has the serial number and SCSI id that it always had")
    target.stop()


def test_place_after_crash():
    spare = Server(make_volume("spare.rdbt", "16M"), name="spare")
    target = Target(spare.uri())
    target.login()
    target.kill("redoubt-relay")
    target.process.wait()
    target = Target(spare.uri(), port=target.port)
    tap.ok(not target.login(name=IQN + ":other") and target.login(),
           "after the target has failed, the writer still has its place")
    target.stop()
    target = Target(spare.uri(), port=target.port)
    tap.ok(target.login(name=IQN + ":other"), "but not after a restart that was asked for")
    target.stop()


def test_shared_volume():
    shared = Server(make_volume("pool.rdbt", "16M"), "--shared", "pool", name="pool")
    target = Target(shared.uri())
    tap.ok(target.login() and target.login(name=IQN + ":other"),
           "a volume that is served as shared takes two writers")
    target.stop()


def test_growth():
    target = Target(server.uri())
    disk = target.login()
    check_growth(disk, VOLUME,
                 lambda: tap.wait_for(lambda: ended(disk) and target.login(greeted=False)))
    tap.equal(target.stop(), 0, "and nothing was lost as tgtd was replaced")


def test_flood():
    target = Target(server.uri())
    silent = [socket.create_connection(("127.0.0.1", target.port), 90, ("127.0.0.2", 0))
              for _ in range(300)]
    tap.ok(target.login(), "300 silent connections keep nobody out")
    tap.equal(silent[0].recv(1), b"", "since the oldest are closed")
    tap.equal(target.stop(), 0, "and the others do not hold up the end")


def refusal(description, status, words, *options):
    """With no server behind the URI, so that a lost check cannot start a target."""
    result = redoubt("iscsi", "nbd+unix:///?socket=absent", *options, check=False)
    tap.ok(result.returncode == status and words in result.stderr and "s3cret" not in result.stderr,
           description, f"{result.returncode}: {result.stderr}")


def test_refusals():
    local = ["--listen", f"127.0.0.1:{free_port()}", "--iqn", IQN]
    refusal("beyond loopback needs CHAP", 2, "--insecure", "--listen", "0.0.0.0", "--iqn", IQN)
    refusal("or the flag", 1, "cannot connect", "--listen", "0.0.0.0", "--iqn", IQN, "--insecure")
    refusal("a malformed name", 2, "--iqn", "--listen", "127.0.0.1", "--iqn", "iqn.a,b")
    refusal("an unknown driver", 2, "lio or tgt", *local, "--driver", "iet")
    refusal("a malformed initiator", 2, "--allow", *local, "--allow", "ALL")
    refusal("a short secret", 1, "12 characters", *local,
            "--chap-file", write_file("chap", "user=a\nsecret=s3cret\n"))
    refusal("a stray line, which is not quoted", 1, "line 2", *local,
            "--chap-file", write_file("chap", "user=a\ns3cret\n"))
    refusal("an empty file", 1, "needs a secret", *local, "--chap-file", write_file("chap", ""))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = redoubt("iscsi", server.uri(), "--listen", f"127.0.0.1:{taken.getsockname()[1]}",
                         "--iqn", IQN, check=False, timeout=90)
    tap.ok("cannot listen" in result.stderr, "a port in use", result.stderr)


VOLUME = make_volume("office.rdbt", 8 * GIB)
server = Server(VOLUME)
test_identity(test_restarts())
test_identity_of_old()
test_durability("a flush", b"d", lambda disk, *where: disk.write(*where) and disk.flush())
test_durability("FUA", b"e", lambda disk, *where: disk.write(*where, fua=True))
test_full()
check_admission(lambda *options: Target(server.uri(), *options), write_file)
check_one_writer(lambda *options: Target(server.uri(), *options))
test_place_after_crash()
test_shared_volume()
test_flood()
test_growth()
test_refusals()
tap.equal([name for name in os.listdir(STATE) if not name.startswith("writer-")], [],
          "nothing is left behind")
tap.done()

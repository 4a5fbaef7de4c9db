#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""A relay goes on only with the disk that it left: not an older copy, nor one that others wrote."""

import json
import os
import subprocess
import threading

import nbd

import tap
from relaying import Relay, fails
from servers import KEY_FILE, Server, make_volume, redoubt, tell_lease
from tunnel import Tunnel

SIZE = 8 << 20
BEGIN, RESUME, FLUSH, RELEASE, LOSS = range(1, 6)
UNCLAIMED, HELD, OTHER_WRITER, OLDER_COPY, SUPERSEDED = range(5)


class Attachment:
    """A relay on a new volume, with one block flushed."""

    def __init__(self, name, *options):
        self.name, self.options = name, options
        self.volume = make_volume(f"{name}.rdbt", SIZE)
        self.start_server()
        self.relay = Relay(f"{name}-relay", self.server.uri())
        self.disk = self.relay.connect()
        self.save(b"1")

    def start_server(self):
        self.server = Server(self.volume, *self.options, name=self.name)

    def save(self, letter):
        self.disk.pwrite(letter * 4096, 0)
        self.disk.flush()

    def stored(self):
        return self.server.connect().pread(1, 0)

    def copy(self):
        subprocess.run(["cp", "--sparse=always", self.volume, "copy"], check=True)

    def has_given_up(self, reason):
        return (fails(self.save, b"x") and fails(self.disk.pread, 512, 0)
                and reason in self.relay.reason())


class Claimant:
    """A connection that speaks through the lease sector itself."""

    def __init__(self, server, writer, session=1):
        self.disk, self.writer, self.session = server.connect("/lease"), writer, session

    def say(self, verb, mark=0, loss=0):
        return tell_lease(self.disk, verb, self.writer, self.session, mark, loss)


def test_older_copy(name, end):
    it = Attachment(name)
    end(it.server)
    it.copy()
    it.start_server()
    it.save(b"2")
    end(it.server)
    os.replace("copy", it.volume)
    it.start_server()
    tap.ok(it.has_given_up("older copy"), f"an older copy of a {name} volume is refused",
           it.relay.reason())
    tap.equal(it.stored(), b"1", "and left as it was")


def test_current_copy():
    it = Attachment("current")
    it.server.crash()
    it.copy()
    it.start_server()
    it.disk.pwrite(b"2" * 4096, 0)
    it.server.stop()
    os.replace("copy", it.volume)
    it.start_server()
    it.disk.flush()
    tap.equal(it.stored(), b"2", "a copy that lacks only unflushed writes is brought up to date")


def test_other_writer(name, meddle):
    it = Attachment(name)
    it.disk.pwrite(b"2" * 4096, 0)
    it.server.crash()
    elsewhere = Server(it.volume, name="elsewhere")
    meddle(elsewhere)
    elsewhere.crash()
    it.start_server()
    tap.ok(it.has_given_up("another client"), f"a {name} during an outage ends the lease",
           it.relay.reason())
    tap.equal(it.stored(), b"o", "and nothing is replayed over it")


def write_plainly(server):
    server.connect().pwrite(b"o" * 4096, 0, nbd.CMD_FLAG_FUA)


def write_through_relay(server):
    relay = Relay("rival", server.uri())
    disk = relay.connect()
    disk.pwrite(b"o" * 4096, 0)
    disk.flush()
    relay.process.kill()


def test_neighbours():
    it = Attachment("neighbours")
    redoubt("snapshot", "create", it.volume, "one")
    redoubt("clone", "create", it.volume, "one", "trial")
    it.server.connect("neighbours+trial").pwrite(b"c" * 4096, 0)
    it.server.connect().flush()
    tap.ok(it.stored() == b"1" and not fails(it.save, b"2"),
           "readers, snapshots and writes to a clone leave the lease alone")
    redoubt("key", "unload", it.volume)
    writer = threading.Thread(target=it.save, args=(b"3",))
    writer.start()
    tap.ok(tap.eventually(lambda: "lost the server" in it.relay.reason()),
           "writes wait while the key is unloaded")
    redoubt("key", "load", it.volume)
    writer.join()
    tap.equal(it.stored(), b"3", "and go on once it is back")
    write_plainly(it.server)
    tap.ok(it.has_given_up("another client"), "a plain write beside the relay ends its lease")


def test_late_write():
    server = Server(make_volume("late.rdbt", SIZE), name="late")
    tunnel = Tunnel("tunnel.sock", server.socket)
    disk = Relay("tunnelled", "nbd+unix:///?socket=tunnel.sock").connect()
    tunnel.hold(4096)
    disk.pwrite(b"1" * 4096, 0)
    disk.pwrite(b"2" * 4096, 0)
    disk.flush()
    tap.ok(tunnel.deliver() != 0, "a write that a tunnel held up is refused")
    tap.equal(disk.pread(1, 0), b"2", "and the newer data stays")


def test_claims():
    server = Server(make_volume("claims.rdbt", SIZE), name="claims")
    first, second, stranger = Claimant(server, 7), Claimant(server, 7, 2), Claimant(server, 8)
    tap.ok(fails(first.disk.pread, 512, 0) and fails(first.disk.pwrite, b"a", 0),
           "a connection for the lease does nothing before it has claimed it")
    tap.equal(stranger.say(RESUME), OTHER_WRITER, "nobody resumes a lease that they never had")
    tap.equal((first.say(BEGIN), first.say(FLUSH, 5), first.say(FLUSH, 3)), (HELD,) * 3,
              "a writer begins, and flushes")
    tap.equal(second.say(RESUME, 6), OLDER_COPY, "a mark that the volume never reached is refused")
    tap.equal(second.say(RESUME, 5), HELD, "the highest that it did is not")
    tap.equal(first.say(RESUME, 5), SUPERSEDED, "a late claim cannot bring an old session back")
    stranger.say(RELEASE)
    tap.ok(not fails(second.disk.pwrite, b"a", 0), "a stranger cannot release it")
    tap.ok(all(fails(second.disk.pwrite, junk, at) for junk, at in
               [(bytes(512), SIZE), (b"RDBTLMSG" + b"\xff" * 504, SIZE), (b"a", SIZE),
                (b"a" * 1024, SIZE - 512)]), "junk at the lease sector is refused")
    for writer in range(100, 120):
        Claimant(server, writer).say(LOSS, loss=2 ** 32 - 1)
    loss = json.loads(redoubt("status", "claims.rdbt", "--json").stdout)["write_loss"]
    tap.equal((loss["count"], loss["cause"]), (1, "unknown"), "a flood of losses counts as one")


def test_without_lease():
    it = Attachment("shared", "--shared", "shared")
    write_plainly(it.server)
    tap.ok(not fails(it.save, b"2"), "the hosts of a shared volume write side by side")
    it.server.stop()
    it.start_server()
    tap.ok(it.has_given_up("without a lease"), "so an outage is final for them")

    cached = subprocess.Popen(["nbdkit", "-f", "-U", "cached.sock", "-P", "cached.pid",
                               "--filter=cache", os.environ["PLUGIN"],
                               make_volume("cached.rdbt", SIZE), f"key-file={KEY_FILE}"])
    try:
        tap.wait_for(lambda: os.path.exists("cached.pid"))
        Relay("behind-cache", "nbd+unix:///?socket=cached.sock")
        refusal = ""
    except RuntimeError as error:
        refusal = str(error)
    finally:
        cached.terminate()
        cached.wait()
    tap.ok("filters" in refusal, "a filter that swallows the lease's messages is named", refusal)


test_older_copy("stopped", Server.stop)
test_older_copy("killed", Server.crash)
test_current_copy()
test_other_writer("write", write_plainly)
test_other_writer("takeover", write_through_relay)
test_neighbours()
test_late_write()
test_claims()
test_without_lease()
tap.done()

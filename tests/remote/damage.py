#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Lost blocks and lost parts of the map: mending them, and replicating past them."""

import contextlib
import json
import os
import shutil
import struct
import subprocess
import sys
import threading

import nbd

import tap
from formats import LOST_BLOCKS, LOST_PART, Stream
from rig import (BLOCK, KEYLESS, MIB, Caller, Primary, dice, digests, fails, keyless, listing,
                 lose, names, receive, repair, report, scrubs_clean, send)
from servers import KEY_FILE, Server, redoubt

sys.path.append(os.path.join(os.path.dirname(__file__), "..", "crypto"))
from reader.volume import Volume  # noqa: E402

LEAF = 64 * BLOCK
office = Primary("office.rdbt", 16 * MIB, "--cipher", "none", "--allow-weak-cipher")
office.scramble(0, 2 * MIB)
office.snapshot("monday", "--lock", "30d")
keyless("replicate", "office.rdbt", "early.rdbt")
office.scramble(LEAF + BLOCK, 2 * BLOCK)
office.snapshot("tuesday", "--lock", "30d")
redoubt("clone", "create", "office.rdbt", "tuesday", "twig")
office.scramble(MIB, BLOCK)
office.snapshot("wednesday")
keyless("replicate", "office.rdbt", "whole.rdbt")
office.stop()
WANTED = office.digests()


def hurt(path, snapshot, offset, level, original="office.rdbt"):
    shutil.copy(original, path)
    lose(path, snapshot, offset, level)
    return path


def replicate(*arguments):
    result = redoubt("replicate", *arguments, "--json", check=False)
    return result, json.loads(result.stdout)


def scrubs_whole(volume):
    result = redoubt("scrub", volume, "--json", check=False)
    return result.returncode == 0 and not json.loads(result.stdout)["bitmap"]["leaked_bytes"]


def lost_in(volume, snapshot):
    """The offsets of the blocks that fail to read. The others must be right."""
    server = Server(volume, name="reader")
    handle = server.connect(f"{volume.removesuffix('.rdbt')}@{snapshot}")
    lost = []
    for offset in range(0, 2 * MIB, BLOCK):
        try:
            assert handle.pread(BLOCK, offset) == office.images[snapshot][offset:offset + BLOCK]
        except nbd.Error:
            lost.append(offset)
    handle.shutdown()
    server.stop()
    return lost


def mending():
    used = report("status", "office.rdbt")["used_bytes"]
    volume = hurt("leaf.rdbt", "tuesday", LEAF, 0)
    tap.equal(repair(volume, "early.rdbt"), (0, 1), "a replica without that leaf mends nothing")
    fails(keyless("scrub", volume, "--repair-from", "whole.rdbt", check=False), 3,
          "cannot mend the map.*key", "a stopped primary needs its key for this")
    tap.equal(repair(volume, "whole.rdbt"), (1, 0), "a replica with the leaf mends it")
    tap.ok(scrubs_whole(volume), "the next scrub is clean")
    server = Server(volume)  # which removes the scrub's hidden snapshots
    tap.ok(tap.eventually(lambda: report("status", volume)["used_bytes"] == used),
           "the volume takes what it took before")
    server.stop()
    tap.equal(digests(volume, WANTED), WANTED, "every snapshot reads right")
    tap.ok(listing(volume)["tuesday"]["locked"], "and keeps its lock")
    with open(KEY_FILE, "rb") as key:
        second = Volume(volume, key.read())
    tap.ok(second.read(second.head) == office.image
           and second.read(second.clones["twig"]) == office.images["tuesday"],
           "so do the volume and the clone, also for the second reader")

    volume = hurt("upper.rdbt", "monday", 0, 0)
    lose(volume, "tuesday", LEAF, None)
    lose(volume, "tuesday", 0, 2)
    server = Server(volume)
    tap.equal(repair(volume, "whole.rdbt"), (3, 0), "a served volume regains a leaf, an upper node "
              "and a block below that")
    tap.ok(scrubs_whole(volume) and report("status", volume)["health"] != "damaged", "and is well")
    server.stop()
    tap.equal(digests(volume, WANTED), WANTED, "and reads right")

    replica = hurt("rotten.rdbt", "wednesday", 0, 6, "whole.rdbt")
    found = report("scrub", replica, "--repair-from", "office.rdbt", check=False)
    tap.equal((found["fetched"], found["lost"]), (1, 0), "a replica regains its root without a key")
    redoubt("promote", replica, "wednesday")
    tap.equal(digests(replica, WANTED), WANTED, "and keeps it when it is promoted")

    caller = Caller("receiver", "whole.rdbt")
    tap.equal(caller.call("replica.send_part", name="monday", level=6, block=0,
                          digest="00" * 32).get("error"), "EACCES",
              "a part of the map is not read back without --allow-read")
    caller.close()


def mending_in_use():
    """Only the volume itself has the leaf, a client is writing, and there is no room left."""
    busy = Primary("busy.rdbt", 32 * MIB, "--capacity", "64M")
    busy.scramble(0, 2 * MIB)
    busy.snapshot("gone")
    keyless("replicate", "busy.rdbt", "busy-copy.rdbt")
    busy.stop()
    lose("busy.rdbt", "gone", LEAF, 0)
    lose("busy.rdbt", "gone", 2 * LEAF, 0)
    redoubt("replicate", "busy.rdbt", "--forget")
    redoubt("snapshot", "delete", "busy.rdbt", "gone", "--wait")
    full = Primary(shutil.copy("busy.rdbt", "full.rdbt"), image=busy.image)
    busy = Primary("busy.rdbt", image=busy.image)
    done = threading.Event()

    def write():
        while not done.wait(0.001):
            busy.scramble(3 * LEAF + dice.randrange(256) * BLOCK, BLOCK)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        tap.equal(repair("busy.rdbt", "busy-copy.rdbt"), (2, 0), "leaves are mended beside writes")
    finally:
        done.set()
        writer.join()
    busy.scramble(LEAF, BLOCK)
    tap.ok(busy.handle.pread(4 * MIB, 0) == busy.image[:4 * MIB] and scrubs_whole("busy.rdbt"),
           "and take small writes again")
    busy.stop()

    with contextlib.suppress(nbd.Error):
        for turn in range(1000):
            full.scramble(2 * MIB + turn % 120 * LEAF, LEAF)
            if turn == 119:
                full.snapshot("ballast")
    tap.ok(report("status", "full.rdbt")["full"] and repair("full.rdbt", "busy-copy.rdbt")[0] > 0,
           "a full volume has room to mend a leaf")
    full.stop()


def sending(what, level, offset, length):
    volume = hurt(f"{what}.rdbt", "tuesday", offset, level)
    replica = shutil.copy("early.rdbt", f"{what}-copy.rdbt")
    result, told = replicate(volume, replica)
    fails(result, 3, f"'tuesday'.*offset {offset}.*scrub", f"lost {what}: replicate names it")
    tap.equal((told["ok"], told["finished"], told["lost_bytes"], told["sent"][0]["lost"]),
              (False, True, length, [{"kind": what, "offset": offset, "length": length}]),
              "and so does its JSON")
    tap.equal(names(replica), list(WANTED), "every snapshot arrives")
    tap.equal(lost_in(replica, "wednesday"), list(range(offset, offset + length, BLOCK)),
              "just that range fails to read there")
    tap.equal([report("status", path)["health"] for path in (volume, replica)], ["damaged"] * 2,
              "the status of both says damaged")
    fails(replicate(volume, replica)[0], 3, "replica holds damaged", "the next run is not fine")
    fails(redoubt("promote", replica, "wednesday", check=False), 3, "Nothing was promoted",
          "nor is a promotion")
    fails(replicate(volume, replica, "--verify")[0], 3, "is lost", "nor --verify")

    later = Primary(volume, image=office.image)
    later.scramble(offset, length)
    later.snapshot("thursday")
    later.stop()
    replicate(volume, replica)
    tap.equal(digests(replica, ["thursday"]), later.digests(), "written again, it arrives whole")
    tap.equal(repair(replica, "whole.rdbt"), (1, 0), "another copy fills the gap")
    tap.ok(scrubs_whole(replica) and replicate(volume, replica)[0].returncode == 0,
           "and replication is fine again")


def damage_that_the_replica_does_not_need():
    volume = hurt("base.rdbt", "monday", LEAF, 0)
    lose(volume, "monday", 0, None)
    lose(volume, "monday", 3 * LEAF, 0)
    replica = shutil.copy("early.rdbt", "base-copy.rdbt")
    tap.equal(replicate(volume, replica)[0].returncode, 0, "damage to what the replica has already")
    tap.equal(digests(replica, WANTED), WANTED, "costs it nothing")

    volume = hurt("resent.rdbt", "monday", LEAF, 0)
    lose(volume, "tuesday", LEAF, None)
    replica = shutil.copy("early.rdbt", "resent-copy.rdbt")
    replicate(volume, replica)
    tap.equal(lost_in(replica, "tuesday"), [],
              "nor does a lost block in a leaf that is sent again whole")

    replica = hurt("bad-base.rdbt", "monday", LEAF, 0, "early.rdbt")
    fails(replicate("office.rdbt", replica)[0], 3, "replica has lost.*--repair-from",
          "a replica that lacks a leaf of the base says how to mend it")
    repair(replica, "office.rdbt")
    tap.equal(replicate("office.rdbt", replica)[0].returncode, 0, "which works")


def by_hand():
    volume = hurt("hand.rdbt", "monday", 5 * BLOCK, None)
    lose(volume, "monday", 2 * LEAF, 0)
    sent = subprocess.run(["redoubt", "send", volume, "monday"], env=KEYLESS, capture_output=True)
    tap.ok(sent.returncode == 3 and b"lacks 260 KiB" in sent.stderr, "send says what is left out",
           sent.stderr)
    fails(receive("hand-copy.rdbt", sent.stdout), 3, "left out 260 KiB", "and so does receive")
    tap.equal(lost_in("hand-copy.rdbt", "monday"), [5 * BLOCK, *range(2 * LEAF, 3 * LEAF, BLOCK)],
              "which keeps the rest")
    tap.equal(bytes(Stream(sent.stdout)), sent.stdout, "the stream is as documented")

    def edited(kind, **changes):
        stream = Stream(sent.stdout)
        vars(next(frame for frame in stream.frames if frame.type == kind)).update(changes)
        return receive("edited.rdbt", bytes(stream))

    fails(edited(LOST_PART, seals=dice.randbytes(64)), 1, "digest differs", "a loss cannot hide "
          "another map")
    fails(edited(LOST_BLOCKS, seals=Stream(send("office.rdbt", "monday")).frames[0].seals[:48]), 1,
          "digest differs", "or another block")
    fails(edited(LOST_PART, count=63), 1, "malformed", "a lost part is a whole one")
    fails(edited(LOST_PART, seals=struct.pack("64x")), 1, "malformed", "and not an empty one")


def on_a_schedule():
    volume = hurt("timed.rdbt", "tuesday", LEAF + BLOCK, None)
    with open("timed.policy", "w") as policy:
        policy.write("[schedule fast]\nevery = 1s\nkeep = 1h\n[replication]\n"
                     f"to = {os.path.abspath('timed-copy.rdbt')}\nevery = 1s\n")
    server = Server(volume, "--policy", "timed.policy")

    def told():
        with open(f"{volume}.events.jsonl", "a+") as history:
            history.seek(0)
            events = [json.loads(line) for line in history if line.endswith("\n")]
        return [event for event in events if event.get("job") == "replication"]

    tap.ok(tap.eventually(told) and "'tuesday'" in told()[0]["message"],
           "a policy tells of the loss")
    tap.equal(keyless("status", volume, "--check", check=False).returncode, 2, "as does --check")
    for name in "thursday", "friday":
        redoubt("snapshot", "create", volume, name, "--lock", "1d")
        tap.ok(tap.eventually(lambda: name in keyless("snapshot", "list", "timed-copy.rdbt",
                                                      check=False).stdout),
               "and keeps to its schedule")
    server.stop()
    tap.equal([event["event"] for event in told()], ["damage"], "without calling it fine again")


mending()
mending_in_use()
sending("data", None, LEAF + BLOCK, BLOCK)
sending("map", 0, LEAF, LEAF)
damage_that_the_replica_does_not_need()
by_hand()
on_a_schedule()
tap.ok(scrubs_clean("whole.rdbt"), "the source of all repairs is untouched")
tap.done()

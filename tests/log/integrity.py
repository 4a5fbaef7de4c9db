#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Edits of the log are noticed, and a replica keeps what it was once sent."""

import shutil

import forger
import tap
from forger import KEPT_COPIES, KEYLESS, events, log, put, slots
from servers import Server, make_volume, redoubt

VOL, REPLICA = "v.rdbt", "replica.rdbt"
VIA = "--via", f"redoubt remote receiver {REPLICA}"


def copy_of(volume):
    return shutil.copy(volume, "copy.rdbt")


def is_noticed(volume, words="NOT INTACT"):
    result = redoubt("log", volume, env=KEYLESS, check=False)
    return result.returncode == 3 and words in result.stderr


def is_intact(volume):
    return redoubt("log", volume, check=False).returncode == 0


def edited(slot):
    return slot.replace(b'"two"', b'"owt"')


def test_edits():
    one, two, three, four = slots(VOL)
    edits = {
        "an edited entry": lambda copy: put(copy, [one, edited(two), three, four]),
        "one edited and sealed anew": lambda copy: put(copy, [one, forger.seal(edited(two)), three,
                                                              four]),
        "a blanked entry": lambda copy: put(copy, [one, bytes(512), three, four]),
        "a removed entry": lambda copy: put(copy, [one, three, four]),
        "a removed first entry": lambda copy: put(copy, [bytes(512), two, three, four]),
        "a swap of two entries": lambda copy: put(copy, [one, three, two, four]),
        "an end that was cut off": lambda copy: put(copy, [one, two, three]),
        "a lost head": lambda copy: forger.write(copy, forger.HEADS[0], bytes(8192)),
        "a log that was erased": lambda copy: forger.write(copy, forger.HEADS[0], bytes(1 << 20)),
        "a log that was hashed anew": lambda copy: forger.rewrite(
            copy, [bytearray(slot) for slot in (one, three, four, four)]),
    }
    for name, edit in edits.items():
        copy = copy_of(VOL)
        edit(copy)
        noticed = is_noticed(copy)
        redoubt("rollback", copy, "five")
        tap.ok(noticed and is_noticed(copy, "damaged or altered") and
               events(copy)[-2:] == ["log-damaged", "rollback"],
               f"{name} is noticed, also after the log has gone on", log(copy))
    redoubt("scrub", copy)
    tap.equal(events(copy).count("log-damaged"), 1, "and recorded once")
    tap.equal(redoubt("log", copy, "--last", "0.001s", check=False).returncode, 0,
              "a later period is judged by itself")
    copy = copy_of(VOL)
    forger.rewrite(copy, slots(copy))
    tap.ok(is_intact(copy) and log(copy) == log(VOL), "the format's page gives the same hashes")


def received(volume):
    return [entry["hash"] for entry in log(volume) if "received" in entry]


def hashes(volume):
    return [entry["hash"] for entry in log(volume)]


def test_travel():
    redoubt("replicate", VOL, *VIA, env=KEYLESS)
    redoubt("replicate", VOL, *VIA, env=KEYLESS)
    tap.equal(received(REPLICA), hashes(VOL), "the log reaches the replica, its last run included")
    redoubt("replicate", "pulled.rdbt", "--pull", "--via", f"redoubt remote sender {VOL}",
            env=KEYLESS)
    tap.ok(received("pulled.rdbt") == hashes(VOL) and "backup host" in log(VOL)[-1]["who"],
           "and one that pulls", log("pulled.rdbt"))
    redoubt("replicate", "pulled.rdbt", "--pull", "--via", "false", check=False)
    tap.equal([entry["ok"] for entry in log("pulled.rdbt") if "received" not in entry], [False],
              "which records by itself that it could not reach its source")
    redoubt("replicate", REPLICA, "third.rdbt", env=KEYLESS)
    tap.equal(received("third.rdbt"), hashes(REPLICA), "and a replica of the replica")
    copy = copy_of(REPLICA)
    put(copy, slots(copy, KEPT_COPIES)[:-1], KEPT_COPIES)
    tap.ok(is_intact(REPLICA) and is_noticed(copy), "an edit on the replica is noticed there")


def test_rewritten_source():
    shutil.copy(VOL, "older.rdbt")
    redoubt("rollback", VOL, "five")
    redoubt("replicate", VOL, *VIA)
    had = received(REPLICA)
    shutil.copy("older.rdbt", VOL)
    redoubt("resize", VOL, "--size", "8M")
    tap.ok(is_intact(VOL), "a whole older copy of a volume cannot be told by itself")
    told = redoubt("replicate", VOL, *VIA).stderr
    tap.ok("older copy" in told and is_noticed(VOL, "older copy"), "but by its next replication")
    tap.ok(set(had) < set(received(REPLICA)) and {"rollback", "resized"} < set(events(REPLICA)) and
           is_noticed(REPLICA, "rewritten"), "the replica keeps both versions, and says so")
    tap.ok("older copy" not in redoubt("replicate", VOL, *VIA).stderr and
           set(hashes(VOL)) < set(received(REPLICA)) and
           len(set(received(REPLICA))) == len(received(REPLICA)), "and replication goes on")


def test_failover():
    first, second = make_volume("a.rdbt", "4M"), "b.rdbt"
    redoubt("snapshot", "create", first, "one")
    redoubt("replicate", first, second)
    redoubt("promote", second, "one")
    redoubt("demote", first)
    redoubt("replicate", second, first)
    tap.ok(events(first) == ["replication", "promoted", "demoted", "replication"] and
           events(second)[:2] == ["replication", "promoted"] and is_intact(first),
           "after a failover both have the whole story, once", log(first))


def test_served():
    server = Server(copy_of("older.rdbt"))
    put("copy.rdbt", slots("copy.rdbt")[:-1])
    tap.ok(is_noticed("copy.rdbt"), "an edit under a running server is noticed")
    server.stop()


make_volume(VOL, "4M", "--capacity", "48M")
for snapshot in "one", "two", "three", "four", "five":
    redoubt("snapshot", "create", VOL, snapshot)
for snapshot in "one", "two", "three", "four":
    redoubt("snapshot", "delete", VOL, snapshot)
test_edits()
test_travel()
test_rewritten_source()
test_failover()
test_served()
tap.done()

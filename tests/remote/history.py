#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""replicate, while the primary's history does all that it can do."""

import json
import os
import threading

import tap
from rig import (BLOCK, MIB, Primary, dice, digests, fails, keyless, listing, names, report,
                 scrubs_clean)
from servers import Server, redoubt


def replicate(*options, replica="copy.rdbt"):
    return [(entry["name"], entry["base"])
            for entry in report("replicate", "office.rdbt", replica, *options)["sent"]]


def held(volume):
    return [name for name, snapshot in listing(volume).items() if snapshot["held"]]


office = Primary("office.rdbt", 8 * MIB)
fails(keyless("replicate", "office.rdbt", "copy.rdbt", check=False), 1, "no snapshot.*--now",
      "without a snapshot there is nothing to send")
office.scramble(0, 2 * MIB)
office.snapshot("a")
office.trim(BLOCK, MIB)
office.snapshot("trimmed")
tap.equal(replicate("--lock", "0"), [("a", None), ("trimmed", "a")],
          "the first run makes the replica")
tap.equal(replicate(), [], "the second sends nothing")
tap.equal((held("office.rdbt"), held("copy.rdbt")), (["trimmed"], ["trimmed"]),
          "both sides hold the last common snapshot")
fails(redoubt("snapshot", "delete", "office.rdbt", "trimmed", check=False), 1, "held|hold",
      "which cannot be deleted")

office.detached("resize", "office.rdbt", "--size", "12M")
office.image += bytes(4 * MIB)
office.scramble(10 * MIB, 2 * MIB)
office.snapshot("grown")
tap.equal(replicate(), [("grown", "trimmed")], "after a resize")

office.detached("rollback", "office.rdbt", "a")
office.images[names("office.rdbt")[-1]] = bytes(office.image)
office.image = bytearray(office.images["a"].ljust(office.handle.get_size(), b"\0"))
office.scramble(0, BLOCK)
office.snapshot("back")
tap.equal(replicate()[-1], ("back", "a"), "after a rollback, from the nearer base")

ciphers = [cipher["name"] for cipher in report("ciphers") if "chacha" in cipher["name"].lower()]
redoubt("recipher", "office.rdbt", "--cipher", ciphers[0])
tap.wait_for(lambda: not report("status", "office.rdbt")["resealing"])
office.snapshot("reciphered")
replicate()
tap.equal(listing("copy.rdbt")["reciphered"]["ciphers"], ciphers[:1], "after a change of cipher")
tap.equal(digests("copy.rdbt", office.images), office.digests(), "every snapshot reads back")

replicate("--snapshot", "grown", replica="second.rdbt")
tap.equal(replicate("--snapshot", "a", replica="second.rdbt"), [("a", "grown")],
          "an older and smaller snapshot can follow a newer one")
tap.equal(digests("second.rdbt", ["a"]), office.digests(["a"]), "and reads back")
tap.equal(held("office.rdbt"), ["grown", "reciphered"], "each replica has its own hold")
os.rename("second.rdbt", "in-the-safe.rdbt")
replicate("--snapshot", "back", replica="second.rdbt")
tap.equal(held("office.rdbt"), ["grown", "back", "reciphered"], "as has each disk at one path")
keyless("replicate", "office.rdbt", "second.rdbt", "--forget")
tap.equal(held("office.rdbt"), ["reciphered"], "--forget releases those alone")

for name, options in [("brief", ()), ("hourly", ("--lock", "1h")), ("skipped", ()), ("new", ())]:
    office.scramble(0, BLOCK)
    office.snapshot(name, *options)
tap.equal(replicate("--only", "locked"), [("hourly", "reciphered"), ("new", "hourly")],
          "--only locked passes over short-lived snapshots")
tap.ok(not listing("copy.rdbt")["hourly"]["locked"], "the primary's locks do not travel")
tap.equal(replicate("--lock-snapshot", "skipped", "--for", "2d"), [("skipped", "hourly")],
          "--lock-snapshot sends what is missing")
tap.ok(listing("copy.rdbt")["skipped"]["lock_remaining_ms"] > 86400e3, "and locks it there")

redoubt("snapshot", "delete", "office.rdbt", "a")
office.snapshot("a")
office.snapshot("after")
fails(keyless("replicate", "office.rdbt", "copy.rdbt", check=False), 1, "different snapshot named",
      "a name used twice is reported")
tap.equal(names("copy.rdbt")[-1], "after", "and does not stop later snapshots")
office.scramble(0, BLOCK)
tap.equal([len(replicate("--now")) for _ in range(2)], [1, 0], "--now snapshots what has changed")


def keep_writing(stop):
    handle = office.server.connect()
    while not stop.wait(0.002):
        handle.pwrite(os.urandom(4 * BLOCK), dice.randrange(1024) * BLOCK)
    handle.shutdown()


def keep_pruning(stop):
    while not stop.wait(0.02):
        for name in [name for name in names("office.rdbt") if name.startswith("busy")][:-1]:
            redoubt("snapshot", "delete", "office.rdbt", name, check=False)


def keep_scrubbing(stop):
    while not stop.wait(0.02):
        keyless("scrub", "copy.rdbt", check=False)


def take_snapshots():
    for number in range(25):
        redoubt("snapshot", "create", "office.rdbt", f"busy-{number}")


served_replica = Server("copy.rdbt", name="replica")
finished = threading.Event()
threads = [threading.Thread(target=take_snapshots)] + [
    threading.Thread(target=job, args=[finished])
    for job in (keep_writing, keep_pruning, keep_scrubbing)]
for thread in threads:
    thread.start()
runs = []
while threads[0].is_alive() or len(runs) < 3:
    runs.append(keyless("replicate", "office.rdbt", "copy.rdbt", "--keep", "0.2s", check=False))
finished.set()
for thread in threads:
    thread.join()
tap.equal([run.stderr for run in runs if run.returncode], [],
          "writing, snapshots, pruning on both sides, scrub and replication run at once")
verified = json.loads(redoubt("replicate", "office.rdbt", "copy.rdbt", "--verify", "--json").stdout)
tap.equal(verified["verified"]["snapshots"][0], {"name": "busy-24", "state": "identical"},
          "the replica ends up identical")
served_replica.stop()
office.stop()
tap.equal([redoubt("scrub", volume, check=False).returncode
           for volume in ("office.rdbt", "copy.rdbt")], [0, 0], "and both sides scrub clean")

redoubt("snapshot", "create", "office.rdbt", "stopped")
result = keyless("replicate", "office.rdbt", "copy.rdbt")
tap.ok("cannot hold" in result.stderr and names("copy.rdbt")[-1] == "stopped",
       "a stopped primary sends without its key, and says that it cannot hold", result.stderr)
redoubt("replicate", "office.rdbt", "copy.rdbt")
tap.equal(held("office.rdbt"), ["stopped"], "with the key it can")

keyless("replicate", "copy.rdbt", "third.rdbt", "--lock", "1h")
tap.equal((names("third.rdbt"), scrubs_clean("third.rdbt")), (names("copy.rdbt"), True),
          "a replica feeds another without the key")
tap.equal(report("prune", "third.rdbt", "--keep", "0.001s")["pruned"], [], "locks outrank pruning")
doomed = report("prune", "copy.rdbt", "--keep", "0.001s", "--dry-run")["pruned"]
tap.equal(report("prune", "copy.rdbt", "--keep", "0.001s")["pruned"], doomed, "a dry run is right")
tap.equal(names("copy.rdbt"), ["skipped", "stopped"], "pruning leaves the locked and the newest")
fails(redoubt("prune", "office.rdbt", "--keep", "1s", check=False), 1, "only a replica",
      "a primary is not pruned that way")
tap.done()

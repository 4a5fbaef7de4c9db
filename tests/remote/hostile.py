#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""The far end of a link is hostile, and even knows the passphrase."""

import os
import shlex
import shutil
import struct
import time

import tap
from formats import DATA, HASH_AT, KEYSLOTS_AT, REQUEST, SIZE_AT, TABLE_BYTES, Stream, message
from rig import (BLOCK, MIB, Caller, Primary, dice, digests, fails, keyless, listing, names,
                 receive, report, scrubs_clean, send)
from servers import CHEAP_KDF, Server, redoubt

HOUR = 3600 * 1000
KEEP_SECONDS = 8
FOREVER = 1000 * 24 * HOUR

office = Primary("office.rdbt", 4 * MIB)
office.scramble(0, 4 * MIB)
for name in "good", "better", "best":
    office.scramble(0, 16 * BLOCK)
    office.snapshot(name)
good = send("office.rdbt", "good")
receive("old.rdbt", good, "--lock", "0").check_returncode()
good_arrived = time.monotonic()
TERMS = ("--capacity", "64M", "--lock", "1h", "--grant-lock", "5h")
keyless("replicate", "office.rdbt", "--via", f"redoubt remote receiver copy.rdbt {' '.join(TERMS)}")

ADMIN_ONLY = ["snapshot.delete", "snapshot.lock", "snapshot.create", "rollback", "resize",
              "promote", "demote", "clone.create", "replica.prune", "replica.release",
              "replica.mend", "replica.verify", "key.load", "scrub"]


def allowed(caller, operations):
    """The replies other than a refusal for the role. An unknown operation would prove nothing."""
    assert "error" in caller.call("role", role="admin")
    replies = {name: caller.call(name, name="good", role="admin") for name in operations}
    return {name: reply for name, reply in replies.items()
            if reply.get("error") != "EACCES"}


sender = Caller("receiver", "copy.rdbt", *TERMS)
tap.equal(allowed(sender, ADMIN_ONLY + ["replica.send", "replica.fetch", "replica.hold",
                                        "replica.hold_keyless"]), {},
          "a sender can neither delete, hold, resize, promote nor read")

junk = Stream(good).renamed("junk").set(KEYSLOTS_AT, dice.randbytes(1024))
junk.set(SIZE_AT, struct.pack("<Q", 256 << 40))
tap.ok("result" in sender.call("replica.receive", bytes(junk), lock_ms=FOREVER, keep_ms=1),
       "it can append, even junk of 256 TiB with junk for key slots")
for _ in range(3):
    granted = sender.call("replica.lock", name="junk", lock_ms=FOREVER, grant_ms=FOREVER)
tap.ok(4 * HOUR < granted["result"]["lock_remaining_ms"] <= 5 * HOUR, "its locks are capped")
assert "result" in sender.call("replica.lock", name="good", lock_ms=1)
tap.equal(sender.call("replica.create", id="00" * 16, size=MIB, keyslots="00" * 1024).get("error"),
          "EEXIST", "it cannot make the replica anew")

sender.write(dice.randbytes(100000) + message(DATA, 99, b"x" * 999) + message(REQUEST, 98, b"[1"))
tap.equal(sender.reply().get("error"), "EPROTO", "noise and a garbled request are survived")
tap.ok(tap.eventually(lambda: keyless("prune", "copy.rdbt", "--keep", "1d").stdout),
       "an idle link does not keep the admin from the replica")
sender.close()

snapshots = listing("copy.rdbt")
tap.equal(list(snapshots), ["good", "better", "best", "junk"], "the sender's keep_ms was ignored")
tap.ok(HOUR / 2 < snapshots["good"]["lock_remaining_ms"] <= HOUR, "its lock did not shorten ours")
tap.equal(report("status", "copy.rdbt")["capacity"], 64 * MIB, "the capacity has not moved")
tap.ok(scrubs_clean("copy.rdbt"), "the replica is sound")
tap.equal(digests("copy.rdbt", office.images), office.digests(),
          "and opens with the slots that came with its snapshots")
fails(redoubt("promote", "copy.rdbt", "junk", check=False), 3, "junk", "junk cannot be promoted")
result = report("replicate", "office.rdbt", "--verify",
                "--via", "redoubt remote receiver copy.rdbt --allow-read", check=False)
tap.equal([snapshot["state"] for snapshot in result["verified"]["snapshots"]],
          ["forged"] + ["identical"] * 3, "--verify names it, and goes on to the others")

receive("huge.rdbt", bytes(junk)).check_returncode()
tap.ok(report("status", "huge.rdbt")["capacity"] < shutil.disk_usage(".").total,
       "a huge first snapshot cannot claim the whole disk")

# The good snapshot is already older than --keep when the junk comes.
time.sleep(max(0, good_arrived + KEEP_SECONDS + 1 - time.monotonic()))
keep = ("--keep", f"{KEEP_SECONDS}s")
receive("old.rdbt", bytes(Stream(good).renamed("shove")), *keep).check_returncode()
tap.equal(names("old.rdbt"), ["good", "shove"], "junk does not push out the last good one")
tap.ok(tap.eventually(lambda: keyless("prune", "old.rdbt", "--keep", "1s")
                      and names("old.rdbt") == ["shove"]), "until --keep has passed again")

fails(keyless("replicate", "office.rdbt", "--via", "redoubt remote receiver strict.rdbt --lock 0",
              "--lock-snapshot", "good", "--for", "1d", check=False), 1, "--grant-lock",
      "by default a replica grants no lock")
fails(keyless("replicate", "office.rdbt", "--via", "redoubt remote receiver strict.rdbt",
              "--verify", check=False), 1, "--allow-read", "and no reading")
redoubt("promote", "strict.rdbt", "best")
promoted = Server("strict.rdbt", name="promoted")  # or the lack of a key would be refusal enough
sender = Caller("receiver", "strict.rdbt", "--allow-read", "--grant-lock", "1d")
replies = (sender.call("replica.receive", bytes(junk)),
           sender.call("replica.send", name="good"),
           sender.call("replica.lock", name="good", lock_ms=HOUR),
           sender.call("replica.keyslots", keyslots=good[512:1536].hex()))
tap.equal([reply.get("error") for reply in replies], ["EROFS"] * 4,
          "once it is promoted, a sender can do nothing to it")
sender.close()
promoted.stop()


def keys_after_promotion(replica, keyslots):
    caller = Caller("receiver", replica)
    assert "error" not in caller.call("replica.keyslots", keyslots=keyslots.hex(),
                                      key_table=Stream(best).keys[:TABLE_BYTES].hex())
    caller.close()
    told = "key add" in redoubt("promote", replica, "best").stdout
    return told, [key for key in ("key", "revoked", "spare") if redoubt(
        "snapshot", "create", replica, key, "--key-file", key, check=False).returncode == 0]


def add_key(name):
    with open(os.open(name, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        file.write(f"the {name} passphrase")
    redoubt("key", "add", "office.rdbt", "--new-key-file", name, *CHEAP_KDF)
    return send("office.rdbt", "best", "--from", "better")[KEYSLOTS_AT:HASH_AT]


add_key("spare")
with_revoked = add_key("revoked")
redoubt("key", "remove", "office.rdbt", "--key-file", "revoked")
best = send("office.rdbt", "best")
for replica in "untouched.rdbt", "revived.rdbt", "thinned.rdbt":
    receive(replica, best)
tap.equal(keys_after_promotion("untouched.rdbt", best[KEYSLOTS_AT:HASH_AT]),
          (False, ["key", "spare"]), "a promotion keeps key slots that have not changed")
tap.equal(keys_after_promotion("revived.rdbt", with_revoked), (True, ["key", "spare"]),
          "a sender cannot revive a revoked key")
tap.equal(keys_after_promotion("thinned.rdbt", good[KEYSLOTS_AT:HASH_AT]), (True, ["key"]),
          "nor drop one unnoticed")

keyless("replicate", "office.rdbt", "--forget")
puller = Caller("sender", "office.rdbt")
tap.equal(allowed(puller, ADMIN_ONLY + ["replica.keyslots", "replica.lock"]), {},
          "a backup host that pulls can change nothing")
for holder, name in enumerate(office.images, 2):
    puller.call("replica.hold", holder=holder, base=name)
tap.equal([name for name, s in listing("office.rdbt").items() if s["held"]], ["best"],
          "and cannot gather holds")
puller.close()
guard = Caller("fileserver", "office.rdbt")
tap.equal(allowed(guard, ["snapshot.delete", "rollback", "replica.list", "replica.send",
                          "replica.hold"]), {}, "nor can a file server")
tap.equal(guard.call("replica.create").get("error"), "ENOSYS", "which cannot make a replica")
tap.equal(guard.call("status")["result"]["name"], "office", "but can read the status")
guard.close()


def replica_that(lie):
    """A link to a real replica, whose answers are altered on their way back."""
    script = os.path.join(os.environ["REDOUBT_SOURCE"], "tests", "remote", "liar.py")
    return ("redoubt remote receiver honest.rdbt --allow-read | "
            f"/usr/bin/python3 -B {shlex.quote(script)} {lie}")


keyless("replicate", "office.rdbt", "honest.rdbt")
fails(keyless("replicate", "office.rdbt", "--via", replica_that("omits"), "--verify", check=False),
      3, "is missing", "--verify catches a replica that leaves blocks out")
result = keyless("replicate", "office.rdbt", "--via", replica_that("shouts"), check=False)
tap.ok(result.returncode == 1 and "?[2J" in result.stderr, "its words cannot steer the terminal",
       result.stderr)
office.stop()
tap.done()

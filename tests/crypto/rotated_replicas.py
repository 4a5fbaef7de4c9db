# SPDX-License-Identifier: BSD-3-Clause
"""Replication without a key, promotion and failing back, across rotations."""

import os
import shutil
import subprocess

import tap
from reader.volume import BLOCK, Volume, number
from rotating import add, add_recovery, change, contents, read, refused, write
from servers import KEY_FILE, Server, ask, make_volume, redoubt

KEYLESS = {name: value for name, value in os.environ.items() if name != "REDOUBT_KEY_FILE"}
blocks = {}


def snapshot(path, name, key=KEY_FILE):
    """Each has a block of its own at the start, and shares the next with all others."""
    blocks[name] = os.urandom(BLOCK) + blocks.get("first", os.urandom(2 * BLOCK))[BLOCK:]
    write(path, blocks[name][:BLOCK] if len(blocks) > 1 else blocks[name], 0, "--key-file", key,
          snapshot=name)


def reads(path, key, *names):
    return read(path, key, 2 * BLOCK, *names) == [blocks[name] for name in names]


def replicate(source, replica):
    redoubt("replicate", source, replica, env=KEYLESS)


def kinds(path):
    return [slot["kind"] for slot in ask("key", "list", path)]


def test_replicating():
    snapshot("a.rdbt", "first")
    replicate("a.rdbt", "vault.rdbt")
    change("a.rdbt", leaver, "joiner")
    replicate("a.rdbt", "vault.rdbt")
    tap.ok(reads("vault.rdbt", "joiner", "first"),
           "a new key opens the replica from the next run, even if that sends no snapshot")
    shutil.copy("vault.rdbt", "idle.rdbt")

    snapshot("a.rdbt", "second")
    redoubt("key", "rotate", "a.rdbt")
    snapshot("a.rdbt", "third")
    refused(("test-restore", "a.rdbt", "vault.rdbt"), "lacks the volume's present master key",
            "a restore test notices a replica that has missed a rotation", 3)
    replicate("a.rdbt", "vault.rdbt")
    tap.ok(all(reads("vault.rdbt", key, "first", "second", "third")
               for key in (recovery, "joiner")),
           "old and new keys read a replica that was fed without any")
    tap.ok(ask("replicate", "a.rdbt", "vault.rdbt", "--verify")["ok"], "and it verifies")
    tap.ok(reads("vault.rdbt", leaver, "first"), "the changed key opens what was sent in its day")
    refused(("promote", "vault.rdbt", "second", "--key-file", leaver, "--accept-keys"),
            "does not lead to", "and nothing later", 3)


def test_failed_promotion():
    volume = Volume(shutil.copy("vault.rdbt", "served.rdbt"), contents(KEY_FILE))
    with open("served.rdbt", "r+b") as file:
        file.seek(volume.pointers(volume.snapshots["second"])[0].sector * 512)
        file.write(bytes(BLOCK))
    server = Server("served.rdbt")
    refused(("promote", "served.rdbt", "second"), "Nothing was promoted", "a promotion fails", 3)
    snapshot(shutil.copy("a.rdbt", "onward.rdbt"), "onward")
    redoubt("replicate", "onward.rdbt", "served.rdbt", check=False)
    tap.equal(server.connect("served@onward").pread(2 * BLOCK, 0), blocks["onward"],
              "and the served replica goes on with the key that it had")
    server.crash()


def test_streams():
    subprocess.run("(redoubt send a.rdbt first; redoubt send a.rdbt third --from first) | "
                   "redoubt receive piped.rdbt", shell=True, check=True, env=KEYLESS,
                   capture_output=True)
    tap.ok(reads("piped.rdbt", recovery, "first", "third"), "streams carry the keys")


def test_recovery_by_copy():
    replicate("idle.rdbt", "copy.rdbt")
    said = ask("promote", "copy.rdbt", "first", "--key-file", recovery)
    tap.equal((said["rotated"], kinds("copy.rdbt")), (True, ["passphrase", "recovery"]),
              "a copy of a replica is promoted without the slot that had gone since the snapshot")
    tap.ok(reads("copy.rdbt", KEY_FILE, "first"), "and a key that was not presented still works")


def test_intruder():
    """He has the present key, shuts everyone else out, and sends on."""
    shutil.copy("a.rdbt", "stolen.rdbt")
    for slot in "1", "2":
        redoubt("key", "remove", "stolen.rdbt", "--slot", slot)
    change("stolen.rdbt", KEY_FILE, "intruder")
    snapshot("stolen.rdbt", "ransom", "intruder")
    replicate("stolen.rdbt", shutil.copy("vault.rdbt", "raided.rdbt"))
    refused(("promote", "raided.rdbt", "third", "--key-file", recovery), "later master key",
            "a promotion tells of a rotation that the key does not follow")
    said = ask("promote", "raided.rdbt", "third", "--key-file", recovery, "--accept-keys")
    tap.ok(said["snapshots_under_other_keys"] == 1 and kinds("raided.rdbt") == ["recovery"]
           and reads("raided.rdbt", recovery, "first", "third"),
           "an intruder who rotates cannot keep the recovery key from what had arrived", said)
    tap.ok(number(contents("raided.rdbt"), 2048, 4)
           not in Volume("stolen.rdbt", contents("intruder")).keys.masters,
           "and the new primary's key is none of his")
    redoubt("demote", "raided.rdbt", "--key-file", recovery)
    tap.ok(reads("raided.rdbt", "intruder", "ransom"), "what it could not read has lost nothing")


def test_same_passphrase():
    replicate(shutil.copy("a.rdbt", "costs.rdbt"), shutil.copy("vault.rdbt", "costs-vault.rdbt"))
    change("costs.rdbt", "joiner", "joiner")
    snapshot("costs.rdbt", "dearer", "joiner")
    redoubt("replicate", "costs.rdbt", "costs-vault.rdbt", "--key-file", "joiner")
    tap.ok(reads("costs-vault.rdbt", "joiner", "second", "dearer"),
           "a passphrase that was changed to itself reads before and after")


def fail_over(old, new):
    shutil.copy("a.rdbt", old)
    redoubt("promote", shutil.copy("vault.rdbt", new), "third")
    change(new, "joiner", "after")
    redoubt("demote", new, "--name", "handover")
    blocks["handover"] = blocks["third"]


def test_failing_back():
    fail_over("old.rdbt", "new.rdbt")
    snapshot("old.rdbt", "meanwhile")
    redoubt("demote", "old.rdbt")
    replicate("new.rdbt", "old.rdbt")
    said = ask("promote", "old.rdbt", "handover", "--key-file", "after")
    tap.ok(said["snapshots_after_retirement"] == 2 and len(kinds("old.rdbt")) == 3
           and reads("old.rdbt", recovery, "first", "meanwhile", "handover"),
           "failing back keeps all keys, and what the old primary took after the failover", said)


def test_both_rotated():
    fail_over("left.rdbt", "right.rdbt")
    redoubt("key", "rotate", "left.rdbt")
    snapshot("left.rdbt", "apart")
    redoubt("demote", "left.rdbt")
    replicate("right.rdbt", "left.rdbt")
    refused(("promote", "left.rdbt", "handover", "--key-file", "after"), "promoting would lose it",
            "where both have rotated, a key of one side alone is refused")
    refused(("promote", "left.rdbt", "handover"), "--accept-keys", "one of both has to be sure")
    redoubt("promote", "left.rdbt", "handover", "--accept-keys")
    tap.ok(reads("left.rdbt", "after", "first", "apart", "handover"),
           "and then every key reads both lines")


make_volume("a.rdbt", "1M")
leaver, recovery = add("a.rdbt", "leaver"), add_recovery("a.rdbt")
test_replicating()
test_failed_promotion()
test_streams()
test_recovery_by_copy()
test_intruder()
test_same_passphrase()
test_failing_back()
test_both_rotated()
tap.done()

#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Getting the files back: verifying, repairing, promoting and failing back."""

import os
import shutil

import nbd

import tap
from formats import Stream, with_same_checksum
from rig import (BLOCK, MIB, Primary, digest_of, digests, fails, keyless, listing, names, overwrite,
                 receive, repair, report, send)
from servers import CHEAP_KDF, Server, redoubt


def write_key(path, text):
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        file.write(text)


def first_block(volume, *which):
    return Stream(send(volume, *which)).frames[0].data[:BLOCK]


def copy_of(volume, path):
    shutil.copy(volume, path)
    return path


def attempt(*arguments):
    return redoubt(*arguments, check=False)


a = Primary("a.rdbt", 4 * MIB)
a.scramble(0, MIB)
a.snapshot("monday", "--lock", "1d")
a.scramble(0, 8 * BLOCK)
a.snapshot("tuesday")
keyless("replicate", "a.rdbt", "b.rdbt", "--lock", "1d")

server = Server("b.rdbt", name="b")
tap.equal({name: digest_of(server, f"b@{name}") for name in a.images}, a.digests(),
          "with the key, a replica serves its snapshots")
handle = server.connect("b@monday")
try:
    handle.pwrite(bytes(BLOCK), 0)
    refused = False
except nbd.Error:
    refused = True
tap.ok(handle.is_read_only() and refused, "read-only")
handle.shutdown()
server.stop()

old_block = first_block("a.rdbt", "monday")
new_block = first_block("a.rdbt", "tuesday", "--from", "monday")
tap.equal(report("replicate", "a.rdbt", "b.rdbt", "--verify")["verified"]["bytes"], MIB + 8 * BLOCK,
          "--verify reads each of the replica's blocks once")
overwrite(copy_of("b.rdbt", "rotten.rdbt"), old_block, bytes(16))
tap.equal(keyless("scrub", "rotten.rdbt", check=False).returncode, 3, "rot is found without a key")
fails(attempt("replicate", "a.rdbt", "rotten.rdbt", "--verify"), 3, "'monday' is damaged",
      "and by --verify")
tap.equal(repair("rotten.rdbt", "a.rdbt"), (1, 0), "a replica heals from its primary")
overwrite(copy_of("b.rdbt", "edited.rdbt"), old_block, with_same_checksum(old_block))
tap.equal(keyless("scrub", "edited.rdbt").returncode, 0, "a careful edit passes a keyless scrub")
fails(attempt("replicate", "a.rdbt", "edited.rdbt", "--verify"), 3, "'monday'.*fails its tag",
      "but not --verify")
fails(attempt("promote", "edited.rdbt", "monday"), 3, "Nothing was promoted", "nor a promotion")
tap.ok(report("status", "edited.rdbt")["replica"], "which leaves it a replica")

a.scramble(2 * MIB, BLOCK)
a.snapshot("unsent")
unsent_block = first_block("a.rdbt", "unsent", "--from", "tuesday")
fails(attempt("demote", "a.rdbt"), 1, "attached", "a volume in use is not demoted")
a.stop()

overwrite(copy_of("a.rdbt", "hurt.rdbt"), old_block, bytes(16))
overwrite("hurt.rdbt", new_block, bytes(16))
fails(keyless("replicate", "hurt.rdbt", "c.rdbt", check=False), 3, "damaged.*scrub",
      "damage is not replicated in silence")
tap.equal(repair("hurt.rdbt", "edited.rdbt"), (1, 1),
          "an edited replica's block is not taken for a repair")
tap.equal(repair("hurt.rdbt", "b.rdbt"), (1, 0), "a good replica heals the primary")
tap.equal(digests("hurt.rdbt", a.images), a.digests(), "snapshots and all")
overwrite("hurt.rdbt", unsent_block, bytes(16))
tap.equal(repair("hurt.rdbt", "b.rdbt"), (0, 1), "a block that was never sent stays reported")
tap.equal(attempt("promote", "edited.rdbt", "monday", "--accept-damage").returncode, 0,
          "--accept-damage promotes what is left")

write_key("wrong", "another passphrase")
fails(attempt("promote", "b.rdbt", "tuesday", "--key-file", "wrong"), 1, "wrong key",
      "a promotion takes the right key")
fails(attempt("promote", "a.rdbt", "tuesday"), 1, "primary already", "and a replica")
redoubt("promote", "b.rdbt", "tuesday")
fails(attempt("replicate", "a.rdbt", "b.rdbt"), 1, "primary", "the old primary cannot write to it")
b = Primary("b.rdbt", image=a.images["tuesday"])
b.scramble(MIB // 2, MIB)
b.snapshot("wednesday")
redoubt("demote", "a.rdbt", "--name", "before-failback")
a.images["before-failback"] = bytes(a.image)
sent = report("replicate", "b.rdbt", "a.rdbt")["sent"]
tap.equal([(entry["name"], entry["base"]) for entry in sent], [("wednesday", "tuesday")],
          "failback sends only what is new")
b.stop()
tap.ok(listing("a.rdbt")["monday"]["locked"] and listing("b.rdbt")["monday"]["locked"],
       "locks survive both changes of role")
tap.equal(digests("a.rdbt", names("a.rdbt")), a.digests() | b.digests(), "A has every snapshot")
tap.equal(digests("b.rdbt", names("b.rdbt")), a.digests(["monday", "tuesday"]) | b.digests(),
          "and so has B")

redoubt("demote", "b.rdbt", "--name", "handed-back")
keyless("replicate", "b.rdbt", "a.rdbt")
server = Server("a.rdbt", name="a")
redoubt("promote", "a.rdbt", "handed-back")
tap.equal(digest_of(server, ""), b.digests()["wednesday"], "a served replica can be promoted back")
server.stop()
tap.equal([attempt("scrub", volume).returncode for volume in ("a.rdbt", "b.rdbt")], [0, 0],
          "both scrub clean")

# No snapshot follows the change, so no stream carries it.
write_key("new", "the new passphrase")
keyless("replicate", "a.rdbt", "b.rdbt")
redoubt("key", "change", "a.rdbt", "--new-key-file", "new", *CHEAP_KDF)
keyless("replicate", "a.rdbt", "b.rdbt")
os.remove("a.rdbt")
receive("restored.rdbt", send("b.rdbt", "wednesday"))
for volume in "b.rdbt", "restored.rdbt":
    redoubt("promote", volume, "wednesday", "--key-file", "new")
    tap.equal(digests(volume, [""], "--key-file", "new")[""], b.digests()["wednesday"],
              f"with the primary gone, the new passphrase brings back {volume}")
tap.done()

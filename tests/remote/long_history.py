#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""replicate and prune look only at the ends of a long history, and choose as if they saw it all."""

import sys

import tap
from rig import BLOCK, MIB, Caller, Primary, digests, keyless, names, report
from servers import redoubt

# Passes a link on, and deletes the source's snapshot once the source has been listed.
SABOTEUR = """
import os, subprocess, sys
far = subprocess.Popen("redoubt remote receiver copy.rdbt".split(), 0, stdin=subprocess.PIPE)
doomed = sys.argv[1:]
while data := os.read(0, 65536):
    if b"replica.list" in data and doomed:
        subprocess.run(["redoubt", "snapshot", "delete", "office.rdbt", doomed.pop()],
                       stdout=subprocess.DEVNULL, check=True)
    far.stdin.write(data)
far.stdin.close()
far.wait()
"""


def replicate(*options):
    return [(entry["name"], entry["base"])
            for entry in report("replicate", "office.rdbt", *options)["sent"]]


def take(stem, count):
    taken = [f"{stem}-{number}" for number in range(count)]
    for name in taken:
        office.scramble(0, BLOCK)
        office.snapshot(name)
    return taken


office = Primary("office.rdbt", MIB)
office.scramble(0, MIB)
gaps, old = take("gap", 3), take("old", 20)
for name in gaps:  # later snapshots get their slots, which are then out of order
    redoubt("snapshot", "delete", "office.rdbt", name, "--wait")
new = take("new", 2)
replicate("copy.rdbt", "--only", "newest", "--lock", "1h")

puller = Caller("sender", "office.rdbt")
tap.equal([puller.call("replica.list", **arguments)["result"]["partial"]
           for arguments in ({"newest": 21}, {"newest": 22}, {"names": ["new-0", "absent"]}, {})],
          [True, False, True, False], "a list says whether it may lack snapshots")
tap.equal({puller.call("replica.list", **arguments).get("error") for arguments in (
    {"newest": 129}, {"names": ["old-0"] * 129}, {"names": [7]}, {"names": "old-0"},
    {"names": ["x" * 4000]}, {"newest": 1, "names": []})}, {"EINVAL"}, "and its parts are bounded")
puller.close()

tap.equal([replicate("copy.rdbt", "--snapshot", name, "--lock", "1h")[0][0] for name in old],
          old, "old snapshots are found by name")
tap.equal(replicate("copy.rdbt", "--lock", "0"), [],
          "the last common one is found, though many arrived after it")

for stem, count in ("one", 1), ("dozen", 12):
    new = new[-1:] + take(stem, count)
    tap.equal(replicate("copy.rdbt"), list(zip(new[1:], new)), f"{count} new ones go in order")

take("orphan", 1)
keyless("replicate", "office.rdbt", "copy.rdbt", "--forget")
with open("saboteur.py", "w") as script:
    script.write(SABOTEUR)
tap.equal(replicate("--via", f"{sys.executable} saboteur.py dozen-11"),
          [("orphan-0", "dozen-10")], "if the base is deleted meanwhile, the next best serves")

office.detached("rollback", "office.rdbt", "old-3")
office.image = bytearray(office.images["old-3"])
take("back", 1)
tap.equal(replicate("copy.rdbt")[-1], ("back-0", "old-3"), "a rollback's old base is found")
tap.equal(digests("copy.rdbt", ["orphan-0", "back-0"]), office.digests(["orphan-0", "back-0"]),
          "and what was sent reads back")
office.stop()

keyless("prune", "copy.rdbt", "--keep", "0.001s")
tap.equal(names("copy.rdbt"), ["new-1", *old, "back-0"], "pruning gets past many locked snapshots")
tap.done()

#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""A new replica locks and prunes without being told to, and no other starts to."""

import os
import tarfile

import tap
from rig import BLOCK, MIB, Caller, Primary, keyless, listing, names, receive, report, send
from servers import redoubt

DAY = 86400 * 1000
office = Primary("office.rdbt", MIB)


def take(name):
    office.scramble(0, BLOCK)
    office.snapshot(name)


def terms(replica):
    given = report("status", replica)["terms"]
    return given["lock_ms"] / DAY, given["keep_ms"] / DAY


def lock_days(replica, name):
    return round(listing(replica)[name]["lock_remaining_ms"] / DAY)


def replicate(*arguments):
    return keyless("replicate", "office.rdbt", *arguments)


take("first")
said = replicate("pushed.rdbt").stderr
replicate("--via", "redoubt remote receiver linked.rdbt")
keyless("replicate", "pulled.rdbt", "--pull", "--via", "redoubt remote sender office.rdbt")
receive("received.rdbt", send("office.rdbt", "first")).check_returncode()
for way in "pushed", "linked", "pulled", "received":
    tap.equal((terms(f"{way}.rdbt"), lock_days(f"{way}.rdbt", "first")), ((30, 90), 30),
              f"a replica that is {way} locks for 30 days and keeps 90")
tap.ok("30d" in said and "90d" in redoubt("status", "office.rdbt").stdout, "and says so", said)

for options, wanted in ((("--keep", "1w"), (7, 7)), (("--lock", "1y"), (365, 90)),
                        (("--lock", "0", "--keep", "0"), (0, 0))):
    replicate("chosen.rdbt", *options)
    take(options[1])
    replicate("chosen.rdbt")
    tap.equal((terms("chosen.rdbt"), lock_days("chosen.rdbt", options[1])), (wanted, wanted[0]),
              f"{' '.join(options)} is remembered")
    os.remove("chosen.rdbt")

replicate("brief.rdbt", "--lock", "0", "--keep", "0.001s")
redoubt("alarm", "raise", "brief.rdbt")
redoubt("alarm", "acknowledge", "brief.rdbt")
take("later")
replicate("brief.rdbt")
tap.ok("first" not in names("brief.rdbt") and len(names("brief.rdbt")) <= 2,
       "it prunes by what it remembers, also after an alarm", names("brief.rdbt"))

caller = Caller("receiver", "linked.rdbt")
caller.call("replica.settle", lock_ms=0, keep_ms=1)
caller.close()
refused = receive("linked.rdbt", b"no stream" * 1000, "--keep", "1s")
tap.ok(refused.returncode and terms("linked.rdbt") == (30, 90),
       "neither a sender nor a refused stream changes the terms")
replicate("--via", "redoubt remote receiver linked.rdbt --keep 60d")
tap.ok(terms("linked.rdbt") == (30, 60)
       and "terms-shortened" in [entry["event"] for entry in report("log", "linked.rdbt")],
       "the replica's own side does, which is logged")

keyless("replicate", "linked.rdbt", "recovered.rdbt")
tap.equal(names("recovered.rdbt"), list(office.images), "a copy for a recovery has all history")
tap.equal(report("status", "linked.rdbt")["warnings"], [], "and is not warned of at its source")
redoubt("promote", "recovered.rdbt", "later")
redoubt("demote", "recovered.rdbt", "--name", "handover")
tap.equal(terms("recovered.rdbt"), (0, 0), "promotion forgets the terms")
office.stop()
redoubt("demote", "office.rdbt")
keyless("replicate", "recovered.rdbt", "office.rdbt")
tap.equal((terms("office.rdbt"), report("status", "office.rdbt")["replicas"]), ((0, 0), []),
          "and a volume that fails back gets none, and forgets its replicas")

for own, days in ("", 8), ("--max-lag 2d", 2), ("--max-lag 30d", 30):
    replicate("--max-lag", "0", "--via", f"redoubt remote receiver linked.rdbt {own}")
    tap.equal(report("status", "linked.rdbt")["terms"]["max_lag_ms"] / DAY, days,
              f"a sender cannot silence a replica that has {own or 'no limit of its own'}")

with tarfile.open(f"{os.environ['REDOUBT_SOURCE']}/tests/compat/fixtures/1/files.tar.xz") as old:
    old.extract("replica.rdbt", "old")
keyless("replicate", "old/replica.rdbt", "source.rdbt")
keyless("replicate", "source.rdbt", "old/replica.rdbt")
tap.equal(terms("old/replica.rdbt"), (0, 0), "nor does a replica of the first release")
tap.done()

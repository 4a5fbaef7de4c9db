#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Acts that weaken protection go by the snapshotter's routes, also those done while it was down."""

import atexit
import contextlib
import json
import subprocess

import tap
from forger import events, log
from servers import Server, make_volume, redoubt

VOL = make_volume("v.rdbt", "4M")
HOOK = "[events]\nhook = cat >>heard # hunter2\n"
SCHEDULE = "[schedule hourly]\nevery = 1h\nkeep = 7d\nlock = 2d\n"
REPLICA = "[replication]\nvia = false\n"


def write_policy(text):
    with open("policy", "w") as file:
        file.write(text)


@contextlib.contextmanager
def snapshotter(policy):
    write_policy(policy)
    with subprocess.Popen(["redoubt", "snapshotter", VOL, "--policy", "policy"]) as process:
        atexit.register(process.terminate)
        yield
        process.terminate()


def heard(kind):
    with contextlib.suppress(FileNotFoundError), open("heard") as file:
        told = {event["id"]: event for event in map(json.loads, file.read().split("\n")[:-1])}
        return [event for event in told.values() if event["event"] == kind]
    return []


def policy_entries():
    return [entry for entry in log(VOL) if entry["event"].startswith("policy-")]


def change_to(policy):
    count = len(policy_entries())
    with snapshotter(policy):
        tap.wait_for(lambda: len(policy_entries()) > count)
        if policy_entries()[-1]["weakens"] and HOOK in policy:
            number = policy_entries()[-1]["number"]
            tap.wait_for(lambda: number in [one.get("number") for one in heard("policy-weakened")])
    return policy_entries()[-1]


for number in range(7):
    redoubt("snapshot", "create", VOL, f"s{number}")
for number in range(5):
    redoubt("snapshot", "delete", VOL, f"s{number}")
redoubt("rollback", VOL, "s5")
server = Server(VOL)

with snapshotter(HOOK + SCHEDULE + REPLICA):
    tap.ok("rolled back to s5" in tap.wait_for(lambda: heard("rollback"))[0]["message"],
           "a rollback of the stopped volume is sent when the snapshotter starts")
    tap.equal([event["count"] for event in tap.wait_for(lambda: heard("snapshot-deleted"))], [5],
              "five deletions make one event")
    redoubt("alarm", "raise", VOL)
    redoubt("alarm", "acknowledge", VOL)
    tap.equal(tap.wait_for(lambda: heard("alarm-acknowledged"))[0]["who"], log(VOL)[0]["who"],
              "an acknowledgement says who gave it")
    redoubt("key", "add", VOL, "--recovery")
    tap.ok(tap.eventually(lambda: heard("key-changed")), "a new key is sent at once")
    tap.wait_for(lambda: "replication" in events(VOL))
    tap.ok(all("[claimed: snapshotter" in entry["who"] for entry in log(VOL)
               if entry["event"] == "replication"), "the snapshotter's jobs go by its name")
    redoubt("key", "unload", VOL)
    tap.ok(tap.eventually(lambda: heard("key-unloaded")), "so is unloading the key")
    redoubt("key", "load", VOL)

redoubt("snapshot", "delete", VOL, "s6")
with snapshotter("# the same\n" + REPLICA + SCHEDULE.replace("hourly", "renamed") + HOOK):
    tap.wait_for(lambda: len(heard("snapshot-deleted")) > 1)
tap.ok(len(heard("rollback")) == 1 and len(policy_entries()) == 1,
       "a restart repeats nothing, and a policy that is only reworded is no change")

stronger = change_to(HOOK + SCHEDULE.replace("2d", "3d") + REPLICA)
tap.ok(stronger["event"] == "policy-changed" and not heard("policy-weakened"),
       "a stronger policy is only logged", stronger)
tap.ok("no longer locked for 3d" in change_to(HOOK + SCHEDULE + REPLICA)["message"],
       "a shorter lock is sent")
tap.ok("replica is gone" in change_to(HOOK + SCHEDULE)["message"], "and a lost replica")

with snapshotter(HOOK + SCHEDULE):
    redoubt("rollback", VOL, "s5")
    tap.wait_for(lambda: len(heard("rollback")) == 2)
    write_policy(SCHEDULE)
tap.ok("the hook is gone" in heard("policy-weakened")[-1]["message"],
       "a route that is removed is told so, before it goes", heard("policy-weakened"))
tap.ok("the hook is gone" in change_to(SCHEDULE)["message"], "and the log has that too")

with open(f"{VOL}.events.jsonl") as history, open(VOL, "rb") as volume:
    tap.ok('"event":"rollback"' in history.read(), "the history of events has what was sent")
    tap.ok(b"hunter2" not in volume.read(6 << 20), "and the volume none of the policy's text")
tap.done()

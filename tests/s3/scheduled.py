# SPDX-License-Identifier: BSD-3-Clause
"""A policy with several replicas, of which one is a bucket."""

import atexit
import json
import os
import pathlib
import subprocess
import threading
import time

import tap
from s3_model import Model
from s3_proxy import refusal
from s3_rig import BLOCK, DAY, MIB, Primary, fails
from servers import ask, redoubt

VOL, HERE, SECRET = "office.rdbt", os.getcwd(), "the-secret-of-the-bucket"
DISK, BUCKET = f"{HERE}/disk.rdbt", "s3://backups/office"
QUIET = ("[schedule fast]\nevery = 1s\nkeep = 1h\n[validation]\nevery = never\n"
         "[detection]\nenabled = no\n")
OFFSITE = ("[replication offsite]\nto = s3://backups/{volume}/\n"
           f"credentials = {HERE}/{{volume}}.s3\n")
BOTH = f"[replication]\nto = {DISK}\nevery = 1s\n{OFFSITE}"

for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ["HOME"] = HERE
model = Model()
pathlib.Path("office.s3").touch(0o600)
pathlib.Path("office.s3").write_text(f"aws_access_key_id = ID\naws_secret_access_key = {SECRET}\n"
                                     f"endpoint_url = http://127.0.0.1:{model.port}\n")
office = Primary(VOL, MIB)
office.scramble(0, 8 * BLOCK)


def save(policy):
    pathlib.Path("office.policy").write_text(policy)
    return "snapshotter", VOL, "--policy", "office.policy"


def check(policy):
    return redoubt(*save(policy), "--check", check=False)


def follow(policy):
    with open("snapshotter.log", "a") as log:
        snapshotter = subprocess.Popen(["redoubt", *save(QUIET + policy)], stderr=log)
    atexit.register(snapshotter.terminate)
    return snapshotter


def end(snapshotter):
    snapshotter.terminate()
    snapshotter.wait()


def replica(address):
    return next((each for each in ask("status", VOL)["replicas"]
                 if each["destination"] == address), {})


def told(kind, member):
    path = pathlib.Path(f"{VOL}.events.jsonl")
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return {event.get(member) for event in map(json.loads, lines) if event["event"] == kind}


def report_page():
    redoubt("report", VOL, "--output", "report.html", check=False)
    return pathlib.Path("report.html").read_text()


def logged(kind, member):
    return {entry[member] for entry in ask("log", VOL) if entry["event"] == kind}


def count(kind):
    return pathlib.Path(f"{VOL}.events.jsonl").read_text().count(f'"{kind}"')


def newest_name():
    return ask("snapshot", "list", VOL)[-1]["name"]


def change():
    before = newest_name()
    office.scramble(0, BLOCK)
    tap.wait_for(lambda: newest_name() != before)


def stall_an_upload():
    """Until the event that it returns is set."""
    reached, release = threading.Event(), threading.Event()

    def stall(request):
        if request.method == "PUT" and "/packs/" in request.target and not reached.is_set():
            reached.set()
            release.wait()
    model.reset(stall)
    change()
    tap.wait_for(reached.is_set)
    return release


for policy, pattern in [
        (f"{OFFSITE}every = never\n", "only a run renews"),
        (f"[replication]\nto = s3://ID:{SECRET}@backups/office\n", "login .* belong in the file"),
        (f"{OFFSITE}[replication again]\nto = s3://backups/{{volume}}\n", "names this replica too"),
        (f"{OFFSITE}to = {DISK}\n", r"begin a \[replication NAME\]"),
        ("[replication usb]\nevery = 1h\n", "needs 'to'"),
        (f"[replication]\nto = {DISK}\ncredentials = /a\n", "go with to = s3://"),
        ("".join(f"[replication r{n}]\nto = /{n}\n" for n in range(4)), "3 replicas with a name")]:
    result = check(policy)
    fails(result, 1, f"(?s)^(?!.*{SECRET}).*{pattern}", f"a policy is refused: {pattern}")
tap.equal([(each["every_ms"], each["only"]) for each in ask(*save(BOTH), "--check")["replicas"]],
          [(1000, "locked"), (3600000, "newest")], "a bucket gets one snapshot an hour by default")
tap.ok(check(BOTH).returncode == 0 and list(model.objects) == ["office/probe"],
       "--check tries its locks, and makes no replica")
model.keeps_locks = False
fails(check(BOTH), 1, "replica offsite cannot work.*deleted a locked", "and fails if they are none")
model.keeps_locks = True

answers = threading.Event()
model.reset(lambda _: answers.wait() and None)
snapshotter = follow(BOTH)
tap.wait_for(lambda: model.requests and replica(DISK).get("snapshot"))
first = replica(DISK)["snapshot"]
office.scramble(0, BLOCK)
tap.ok(tap.eventually(lambda: replica(DISK)["snapshot"] != first)
       and tap.eventually(lambda: logged("restore-test", "destination") == {DISK})
       and replica(BUCKET)["state"] == "empty" and replica(BUCKET)["scheduled"],
       "a bucket that hangs holds up neither the disk nor its restore test")
tap.equal(ask("status", VOL)["restore_tests"]["last"], None, "whose pass does not count for it")
answers.set()
tap.ok(tap.eventually(lambda: ask("status", VOL)["restore_tests"]["last"])
       and tap.eventually(lambda: logged("restore-test", "destination") == {DISK, BUCKET}),
       "then it gets its snapshot, and a test of its own")
tap.ok("object storage is locked until" in report_page(), "the report tells of its locks")
redoubt("alarm", "raise", VOL)
tap.ok(tap.eventually(lambda: told("replica-locked", "replica") == {DISK, BUCKET}),
       "an alarm locks on both")
redoubt("alarm", "acknowledge", VOL)
end(snapshotter)

snapshotter = follow(f"{OFFSITE}every = 1s\n")
model.reset()
tap.wait_for(lambda: model.requests > 30)  # a few runs
with model.mutex:
    model.now += 15 * DAY
    newest = max(model.under("office/snapshots/"), key=lambda pair: pair[1].arrived)[1]
tap.ok(tap.eventually(lambda: newest.locked_until >= model.now + 30 * DAY),
       "locks are renewed though nothing changes")
end(snapshotter)

model.reset(lambda _: refusal(403, "InvalidAccessKeyId"))
snapshotter = follow(BOTH)
tap.ok(tap.eventually(lambda: told("job-failed", "job") == {"replication offsite"})
       and tap.eventually(lambda: replica(BUCKET)["state"] == "failing")
       and replica(DISK)["state"] == "ok", "a failure is told of that replica alone")
tap.equal(sum("fails" in warning for warning in ask("status", VOL)["warnings"]), 1, "and once")
records = pathlib.Path(f"{VOL}.replicas")
end(snapshotter)

aged = json.loads(records.read_text())
for record in aged["replicas"]:
    if record["destination"] == BUCKET:
        record["locked_until_ms"] = int(time.time() + 19 * DAY) * 1000
records.write_text(json.dumps(aged))
snapshotter = follow(BOTH)
tap.ok(tap.eventually(lambda: any("run out at" in text
                                  for text in told("replica-warning", "message"))),
       "19 days before its locks end, that is an event too")
tap.ok("run out at" in redoubt("status", VOL, "--check", check=False).stdout, "and in the check")
tap.ok("were not renewed" in report_page(), "and the report")
end(snapshotter)

model.reset()
snapshotter = follow(f"{BOTH}every = 1s\nonly = all\n")
release, locks = stall_an_upload(), count("replica-locked")
redoubt("alarm", "raise", VOL)
tap.wait_for(lambda: count("replica-locked") == locks + 1)  # the disk
redoubt("alarm", "acknowledge", VOL)
change()
release.set()
tap.ok(tap.eventually(lambda: count("replica-locked") == locks + 2),
       "a replica that was busy gets an alarm's lock after the acknowledgement")
end(snapshotter)

snapshotter = follow(f"{OFFSITE}every = 1s\n")
release = stall_an_upload()
redoubt("alarm", "raise", VOL)
tap.ok(tap.eventually(lambda: count("replica-locked") == locks + 3),
       "one that gets only the newest breaks off its upload for it")
release.set()
redoubt("alarm", "acknowledge", VOL)
end(snapshotter)

capped = f"{time.gmtime(model.now + 1000 * DAY).tm_year}-".encode()
model.reset(lambda request: "retention" in request.target and b">" + capped in request.body
            and refusal(403, "AccessDenied") or None)
failures, recoveries = count("job-failed"), count("job-ok")
snapshotter = follow(f"{OFFSITE}every = 1s\n[alarm]\nlock = 1000d\n")
change()
redoubt("alarm", "raise", VOL)
tap.wait_for(lambda: count("job-failed") > failures)
change()
tap.ok(tap.eventually(lambda: replica(BUCKET)["snapshot"] == newest_name()),
       "a bucket that refuses the lock goes on getting snapshots")
redoubt("alarm", "acknowledge", VOL)
tap.ok(tap.eventually(lambda: count("job-ok") > recoveries), "and is not asked after the alarm")
end(snapshotter)

snapshotter = follow(f"[replication]\nto = {DISK}\nevery = 1s\n")
tap.ok(tap.eventually(lambda: any("the replica offsite is gone" in text
                                  for text in logged("policy-weakened", "change"))),
       "taking the bucket out of the policy is on record")
end(snapshotter)
tap.ok(SECRET not in "".join(pathlib.Path(path).read_text() for path in (
    "snapshotter.log", f"{VOL}.events.jsonl", records)) + redoubt("log", VOL).stdout,
    "the secret is in no log")
office.stop()
tap.done()

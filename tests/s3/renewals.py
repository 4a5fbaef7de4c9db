# SPDX-License-Identifier: BSD-3-Clause
"""The corners of renewing and pruning, on a model server."""

import json
import os
import pathlib

import tap
from s3_audit import LOCK, SIZE, STRIDE, intrude, model, roots, warnings, waste, weak_roots
from s3_forger import Root
from s3_model import last_noon
from s3_proxy import refusal
from s3_rig import DAY, MIB, Primary, at, fails, keyless, listed, restores, upload
from servers import redoubt


def mostly_dead(name):
    """A bucket that has just repacked, the key of such a pack, and its two versions."""
    volume = Primary(f"{name}.rdbt", MIB)
    for snapshot, length in ("whole", MIB), ("rest", 3 * MIB // 4):
        volume.scramble(0, length)
        volume.snapshot(snapshot)
    upload(volume, name, "--keep", "1d", "--lock", "30d")
    model.now += STRIDE * DAY
    upload(volume, name)
    key, _ = max(model.under(f"{name}/packs/"), key=lambda found: len(found[1].body))
    return volume, key, *model.objects[key]


def let_pass(volume, name, strides):
    for _ in range(strides):
        model.now += STRIDE * DAY
        upload(volume, name)
        intrude(name)


volume, key, original, copy = mostly_dead("parts")
let_pass(volume, "parts", 5)
junk = model.put(key, b"junk", model.now + 99 * DAY)
junk.id, junk.etag, junk.arrived = original.id, "0-1", original.arrived + 1
model.objects[key] = [junk, copy]
restores("parts", volume, ["rest"], "an upload in parts cannot slip in before a repacked copy")

volume, key, original, copy = mostly_dead("keyed")
copy.headers["x-amz-server-side-encryption"] = "aws:kms"
let_pass(volume, "keyed", 4)
copy.readable = False
restores("keyed", volume, ["rest"], "a copy under another's key does not replace the original")

volume, *_ = mostly_dead("barred")
forged = Root(roots("barred")["rest"].body).renamed("forged").with_census(9)
model.put(f"barred/{forged.key()}", forged.stored(), model.now + 20 * DAY)
for key in "barred/packs/0000000000000009", f"barred/snapshots/{'0' * 16}-{'0' * 32}":
    model.put(key, bytes(64), model.now + 20 * DAY).readable = False
let_pass(volume, "barred", 3)
restores("barred", volume, ["rest"], "objects that only their maker may read stop no renewal")
volume.scramble(0, MIB)
volume.snapshot("anew")
for _ in range(11):
    model.now += STRIDE * DAY
    upload(volume, "barred")
tap.ok(len(model.under("barred/snapshots/")) == 1 and len(model.under("barred/packs/")) == 2,
       "and pruning goes on once they have expired", [key for key, _ in model.under("barred")])

pulled = ["replicate", "--pull", "--via", f"redoubt remote sender {volume.path}", at("pulled")]
keyless(*pulled)
model.reset()
keyless(*pulled)
tap.ok(model.uploaded == 0, "a run that pulls does not sweep each time either", model.requests)

slow = Primary("slow.rdbt", SIZE)
slow.scramble(0, SIZE)
slow.snapshot("first")


def crawl(request):
    if request.method == "PUT" and "/packs/" in request.target and "?" not in request.target:
        with model.mutex:
            model.now += DAY
            intrude("slow")


def crawl_and_watch(request):
    crawl(request)
    records = pathlib.Path("slow.rdbt.replicas")
    if records.exists():
        known_dates.add(json.loads(records.read_text())["replicas"][0]["locked_until_ms"] / 1000)


began, known_dates = model.now, set()
model.reset(crawl_and_watch)
upload(slow, "slow", "--object-size", "128K")
model.reset()
tap.ok(model.now > began + LOCK * DAY and not weak_roots("slow"),
       "an upload that outlasts its locks renews them on the way")
tap.ok(max(known_dates) > model.now + LOCK * DAY * 2 / 3, "and tells the volume", known_dates)
restores("slow", slow, ["first"], "and arrives whole")

model.reset(crawl)
upload(slow, "unlocked", "--lock", "0", "--object-size", "128K")
restores("unlocked", slow, ["first"], "so does one without locks")

killed = Primary("killed.rdbt", SIZE)
killed.scramble(0, SIZE)
killed.snapshot("first")
model.reset(lambda _: model.under("cut/partial") and refusal(403, "AccessDenied"))
keyless("replicate", killed.path, at("cut"), "--object-size", "64K", check=False)
model.reset(lambda request: "/partial?" in request.target and refusal(503, "SlowDown"))
fails(keyless("replicate", killed.path, at("cut"), "--timeout", "1s", check=False), 1,
      "SlowDown|cannot reach", "an outage does not pass for an upload that has not begun")
model.reset()

for number in range(8):
    model.now += 20 * DAY
    slow.scramble(0, 7 * MIB)
    slow.snapshot(f"loose{number}")
    upload(slow, "loose", "--lock", "0", "--keep", "30d", "--object-size", "2M")
kept = listed("loose")
tap.ok(len(kept) == 3 and waste("loose") < 1.5, "without locks, pruning works too", kept)
restores("loose", slow, kept, "and spares what is needed")

# Over a thousand packs take a census.
model.page = 1000
model.objects.clear()
model.now = last_noon() - 25 * DAY
large = Primary("large.rdbt", 1100 * 256 << 10)
for leaf in range(1100):
    large.scramble(leaf * 256 << 10, 64 << 10)
redoubt("snapshot", "create", large.path, "one")
upload(large, "large", "--object-size", "64K", "--lock", "15d", "--keep", "2d")
tap.ok(len(model.under("large/packs/")) > 1100 and len(roots("large")["one"].body) < 4000 and
       upload(large, "large")["requests"] <= 16,
       "neither a root nor an idle run grows with the packs")
tap.ok("locks in s3://backups/large ran out" in warnings(large), "status warns of locks that end")
large.trim(0, 550 * 256 << 10)
redoubt("snapshot", "create", large.path, "two")
upload(large, "large")
model.now += 25 * DAY
os.unlink("large.rdbt.replicas")
tap.ok(upload(large, "large")["pruned"] == ["one"] and not weak_roots("large") and
       550 < len(model.under("large/packs/")) < 600,
       "the terms outlive VOL.replicas, and pruning goes by the census", len(model.objects))
tap.ok("ran out" not in warnings(large), "that warning ends with the renewal")

# A change to over a thousand packs makes a new census.
for leaf in range(550, 1030):
    large.scramble(leaf * 256 << 10, 64 << 10)
redoubt("snapshot", "create", large.path, "three")
upload(large, "large", "--object-size", "64K")
model.now += 25 * DAY
upload(large, "large")
tap.ok(list(roots("large")) == ["three"] and not weak_roots("large") and waste("large") < 1.1 and
       any(roots("large")["three"].body[128:136]), "a later census takes over")

model.now += 6 * DAY
model.reset(lambda request: refusal(403, "AccessDenied") if "retention" in request.target else None)
fails(keyless("replicate", large.path, at("large"), check=False), 1, "AccessDenied.*policy",
      "a renewal that is refused fails the run")
model.reset()
del model.objects[max(model.under("large/packs/"), key=lambda found: found[1].locked_until)[0]]
fails(keyless("replicate", large.path, at("large"), check=False), 3, "has lost the object|missing",
      "so does a pack that has vanished")
model.keeps_locks = False
fails(keyless("replicate", large.path, at("liar"), check=False), 1, "deleted a locked object",
      "a server that ignores its locks is refused")
tap.equal(model.under("liar"), [], "before anything is stored")
tap.done()

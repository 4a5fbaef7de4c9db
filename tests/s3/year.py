# SPDX-License-Identifier: BSD-3-Clause
"""Time passes on a model server, while an intruder deletes all that he can, every day."""

import collections
import itertools
import os
import struct
import subprocess
import time

import tap
from s3_forger import Root
from s3_model import Model
from s3_proxy import Reply, refusal
from s3_rig import (BLOCK, DAY, KEYLESS, MIB, Primary, at, dice, digests, fails, keyless, listed,
                    restore, restores, upload, use)
from s3_servers import Client
from servers import ask, redoubt

LOCK, KEEP, STRIDE, STEP = 30, 90, 10, 3
SIZE = 8 * MIB
model = Model(page=50)
use(Client(model.port, "id", "secret"))


def roots(prefix):
    return {Root(versions[0].body).name(): versions[0] for key, versions in model.objects.items()
            if key.startswith(f"{prefix}/snapshots/")}


def index_of(pack):
    count, = struct.unpack_from("<I", pack, 8)
    entries = list(struct.iter_unpack("<QII", pack[16:16 + 16 * count]))
    starts = itertools.accumulate((length for _, _, length in entries), initial=16 + 16 * count)
    return {offset: (start, length) for (_, offset, length), start in zip(entries, starts)}


class Audit:
    """Walks the maps themselves, as an intruder would leave them at the time `when`."""

    def __init__(self, prefix, when=0):
        self.prefix, self.when, self.packs, self.items = prefix, when, {}, {}

    def item(self, place):
        pack, offset = struct.unpack("<QI", place)
        if pack not in self.packs:
            body = next(stored.body for stored in model.objects[f"{self.prefix}/packs/{pack:016x}"]
                        if stored.locked_until >= self.when)
            self.packs[pack] = body, index_of(body)
        body, index = self.packs[pack]
        start, self.items[place] = index[offset]
        return body, start

    def walk(self, place, level=6):
        if place == bytes(12) or place in self.items:
            return
        body, start = self.item(place)
        if level >= 0:
            first, count = (start + 1024, 32) if level else (start + 3072, 64)
            for entry in range(count):
                self.walk(body[first + 12 * entry:first + 12 * entry + 12], level - 1)


def weak_roots(prefix):
    """Those that need something whose lock ends before their own."""
    weak, audits = [], {}
    for name, stored in roots(prefix).items():
        try:
            audits.setdefault(stored.locked_until, Audit(prefix, stored.locked_until)).walk(
                stored.body[112:124])
        except (KeyError, StopIteration):
            weak.append(name)
    return weak


def waste(prefix):
    audit = Audit(prefix)
    for stored in roots(prefix).values():
        audit.walk(stored.body[112:124])
    return sum(len(stored.body) for _, stored in model.under(prefix)) / sum(audit.items.values())


def miscounted(prefix):
    """The roots whose shares are not what their maps amount to."""
    wrong = []
    for name, stored in roots(prefix).items():
        audit, used = Audit(prefix), collections.Counter()
        audit.walk(stored.body[112:124])
        for place, length in audit.items.items():
            used[struct.unpack("<QI", place)[0]] += length
        shares = struct.iter_unpack("<QiI", Root(stored.body).shares)
        wrong += [name] * (used != {pack: size for pack, size, _ in shares})
    return wrong


def work(volume, name):
    if dice.random() < 0.05:
        volume.trim(dice.randrange(SIZE // BLOCK - 150) * BLOCK, 150 * BLOCK)
    for _ in range(6):
        volume.scramble(dice.randrange(SIZE // BLOCK - 16) * BLOCK, dice.randint(1, 16) * BLOCK)
    volume.scramble(0, 2 * BLOCK)
    volume.snapshot(name)


def start(volume, prefix, *options):
    return subprocess.Popen(["redoubt", "replicate", volume.path, at(prefix), *options],
                            env=KEYLESS, stdout=subprocess.DEVNULL)


def kill_at_a_change(volume, prefix):
    started, changes, last = [], itertools.count(), dice.randrange(120)

    def fault(request):
        if request.method in ("PUT", "DELETE") and next(changes) >= last:
            tap.wait_for(lambda: started)[0].kill()
            return Reply(0, cut_at=-1)
    model.reset(fault)
    started.append(start(volume, prefix))
    started[0].wait()
    model.reset()


def intrude(prefix):
    with model.mutex:
        for key, stored in model.under(prefix):
            model.delete(key, stored)


def new_volume(name):
    volume = Primary(f"{name}.rdbt", SIZE)
    volume.scramble(0, SIZE)
    volume.snapshot("first")
    upload(volume, name, "--object-size", "256K")
    return volume


def live_through(volume, prefix, days, each_day):
    """Returns what was wrong, and on which day."""
    faults, born = [], {"first": model.now}
    for day in range(STEP, days, STEP):
        model.now += STEP * DAY
        work(volume, f"day{day}")
        each_day(day)
        upload(volume, prefix)
        born[f"day{day}"] = model.now
        kept = roots(prefix)
        faults += [f"day {day}: {name} needs what is unlocked" for name in weak_roots(prefix)
                   if name in born]
        for name, replaced in zip(born, [*list(born.values())[1:], float("inf")]):
            due = min(replaced + KEEP * DAY, model.now + LOCK * DAY) - 60
            if due > model.now and (name not in kept or kept[name].locked_until < due):
                faults.append(f"day {day}: {name} is gone, or not locked for long enough")
    return faults


office = new_volume("office")
faults = live_through(office, "office", 366,
                      lambda day: day % 4 or kill_at_a_change(office, "office"))
tap.equal(faults, [], "for a year, with runs killed, all that is kept stays whole and locked")
kept = listed("office")
tap.ok(KEEP <= len(kept) * STEP <= KEEP + 2 * STRIDE + 2 * STEP, "old snapshots were pruned", kept)
tap.equal(miscounted("office"), [], "each root's account agrees with its map")
tap.ok(any(stored.body[12] for _, stored in model.under("office/packs/")), "packs were repacked")
tap.note(f"the bucket holds {waste('office'):.2f} times what its snapshots need")
tap.ok(waste("office") <= 1.5, "the bucket holds at most 1.5 times what they need")
restores("office", office, kept, "they all come back")
model.page = 1000
tap.ok(upload(office, "office")["requests"] <= 16, "a run with nothing to send asks little")

model.now += 400 * DAY
upload(office, "office")
tap.ok(listed("office") == ["day363"],
       "after a long silence the last snapshot stays")
tap.ok(not weak_roots("office") and roots("office")["day363"].locked_until > model.now + LOCK * DAY,
       "and is locked again")

clinic = new_volume("clinic")
first = Root(roots("clinic")["first"].body)


def meddle(day):
    """False copies of packs, locks on the newest root alone, and two runs at once."""
    intrude("clinic")
    for key, stored in model.under("clinic/packs/"):
        if dice.random() < 0.03:
            model.put(key, stored.body[:-1] + b"?" if dice.random() < 0.5 else
                      stored.body[:12] + b"\1" + stored.body[13:-2000] + bytes(2000),
                      model.now + 60 * DAY)
    if day % 30 == 0:
        newest = max(roots("clinic").values(), key=lambda stored: stored.arrived)
        newest.locked_until += STRIDE * DAY
    if day % 5 == 0:
        for process in [start(clinic, "clinic"), start(clinic, "clinic")]:
            process.wait()


faults = live_through(clinic, "clinic", 200, meddle)
tap.equal([fault for fault in faults if "gone" in fault], [],
          "an intruder who deletes and adds all he can takes no snapshot away")
model.now += (LOCK - 1) * DAY
intrude("clinic")
kept = listed("clinic")
restores("clinic", clinic, kept, "nor in the month after the last run")

model.put(f"clinic/{first.key()}", first.misplaced().stored(), model.now + 99 * DAY)
path, result = restore("clinic", check=False)
fails(result, 3, "'first'.* arrived without", "a pruned record with false places is named")
tap.equal(digests(path, kept), clinic.digests(kept), "and spoils no other snapshot")
clinic.detached("rollback", clinic.path, "first")
clinic.image[:] = clinic.images["first"]
work(clinic, "back")
upload(clinic, "clinic", "--only", "newest")
tap.equal(digests(restore("clinic", "--only", "newest")[0], ["back"]), clinic.digests(["back"]),
          "nor does a run build on it")

slow = Primary("slow.rdbt", SIZE)
slow.scramble(0, SIZE)
slow.snapshot("first")


def crawl(request):
    if request.method == "PUT" and "/packs/" in request.target and "?" not in request.target:
        with model.mutex:
            model.now += DAY
            intrude("slow")


began = model.now
model.reset(crawl)
upload(slow, "slow", "--object-size", "128K")
model.reset()
tap.ok(model.now > began + LOCK * DAY and not weak_roots("slow"),
       "an upload that outlasts its locks renews them on the way")
restores("slow", slow, ["first"], "and arrives whole")

for number in range(8):
    model.now += 20 * DAY
    slow.scramble(0, 7 * MIB)
    slow.snapshot(f"loose{number}")
    upload(slow, "loose", "--lock", "0", "--keep", "30d", "--object-size", "2M")
kept = listed("loose")
tap.ok(len(kept) == 3 and waste("loose") < 1.5, "without locks, pruning works too", kept)
restores("loose", slow, kept, "and spares what is needed")

# Over a thousand packs take a census.
model.objects.clear()
model.now = time.time() - 25 * DAY
large = Primary("large.rdbt", 1100 * 256 << 10)
for leaf in range(1100):
    large.scramble(leaf * 256 << 10, 64 << 10)
redoubt("snapshot", "create", large.path, "one")
upload(large, "large", "--object-size", "64K", "--lock", "15d", "--keep", "2d")
tap.ok(len(model.under("large/packs/")) > 1100 and len(roots("large")["one"].body) < 4000 and
       upload(large, "large")["requests"] <= 16,
       "neither a root nor an idle run grows with the packs")
warning, = [text for text in ask("status", large.path)["warnings"] if "s3://" in text]
tap.ok("locks in s3://backups/large ran out" in warning, "status warns of locks that end", warning)
large.trim(0, 550 * 256 << 10)
redoubt("snapshot", "create", large.path, "two")
upload(large, "large")
model.now += 25 * DAY
os.unlink("large.rdbt.replicas")
tap.ok(upload(large, "large")["pruned"] == ["one"] and not weak_roots("large") and
       550 < len(model.under("large/packs/")) < 600,
       "the terms outlive VOL.replicas, and pruning goes by the census", len(model.objects))
tap.equal([text for text in ask("status", large.path)["warnings"] if "s3://" in text], [],
          "the warning ends with the renewal")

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

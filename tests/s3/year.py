# SPDX-License-Identifier: BSD-3-Clause
"""A year passes on a model server, with runs that are killed, and then one with an intruder."""

import itertools
import subprocess

import tap
from s3_audit import (KEEP, LOCK, SIZE, STEP, STRIDE, intrude, miscounted, model, roots, warnings,
                      waste, weak_roots)
from s3_forger import Root
from s3_proxy import Reply
from s3_rig import (BLOCK, DAY, KEYLESS, Primary, at, dice, digests, fails, listed, restore,
                    restores, upload)
from servers import redoubt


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
                      lambda day: day % 2 or kill_at_a_change(office, "office"))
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
tap.ok(listed("office") == ["day365"],
       "after a long silence the last snapshot stays")
tap.ok(not weak_roots("office") and roots("office")["day365"].locked_until > model.now + LOCK * DAY,
       "and is locked again")
upload(office, "office")
tap.ok("had run out" in warnings(office),
       "status goes on warning that it may have been altered")
redoubt("replicate", office.path, at("office"), "--verify")
tap.equal(warnings(office), "", "until it is verified")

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
    if day % 15 == 0:
        for process in [start(clinic, "clinic"), start(clinic, "clinic")]:
            process.wait()


faults = live_through(clinic, "clinic", 160, meddle)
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
upload(clinic, "clinic", "--only", "newest", "--keep", "3y")
tap.equal(digests(restore("clinic", "--only", "newest")[0], ["back"]), clinic.digests(["back"]),
          "nor does a run build on it, even with a longer --keep")
tap.done()

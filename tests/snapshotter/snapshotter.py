# SPDX-License-Identifier: BSD-3-Clause
"""One snapshotter, run alone, for a directory of volumes that each meet another trouble."""

import atexit
import concurrent.futures
import os
import random
import subprocess
import types

import nbd

import tap
from scratch import Files
from servers import Server, ask, make_volume, redoubt
from watching import events, settled, snapshots, write_policy

MIB = 1 << 20
POLICY = write_policy("all", """
[schedule fast]
every = 1s
keep = 3s
[schedule slow]
every = 2s
keep = 1h
[schedule daily]
every = 1d
lock = 1d
[snapshots]
low-space = 50%
[scrub]
every = 4s
""")
noise = random.Random(5).randbytes


def export(name):
    return types.SimpleNamespace(connect=lambda _="": server.connect(name))


def write(name, data, offset=0):
    handle = server.connect(name)
    handle.pwrite(data, offset)
    handle.shutdown()


def prepare_slow_attack(volume="volumes/slow.rdbt"):
    """The first snapshot has the files, so that a look back over any span finds them whole."""
    own_server = Server(volume, name="slow")
    files = Files(own_server, 200)
    own_server.stop()
    files.server = export("slow")
    return files


def slow_attack(volume="volumes/slow.rdbt"):
    good = settled(volume)
    verdicts = []
    for slot in range(5):
        slow_files.scramble([slot * 3])
        verdicts.append(settled(volume)["verdict"])
    tap.wait_for(lambda: events(volume, "alarm"))
    return [(verdicts[0] == "doubtful", "one scrambled file in a snapshot raises no alarm"),
            ([(event["reason"][:5], event["last_clean"]) for event in events(volume, "alarm")]
             == [("over ", good["name"])], "but they add up, and the alarm reaches back to it")]


def reported_attack(volume="volumes/reported.rdbt"):
    """Its snapshots are the admin's, from before any snapshotter ran."""
    def first_damage():
        return [row["verdict"] for row in snapshots(volume) if row["name"] == "damage-0"]

    return [(tap.eventually(lambda: first_damage() == ["suspect"])
             and ask("recover", volume)["proposed"] == "good",
             "an alarm by hand also reaches back to where a slow attack began")]


def prepare_reported_attack(volume="volumes/reported.rdbt"):
    own_server = Server(volume, name="reported")
    files = Files(own_server, 200)
    redoubt("snapshot", "create", volume, "good")
    for slot in range(5):
        files.scramble([slot * 3])
        redoubt("snapshot", "create", volume, f"damage-{slot}")
    redoubt("snapshot", "create", volume, "quiet")
    redoubt("alarm", "raise", volume)
    own_server.stop()


def blindness(volume="volumes/blind.rdbt"):
    write("blind", b"LUKS\xba\xbe" + noise(MIB))
    verdicts = [settled(volume)["verdict"]]
    for _ in range(2):
        write("blind", noise(MIB), MIB)
        verdicts.append(settled(volume)["verdict"])
    return [(verdicts == ["blind"] * 3
             and [event["event"] for event in events(volume)] == ["detection-blind"],
             "on a volume that its client encrypts, blindness is told once, and raises no alarm")]


def holding(volume="held.rdbt"):
    """With a policy of its own, under which nothing lasts unless it is held."""
    policy = write_policy("brief", "[schedule brief]\nevery = 1s\nkeep = 4s\n[alarm]\nlock = 1s\n"
                          "[validation]\nevery = never\n")
    own_server = Server(make_volume(volume, "16M"), "--policy", policy, name="held")

    def names():
        return {snapshot["name"] for snapshot in snapshots(volume)}

    def work(count):
        made = []
        for number in range(count):
            handle = own_server.connect()
            handle.pwrite(b"work %d" % number, 0)
            handle.shutdown()
            made.append(settled(volume))
        return made

    last = work(3)[-1]
    redoubt("alarm", "raise", volume, "a note\x1b[2J $(on) the \"screen\"\n")
    # The schedule takes another within a second of the alarm, and that one is not held.
    before = {last["name"]} | {snapshot["name"] for snapshot in snapshots(volume)
                               if snapshot["generation"] < last["generation"]}
    during = work(3)
    aged = tap.eventually(lambda: during[1]["name"] not in names())
    kept = before <= names()
    redoubt("alarm", "acknowledge", volume)
    return [(events(volume, "alarm")[0]["reason"] == 'a note [2J $(on) the "screen" ',
             "an alarm's reason stays text, without control characters"),
            (len(events(volume, "alarm")) == 1, "it is told once"),
            (all(snapshot["verdict"] == "suspect" for snapshot in during),
             "snapshots during an alarm are suspect"),
            (aged, "and age by their schedule, so a forgotten alarm fills nothing"),
            (kept, "those from before it are held"),
            (tap.eventually(lambda: not before & names()), "until it is acknowledged")]


def shortage(volume="volumes/tight.rdbt"):
    try:
        for offset in range(0, 32 * MIB, 8 * MIB):
            write("tight", b"plain words " * (8 * MIB // 12), offset)
    except nbd.Error:
        pass
    told = tap.eventually(lambda: events(volume, "space-low"))
    redoubt("resize", volume, "--capacity", "1G")
    return [(told, "a shortage of space is told of"),
            (tap.eventually(lambda: events(volume, "space-ok")) and settled(volume),
             "and with room again, snapshots resume"),
            (tap.eventually(lambda: ask("status", volume)["scrubbed"]), "the policy runs scrub")]


os.mkdir("volumes")
for name in ("slow", "reported", "blind"):
    make_volume(f"volumes/{name}.rdbt", "256M")
make_volume("volumes/tight.rdbt", "32M", "--capacity", "64M")
slow_files = prepare_slow_attack()
prepare_reported_attack()
with open("snapshotter.log", "w") as log:
    snapshotter = subprocess.Popen(["redoubt", "snapshotter", "volumes", "--policy", POLICY],
                                   stderr=log)
atexit.register(snapshotter.terminate)
server = Server("volumes")
tap.ok(all(settled(f"volumes/{name}.rdbt") for name in ("slow", "blind", "tight")),
       "a snapshotter that starts before the server finds it")

with concurrent.futures.ThreadPoolExecutor(5) as pool:
    stories = [pool.submit(story)
               for story in (slow_attack, reported_attack, blindness, holding, shortage)]
with open("snapshotter.log") as log:
    logged = log.read()
for story in stories:
    for passed, description in story.result():
        tap.ok(passed, description, logged)
snapshotter.terminate()
tap.equal(snapshotter.wait(90), 0, "it stops cleanly")
tap.done()

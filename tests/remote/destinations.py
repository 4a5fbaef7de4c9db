#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Backup disks that are unplugged, swapped, forgotten or filling, and who hears of it."""

import atexit
import json
import os
import pathlib
import re
import subprocess
import tempfile

import tap
from rig import BLOCK, MIB, Primary, fails, keyless, receive, report, send
from servers import make_volume, redoubt

if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
    tap.skip_all("disks need the right to mount")

USB = f"{tap.SCRATCH}/usb"
FAST = "[schedule fast]\nevery = 1s\nkeep = 1h\n[restore-test]\nevery = never\n"


def mount(*arguments):
    subprocess.run(["mount", *arguments], check=True)
    atexit.register(subprocess.run, ["umount", "--lazy", arguments[-1]], capture_output=True)


def new_disk(name):
    os.mkdir(name)
    mount("-t", "tmpfs", name, name)
    return f"{tap.SCRATCH}/{name}"


def unplug():
    return subprocess.run(["umount", USB], capture_output=True).returncode == 0


def check(volume, *options):
    result = keyless("status", volume, "--check", *options, check=False)
    return result.returncode, result.stdout


def warns(volume, pattern, description, *options):
    status, said = check(volume, *options)
    tap.ok(status == 1 and re.search(pattern, said), description, said)


def states(volume):
    return [replica["state"] for replica in report("status", volume)["replicas"]]


def told(volume, kind):
    path = pathlib.Path(f"{volume}.events.jsonl")
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def metric(volume, name):
    return re.findall(rf"^redoubt_{name}{{.*}} (\d+)$", keyless("metrics", volume).stdout, re.M)


def change(volume, length=BLOCK):
    volume.scramble(0, length)
    volume.snapshot(f"change-{len(volume.images)}")


def start_snapshotter(volume, policy):
    pathlib.Path(f"{volume}.policy").write_text(policy)
    process = subprocess.Popen(["redoubt", "snapshotter", volume, "--policy", f"{volume}.policy"],
                               stderr=subprocess.DEVNULL)
    atexit.register(process.kill)
    return process


def stop(snapshotter, volume):
    snapshotter.terminate()
    snapshotter.wait()
    volume.stop()


def test_disks_by_hand():
    office, replica = Primary("office.rdbt", MIB), f"{USB}/office.rdbt"
    change(office)
    pull = ("replicate", f"{USB}/pulled.rdbt", "--pull",
            "--via", "redoubt remote sender office.rdbt")
    ways = [("replicate", "office.rdbt", replica), pull,
            ("replicate", "office.rdbt", "--via", f"redoubt remote receiver {USB}/linked.rdbt")]
    mount("--bind", DISKS[0], USB)
    for way in ways:
        keyless(*way)
    tap.equal(check("office.rdbt")[0], 0, "replicas on another disk are in order")
    unplug()
    for way, name in zip(ways, ("a path", "a puller", "a link")):
        fails(keyless(*way, check=False), 1, "not mounted at .*/usb", f"{name} misses its disk")
    tap.equal((os.listdir(USB), states("office.rdbt")), ([], ["failing"] * 3),
              "nothing lies under the mount point, and status knows")
    for name in "pulled by puller", f"via {ways[2][-1]}":
        keyless("replicate", "office.rdbt", name, "--forget")
    tap.equal(states("office.rdbt"), ["failing"], "--forget takes the names that status shows")

    for disk in DISKS[1], DISKS[0], DISKS[1]:
        change(office)
        mount("--bind", disk, USB)
        sent = report("replicate", "office.rdbt", replica)["sent"]
        unplug()
    tap.equal([entry["base"] for entry in sent], ["change-1", "change-2"], "two disks take turns")
    tap.equal((states("office.rdbt"), check("office.rdbt", "--max-replication-lag", "0.001s")[0]),
              (["resting", "ok"], 0), "and the one in the safe is not warned of")

    from_vault = ("--pull", "--via", f"redoubt remote sender {DISKS[0]}/linked.rdbt")
    mount("--bind", DISKS[1], USB)
    keyless("replicate", f"{USB}/drill.rdbt", *from_vault)
    unplug()
    tap.equal(keyless("replicate", "recovered.rdbt", *from_vault, check=False).returncode, 0,
              "a recovery need not go where an earlier one went")

    os.remove("office.rdbt.replicas")
    fails(keyless("replicate", "office.rdbt", replica, check=False), 1, "not mounted.*--forget",
          "the holds alone keep a replica from starting there")
    keyless("replicate", "office.rdbt", replica, "--forget")
    keyless("replicate", "office.rdbt", replica)
    warns("office.rdbt", "own filesystem", "once forgotten it starts, but is no protection")
    os.remove(replica)

    pathlib.Path("fstab").write_text(f"LABEL=backup {USB}/ ext4 nofail 0 0\n")
    mount("--bind", "fstab", "/etc/fstab")
    fails(keyless("replicate", "office.rdbt", f"{USB}/new.rdbt", check=False), 1, "fstab",
          "a disk that was never seen is missed if /etc/fstab has it")
    fails(receive(f"{USB}/new.rdbt", send("office.rdbt", "change-0")), 1, "fstab",
          "also by receive")
    subprocess.run(["umount", "/etc/fstab"], check=True)
    tap.equal(states("office.rdbt"), ["ok"], "a path that never worked is not remembered")
    office.stop()


def test_system_disk():
    if not os.access("/", os.W_OK):
        return tap.skip("a replica on the system's disk", "no right to write to that disk")
    folder = tempfile.TemporaryDirectory(dir="/")
    os.mkdir(f"{folder.name}/usb")
    mount("--bind", folder.name, "/mnt")
    volume = make_volume(f"{DISKS[0]}/apart.rdbt", MIB)
    redoubt("replicate", volume, "/mnt/usb/apart.rdbt", "--now")
    warns(volume, "system's own disk", "a disk that was never there is missed afterwards")
    subprocess.run(["umount", "/mnt"], check=True)
    folder.cleanup()


def test_stale():
    school = Primary("school.rdbt", MIB)
    fresh, forgotten = f"{DISKS[0]}/fresh.rdbt", f"{DISKS[0]}/forgotten.rdbt"
    change(school)
    keyless("replicate", "school.rdbt", forgotten, "--max-lag", "1s")
    change(school)
    keyless("replicate", "school.rdbt", fresh)
    tap.wait_for(lambda: states("school.rdbt") == ["behind", "ok"])
    warns("school.rdbt", "^[^|]*forgotten.rdbt is behind(?!.*fresh)",
          "the stale one of two is named")
    warns(forgotten, "not been brought up to date", "and warns itself")
    tap.equal([check(volume, "--max-replication-lag", "1h")[0]
               for volume in (school.path, forgotten)], [0, 0], "unless the check allows more")
    tap.equal((metric("school.rdbt", "check_state"), metric("school.rdbt", "replica_ok")),
              (["1"], ["0", "1"]), "the metrics agree")
    tap.equal(re.findall(r"^Replica: .*/(\w+).rdbt: (\w+), newest snapshot .* old",
                         keyless("status", "school.rdbt").stdout, re.M),
              [("forgotten", "behind"), ("fresh", "ok")], "status has a line for each")
    snapshotter = start_snapshotter("school.rdbt", "")
    tap.ok(tap.eventually(lambda: [event["replica"] for event in
                                   told("school.rdbt", "replica-warning")] == [forgotten]),
           "and there is an event")
    stop(snapshotter, school)

    os.remove("school.rdbt.replicas")
    warns("school.rdbt", r"unknown-\w+ is behind", "a replica from before an upgrade counts too",
          "--max-replication-lag", "1s")
    keyless("replicate", "school.rdbt", fresh)
    tap.wait_for(lambda: report("status", fresh)["snapshot_age_ms"] > 1000)
    keyless("replicate", "school.rdbt", fresh)
    after = report("status", fresh)
    tap.ok(after["terms"]["silent_ms"] < after["snapshot_age_ms"] - 500,
           "a run with nothing to send keeps a replica fresh", after)


def test_policy():
    clinic = Primary("clinic.rdbt", MIB)
    mount("--bind", DISKS[0], USB)
    snapshotter = start_snapshotter(
        "clinic.rdbt", f"{FAST}[replication]\nto = {USB}/{{volume}}.rdbt\nevery = 1s\n")
    clinic.scramble(0, BLOCK)
    tap.ok(tap.eventually(lambda: states("clinic.rdbt") == ["ok"] and check("clinic.rdbt")[0] == 0
                          and report("status", "clinic.rdbt")["replicas"][0]["lock_ms"]),
           "a policy's replica has locks, and is in order")
    tap.wait_for(unplug)
    tap.ok(tap.eventually(lambda: told("clinic.rdbt", "job-failed")) and not os.listdir(USB),
           "its unplugged disk is told of, and no replica starts under the mount point")
    warns("clinic.rdbt", "clinic.rdbt fails", "and the check warns")
    fails(redoubt("snapshotter", "clinic.rdbt", "--policy", "clinic.rdbt.policy", "--check",
                  check=False), 1, "not mounted", "as does that of the policy")
    stop(snapshotter, clinic)

    shop = Primary("shop.rdbt", MIB)
    shop.scramble(0, BLOCK)
    snapshotter = start_snapshotter("shop.rdbt", f"{FAST}[replication]\nvia = ./connect SECRET\n")
    tap.wait_for(lambda: states("shop.rdbt") == ["failing"])
    warns("shop.rdbt", "has never worked: .*connect: not found", "a replica that never worked")
    tap.ok("SECRET" not in keyless("status", "shop.rdbt", "--json").stdout
           + keyless("metrics", "shop.rdbt").stdout, "is named without its command's arguments")
    stop(snapshotter, shop)


def test_filling():
    def await_check_in():
        since = report("status", "studio.rdbt")["clock_ms"]
        tap.wait_for(lambda: (status := report("status", "studio.rdbt"))["snapshotter"]
                     and status["clock_ms"] - status["snapshotter"]["silent_ms"] > since + 100)

    clock = f"{os.environ['REDOUBT_BUILD']}/.libs/shifted-clock.so"
    os.environ.update(CLOCK_SHIFT_FILE=f"{tap.SCRATCH}/date", ALSO_PRELOAD=clock,
                      LD_PRELOAD=f"{os.environ.get('SANITIZER_RUNTIME', '')} {clock}")
    studio, replica = Primary("studio.rdbt", 8 * MIB, "--capacity", "160M"), f"{DISKS[1]}/s.rdbt"
    snapshotter = start_snapshotter("studio.rdbt", f"{FAST}[detection]\nenabled = no\n")
    await_check_in()
    forecasts = []
    for day in range(1, 5):
        change(studio, 8 * MIB)
        pathlib.Path("date.new").write_text(f"{day}d")
        os.rename("date.new", "date")
        redoubt("replicate", "studio.rdbt", replica, "--capacity", "160M", "--only", "newest")
        await_check_in()
        forecasts.append(report("status", "studio.rdbt")["days_left"])
    status = report("status", "studio.rdbt")
    tap.ok(forecasts[0] is None and abs(forecasts[-1] - status["room_bytes"] / (8 * MIB)) < 4,
           "the days left follow the rate, but not the first fill", (forecasts, status))
    warns("studio.rdbt", r"- full in about \d+ days.*s.rdbt is full in about.*days_left=",
          "the check warns of the volume and its replica")
    tap.equal(metric("studio.rdbt", "days_left"), [str(forecasts[-1])], "the metrics have them")
    tap.ok(tap.eventually(lambda: {event.get("replica") for event in
                                   told("studio.rdbt", "space-filling")} == {None, replica}),
           "and each has an event")
    stop(snapshotter, studio)
    tap.ok("full in about" in redoubt("status", replica).stdout, "the replica knows it too")


def test_thin():
    thin = Primary("thin.rdbt", 128 * MIB, "--capacity", "64M")
    status, said = check("thin.rdbt")
    tap.ok(status == 0 and "exceeds its capacity" in said, "a size above the capacity is named",
           said)
    for offset in range(0, 33 * MIB, MIB):
        thin.write(offset, b"x" * MIB)
    redoubt("snapshot", "create", "thin.rdbt", "half")
    warns("thin.rdbt", "exceeds its capacity", "and is a warning once half is taken")
    thin.stop()


os.mkdir(USB)
DISKS = new_disk("red"), new_disk("blue")
test_disks_by_hand()
test_system_disk()
test_stale()
test_policy()
test_thin()
test_filling()
tap.done()

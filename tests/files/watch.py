# SPDX-License-Identifier: BSD-3-Clause
"""The snapshotter's verdicts by files, and what its alarm holds and tells."""

import concurrent.futures
import json
import os
import pathlib
import signal
import subprocess

import tap
from office import Office, noise, replace, run, scramble
from servers import ask, need_mounts, redoubt

POLICY = pathlib.Path(tap.SCRATCH, "fast.policy")


class Watched(Office):
    def __init__(self, name):
        super().__init__(name, "ext4")
        self._snapshotter = None
        run("mount", "-o", "remount,commit=600", self.root)
        self.paths = self.fill("Confidential", 60)
        super().flush()
        self.restart()
        self.good = self.settled()["name"]

    def restart(self):
        self.stop()
        with open(f"{self.volume}.log", "a") as log:
            self._snapshotter = subprocess.Popen(
                ["redoubt", "snapshotter", self.volume, "--policy", POLICY], stderr=log)

    def stop(self):
        if self._snapshotter:
            self._snapshotter.terminate()
            self._snapshotter.wait()

    def flush(self):
        """No snapshot falls in the middle, so that each step of a story gets one verdict."""
        self._snapshotter.send_signal(signal.SIGSTOP)
        try:
            super().flush()
        finally:
            self._snapshotter.send_signal(signal.SIGCONT)

    def helper(self):
        return int(run("pgrep", "--parent", str(self._snapshotter.pid), "-x", "redoubt-files"))

    def snapshots(self):
        return ask("snapshot", "list", self.volume)

    def settled(self):
        """The snapshot that has all that was written, once it has a verdict."""
        def newest():
            listed = not ask("status", self.volume)["head"]["changed_bytes"] and self.snapshots()
            return listed and listed[-1]["verdict"] != "none" and listed[-1]

        self.flush()
        return tap.wait_for(newest)

    def events(self, kind):
        path = pathlib.Path(f"{self.volume}.events.jsonl")
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def alarm(self):
        self.flush()
        return tap.wait_for(lambda: self.events("alarm"))[0]


def slow_attack(office):
    verdicts = []
    for path in office.paths[:4]:
        scramble(path)
        verdicts.append(office.settled()["verdict"])
    quiet = not office.events("alarm")
    office.restart()
    replace(office.paths[4])
    alarm = office.alarm()
    stored = b"".join(path.read_bytes() for path in pathlib.Path().glob(f"{office.volume}.*"))
    return [(quiet and verdicts == ["doubtful"] * 4, "a few damaged files raise no alarm"),
            ("5 files in 1 folder" in alarm["reason"], "they add up, also over a restart"),
            (alarm["last_clean"] == office.good, "the last clean snapshot precedes the first"),
            (b"Confidential" not in stored + json.dumps(ask("status", office.volume)).encode(),
             "no name reaches the events, the log or the status")]


def second_wave(office):
    for path in office.paths[:6]:
        scramble(path)
    office.alarm()
    later = office.fill("Later", 6)
    saved = office.settled()
    tap.wait_for(lambda: next(row for row in office.snapshots()
                              if row["name"] == saved["name"])["age_ms"] > 3000)
    for path in later:
        replace(path)
    office.settled()
    reports = tap.eventually(lambda: office.events("alarm-report"))
    locked = {row["name"] for row in office.snapshots() if row["locked"]}
    needed = {row["last_good"] for row in office.files("damaged") if "Later/" in row["path"]}

    redoubt("alarm", "acknowledge", office.volume)
    office.save(office.paths[-1])
    after = office.settled()
    return [(reports and "more damage" in reports[-1]["reason"],
             "new damage during an alarm is a new event"),
            (needed and needed & locked,
             "the snapshot that has what was saved and then hit is locked"),
            (after["verdict"] == "clean"
             and ask("recover", office.volume)["proposed"] == after["name"],
             "once it is acknowledged, the latest work is what recover proposes")]


def acknowledged(office):
    for path in office.paths[:30]:
        replace(path)
    office.alarm()
    office.settled()
    redoubt("alarm", "acknowledge", office.volume)
    office.save(office.paths[-1])
    office.settled()
    office.stop()
    for row in office.snapshots():
        if row["verdict"] == "suspect" and not row["locked"]:
            redoubt("snapshot", "delete", office.volume, row["name"])
    office.restart()
    office.save(office.paths[-2])
    after_restart = office.settled()["verdict"]
    for path in office.root.glob("*/*.locked"):
        path.unlink()
    return [(after_restart == "clean" and not office.files("damaged"),
             "acknowledged damage stays so once its snapshots are gone"),
            (office.settled()["verdict"] == "clean" and len(office.events("alarm")) == 1,
             "and clearing away its leftovers is no new attack")]


def deletions_over_a_restart(office):
    for path in office.paths[:12]:
        path.unlink()
    quiet = office.settled()["verdict"] == "clean"
    office.restart()
    for path in office.paths[12:24]:
        path.unlink()
    office.settled()
    alarms = tap.eventually(lambda: office.events("alarm"))
    return [(quiet and alarms and alarms[0]["last_clean"] == office.good,
             "deletions add up over a restart")]


def many_saved_and_hit(office):
    """More snapshots are needed than one answer of the helper names."""
    def needed():
        return {row["last_good"] for row in office.files("damaged")}

    def are_locked(names):
        return tap.eventually(
            lambda: names <= {row["name"] for row in office.snapshots() if row["locked"]})

    for path in office.paths[:6]:
        scramble(path)
    office.alarm()
    for batch in office.paths[6:24], office.paths[24:42]:
        for path in batch:
            office.save(path)
            office.snapshot()
            scramble(path)
        office.settled()
        locked = are_locked(names := needed())
    return [(locked and len(names) > 36,
             "each of 36 snapshots that alone has a good version is locked")]


def emptying(office):
    for path in office.paths[:12]:
        os.truncate(path, 0)
    alarm = office.alarm()
    return [("12 emptied" in alarm["reason"] and alarm["last_clean"] == office.good,
             "files that stay empty raise the alarm, even if nothing more is written")]


def beneath_the_filesystem(office):
    notes = office.root / "notes.txt"
    notes.write_text("".join(f"line {number} of some notes\n" for number in range(200_000)))
    office.settled()
    for number in range(2):
        (office.root / "other").write_text(str(number))
        office.settled()
    extent = run("filefrag", "-e", notes, text=True).splitlines()[3].replace("..", ":").split(":")
    client = office.server.connect()
    client.pwrite(noise(min(int(extent[5]), 1000) * 4096), int(extent[3]) * 4096)
    client.shutdown()
    return [("random-looking" in office.alarm()["reason"],
             "noise written to the disk itself, which changes no inode, is caught by blocks")]


def helper_killed(office):
    os.kill(office.helper(), signal.SIGKILL)
    office.save(office.paths[-1])
    verdict = office.settled()["verdict"]
    log = pathlib.Path(f"{office.volume}.log").read_text()
    return [(verdict in ("clean", "doubtful") and "go by blocks" in log,
             "if the helper dies, the block verdict stands and the log says so")]


def play(story):
    office = Watched(story.__name__)
    try:
        return story(office), pathlib.Path(f"{office.volume}.log").read_text()
    finally:
        office.stop()


need_mounts()
POLICY.write_text("[schedule fast]\nevery = 1s\nkeep = 1h\n[validation]\nevery = never\n")
with concurrent.futures.ThreadPoolExecutor(8) as pool:
    stories = (slow_attack, second_wave, acknowledged, deletions_over_a_restart, many_saved_and_hit,
               emptying, beneath_the_filesystem, helper_killed)
    for points, logged in pool.map(play, stories):
        for passed, description in points:
            tap.ok(passed, description, logged)
tap.done()

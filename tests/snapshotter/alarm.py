# SPDX-License-Identifier: BSD-3-Clause
"""An attack on a served volume, from the first snapshot to recovery."""

import json
import os
import re
import signal

import nbd

import tap
from scratch import Files
from servers import Server, ask, make_volume, redoubt
from watching import events, run, settled, snapshots, write_policy

VOLUME = make_volume("office.rdbt", "64M")
POLICY = write_policy("office", f"""
[schedule fast]
every = 1s
keep = 1h
[schedule daily]
every = 1d
lock = 1d
[alarm]
lock = 2w
read-only = yes
[events]
hook = cat >>'{tap.SCRATCH}'/hook-"$REDOUBT_EVENT"
[metrics]
file = {tap.SCRATCH}/{{volume}}.prom
[replication]
to = {tap.SCRATCH}/{{volume}}-replica.rdbt
only = newest
""")


def by_name(volume=VOLUME):
    return {snapshot["name"]: snapshot for snapshot in snapshots(volume)}


def text_of(path):
    if not os.path.exists(path):
        return ""
    with open(path) as file:
        return file.read()


def can_write():
    try:
        files.edit(39)
    except nbd.Error:
        return False
    return True


server = Server(VOLUME, "--policy", POLICY)
first = settled(VOLUME)
tap.ok(first["locked"] and first["origin"] == "schedule", "the first snapshot is the daily one")
os.kill(int(run("pgrep", "-P", str(server.process.pid), "-f", " snapshotter ")), signal.SIGKILL)
files = Files(server, 40)
tap.ok(settled(VOLUME), "a snapshotter that dies is started again", server.log())
files.edit(1)
good = settled(VOLUME)
tap.equal(good["verdict"], "clean", "ordinary work is clean")
second = redoubt("snapshotter", VOLUME, check=False, timeout=90)
tap.ok("snapshotter already" in second.stderr, "a second snapshotter is refused", second.stderr)
tap.wait_for(lambda: by_name()[good["name"]]["age_ms"] > 2500)
tap.equal(snapshots(VOLUME)[-1]["name"], good["name"], "an idle volume gets no new one")
tap.ok(tap.eventually(lambda: re.match(r"REDOUBT WARNING - the replica \S+ is on the volume's own",
                                       redoubt("status", VOLUME, "--check", check=False).stdout)),
       "Nagios hears only that the replica lies beside the volume")

try:
    files.scramble(range(10, 30))
except nbd.Error:
    pass  # a snapshot fell in the middle, and the alarm was quicker than the rest
tap.ok(tap.eventually(lambda: events(VOLUME, "alarm")), "scrambling raises the alarm", server.log())
alarm = events(VOLUME, "alarm")[0]
tap.equal((alarm["source"], alarm["last_clean"]), ("detection", good["name"]),
          "the event history names the last clean snapshot")
tap.equal(json.loads(tap.wait_for(lambda: text_of("hook-alarm"))), alarm, "the hook gets the event")
tap.ok("ALARM" in server.log(), "and so does the log")
tap.ok(tap.eventually(lambda: by_name()[good["name"]]["lock_remaining_ms"] > 13 * 86400000),
       "that snapshot is locked for as long as the policy says")
tap.equal(settled(VOLUME)["verdict"], "suspect", "the later one is suspect")
tap.ok(not can_write(), "the volume is read-only")
check = redoubt("status", VOLUME, "--check", check=False)
tap.ok(check.returncode == 2 and re.fullmatch(r"REDOUBT CRITICAL - alarm: [^|]+\|[^|]+\n",
                                              check.stdout), "Nagios hears CRITICAL", check.stdout)
tap.ok(tap.eventually(lambda: 'redoubt_alarm_active{volume="office"} 1' in text_of("office.prom")),
       "Prometheus sees it", text_of("office.prom"))
tap.ok(tap.eventually(lambda: events(VOLUME, "replica-locked"))
       and by_name("office-replica.rdbt")[good["name"]]["lock_remaining_ms"] > 13 * 86400000,
       "the replica has the last clean snapshot, locked", server.log())
tap.ok(tap.eventually(lambda: by_name()[good["name"]]["validation"] == "inconclusive"),
       "which is also put to validation", server.log())

server.crash()
files.server = server = Server(VOLUME)
tap.ok(ask("alarm", "show", VOLUME)["active"] and not can_write(),
       "the alarm survives a crash, and holds without any snapshotter")
server.stop()
server = Server(VOLUME, "--policy", POLICY)

declined = redoubt("recover", VOLUME, input="n\n", check=False)
tap.ok(re.search(rf"=>.*clean.*{good['name']}", declined.stdout) and "suspect" in declined.stdout,
       "recover shows the timeline and proposes that snapshot", declined.stdout)
tap.ok(declined.returncode == 1 and 10 in files.damaged(), "and changes nothing when told no")
attached = server.connect()
refused = redoubt("recover", VOLUME, "--yes", check=False)
tap.ok(refused.returncode == 1 and ask("alarm", "show", VOLUME)["active"],
       "or while a client is attached", refused.stderr)
attached.shutdown()
tap.wait_for(lambda: not ask("status", VOLUME)["clients"])

done = redoubt("recover", VOLUME, input="y\n").stdout
undo = re.search(r"Later work is in the locked snapshot (\S+)\.", done)[1]
tap.equal([slot for slot in files.damaged() if slot != 39], [],
          "told yes, it brings the files back")
tap.ok(10 in files.damaged(f"office@{undo}"), "later work stays reachable")
tap.ok(can_write() and not ask("alarm", "show", VOLUME)["active"], "the alarm is over")
tap.equal(settled(VOLUME)["verdict"], "clean", "new work is clean again")
tap.equal(by_name()[undo]["verdict"], "suspect", "and the damaged state is not")
tap.wait_for(lambda: events(VOLUME, "alarm-acknowledged"))
tap.equal([event["event"] for event in events(VOLUME) if event["event"].startswith("alarm")],
          ["alarm", "alarm-acknowledged"], "and the alarm was told once, for all the restarts")
tap.done()

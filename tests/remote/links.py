#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Real links: OpenSSH on loopback and a pair of pseudo-terminals, cut and killed at random."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time

import tap
from formats import DATA, REQUEST, Stream, message
from rig import (BLOCK, MIB, Primary, dice, digests, fails, keyless, listing, lose,
                 names, overwrite, repair, report, scrubs_clean, send)
from servers import Server, redoubt
from sshd import HERE, forced, kill, login, start, start_sshd

office = Primary("office.rdbt", 8 * MIB)
office.scramble(0, 6 * MIB)
office.snapshot("first")
office.scramble(0, 64 * BLOCK)
office.snapshot("second")


def is_complete(replica):
    return (names(replica) == list(office.images) and scrubs_clean(replica)
            and digests(replica, office.images) == office.digests())


ssh = start_sshd(push=forced("receiver", f"{HERE}/vault.rdbt", "--lock", "1d", "--allow-read"),
                 pull=forced("sender", f"{HERE}/office.rdbt"), shell="")
result = keyless("replicate", "office.rdbt", f"{ssh}{HERE}/elsewhere.rdbt", *login("push"),
                 "--verify")
tap.ok(is_complete("vault.rdbt") and "verified" in result.stdout, "pushes and verifies over SSH")
tap.ok(listing("vault.rdbt")["first"]["locked"] and not os.path.exists("elsewhere.rdbt"),
       "the forced command decides the path and the locks")
fails(keyless("replicate", "office.rdbt", "vault.rdbt", "--snapshot", "none", check=False), 1,
      "no snapshot 'none'", "a mistyped name is reported")
fails(keyless("replicate", "office.rdbt", ssh, "--keep", "1s", check=False), 2, "its own terms",
      "a sender cannot set a remote replica's terms")
fails(keyless("replicate", "office.rdbt", ssh, *login("host"), check=False), 1,
      "(?s)Permission denied.*status 255", "a refused login is explained")
fails(keyless("replicate", "office.rdbt", "ssh://-oProxyCommand=true", check=False), 1,
      "not an SSH address", "an address is never an option")
tap.ok(report("replicate", ssh, "pulled.rdbt", *login("pull"))["held"]
       and is_complete("pulled.rdbt"), "a backup host pulls over SSH")
awkward = "it's $HOME; *.rdbt"
keyless("replicate", "office.rdbt", f"{ssh}{HERE}/{awkward}", *login("shell"))
tap.equal(names(awkward), ["first", "second"], "an account with a shell takes the path as it is")
overwrite("pulled.rdbt", Stream(send("office.rdbt", "first")).frames[0].data[:BLOCK], bytes(16))
tap.equal(repair("pulled.rdbt", ssh, *login("push")), (1, 0), "scrub repairs over SSH")
lose("pulled.rdbt", "first", MIB, 0)
fails(keyless("replicate", "pulled.rdbt", f"{ssh}{HERE}/partial.rdbt", *login("shell"),
              check=False), 3, "'first'.*without 256 KiB", "a lost leaf is pushed as lost")
fails(keyless("replicate", f"{ssh}{HERE}/partial.rdbt", "partial2.rdbt", *login("shell"),
              check=False), 3, "'first'.*without 256 KiB", "and pulled as lost")
tap.ok(repair("partial2.rdbt", ssh, *login("push")) == (1, 0) and is_complete("partial2.rdbt"),
       "and mended over SSH")

began = time.monotonic()
result = keyless("replicate", "office.rdbt", "slow.rdbt", "--limit", "3M", "--progress")
tap.ok(time.monotonic() - began > 2, "--limit slows 6 MiB to 3 MiB a second")
tap.ok(re.search(r"first: .* of 6.*MiB, .*/s, .+ left", result.stderr),
       "progress shows rate and time left", result.stderr)

cuts, moved = [], 0
while len(cuts) < 3:
    cut = dice.randrange(MIB, 2 * MIB)
    link = f"socat -u STDIN,readbytes={cut} STDOUT | redoubt remote receiver cut.rdbt"
    cuts.append(keyless("replicate", "office.rdbt", "--via", link, check=False))
    moved += cut
tap.ok(all(run.returncode == 1 for run in cuts) and names("cut.rdbt") == [],
       "a link that is cut at random points fails, and no snapshot shows", cuts)
entry = report("replicate", "office.rdbt", "--via", "redoubt remote receiver cut.rdbt")["sent"][0]
# A cut may cost a frame, and on a slow day the padding behind a greeting.
kept = moved - len(cuts) * 0.8 * MIB
tap.ok(entry["resumed"] and entry["bytes"] < 6.1 * MIB - kept and is_complete("cut.rdbt"),
       "the next run sends only the rest", (entry, moved))


def has_ended(pid):
    """An orphan stays a zombie where no init collects it."""
    try:
        with open(f"/proc/{pid}/stat") as status:
            return ") Z " in status.read()
    except OSError:
        return True


def interrupt(replica, victim):
    """Kills one party at a random point of a slow transfer."""
    link = f"echo $$ >receiver.pid; exec redoubt remote receiver {replica}"
    with open("receiver.pid", "w"):
        run = start("redoubt", "replicate", "office.rdbt", "--via", link, "--limit", "3M",
                    stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    receiver = int(tap.wait_for(lambda: open("receiver.pid").read().strip()))
    time.sleep(dice.uniform(0, 0.35))
    if victim == "server":
        office.server.crash()
    elif run.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(receiver if victim == "receiver" else run.pid, signal.SIGKILL)
    run.communicate()
    tap.wait_for(lambda: has_ended(receiver))
    return not os.path.exists(replica) or (scrubs_clean(replica) and set(names(replica))
                                           <= set(office.images))


office.handle.shutdown()
for victim in "receiver", "sender", "server":
    replica = f"killed-{victim}.rdbt"
    sound = all([interrupt(replica, victim) for _ in range(3 if victim != "server" else 1)])
    keyless("replicate", "office.rdbt", replica)
    tap.ok(sound and is_complete(replica), f"survives kills of the {victim}")
office.server = Server("office.rdbt", name="office.rdbt")
office.handle = office.server.connect()

start("socat", "PTY,link=near,rawer", "PTY,link=far,rawer")
tap.wait_for(lambda: os.path.exists("near") and os.path.exists("far"))
near = os.open("near", os.O_RDWR | os.O_NOCTTY)
far = os.open("far", os.O_RDWR | os.O_NOCTTY)
LINE = ("--via", "socat - ./near,rawer")


def start_far_end(*arguments):
    return start("redoubt", "remote", *arguments, "--stay", stdin=far, stdout=far)


fails(keyless("replicate", "office.rdbt", *LINE, "--timeout", "0.3s", check=False), 1, "silent",
      "a line with nobody on it times out")
far_end = start_far_end("receiver", "serial.rdbt", "--allow-read")
run = start("redoubt", "replicate", "office.rdbt", *LINE, "--limit", "1M")
tap.wait_for(lambda: os.path.exists("serial.rdbt"))
time.sleep(dice.uniform(0.2, 0.5))
kill(run)
keyless("replicate", "office.rdbt", *LINE, "--snapshot", "first")
tap.equal(names("serial.rdbt"), ["first"], "a serial line recovers from a killed sender")
request = json.dumps({"operation": "replica.receive", "arguments": {}}).encode()
os.write(near, message(REQUEST, 7, request) + message(DATA, 7, bytes(400000))[:100])
redoubt("replicate", "office.rdbt", *LINE, "--verify")
tap.ok(is_complete("serial.rdbt"), "and from one that left the far end inside a long message")
kill(far_end)

far_end = start_far_end("sender", "office.rdbt")
fails(keyless("replicate", "office.rdbt", *LINE, check=False), 1, "primary|sender",
      "pushing to a sender is refused")
keyless("replicate", "by-line.rdbt", "--pull", *LINE)
tap.ok(is_complete("by-line.rdbt"), "a backup host pulls over the line")
office.stop()
tap.done()

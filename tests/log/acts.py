#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Every act reaches the log under the right name, served or stopped, and on a full host."""

import contextlib
import json
import os
import pwd
import shutil
import subprocess

import nbd

import tap
from forger import KEYLESS, events, log, read, write
from servers import CHEAP_KDF, KEY_FILE, Server, make_volume, redoubt

ME = pwd.getpwuid(os.geteuid()).pw_name
for variable in "SUDO_USER", "SSH_CONNECTION":
    os.environ.pop(variable, None)


def test_acts(volume, how):
    def do(command, *arguments):
        redoubt(*command.split(), volume, *arguments, check=False)

    for name in "monday", "tuesday", "spare":
        do("snapshot create", name)
    do("snapshot lock", "monday", "--for", "1d")
    tap.equal(log(volume), [], f"{how}: taking snapshots is no entry")
    do("snapshot delete", "spare")
    do("snapshot delete", "monday")
    do("snapshot delete", "no-such")
    do("clone create", "monday", "trial")
    do("clone delete", "trial")
    do("rollback", "monday")
    do("key add", "--new-key-file", "second", *CHEAP_KDF)
    do("key remove", "--key-file", "second")
    do("resize", "--size", "8M")
    do("recipher", "--cipher", "none", "--allow-weak-cipher")
    do("alarm raise", "odd \x1b[2J files")
    do("alarm raise", "odd \x1b[2J files")
    do("alarm raise", "and more")
    do("alarm acknowledge")
    do("alarm acknowledge")
    do("validate", "monday")
    do("scrub")
    do("replicate", f"{how}-replica.rdbt")
    do("replicate", "--via", "false --password=hunter2")
    do("replicate", "--forget")
    do("demote")
    do("prune", "--keep", "0.001s")
    do("promote", "monday")
    entries = log(volume)
    tap.equal([entry["event"] for entry in entries],
              ["snapshot-deleted", "delete-refused", "clone-deleted", "rollback", "key-changed",
               "key-changed", "resized", "cipher-changed", "alarm", "alarm-report",
               "alarm-acknowledged", "validation", "scrub", "replication", "replication",
               "holds-released", "demoted", "pruned", "promoted"], f"{how}: each act is one entry")
    tap.equal({entry["caller"]["user"] for entry in entries}, {ME}, f"{how}: with its user")
    tap.equal([entry["ok"] for entry in entries if entry["event"] == "replication"], [True, False],
              f"{how}: a replication, passed or not")
    tap.ok(entries[3]["snapshot"] == "monday" and "removed" in entries[5]["message"] and
           entries[7]["weakens"], f"{how}: with what was done", entries)
    shown = redoubt("log", volume).stdout
    with open(volume, "rb") as file:
        tap.ok(b"hunter2" not in file.read(6 << 20) and "\x1b" not in shown and
               "rolled back to monday" in shown, f"{how}: and no secret or escape sequence", shown)


def as_login(uid, *command, **options):
    return subprocess.run(["sh", "-c", f'echo {uid} >/proc/self/loginuid && exec "$@"', "sh",
                           *command], capture_output=True, **options).returncode == 0


def test_who(volume, how):
    redoubt("scrub", volume, env={**KEYLESS, "SUDO_USER": "bob] as root"})
    tap.ok(log(volume)[-1]["who"].endswith(f"{ME} [claimed: sudo by bob]"),
           f"{how}: what the environment says is marked as a claim", log(volume)[-1])
    if os.geteuid() or not as_login(1, "true"):
        tap.skip(f"{how}: the login behind sudo", "setting a login uid needs CAP_AUDIT_CONTROL")
        return
    login = pwd.getpwuid(1).pw_name
    as_login(1, "redoubt", "scrub", volume, env={**KEYLESS, "SUDO_USER": login})
    tap.equal(log(volume)[-1]["who"], f"{login} as root", f"{how}: the login behind sudo is proven")


def test_confined_server():
    """As under the unit: another user, who sees none of root's processes."""
    os.chmod(".", 0o755)
    os.mkdir("confined")
    volume = make_volume("confined/v.rdbt", "4M")
    shutil.copy(KEY_FILE, "confined/key")
    shutil.copy(os.environ["PLUGIN"], "confined/plugin.so")
    subprocess.run(["chown", "-R", "nobody", "confined"], check=True)
    with subprocess.Popen(
            ["unshare", "--mount", "sh", "-c",
             "mount -t proc -o hidepid=invisible proc /proc && exec nbdkit --foreground --user "
             f"nobody --group nogroup --unix confined/s ./confined/plugin.so {volume} "
             "key-file=confined/key"]
            ) as server:
        tap.wait_for(lambda: '"served": true' in redoubt("status", volume, "--json",
                                                         check=False).stdout)
        test_who(volume, "confined")
        server.terminate()


def test_file_server(server, volume):
    client = server.connect("v/lease")

    def report(text):
        client.pwrite((b"RESTORED" + text).ljust(512, b"\0"), client.get_size() - 512)

    report(json.dumps({"ok": True, "files": 3, "snapshot": "wages.xlsx", "event": "rollback",
                       "user": "eve\x1b[2J] root", "by": {"role": "admin"}}).encode())
    entry = log(volume)[-1]
    tap.ok(entry["event"] == "restore" and entry["who"].startswith("file server at ") and
           entry["who"].endswith("[claimed: user eve\\x1b]") and "wages" not in json.dumps(entry),
           "a file server chooses neither its event nor its name, and smuggles in no text", entry)
    with contextlib.suppress(nbd.Error):
        report(b"[" * 504)
    tap.equal(log(volume)[-1], entry, "a malformed report is no entry")


def test_overwritten_start():
    volume, stray = make_volume("hit.rdbt", "4M"), os.urandom(6 << 20)
    write(volume, 0, stray)
    told = redoubt("scrub", volume, "--no-repair", env=KEYLESS, check=False).stderr
    tap.ok(read(volume, 0, len(stray)) == stray and "no entry" in told,
           "only looking at an overwritten start writes nothing there", told)


def leave_log_no_room(volume):
    for offset in 259, 1025, 1026:
        subprocess.run(["fallocate", "--punch-hole", f"--offset={offset * 4096}", "--length=4096",
                        volume], check=True)
    subprocess.run(["dd", "if=/dev/zero", "of=host/filler", "bs=4K"], capture_output=True)


def test_full_host():
    os.mkdir("host")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48M", "tmpfs", "host"], check=True)
    volume = make_volume("host/v.rdbt", "4M")
    for name in "monday", "tuesday":
        redoubt("snapshot", "create", volume, name)
    subprocess.run(["dd", "if=/dev/zero", "of=host/filler", "bs=64K"], capture_output=True)
    redoubt("rollback", volume, "monday")
    redoubt("snapshot", "delete", volume, "tuesday")
    tap.equal(events(volume), ["rollback", "snapshot-deleted"], "a full host is no obstacle")

    os.unlink("host/filler")
    subprocess.run(["fallocate", "--dig-holes", "--length", "6M", volume], check=True)
    redoubt("snapshot", "create", volume, "wednesday")
    leave_log_no_room(volume)
    result = redoubt("rollback", volume, "monday", check=False)
    tap.ok(result.returncode == 0 and "no entry" in result.stderr,
           "where even the log has no room, recovery goes on and says so", result)

    os.unlink("host/filler")
    with open("policy", "w") as policy:
        policy.write("[events]\nhook = cat >>heard\n")
    server = Server(volume, "--policy", "policy", name="full")
    tap.wait_for(lambda: "policy-changed" in events(volume))
    leave_log_no_room(volume)
    told = redoubt("snapshot", "delete", volume, "wednesday").stderr
    tap.wait_for(lambda: os.path.exists("heard") and "wednesday" in open("heard").read())
    tap.ok("no entry for this yet" in told, "an act that cannot be logged is sent even so", told)
    os.unlink("host/filler")
    server.stop()
    tap.equal(log(volume)[-1].get("snapshot"), "wednesday", "and is logged once there is room")
    subprocess.run(["umount", "host"], check=True)


with open(os.open("second", os.O_WRONLY | os.O_CREAT, 0o600), "w") as key:
    key.write("another passphrase")
test_acts(make_volume("stopped.rdbt", "4M"), "stopped")
test_who("stopped.rdbt", "stopped")
test_overwritten_start()
served = Server(make_volume("v.rdbt", "4M"))
test_acts("v.rdbt", "served")
test_who("v.rdbt", "served")
test_file_server(served, "v.rdbt")
before = log("v.rdbt")
served.crash()
tap.equal(log("v.rdbt"), before, "the log of a server that was killed is whole")
tap.equal(log("v.rdbt", "--last", "0.001s"), [], "--last leaves out what is older")
if os.geteuid() == 0 and subprocess.run(["unshare", "--mount", "true"]).returncode == 0:
    test_confined_server()
    test_full_host()
else:
    tap.skip("a confined server, and a full host", "mounting needs root")
tap.done()

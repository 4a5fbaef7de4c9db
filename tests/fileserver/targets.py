# SPDX-License-Identifier: BSD-3-Clause
"""A running `redoubt iscsi`, and the checks that hold for either of its drivers."""

import atexit
import os
import signal
import subprocess

import tap
from initiator import HOST, Initiator
from servers import free_port, redoubt

IQN = "iqn.2026-01.org.example:office"
OTHER_HOST = "iqn.2026-01.org.example:other"
SECRET, TARGET_SECRET = "twelve,chars=16", "the-target-s-own"


class Portal:
    """What can be done with a target's `port`."""

    def login(self, **options):
        try:
            return Initiator(self.port, IQN, **options)
        except OSError:
            return None

    def url(self, account=""):
        return f"iscsi://{account}127.0.0.1:{self.port}/{IQN}/1"

    def admits(self, account="", query="", name=HOST):
        return subprocess.run(["iscsi-inq", "-i", name, self.url(account) + query],
                              capture_output=True, timeout=120).returncode == 0

    def discover(self, name=HOST):
        return subprocess.run(["iscsi-ls", "-i", name, f"iscsi://127.0.0.1:{self.port}"],
                              capture_output=True, text=True, timeout=120).stdout


class Target(Portal):
    """On this machine, by tgt."""

    address = "127.0.0.1"

    def __init__(self, uri, *options, port=None):
        self.port = port or free_port()
        self.process = subprocess.Popen(
            ["redoubt", "iscsi", uri, "--listen", f"127.0.0.1:{self.port}", "--iqn", IQN,
             "--driver", "tgt", *options], stdout=subprocess.PIPE, text=True)
        atexit.register(self.stop)
        if "Serving" not in self.process.stdout.readline():
            raise RuntimeError("the target did not start")

    def kill(self, program):
        pid = subprocess.check_output(["pgrep", "-P", str(self.process.pid), "-f", program])
        os.kill(int(pid), signal.SIGKILL)

    def stop(self):
        self.process.terminate()
        return self.process.wait()


def ended(disk):
    try:
        disk.flush()
    except OSError:
        return True
    return False


def write_file(name, text):
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
    return name


def check_admission(start, put_file):
    chap = put_file("chap", f"# ours\nuser = win\nsecret = {SECRET}\r\n"
                            f"target-user=box\ntarget-secret={TARGET_SECRET}\n")
    target = start("--chap-file", chap, "--allow", "127.0.0.9", "--allow", HOST)
    account, mutual = f"win%{SECRET}@", "?target_user=box&target_password="
    tap.ok(target.admits(account), "the right CHAP secret gets in")
    tap.ok(not target.admits("win%not-the-secret@"), "a wrong one does not")
    tap.ok(not target.admits() and not target.login(), "nor does none")
    tap.ok(not any(target.login(more_keys=[key])
                   for key in ("SessionType=Discovery", "SessionTypeX=Discovery")),
           "nor a login that also claims to be a discovery")
    tap.ok(target.admits(account, mutual + TARGET_SECRET), "the target proves its own secret")
    tap.ok(not target.admits(account, mutual + "some-other-secret"), "and no other")
    tap.ok(not target.admits(account, name=OTHER_HOST),
           "an initiator that is not on the list is refused")
    tap.equal((target.discover(), target.discover(OTHER_HOST)),
              (f"Target:{IQN} Portal:{target.address}:{target.port},1\n", ""),
              "discovery shows this target alone, and only to those on the list")
    target.stop()


def check_verify(disk, sense):
    disk.write(0, b"v" * 512)
    for name, short in ("VERIFY (10)", True), ("VERIFY (16)", False):
        tap.equal((disk.verify(0, 512, b"w" * 512, short), disk.sense), (False, sense),
                  f"{name} does not pass data that differs")
        tap.ok(disk.verify(0, 65536, short=short), "without data, as Windows sends it, it passes")


def check_growth(disk, volume, next_session):
    """`next_session` gives the session to go on with."""
    size = disk.size()
    disk.write(size - 512, b"o" * 512)
    redoubt("resize", volume, "--size", str(2 * size))
    disk = next_session()
    tap.ok(tap.eventually(lambda: disk.command(bytes(6)) and disk.sense == "062a09"),
           "after a resize, the initiator is told that the capacity has changed")
    tap.equal((disk.size(), disk.write(2 * size - 512, b"n" * 512), disk.flush(),
               disk.read(size - 512, 512), disk.read(2 * size - 512, 512)),
              (2 * size, True, True, b"o" * 512, b"n" * 512), "and can use the new space")


def check_one_writer(start):
    target = start()
    first, second = target.login(), target.login(proofs="CHAP,None")
    tap.ok(first.write(0, b"1" * 512) and second.write(512, b"2" * 512),
           "one host writes through two sessions")
    tap.ok(not target.login(name=OTHER_HOST), "a second host is refused")
    second.log_out()
    tap.ok(not target.login(name=OTHER_HOST), "while the first has any session")
    again = target.login(session=first.session)
    tap.ok(again.write(0, b"3" * 512) and ended(first),
           "a host that returns replaces the session that it left behind")
    again.break_link()
    tap.ok(target.discover(OTHER_HOST) and not target.login(name=OTHER_HOST),
           "after a broken link its place is kept")
    back = target.login()
    tap.ok(back.write(0, b"4" * 512), "and it gets back in")
    back.log_out()
    tap.ok(tap.eventually(lambda: target.admits(name=OTHER_HOST)),
           "once it has logged out, another may write")
    target.stop()

    target = start("--shared")
    disks = [target.login(), target.login(name=OTHER_HOST)]
    tap.ok(all(disk.write(0, b"5" * 512) for disk in disks), "with --shared, two hosts write")
    target.stop()

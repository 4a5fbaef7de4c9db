# SPDX-License-Identifier: BSD-3-Clause
"""A private one-node Ceph on 127.0.0.1 that keeps its data in memory, for tests and benchmarks."""

import contextlib
import ctypes
import os
import pathlib
import signal
import subprocess
import sys
import uuid
from collections.abc import Iterator

import harness

POOL = "volumes"
USER = "redoubt"
PATIENCE_SECONDS = 120
PR_SET_PDEATHSIG = 1

CONFIGURATION = """\
[global]
fsid = {fsid}
mon host = [v2:127.0.0.1:{port}]
public addr = 127.0.0.1
cluster addr = 127.0.0.1
ms bind msgr1 = false
keyring = {home}/keyring
run dir = {home}
crash dir = {home}
admin socket =
log file = /dev/null
mon cluster log file = /dev/null
mon data = {home}/mon
mon data avail crit = 0
mon allow pool size one = true
auth allow insecure global id reclaim = false
paxos propose interval = 0.02
paxos min wait = 0.01
osd data = {home}/osd
osd objectstore = memstore
memstore device bytes = {capacity}
osd pool default size = 1
osd pool default pg autoscale mode = off
osd crush chooseleaf type = 0
osd class update on start = false

[mon]
log file = {home}/mon.log

[osd]
log file = {home}/osd.log
"""


def end_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


class Cluster:
    def __init__(self, home: pathlib.Path) -> None:
        self.home = home
        self.configuration = home / "ceph.conf"
        self.daemons: dict[str, subprocess.Popen[bytes]] = {}

    def _words(self, program: str, *arguments: object) -> list[str]:
        # `ceph` is a script, whose modules belong to the system's interpreter.
        start = ["/usr/bin/python3", "/usr/bin/ceph"] if program == "ceph" else [program]
        return [*start, "--conf", str(self.configuration), *map(str, arguments)]

    def output(self, program: str, *arguments: object) -> bytes:
        """Runs one of Ceph's programs as the administrator of this cluster."""
        try:
            result = subprocess.run(self._words(program, *arguments), capture_output=True,
                                    timeout=PATIENCE_SECONDS)
        except FileNotFoundError:
            sys.exit(f"{program} is missing: run ./bootstrap packages")
        if result.returncode:
            raise RuntimeError(f"{program} {arguments}: {result.stderr.decode(errors='replace')}")
        return result.stdout

    def run(self, program: str, *arguments: object) -> str:
        return self.output(program, *arguments).decode()

    def _spawn(self, kind: str, name: str) -> None:
        # Debian 13's OSD looks for its classes by a relative path, which holds only from the root.
        self.daemons[kind] = subprocess.Popen(
            self._words(f"ceph-{kind}", "-f", "-i", name), stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL, preexec_fn=end_with_parent, cwd="/")

    def _make_keys(self) -> None:
        keyring = self.home / "keyring"
        keyring.touch(0o600)
        for name, rights in {
            "mon.": {"mon": "allow *"},
            "client.admin": {"mon": "allow *", "osd": "allow *"},
            "osd.0": {"mon": "allow profile osd", "osd": "allow *"},
            f"client.{USER}": {"mon": "profile rbd", "osd": f"profile rbd pool={POOL}"},
        }.items():
            caps = [word for pair in rights.items() for word in ("--cap", *pair)]
            self.run("ceph-authtool", keyring, "--gen-key", "-n", name, *caps)

    def start(self, capacity: int) -> None:
        fsid, port = uuid.uuid4(), harness.free_port()
        (self.home / "osd").mkdir(parents=True)
        self.configuration.write_text(
            CONFIGURATION.format(fsid=fsid, port=port, home=self.home, capacity=capacity))
        self._make_keys()
        self.run("monmaptool", "--create", "--fsid", fsid, "--addv", "a",
                 f"[v2:127.0.0.1:{port}]", self.home / "monmap")
        self.run("ceph-mon", "--mkfs", "-i", "a", "--monmap", self.home / "monmap")
        self._spawn("mon", "a")
        self.run("ceph", "osd", "create")
        self.run("ceph-osd", "--mkfs", "-i", "0")
        self._spawn("osd", "0")
        self.run("ceph", "osd", "pool", "create", POOL, 8)
        self.run("rbd", "pool", "init", POOL)

    def stop(self) -> None:
        for daemon in self.daemons.values():
            daemon.kill()
            daemon.wait()


@contextlib.contextmanager
def running(home: pathlib.Path, capacity: int) -> Iterator[Cluster]:
    """From here on, this process and its children know of no other cluster."""
    cluster = Cluster(home.resolve())
    for name in [name for name in os.environ if name.startswith("CEPH_")]:
        del os.environ[name]
    os.environ.update(CEPH_CONF=str(cluster.configuration), REDOUBT_CEPH_USER=USER)
    try:
        cluster.start(capacity)
        yield cluster
    finally:
        cluster.stop()

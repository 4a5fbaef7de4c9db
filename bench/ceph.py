#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Measures a volume in Ceph beside qemu-storage-daemon's unencrypted export of an RBD image."""

import argparse
import collections
import contextlib
import json
import statistics
import sys
from collections.abc import Callable

import ceph_cluster
import harness
from ceph_cluster import POOL, USER, Cluster
from harness import MIB, Server, Word

Running = contextlib.AbstractContextManager[Server]
Samples = dict[str, dict[str, list[float]]]

OURS = "redoubt"
PEER = "qemu-storage-daemon"
TARGET = 0.7
CONNECTIONS = 8  # nbdkit before 1.34 is given one request of each at a time
WRITE: dict[str, Word] = dict(rw="write", end_fsync=1)
JOBS: dict[str, dict[str, Word]] = {
    "1 MiB fill + flush": WRITE,
    "1 MiB rewrite + flush": WRITE,
    "1 MiB read": dict(rw="read", loops=2),
}


def start_redoubt(cluster: Cluster, options: argparse.Namespace) -> Running:
    volume = harness.Path(f"rbd:{POOL}/{OURS}")
    harness.create_volume(volume, options.size * MIB)
    return harness.serve(volume)


def start_qemu(cluster: Cluster, options: argparse.Namespace) -> Running:
    cluster.run("rbd", "create", "--size", options.size, f"{POOL}/{PEER}")
    disk = {"driver": "rbd", "node-name": "disk", "pool": POOL, "image": PEER, "user": USER,
            "conf": str(cluster.configuration)}
    return harness.serving(lambda socket: [
        PEER, "--blockdev", json.dumps(disk),
        "--nbd-server", f"addr.type=unix,addr.path={socket}",
        "--export", "type=nbd,id=disk,node-name=disk,name=,writable=on"])


SERVERS: dict[str, Callable[[Cluster, argparse.Namespace], Running]] = {
    OURS: start_redoubt,
    PEER: start_qemu,
}


def run_round(turn: int, cluster: Cluster, samples: Samples, options: argparse.Namespace) -> None:
    """Each server starts on a new image, and both do one job before either does the next."""
    share = max(options.size // CONNECTIONS, 1) * MIB
    with contextlib.ExitStack() as running:
        servers = {name: running.enter_context(SERVERS[name](cluster, options))
                   for name in harness.rotated(list(SERVERS), turn)}
        for title, job in JOBS.items():
            print(f"round {turn + 1} of {options.rounds}: {title}", file=sys.stderr)
            for name, server in servers.items():
                rate = harness.fio(server.uri(), bs="1M", numjobs=CONNECTIONS, size=share,
                                   offset_increment=share, **job)
                samples[title][name].append(rate.mib_per_second)
        for name, server in servers.items():
            samples["memory"][name].append(server.peak_memory() / MIB)
    for name in SERVERS:
        cluster.run("rbd", "remove", f"{POOL}/{name}")


def report(samples: Samples) -> bool:
    """Returns whether every target was met."""
    rows = []
    for title in JOBS:
        ours, theirs = (statistics.median(samples[title][name]) for name in SERVERS)
        rounds = [a / b for a, b in zip(samples[title][OURS], samples[title][PEER])]
        rows.append([f"{title}, MiB/s", f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}",
                     f"{min(rounds):.2f}-{max(rounds):.2f}", f"{TARGET}",
                     harness.verdict(ours / theirs >= TARGET)])
    peaks = [f"{max(samples['memory'][name]):.0f}" for name in SERVERS]
    harness.print_table(["Job", *SERVERS, "Ratio", "By round", "Target", "Verdict"],
                        [*rows, ["Peak memory, MiB", *peaks, "", "", "", ""]])
    return all(row[-1] == harness.verdict(True) for row in rows)


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--size", type=harness.positive, default=1024, metavar="MIB",
                        help="of each image; Ceph takes up to four times that much memory "
                             "(default: %(default)s)")
    options = parser.parse_args()

    samples: Samples = collections.defaultdict(lambda: collections.defaultdict(list))
    with harness.scratch(options.directory) as directory, \
            ceph_cluster.running(directory / "ceph", (options.size * 8 + 1024) * MIB) as cluster:
        for turn in range(options.rounds):
            run_round(turn, cluster, samples, options)
    print(f"{harness.describe_machine(options.directory)}; one OSD in memory, {options.size} MiB, "
          f"median of {options.rounds}\n")
    return 0 if report(samples) else 1


if __name__ == "__main__":
    sys.exit(main())

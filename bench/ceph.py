#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""A volume in Ceph, on one OSD in memory, beside an unencrypted export of an RBD image"""

import contextlib
import functools
from collections.abc import Iterator

import ceph_cluster
import fio
import harness
from ceph_cluster import POOL, USER, Cluster
from harness import GIB, Bench, Path, Server
from results import Target

OURS = "Redoubt"
PEER = "qemu-storage-daemon"
JOBS = {job.title: job for job in (fio.FILL, fio.FILL.but("1 MiB rewrite + flush"),
                                   fio.READ.but(loops=2))}


@contextlib.contextmanager
def start_redoubt(cluster: Cluster, bench: Bench, image: Path) -> Iterator[Server]:
    volume = harness.create_volume(Path(f"rbd:{POOL}/{image.name}"), bench.size)
    with harness.serve(volume) as server:
        yield server
    cluster.run("rbd", "remove", f"{POOL}/{image.name}")


@contextlib.contextmanager
def start_qemu(cluster: Cluster, bench: Bench, image: Path) -> Iterator[Server]:
    cluster.run("rbd", "create", "--size", bench.options.size, f"{POOL}/{image.name}")
    with harness.serve_with_qemu({"driver": "rbd", "pool": POOL, "image": image.name, "user": USER,
                                  "conf": str(cluster.configuration)}) as server:
        yield server
    cluster.run("rbd", "remove", f"{POOL}/{image.name}")


def measure(bench: Bench) -> None:
    with ceph_cluster.running(bench.directory / "ceph", 8 * bench.size + GIB) as cluster:
        for title, name, server in bench.side_by_side(
                {OURS: functools.partial(start_redoubt, cluster),
                 PEER: functools.partial(start_qemu, cluster)}, JOBS):
            fio.measure(bench, name, server.uri(), JOBS[title])
    for title in JOBS:
        bench.compare(title, OURS, PEER, Target(at_least=0.7))


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, size=1024)
    parser.epilog = "Ceph takes up to four times --size of memory."
    harness.main(parser, measure)

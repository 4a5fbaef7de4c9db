#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""What the default policy costs: the same server and load, with and without it"""

import json
import os

import fio
import harness
from harness import MIB, Bench, Path, Server, Word
from results import COUNT, SIZE, THROUGHPUT, TIME, Target

POLICY = harness.SOURCE / "snapshotter" / "policy" / "default.policy"
SERVERS: dict[str, list[Word]] = {"no policy": [], "default policy": ["--policy", POLICY]}

# Data that compresses by half. Random data would raise the alarm, which ends all assessing.
ORDINARY: dict[str, Word] = dict(buffer_compress_percentage=50, refill_buffers=1, end_fsync=1)
OVERWRITE = fio.Job("1 MiB overwrites", "write", MIB, 8, ORDINARY)
LOADS = {
    "mixed": fio.Job("4 KiB random, 70% reads", "randrw", 4096, 16, ORDINARY).but(rwmixread=70),
    "overwrite": OVERWRITE,
}


def observe_snapshotter(bench: Bench, title: str, server: Server, volume: Path) -> None:
    pid = int(harness.run("pgrep", "-P", server.process.pid, "-f", " snapshotter "))
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    bench.record(title, "snapshotter's processor time in each second", TIME,
                 (int(user) + int(system)) / os.sysconf("SC_CLK_TCK") / bench.options.seconds)
    bench.record(title, "snapshotter's peak memory", SIZE, harness.peak_memory(pid),
                 Target(at_most=64 * MIB))
    harness.redoubt("alarm", "show", volume)  # which fails if there is one
    # The first is taken at the start, so a run with fewer has not paid for one under load.
    snapshots = json.loads(harness.redoubt("snapshot", "list", volume, "--json"))
    bench.record(title, "snapshots (for more, raise --seconds)", COUNT, len(snapshots),
                 Target(at_least=2))


def measure(bench: Bench) -> None:
    for job in map(LOADS.__getitem__, bench.chosen(LOADS)):
        for name in bench.interleaved(job.title, SERVERS):
            with bench.volume(bench.size, "--capacity", 1024 * bench.size) as volume:
                with harness.serve(volume) as server:
                    fio.run(bench, server.uri(), OVERWRITE)
                with harness.serve(volume, *SERVERS[name]) as server:
                    bench.record(job.title, name, THROUGHPUT,
                                 fio.run(bench, server.uri(), job, timed=True))
                    if SERVERS[name]:
                        observe_snapshotter(bench, job.title, server, volume)
        bench.compare(job.title, "default policy", "no policy", Target(at_least=0.95))


if __name__ == "__main__":
    harness.main(harness.argument_parser(__doc__, size=1024, seconds=20, parts=LOADS), measure)

#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Measures what the default policy costs: the same server and load, with and without it."""

import argparse
import dataclasses
import functools
import json
import os
import sys
from pathlib import Path

import harness
from harness import GIB, MIB, Word

POLICY = harness.SOURCE / "snapshotter" / "policy" / "default.policy"
RATIO_TARGET = 0.95
MEMORY_TARGET = 64 * MIB

# Data that compresses by half. Random data would raise the alarm, which ends all assessing.
ORDINARY: dict[str, Word] = dict(size=GIB, buffer_compress_percentage=50, refill_buffers=1)
LOADS: dict[str, dict[str, Word]] = {
    "mixed": dict(rw="randrw", rwmixread=70, bs="4k", iodepth=16),
    "overwrite": dict(rw="write", bs="1M", iodepth=8),
}


@dataclasses.dataclass
class Cost:
    """Of the snapshotter's own process, at its worst."""

    memory: int = 0
    cpu_share: float = 0

    def observe(self, server: harness.Server, seconds: int) -> None:
        pid = int(harness.run("pgrep", "-P", server.process.pid, "-f", " snapshotter "))
        user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        self.memory = max(self.memory, harness.peak_memory(pid))
        self.cpu_share = max(self.cpu_share,
                             (int(user) + int(system)) / os.sysconf("SC_CLK_TCK") / seconds)


def throughput(load: str, options: argparse.Namespace, cost: Cost | None) -> float:
    """With the policy if there is a `cost` to fill in."""
    with harness.scratch(options.directory) as directory:
        volume = harness.create_volume(directory / "volume.rdbt", GIB, "--capacity", "1T")
        with harness.serve(volume) as server:
            harness.fio(server.uri(), rw="write", bs="1M", iodepth=8, end_fsync=1, **ORDINARY)
        with harness.serve(volume, *(["--policy", str(POLICY)] if cost else [])) as server:
            rate = harness.fio(server.uri(), time_based=1, runtime=options.seconds, end_fsync=1,
                               **ORDINARY, **LOADS[load])
            if cost:
                cost.observe(server, options.seconds)
                harness.redoubt("alarm", "show", volume)  # which fails if there is one
                if len(json.loads(harness.redoubt("snapshot", "list", volume, "--json"))) < 2:
                    sys.exit("the policy took no snapshot under load; raise --seconds")
            return rate.mib_per_second


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--load", action="append", choices=LOADS, help="run only this load")
    parser.add_argument("--seconds", type=harness.positive, default=20,
                        help="for each run; over 10, to span a snapshot (default: %(default)s)")
    options = parser.parse_args()

    rows, met = [], True
    for load in options.load or LOADS:
        cost = Cost()
        rates = harness.interleaved(options.rounds, {
            "without": functools.partial(throughput, load, options, None),
            "with": functools.partial(throughput, load, options, cost)})
        ratio = rates["with"] / rates["without"]
        within = ratio >= RATIO_TARGET and cost.memory <= MEMORY_TARGET
        met &= within
        rows.append([load, f"{rates['without']:.0f}", f"{rates['with']:.0f}", f"{ratio:.2f}",
                     f"{cost.memory / MIB:.0f}", f"{cost.cpu_share:.1%}", harness.verdict(within)])
    print(harness.describe_machine(options.directory), end="\n\n")
    harness.print_table(["Load", "Without, MiB/s", "With, MiB/s", "Ratio", "Memory, MiB",
                         "Of one core", "0.95 and 64 MiB"], rows)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())

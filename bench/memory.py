#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""The server's peak memory under loads chosen to inflate it"""

import fio
import harness
from harness import GIB, MIB, TIB, Bench
from results import SIZE

# Each with the volume's size and its connections, all of which have 16 requests in flight.
LOADS = {
    "small": (fio.SCATTER.but("1 GiB, scattered 4 KiB writes"), GIB, 1),
    # Almost every write needs a leaf of the map to itself.
    "huge": (fio.SCATTER.but("16 TiB, scattered 4 KiB writes"), 16 * TIB, 1),
    "connections": (fio.SCATTER.but("16 TiB, the same on 8 connections", 8 * 16), 16 * TIB, 8),
    "large": (fio.Job("1 GiB, 1 MiB requests on 4 connections", "randrw", MIB, 4 * 16,
                      {"end_fsync": 1}), GIB, 4),
}


def measure(bench: Bench) -> None:
    for name in bench.interleaved("All loads", bench.chosen(LOADS)):
        job, size, connections = LOADS[name]
        with bench.volume(size) as volume, harness.serve(volume) as server:
            fio.measure(bench, "load", server.uri(), job, size, connections=connections, timed=True)
            bench.record(job.title, "peak memory", SIZE, server.peak_memory(),
                         harness.MEMORY_TARGET)


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, seconds=20, parts=LOADS, spreads=False)
    parser.set_defaults(rounds=1)
    harness.main(parser, measure)

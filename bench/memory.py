#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Measures the server's peak memory under loads chosen to inflate it."""

import argparse
import dataclasses
import sys

import harness
from harness import GIB, MIB, TIB, Word


@dataclasses.dataclass(frozen=True)
class Load:
    title: str
    size: int
    fio: dict[str, Word]


SCATTERED: dict[str, Word] = dict(rw="randwrite", bs="4k", iodepth=16, norandommap=1,
                                  random_generator="tausworthe64", randrepeat=0)
LOADS = {
    "small": Load("1 GiB, scattered 4 KiB writes", GIB, SCATTERED),
    # Almost every write needs a leaf of the map to itself.
    "huge": Load("16 TiB, scattered 4 KiB writes", 16 * TIB, SCATTERED),
    "connections": Load("16 TiB, the same on 8 connections", 16 * TIB,
                        {**SCATTERED, "numjobs": 8}),
    "large": Load("1 GiB, 1 MiB requests on 4 connections", GIB,
                  dict(rw="randrw", bs="1M", iodepth=16, numjobs=4)),
}


def peak_under(load: Load, options: argparse.Namespace) -> tuple[int, harness.Rate]:
    with harness.scratch(options.directory) as directory:
        with harness.serve(harness.create_volume(directory / "volume.rdbt", load.size)) as server:
            rate = harness.fio(server.uri(), size=load.size, time_based=1, runtime=options.seconds,
                               end_fsync=1, **load.fio)
            return server.peak_memory(), rate


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.set_defaults(rounds=1)
    parser.add_argument("--load", action="append", choices=LOADS, help="run only this load")
    parser.add_argument("--seconds", type=harness.positive, default=20,
                        help="for each load (default: %(default)s)")
    options = parser.parse_args()

    rows, met = [], True
    for name in options.load or LOADS:
        print(LOADS[name].title, file=sys.stderr)
        peak, rate = max((peak_under(LOADS[name], options) for _ in range(options.rounds)),
                         key=lambda result: result[0])
        met &= peak < harness.MEMORY_LIMIT
        rows.append([LOADS[name].title, f"{rate.iops / 1000:.1f}", f"{peak / MIB:.0f}",
                     harness.verdict(peak < harness.MEMORY_LIMIT)])
    print(harness.describe_machine(options.directory), end="\n\n")
    harness.print_table(["Load", "kIOPS", "Peak, MiB", "Under 512 MiB"], rows)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())

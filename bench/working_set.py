#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Measures a volume whose map is ten times the cache, beside the same with room for all of it."""

import argparse
import functools
import sys

import harness
import peers
from harness import MIB, Path

DATA_PER_MAP = 64  # a pointer of 64 bytes for each block of 4096
OVERSIZE = 10
JOBS = ["read", "randread", "randwrite"]


def rate(volume: Path, job: str, cache_bytes: int, options: argparse.Namespace) -> float:
    with harness.serve(volume, "--cache-size", cache_bytes) as server:
        # Reading everything once loads as much of the map as the cache will hold.
        peers.warm_up(server, options)
        return peers.measure(peers.JOBS[job], server, options)


def compare(volume: Path, job: str, options: argparse.Namespace) -> list[str]:
    print(peers.JOBS[job].title, file=sys.stderr)
    map_bytes = options.size * MIB // DATA_PER_MAP
    rates = harness.interleaved(options.rounds, {
        "small": functools.partial(rate, volume, job, map_bytes // OVERSIZE, options),
        "large": functools.partial(rate, volume, job, max(3 * map_bytes, 256 * MIB), options)})
    return [f"{peers.JOBS[job].title}, {peers.JOBS[job].unit}", peers.figure(rates["small"]),
            peers.figure(rates["large"]), f"{rates['small'] / rates['large']:.2f}"]


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--size", type=harness.positive, default=5120, metavar="MIB",
                        help="of the data (default: %(default)s)")
    parser.add_argument("--seconds", type=harness.positive, default=4,
                        help="for each run (default: %(default)s)")
    options = parser.parse_args()

    with harness.scratch(options.directory) as directory:
        volume = harness.create_volume(directory / "volume.rdbt", options.size * MIB)
        with harness.serve(volume) as server:
            peers.measure(peers.JOBS["fill"], server, options)
        rows = [compare(volume, job, options) for job in JOBS]
    print(harness.describe_machine(options.directory), end="\n\n")
    harness.print_table(["Job", "Cache a tenth of the map", "Cache holds the map", "Ratio"], rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())

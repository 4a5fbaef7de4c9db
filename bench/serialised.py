#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Measures what one thread to a connection, as with nbdkit before 1.34, costs uncached reads."""

import argparse
import functools
import sys

import harness
import peers
from harness import MIB, Path, Word

CONNECTIONS = [1, 8]
JOBS = ["read", "randread"]


def pose_as_newer_nbdkit(directory: Path) -> list[Word]:
    """A command prefix under which the plugin finds the symbol that it looks for."""
    source, library = directory / "newer.c", directory / "newer.so"
    source.write_text("void nbdkit_disconnect(void) {}\n")
    harness.run("cc", "-shared", "-fPIC", "-o", library, source)
    return ["env", f"LD_PRELOAD={library}"]


def rate(command: list[Word], job: peers.Job, connections: int,
         options: argparse.Namespace) -> float:
    share = options.size // connections * MIB
    with harness.serving(lambda path: [*command, "--unix", path]) as server:
        result = harness.fio(server.uri(), numjobs=connections, size=share, offset_increment=share,
                             time_based=1, runtime=options.seconds, **job.fio)
    return result.iops / 1000 if job.counts_requests else result.mib_per_second


def compare(commands: dict[str, list[Word]], job: peers.Job, connections: int,
            options: argparse.Namespace) -> list[str]:
    print(f"{job.title} on {connections}", file=sys.stderr)
    rates = harness.interleaved(options.rounds, {
        name: functools.partial(rate, command, job, connections, options)
        for name, command in commands.items()})
    return [f"{job.title}, {job.unit}", str(connections), peers.figure(rates["serialised"]),
            peers.figure(rates["parallel"]), f"{rates['serialised'] / rates['parallel']:.2f}"]


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--size", type=harness.positive, default=2048, metavar="MIB",
                        help="of the data (default: %(default)s)")
    parser.add_argument("--seconds", type=harness.positive, default=4,
                        help="for each run (default: %(default)s)")
    options = parser.parse_args()
    if options.size < max(CONNECTIONS):
        parser.error(f"--size must be at least {max(CONNECTIONS)}")

    with harness.scratch(options.directory) as directory:
        volume = harness.create_volume(directory / "volume.rdbt", options.size * MIB)
        with harness.serve(volume) as server:
            peers.measure(peers.JOBS["fill"], server, options)
        serve: list[Word] = [harness.find_redoubt(), "serve", volume, "--cache", "direct"]
        commands = {"serialised": [*serve, "--threads", 1],
                    "parallel": [*pose_as_newer_nbdkit(directory), *serve]}
        rows = [compare(commands, peers.JOBS[job], connections, options)
                for job in JOBS for connections in CONNECTIONS]
    print(harness.describe_machine(options.directory), end="\n\n")
    harness.print_table(["Uncached job", "Connections", "Serialised", "Parallel", "Ratio"], rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())

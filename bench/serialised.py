#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Uncached reads, one at a time on each connection as with nbdkit before 1.34, and in parallel"""

import itertools

import fio
import harness
from harness import Bench, Path, Word


def pose_as_newer_nbdkit(directory: Path) -> list[Word]:
    """A command prefix under which the plugin finds the symbol that it looks for."""
    source, library = directory / "newer.c", directory / "newer.so"
    source.write_text("void nbdkit_disconnect(void) {}\n")
    harness.run("cc", "-shared", "-fPIC", "-o", library, source)
    return ["env", f"LD_PRELOAD={library}"]


def measure(bench: Bench) -> None:
    with bench.volume(bench.size) as volume:
        with harness.serve(volume) as server:
            fio.run(bench, server.uri(), fio.FILL)
        serve: list[Word] = [harness.find_redoubt(), "serve", volume, "--cache", "direct"]
        commands = {"serialised": [*serve, "--threads", 1],
                    "parallel": [*pose_as_newer_nbdkit(bench.directory), *serve]}
        for job, connections in itertools.product([fio.READ, fio.RANDOM_READ],
                                                  sorted({1, bench.options.connections})):
            job = job.but(f"{job.title}, {job.in_flight} in flight on {connections}")
            for name in bench.interleaved(job.title, commands):
                with harness.serving(lambda path: [*commands[name], "--unix", path]) as server:
                    fio.measure(bench, name, server.uri(), job, connections=connections, timed=True)
            bench.compare(job.title, "serialised", "parallel")


if __name__ == "__main__":
    harness.main(harness.argument_parser(__doc__, size=2048, seconds=4), measure)

#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""A volume whose map is ten times the cache, beside the same with room for all of it"""

import fio
import harness
from harness import MIB, Bench
from results import Target

DATA_PER_MAP = 64  # a pointer of 64 bytes for each block of 4096
LEAST_CACHE = MIB  # that the server takes
JOBS = [(fio.READ, Target()), (fio.RANDOM_READ, Target(at_least=0.75)),
        (fio.RANDOM_WRITE, Target(at_least=0.6))]


def measure(bench: Bench) -> None:
    map_bytes = bench.size // DATA_PER_MAP
    caches = {f"{cache / MIB:.4g} MiB of cache for {map_bytes / MIB:.4g} of map": cache
              for cache in (max(map_bytes // 10, LEAST_CACHE), max(3 * map_bytes, 256 * MIB))}
    small, large = caches
    with bench.volume(bench.size) as volume:
        with harness.serve(volume) as server:
            fio.run(bench, server.uri(), fio.FILL)
        for job, target in JOBS:
            for name in bench.interleaved(job.title, caches):
                with harness.serve(volume, "--cache-size", caches[name]) as server:
                    # Reading everything once loads as much of the map as the cache will hold.
                    fio.run(bench, server.uri(), fio.READ)
                    fio.measure(bench, name, server.uri(), job, timed=True)
            bench.compare(job.title, small, large, target)


if __name__ == "__main__":
    harness.main(harness.argument_parser(__doc__, size=5120, seconds=4), measure)

#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""One server with many volumes of 16 TiB: its memory, and what sharing it costs a volume"""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import fio
import harness
from harness import GIB, MIB, TIB, Bench, Server, Word
from results import SIZE

VOLUME_BYTES = 16 * TIB
# The host sets aside an eighth of this for each volume, as its recovery reserve.
CAPACITY = GIB

LARGE = fio.FILL.but("1 MiB writes", in_flight=16)
# Each of these writes needs about four map nodes to itself, so they fill the cache many times over.
SCATTERED = [(fio.SCATTER, 4 * MIB)]
BOTH = [*SCATTERED, (LARGE, 32 * MIB)]
LOADS: dict[str, tuple[str, list[tuple[fio.Job, int]], list[Word]]] = {
    "scattered": ("scattered 4 KiB writes", SCATTERED, []),
    "large": ("the same, then 1 MiB writes", BOTH, []),
    "tuned": ("both, with --threads 1 --cache-size 128M", BOTH,
              ["--threads", 1, "--cache-size", "128M"]),
}


@contextlib.contextmanager
def serve_many(bench: Bench, capacities: list[int], *options: Word) -> Iterator[Server]:
    with bench.folder() as folder:
        def create(number: int) -> None:
            harness.create_volume(folder / f"v{number}.rdbt", VOLUME_BYTES,
                                  "--capacity", capacities[number])

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(create, range(len(capacities))))
        with harness.serve(folder, *options) as server:
            yield server


def measure_memory(bench: Bench, load: str) -> None:
    """Writes to all volumes at once, with one connection to each."""
    title, phases, options = LOADS[load]
    count = bench.options.volumes
    what = f"Peak memory of {count} volumes"
    with serve_many(bench, [CAPACITY] * count, *options) as server:
        bench.record(what, "before any client connects", SIZE, server.peak_memory())
        uris = [server.uri(f"v{number}") for number in range(count)]
        for job, amount in phases:
            harness.run(*fio.command(uris, job, VOLUME_BYTES, 1, amount=amount))
        bench.record(what, title, SIZE, server.peak_memory(), harness.MEMORY_TARGET)


def measure_speed(bench: Bench) -> None:
    idle = {"alone": 0, "among idle volumes": bench.options.volumes - 1}
    busy_capacity = max(8 * bench.size, CAPACITY)
    for job in LARGE, fio.RANDOM_WRITE.but(end_fsync=1):
        for name in bench.interleaved(job.title, idle):
            with serve_many(bench, [busy_capacity] + [CAPACITY] * idle[name]) as server:
                fio.measure(bench, name, server.uri("v0"), job)
        bench.compare(job.title, "among idle volumes", "alone")


def measure(bench: Bench) -> None:
    for load in bench.interleaved("Memory", bench.chosen(LOADS), 1):
        measure_memory(bench, load)
    if bench.chosen(["speed"]):
        measure_speed(bench)


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, size=2048, parts=[*LOADS, "speed"])
    parser.add_argument("--volumes", type=harness.positive, default=100,
                        help="how many; each takes up to 300 MiB of disk (default: %(default)s)")
    harness.main(parser, measure)

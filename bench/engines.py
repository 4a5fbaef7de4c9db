#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""io_uring against plain system calls, for each shape of request of random 4 KiB pages"""

import itertools

import harness
from harness import Bench
from results import TIME

# This is the evidence for the choice that plugin/io/file.c makes. The cached shapes come first,
# while the file is still in the cache.
SHAPES = [("read", "cached"), ("write", "cached"), ("read", "uncached"), ("read", "direct"),
          ("write", "direct")]


def measure(bench: Bench) -> None:
    path = bench.directory / "pages"
    # A page at a time, as scattered writes leave a volume's cache.
    with path.open("wb", buffering=0) as file:
        for _ in range(bench.size // 4096):
            file.write(b"x" * 4096)
    for (direction, caching), runs in itertools.product(SHAPES, [1, 32]):
        title = f"{direction.title()} of {runs}, {caching}"
        for engine in bench.interleaved(title, ["plain", "io_uring"]):
            bench.record(title, engine, TIME, float(harness.run(
                harness.program("time_engine"), path, engine, direction, caching, runs,
                str(bench.options.seconds))))
        bench.compare(title, "io_uring", "plain")


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, size=128, seconds=0.1, spreads=False)
    parser.set_defaults(rounds=5)
    harness.main(parser, measure)

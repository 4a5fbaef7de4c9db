#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""What it costs that `redoubt iscsi` carries each connection to its target"""

import os
import re
import subprocess
import sys

import harness
from harness import MIB, Bench, Word
from results import REQUESTS, THROUGHPUT

IQN = "iqn.2026-01.org.example:bench"
# The bytes of a request, how many are in flight, and whether they write. All are sequential.
JOBS = {"1 MiB write": (MIB, 8, True), "1 MiB read": (MIB, 8, False),
        "4 KiB write": (4096, 16, True), "4 KiB read": (4096, 16, False),
        "4 KiB read, one at a time": (4096, 1, False)}


def run_job(bench: Bench, url: str, way_in: list[Word], title: str) -> float:
    """Returns requests per second."""
    size, in_flight, writes = JOBS[title]
    count = bench.size // max(size, 16384)
    output = harness.run(*way_in, "qemu-img", "bench", "-f", "raw", "-s", size, "-d", in_flight,
                         "-c", count, *(["-w", "--pattern", "90"] if writes else []), url)
    return count / max(float(re.findall(r"completed in ([\d.]+)", output)[0]), 0.001)


def compare_ways(bench: Bench, url: str, tgtd: str) -> None:
    """Both reach the same tgtd: the direct one from inside its network namespace."""
    ways: dict[str, list[Word]] = {"carried": [], "direct": ["nsenter", "--net", "--target", tgtd]}
    run_job(bench, url, [], "1 MiB write")  # so that nobody pays for the first allocation
    for title, (size, _, _) in JOBS.items():
        for name in bench.interleaved(title, ways):
            bench.settle()
            rate = run_job(bench, url, ways[name], title)
            if size < MIB:
                bench.record(title, name, REQUESTS, rate)
            else:
                bench.record(title, name, THROUGHPUT, rate * size)
        bench.compare(title, "carried", "direct")


def measure(bench: Bench) -> None:
    os.environ["REDOUBT_ATTACH_DIR"] = str(bench.directory / "run")
    portal = f"127.0.0.1:{harness.free_port()}"
    with (bench.volume(max(2 * bench.size, 64 * MIB)) as volume, harness.serve(volume) as server,
          harness.running([harness.find_redoubt(), "iscsi", server.uri(), "--listen", portal,
                           "--iqn", IQN, "--driver", "tgt"], subprocess.PIPE, 2) as target):
        if not target.stdout or b"Serving" not in target.stdout.readline():
            sys.exit("the target did not start")
        tgtd = harness.run("pgrep", "--parent", target.pid, "--exact", "tgtd").strip()
        compare_ways(bench, f"iscsi://{portal}/{IQN}/1", tgtd)


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, size=1024, spreads=False)
    parser.parse_args()
    if os.geteuid() != 0:
        parser.error("the target needs root; run it with sudo")
    harness.main(parser, measure)

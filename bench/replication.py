#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Replication against a plain copy, and what a small change costs on a huge volume"""

import json
import os
import sys
import time

import fio
import harness
from harness import GIB, MIB, TIB, Bench, Path
from results import SIZE, THROUGHPUT, TIME, Target

FILL = fio.FILL.but(refill_buffers=1)
PLAIN = "plain copy"
COPIES = {
    # Like a replica, the plain copy is on the disk before it counts as done.
    PLAIN: "cat stream | cat >copy; sync copy",
    "send into receive": '"$R" send volume.rdbt base | "$R" receive copy',
    "replicate to a file": '"$R" replicate volume.rdbt copy',
    "replicate --via": '"$R" replicate volume.rdbt --via \'exec "$R" remote receiver copy\'',
}


def shell(script: str, volume: Path) -> int:
    """Runs beside the volume, without the key. Returns the peak memory of its largest process."""
    command: list[harness.Word] = ["env", "REDOUBT_KEY_FILE=", f"R={harness.find_redoubt()}",
                                   "bash", "-o", "pipefail", "-ec", script]
    log = volume.with_name("log")
    with (log.open("wb") as output,
          harness.running(command, output, directory=volume.parent) as process):
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{script} failed:\n{log.read_text(errors='replace')}")
    return int(usage.ru_maxrss) * 1024


def write_base(bench: Bench, volume: Path, job: fio.Job, size: int, amount: int = 0) -> None:
    with harness.serve(volume) as server:
        fio.run(bench, server.uri(), job, size, amount=amount)
    harness.redoubt("snapshot", "create", volume, "base")


def measure_full(bench: Bench) -> None:
    title = "Full copy"
    with bench.volume(bench.size) as volume:
        write_base(bench, volume, FILL, bench.size)
        shell('"$R" send volume.rdbt base >stream', volume)
        for name in bench.interleaved(title, COPIES):
            volume.with_name("copy").unlink(missing_ok=True)
            bench.settle()
            start = time.perf_counter()
            shell(COPIES[name], volume)
            bench.record(title, name, THROUGHPUT, bench.size / (time.perf_counter() - start))
    for name in COPIES:
        if name != PLAIN:
            bench.compare(title, name, PLAIN, Target(at_least=0.7))


def replicate_change(bench: Bench, name: str, volume: Path, number: int) -> None:
    with harness.serve(volume) as server:
        fio.run(bench, server.uri(), FILL, MIB, offset=(number + 9) * MIB)
        harness.redoubt("snapshot", "create", volume, f"change-{number}")
        bench.settle()
        start = time.perf_counter()
        output = harness.redoubt("replicate", volume, volume.with_name("copy"), "--json")
        bench.record("1 MiB change", name, TIME, time.perf_counter() - start)
    bench.record("Stream for a 1 MiB change", name, SIZE, json.loads(output)["bytes"],
                 Target(at_most=1.1 * MIB))


def measure_change(bench: Bench) -> None:
    """Scattered blocks give the huge volume a leaf each: the largest map for its data."""
    blocks = bench.options.scattered
    with bench.volume(GIB) as small, bench.volume(16 * TIB) as huge:
        volumes = {"1 GiB": (small, GIB), "16 TiB": (huge, 16 * TIB)}
        for name, (volume, size) in volumes.items():
            write_base(bench, volume, fio.SCATTER.but(refill_buffers=1), size, blocks * 4096)
            bench.record(f"Peak memory of either side, {blocks} scattered blocks", name, SIZE,
                         shell(COPIES["replicate --via"], volume), harness.MEMORY_TARGET)
        # These take milliseconds, so they get more rounds.
        turns = bench.interleaved("1 MiB change", volumes, bench.options.rounds + 2)
        for number, name in enumerate(turns):
            replicate_change(bench, name, volumes[name][0], number)
    bench.compare("1 MiB change", "16 TiB", "1 GiB", Target(at_most=1.5))


def measure(bench: Bench) -> None:
    measure_full(bench)
    measure_change(bench)


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, size=512)
    parser.add_argument("--scattered", type=harness.positive, default=50000,
                        help="blocks on the volumes that change (default: %(default)s)")
    harness.main(parser, measure)

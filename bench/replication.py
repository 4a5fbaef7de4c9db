#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Replication against a plain copy, and what a small change costs on a huge or old volume"""

import contextlib
import ctypes
import json
import os
import shutil
import sys
import time
from collections.abc import Iterator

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


@contextlib.contextmanager
def served_pair(bench: Bench, snapshots: int) -> Iterator[tuple[Path, Path]]:
    """A volume with a long history, and a replica that has all of it."""
    with bench.volume(GIB, "--capacity", "8G") as volume:
        copy = volume.with_name("copy")
        harness.run(harness.program("grow_history"), volume, snapshots)
        shutil.copyfile(volume, copy)
        harness.redoubt("demote", copy)
        with harness.serve(volume), harness.serve(copy):
            yield volume, copy


def server_clock(volume: Path) -> int:
    """The clock of its server's processor time."""
    pid, clock = json.loads(harness.redoubt("status", volume, "--json"))["pid"], ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        sys.exit(f"the server of {volume} has ended")
    return clock.value


def time_per_snapshot(volume: Path, copy: Path, names: list[str]) -> float:
    for name in names:
        harness.redoubt("snapshot", "create", volume, name)
    clocks = [server_clock(path) for path in (volume, copy)]
    before = sum(map(time.clock_gettime, clocks))
    harness.redoubt("replicate", volume, copy, "--keep", "1y")
    return (sum(map(time.clock_gettime, clocks)) - before) / len(names)


def measure_history(bench: Bench) -> None:
    """The processor time of both servers. The replica looks for snapshots to prune, as is usual."""
    many = max(bench.options.snapshots, 10)
    counts = {f"{count:,} snapshots": count for count in (many // 10, many)}
    short, long = counts
    with contextlib.ExitStack() as stack:
        pairs = {name: stack.enter_context(served_pair(bench, count))
                 for name, count in counts.items()}
        for new in sorted({1, bench.options.backlog}):
            title = f"Server time per snapshot, {new} in a run"
            for turn, name in enumerate(bench.interleaved(title, pairs, bench.options.rounds + 2)):
                names = [f"new-{new}-{turn}-{number}" for number in range(new)]
                bench.record(title, name, TIME, time_per_snapshot(*pairs[name], names))
            bench.compare(title, long, short, Target(at_most=1.5))


PARTS = {"full": measure_full, "change": measure_change, "history": measure_history}


def measure(bench: Bench) -> None:
    for name in bench.chosen(PARTS):
        PARTS[name](bench)


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, size=512, parts=PARTS)
    parser.add_argument("--scattered", type=harness.positive, default=50000,
                        help="blocks on the volumes that change (default: %(default)s)")
    parser.add_argument("--snapshots", type=harness.positive, default=10000,
                        help="in the long history; the short has a tenth (default: %(default)s)")
    parser.add_argument("--backlog", type=harness.positive, default=50,
                        help="snapshots that a longer run sends (default: %(default)s)")
    harness.main(parser, measure)

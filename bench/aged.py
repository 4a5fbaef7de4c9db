#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Measures sequential speed on a volume that random overwrites and snapshots have aged."""

import argparse
import collections
import dataclasses
import itertools
import os
import statistics
import sys
from collections.abc import Iterator

import harness
from harness import MIB, Path, Server, Word

FULLNESS = 0.8
AGEING_PASSES = 3
SNAPSHOTS_PER_PASS = 8
SNAPSHOTS_KEPT = 2
WRITE_TARGET = 0.7
WRITE = "1 MiB writes with flushes"

# As multiples of the size. Data and history come to the size, which is 80% of the second.
CAPACITIES = {"default": 3.0, "tight": 1.25}


@dataclasses.dataclass
class Subject:
    path: Path
    server: Server
    slice_bytes: int
    snapshots: collections.deque[str] = dataclasses.field(default_factory=collections.deque)
    numbers: Iterator[int] = dataclasses.field(default_factory=itertools.count)

    @property
    def data_bytes(self) -> int:
        return self.slice_bytes * SNAPSHOTS_PER_PASS

    def rotate_snapshots(self) -> None:
        self.snapshots.append(f"s{next(self.numbers)}")
        harness.redoubt("snapshot", "create", self.path, self.snapshots[-1])
        if len(self.snapshots) > SNAPSHOTS_KEPT:
            harness.redoubt("snapshot", "delete", self.path, self.snapshots.popleft(), "--wait")

    def write_in_order(self) -> float:
        """MiB/s over all the data, not counting the time between slices."""
        rates = []
        for offset in range(0, self.data_bytes, self.slice_bytes):
            rates.append(harness.fio(self.server.uri(), rw="write", bs="1M", iodepth=8, end_fsync=1,
                                     offset=offset, size=self.slice_bytes).mib_per_second)
            self.rotate_snapshots()
        return statistics.harmonic_mean(rates)

    def age(self) -> None:
        for seed in range(1, AGEING_PASSES * SNAPSHOTS_PER_PASS + 1):
            # fio ignores the seed unless randrepeat is off, and would hit the same blocks again.
            harness.fio(self.server.uri(), rw="randwrite", bs="4k", iodepth=16, randrepeat=0,
                        randseed=seed, size=self.data_bytes, io_size=self.slice_bytes)
            self.rotate_snapshots()

    def read_in_order(self) -> float:
        return harness.fio(self.server.uri(), rw="read", bs="1M", iodepth=8,
                           size=self.data_bytes).mib_per_second

    def leave_page_cache(self) -> None:
        with self.path.open("rb") as file:
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(aged: bool, capacity: str, options: argparse.Namespace) -> dict[str, float]:
    """Reads come first, because writing in order undoes the ageing."""
    limit: list[Word] = ["--capacity", f"{int(options.size * CAPACITIES[capacity])}M"]
    with harness.scratch(options.directory) as directory:
        path = harness.create_volume(directory / "volume.rdbt", options.size * MIB, *limit)
        with harness.serve(path) as server:
            subject = Subject(path, server, int(options.size * FULLNESS / SNAPSHOTS_PER_PASS) * MIB)
            subject.write_in_order()
            if aged:
                subject.age()
            subject.leave_page_cache()
            return {"1 MiB reads from the disk": subject.read_in_order(),
                    "1 MiB reads from the page cache": subject.read_in_order(),
                    WRITE: subject.write_in_order()}


def compare(capacity: str, options: argparse.Namespace) -> Iterator[list[str]]:
    runs: dict[bool, list[dict[str, float]]] = {False: [], True: []}
    for turn in range(options.rounds):
        print(f"{capacity} capacity, round {turn + 1} of {options.rounds}", file=sys.stderr)
        for is_aged in harness.rotated(list(runs), turn):
            runs[is_aged].append(measure(is_aged, capacity, options))
    for job in runs[False][0]:
        fresh, aged = (statistics.median(run[job] for run in runs[key]) for key in (False, True))
        judged = harness.verdict(aged / fresh >= WRITE_TARGET) if job == WRITE else ""
        yield [capacity, job, f"{aged:.0f}", f"{fresh:.0f}", f"{aged / fresh:.2f}", judged]


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--size", type=harness.positive, default=2048, metavar="MIB",
                        help="of the volume (default: %(default)s)")
    parser.add_argument("--capacity", action="append", choices=CAPACITIES, help="run only this")
    options = parser.parse_args()

    rows = [row for name in options.capacity or CAPACITIES for row in compare(name, options)]
    print(harness.describe_machine(options.directory), end="\n\n")
    harness.print_table(["Capacity", "Job", "Aged, MiB/s", "Fresh, MiB/s", "Ratio",
                         f"At least {WRITE_TARGET}"], rows)
    return 1 if any(row[-1] == harness.verdict(False) for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())

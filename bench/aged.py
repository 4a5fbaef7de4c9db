#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Sequential speed on a volume that random overwrites and snapshots have aged"""

import dataclasses
import os
import statistics

import fio
import harness
from harness import MIB, Bench, Path
from results import THROUGHPUT, Target

FULLNESS = 0.8
AGEING_PASSES = 3
SNAPSHOTS_PER_PASS = 8
SNAPSHOTS_KEPT = 2

# As multiples of the size. Data and history come to the size, which is 80% of the second.
CAPACITIES = {"default": 3.0, "tight": 1.25}


@dataclasses.dataclass
class Subject:
    bench: Bench
    path: Path
    uri: str
    snapshots: int = 0

    @property
    def slice_bytes(self) -> int:
        return max(int(self.bench.size * FULLNESS / SNAPSHOTS_PER_PASS) // MIB, 1) * MIB

    @property
    def data_bytes(self) -> int:
        return self.slice_bytes * SNAPSHOTS_PER_PASS

    def rotate_snapshots(self) -> None:
        self.snapshots += 1
        harness.redoubt("snapshot", "create", self.path, f"s{self.snapshots}")
        if self.snapshots > SNAPSHOTS_KEPT:
            harness.redoubt("snapshot", "delete", self.path, f"s{self.snapshots - SNAPSHOTS_KEPT}",
                            "--wait")

    def write_in_order(self) -> float:
        """The rate over all the data, not counting the time between slices."""
        rates = []
        for offset in range(0, self.data_bytes, self.slice_bytes):
            rates.append(fio.run(self.bench, self.uri, fio.FILL, self.slice_bytes, offset=offset))
            self.rotate_snapshots()
        return statistics.harmonic_mean(rates)

    def age(self) -> None:
        for seed in range(1, AGEING_PASSES * SNAPSHOTS_PER_PASS + 1):
            # fio ignores the seed unless randrepeat is off, and would hit the same blocks again.
            fio.run(self.bench, self.uri, fio.RANDOM_WRITE.but(randrepeat=0, randseed=seed),
                    self.data_bytes, amount=self.slice_bytes)
            self.rotate_snapshots()

    def read_in_order(self) -> float:
        return fio.run(self.bench, self.uri, fio.READ, self.data_bytes)

    def read_from_disk(self) -> float:
        with self.path.open("rb") as file:
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return self.read_in_order()


# Reads come first, because writing in order undoes the ageing.
JOBS = [("1 MiB reads from the disk", Subject.read_from_disk, Target(at_least=0.8)),
        ("1 MiB reads from the page cache", Subject.read_in_order, Target()),
        ("1 MiB writes with flushes", Subject.write_in_order, Target(at_least=0.7))]


def measure(bench: Bench) -> None:
    for capacity in bench.chosen(CAPACITIES):
        label, limit = f"{capacity} capacity", f"{int(bench.options.size * CAPACITIES[capacity])}M"
        for state in bench.interleaved(label, ["fresh", "aged"]):
            with (bench.volume(bench.size, "--capacity", limit) as path,
                  harness.serve(path) as server):
                subject = Subject(bench, path, server.uri())
                subject.write_in_order()
                if state == "aged":
                    subject.age()
                for title, job, _ in JOBS:
                    bench.record(f"{title}, {label}", state, THROUGHPUT, job(subject))
        for title, _, target in JOBS:
            bench.compare(f"{title}, {label}", "aged", "fresh", target)


if __name__ == "__main__":
    harness.main(harness.argument_parser(__doc__, size=2048, parts=CAPACITIES), measure)

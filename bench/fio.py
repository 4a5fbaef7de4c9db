# SPDX-License-Identifier: BSD-3-Clause
"""Loads for NBD servers, run by fio's nbd engine."""

import dataclasses
import itertools
import json
from collections.abc import Mapping, Sequence

import harness
from harness import MIB, Bench, Word
from results import REQUESTS, THROUGHPUT


@dataclasses.dataclass(frozen=True)
class Job:
    title: str
    pattern: str  # fio's rw
    request_bytes: int
    in_flight: int  # over all connections
    options: Mapping[str, Word] = dataclasses.field(default_factory=dict)

    def but(self, title: str = "", in_flight: int = 0, **options: Word) -> "Job":
        return dataclasses.replace(self, title=title or self.title,
                                   in_flight=in_flight or self.in_flight,
                                   options={**self.options, **options})


FILL = Job("1 MiB fill + flush", "write", MIB, 8, {"end_fsync": 1})
READ = Job("1 MiB read", "read", MIB, 8)
RANDOM_READ = Job("4 KiB read", "randread", 4096, 16)
RANDOM_WRITE = Job("4 KiB write", "randwrite", 4096, 16)
# For ranges too large for fio's map of the blocks it has visited, or for its 32-bit generator.
SCATTER = RANDOM_WRITE.but("Scattered 4 KiB writes", norandommap=1, randrepeat=0, end_fsync=1,
                           random_generator="tausworthe64")


def _shares(total: int, count: int, step: int = 1) -> list[tuple[int, int]]:
    """The start and length of `count` parts, in whole steps and as equal as can be."""
    edges = [total // step * part // count * step for part in range(count + 1)]
    return [(start, end - start) for start, end in itertools.pairwise(edges)]


def command(uris: Sequence[str], job: Job, size: int, connections: int, *, offset: int = 0,
            amount: int = 0, seconds: float = 0) -> list[Word]:
    """Works on `size` bytes from `offset` of each export: for some `seconds`, or else until it has
    moved `amount` bytes, by default `size`. Each connection takes its own part."""
    amount, step = amount or size, job.request_bytes
    count = min(connections, job.in_flight, min(size, amount) // step)
    words: list[Word] = ["fio", "--output-format=json", "--group_reporting", "--thread",
                         "--ioengine=nbd", f"--rw={job.pattern}", f"--bs={step}",
                         *(f"--{name}={value}" for name, value in job.options.items())]
    if seconds:
        words += ["--time_based", f"--runtime={seconds * 1000:.0f}ms"]
    parts = zip(_shares(size, count, step), _shares(amount, count, step),
                _shares(job.in_flight, count))
    for uri, ((start, length), (_, moved), (_, depth)) in itertools.product(uris, parts):
        words += ["--name=job", f"--uri={uri}", f"--offset={offset + start}", f"--size={length}",
                  f"--io_size={moved}", f"--iodepth={depth}"]
    return words


def run(bench: Bench, uri: str, job: Job, size: int = 0, *, connections: int = 0, offset: int = 0,
        amount: int = 0, timed: bool = False) -> float:
    """Returns bytes per second. Size, connections and time are the benchmark's unless given."""
    output = harness.run(*command(
        [uri], job, size or bench.size, connections or bench.options.connections, offset=offset,
        amount=amount, seconds=bench.options.seconds if timed else 0))
    # The engine prints lines of its own before the report.
    total = json.loads(output[output.index("{"):])["jobs"][0]
    return float(total["read"]["bw_bytes"] + total["write"]["bw_bytes"])


def measure(bench: Bench, subject: str, uri: str, job: Job, size: int = 0, *, connections: int = 0,
            timed: bool = False) -> None:
    """Records one run under the job's title: large requests by their bytes, small ones by count."""
    bench.settle()
    rate = run(bench, uri, job, size, connections=connections, timed=timed)
    if job.request_bytes < MIB:
        bench.record(job.title, subject, REQUESTS, rate / job.request_bytes)
    else:
        bench.record(job.title, subject, THROUGHPUT, rate)

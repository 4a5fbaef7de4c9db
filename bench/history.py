#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Measures what history costs: snapshots, rollback, deletion, diff, and opening after a kill."""

import argparse
import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator

import harness
from harness import GIB, MIB, TIB, Path, Word

FEW_SNAPSHOTS = 10
SAMPLES_PER_ROUND = 7
SNAPSHOT_PERIOD = 2
CHANGE_RUNS, CHANGE_RUN_BYTES = 64, 256 << 10
WORKLOADS: dict[str, dict[str, Word]] = {
    "1 MiB sequential": dict(rw="write", bs="1M", iodepth=4),
    "4 KiB random": dict(rw="randwrite", bs="4k", iodepth=16),
}


def helper(name: str) -> Path:
    path = Path(harness.find_redoubt()).parent / "bench" / name
    if not path.exists():
        sys.exit(f"{path} is missing: this benchmark needs a build tree; run ./bootstrap build")
    return path


@dataclasses.dataclass
class Subject:
    """A served volume."""
    path: Path
    server: harness.Server

    def timed(self, operation: str, **arguments: object) -> float:
        return float(harness.run(helper("time_call"), self.path, operation, json.dumps(arguments)))

    def scatter(self, span: int, runs: int, run_bytes: int) -> None:
        """Writes runs at even steps over the first `span` bytes."""
        harness.fio(self.server.uri(), rw=f"write:{span // runs - run_bytes}", bs=run_bytes,
                    size=span, io_size=runs * run_bytes, end_fsync=1)

    def fill(self, length: int) -> None:
        harness.fio(self.server.uri(), rw="write", bs="1M", iodepth=4, size=length, end_fsync=1)


@dataclasses.dataclass
class Bench:
    options: argparse.Namespace
    directory: Path
    rows: list[list[str]] = dataclasses.field(default_factory=list)
    peak_memory: int = 0
    names: Iterator[str] = dataclasses.field(default_factory=lambda: map(str, itertools.count()))

    @contextlib.contextmanager
    def volume(self, size: int, *options: Word) -> Iterator[Path]:
        path = harness.create_volume(self.directory / f"{next(self.names)}.rdbt", size, *options)
        yield path
        path.unlink()

    @contextlib.contextmanager
    def subject(self, size: int, *options: Word, snapshots: int = 0) -> Iterator[Subject]:
        with self.volume(size, *options) as path:
            if snapshots:
                harness.run(helper("grow_history"), path, snapshots)
            with harness.serve(path) as server:
                yield Subject(path, server)
                self.note_memory(server)

    def note_memory(self, server: harness.Server) -> None:
        self.peak_memory = max(self.peak_memory, server.peak_memory())

    def record(self, what: str, figures: str, result: str, target: str, met: bool) -> None:
        self.rows.append([what, figures, result, target, harness.verdict(met)])

    def compare_times(self, what: str, action: Callable[[Subject], float], large: Subject,
                      small: Subject) -> None:
        harness.settle(self.directory)
        times = harness.interleaved(self.options.rounds * SAMPLES_PER_ROUND, {
            "large": lambda: action(large), "small": lambda: action(small)})
        ratio = times["large"] / times["small"]
        self.record(what, f"{times['large'] * 1e3:.2f} / {times['small'] * 1e3:.2f} ms",
                    f"{ratio:.2f}", "at most 2", ratio <= 2)


def time_snapshot(subject: Subject) -> float:
    taken = subject.timed("snapshot.create", name="timed")
    subject.timed("snapshot.delete", name="timed", wait=True)
    return taken


def time_rollback(subject: Subject) -> float:
    taken = subject.timed("rollback", name="history-5", undo_name="undo")
    subject.timed("snapshot.delete", name="undo", wait=True)
    return taken


def constant_time(bench: Bench) -> None:
    many = bench.options.snapshots
    with (bench.subject(GIB, snapshots=FEW_SNAPSHOTS) as plain,
          bench.subject(GIB, "--capacity", "8G", snapshots=many) as old,
          bench.subject(16 * TIB, snapshots=FEW_SNAPSHOTS) as huge):
        plain.scatter(GIB, 4096, 4096)
        old.scatter(GIB, 4096, 4096)
        huge.scatter(16 * TIB, 4096, 4096)
        for subject in plain, old, huge:
            subject.timed("snapshot.create", name="scattered")
        for name, action in ("Snapshot", time_snapshot), ("Rollback", time_rollback):
            bench.compare_times(f"{name}, {many:,} / {FEW_SNAPSHOTS} snapshots", action, old, plain)
            bench.compare_times(f"{name}, 16 TiB / 1 GiB", action, huge, plain)
        harness.redoubt("status", old.path)
        harness.redoubt("scrub", old.path)


def follows_change(bench: Bench) -> None:
    """The same change, spread evenly over a small full volume and over a large one."""
    small_size, large_size = 64 * MIB, bench.options.full_gib * GIB
    with bench.subject(small_size) as small, bench.subject(large_size) as large:
        sizes = {small.path: small_size, large.path: large_size}

        def change(subject: Subject) -> None:
            subject.timed("snapshot.create", name="old")
            subject.scatter(sizes[subject.path], CHANGE_RUNS, CHANGE_RUN_BYTES)
            subject.timed("checkpoint")

        def time_deletion(subject: Subject) -> float:
            taken = subject.timed("snapshot.delete", name="old", wait=True)
            change(subject)
            return taken

        for subject in small, large:
            subject.fill(sizes[subject.path])
            change(subject)
        what = f"of 16 MiB, {large_size // GIB} GiB / 64 MiB of data"
        bench.compare_times(f"Diff {what}", lambda s: s.timed("diff", old="old", new="@"),
                            large, small)
        bench.compare_times(f"Deletion {what}", time_deletion, large, small)


@contextlib.contextmanager
def taking_snapshots(bench: Bench, subject: Subject) -> Iterator[None]:
    stop = threading.Event()

    def take() -> None:
        due = time.monotonic()
        while not stop.wait(due - time.monotonic()):
            harness.redoubt("snapshot", "create", subject.path, next(bench.names))
            due += SNAPSHOT_PERIOD

    with concurrent.futures.ThreadPoolExecutor() as pool:
        taker = pool.submit(take)
        try:
            yield
        finally:
            stop.set()
        taker.result()


def write_rate(bench: Bench, workload: dict[str, Word], snapshots: bool) -> float:
    with bench.subject(GIB, "--capacity", "1T") as subject:
        subject.fill(GIB)
        harness.settle(bench.directory)
        with taking_snapshots(bench, subject) if snapshots else contextlib.nullcontext():
            return harness.fio(subject.server.uri(), size=GIB, time_based=1, end_fsync=1,
                               runtime=bench.options.seconds, **workload).mib_per_second


def writes_under_snapshots(bench: Bench) -> None:
    for name, workload in WORKLOADS.items():
        rates = harness.interleaved(bench.options.rounds, {
            "with": functools.partial(write_rate, bench, workload, True),
            "without": functools.partial(write_rate, bench, workload, False)})
        ratio = rates["with"] / rates["without"]
        bench.record(f"{name} writes, a snapshot every {SNAPSHOT_PERIOD} s / none",
                     f"{rates['with']:.0f} / {rates['without']:.0f} MiB/s", f"{ratio:.2f}",
                     "at least 0.9", ratio >= 0.9)


def time_recovery(bench: Bench, size: int, seconds: float) -> float:
    """From starting a server on a volume killed under scattered writes, until it answers."""
    with bench.volume(size) as path:
        with harness.serve(path) as server:
            pid = json.loads(harness.redoubt("status", path, "--json"))["pid"]
            with subprocess.Popen(
                    ["fio", "--name=job", "--ioengine=nbd", f"--uri={server.uri()}", "--bs=4k",
                     "--rw=randwrite", "--iodepth=16", "--fsync=256", f"--size={size}",
                     "--norandommap", "--random_generator=tausworthe64", "--time_based",
                     f"--runtime={int(seconds) + 5}"],
                    stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
                time.sleep(seconds)
                bench.note_memory(server)
                os.kill(pid, signal.SIGKILL)
        if not json.loads(harness.redoubt("status", path, "--json"))["unclean"]:
            sys.exit("the kill left nothing to recover")
        start = time.perf_counter()
        with harness.serve(path) as server:
            taken = time.perf_counter() - start
            bench.note_memory(server)
        return taken


def opening_after_kill(bench: Bench) -> None:
    """The kills come at different times, as the cost depends on how full the journal is."""
    rounds, seconds = bench.options.rounds, bench.options.seconds
    for name, size in ("1 GiB", GIB), ("16 TiB", 16 * TIB):
        worst = max(time_recovery(bench, size, seconds * (turn + 1) / (rounds + 1) + 0.5)
                    for turn in range(rounds))
        bench.record(f"Opening {name} after a kill", f"slowest of {rounds}", f"{worst:.2f} s",
                     "under 2 s", worst < 2)


PARTS = {"constant": constant_time, "change": follows_change, "writes": writes_under_snapshots,
         "kill": opening_after_kill}


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="run only this part")
    for name, default, meaning in (("snapshots", 10000, "in the long history"),
                                   ("full-gib", 2, "of data in the large full volume"),
                                   ("seconds", 6, "for each run of writes")):
        parser.add_argument(f"--{name}", type=harness.positive, default=default,
                            help=f"{meaning} (default: %(default)s)")
    options = parser.parse_args()

    with harness.scratch(options.directory) as directory:
        bench = Bench(options, directory)
        for name in options.part or PARTS:
            print(name, file=sys.stderr)
            PARTS[name](bench)
    bench.record("Peak memory of a server", "over all of these", f"{bench.peak_memory // MIB} MiB",
                 "under 512 MiB", bench.peak_memory < harness.MEMORY_LIMIT)
    print(harness.describe_machine(options.directory), end="\n\n")
    harness.print_table(["Measure", "Figures", "Result", "Target", ""], bench.rows)
    return 0 if all(row[-1] == harness.verdict(True) for row in bench.rows) else 1


if __name__ == "__main__":
    sys.exit(main())

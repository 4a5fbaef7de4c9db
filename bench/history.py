#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""What history costs: snapshots, rollback, deletion, diff, and opening after a kill"""

import concurrent.futures
import contextlib
import dataclasses
import itertools
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator

import fio
import harness
from harness import GIB, MIB, TIB, Bench, Path, Server, Word
from results import SIZE, THROUGHPUT, TIME, Target

FEW_SNAPSHOTS = 10
SAMPLES_PER_ROUND = 7
SNAPSHOT_PERIOD = 2
CHANGE_RUNS = 64
WRITES = [fio.FILL.but("1 MiB overwrites", in_flight=4),
          fio.RANDOM_WRITE.but("4 KiB random overwrites", end_fsync=1)]


@dataclasses.dataclass
class Subject:
    """A served volume."""
    bench: Bench
    name: str
    size: int
    path: Path
    uri: str

    def timed(self, operation: str, **arguments: object) -> float:
        return float(harness.run(harness.program("time_call"), self.path, operation,
                                 json.dumps(arguments)))

    def scatter(self, runs: int, run_bytes: int) -> None:
        """Writes runs at even steps over the whole volume."""
        gap = (self.size // runs - run_bytes) // 4096 * 4096
        fio.run(self.bench, self.uri, fio.Job("", f"write:{gap}", run_bytes, 1, {"end_fsync": 1}),
                self.size, amount=runs * run_bytes)

    def fill(self) -> None:
        fio.run(self.bench, self.uri, fio.FILL, self.size)


def note_memory(bench: Bench, server: Server) -> None:
    bench.record("Peak memory", "every server", SIZE, server.peak_memory(), harness.MEMORY_TARGET)


@contextlib.contextmanager
def served(bench: Bench, name: str, size: int, *options: Word,
           snapshots: int = 0) -> Iterator[Subject]:
    with bench.volume(size, *options) as path:
        if snapshots:
            harness.run(harness.program("grow_history"), path, snapshots)
        with harness.serve(path) as server:
            yield Subject(bench, name, size, path, server.uri())
            note_memory(bench, server)


def compare_times(bench: Bench, title: str, action: Callable[[Subject], float], small: Subject,
                  *large: Subject) -> None:
    subjects = {subject.name: subject for subject in (small, *large)}
    bench.settle()
    for name in bench.interleaved(title, subjects, bench.options.rounds * SAMPLES_PER_ROUND):
        bench.record(title, name, TIME, action(subjects[name]))
    for subject in large:
        bench.compare(title, subject.name, small.name, Target(at_most=2))


def time_snapshot(subject: Subject) -> float:
    taken = subject.timed("snapshot.create", name="timed")
    subject.timed("snapshot.delete", name="timed", wait=True)
    return taken


def time_rollback(subject: Subject) -> float:
    taken = subject.timed("rollback", name="history-5", undo_name="undo")
    subject.timed("snapshot.delete", name="undo", wait=True)
    return taken


def constant_time(bench: Bench) -> None:
    few, many = FEW_SNAPSHOTS, max(bench.options.snapshots, FEW_SNAPSHOTS)
    with (served(bench, f"1 GiB, {few} snapshots", GIB, snapshots=few) as plain,
          served(bench, f"{many:,} snapshots", GIB, "--capacity", "8G", snapshots=many) as old,
          served(bench, "16 TiB", 16 * TIB, snapshots=few) as huge):
        for subject in plain, old, huge:
            subject.scatter(4 * bench.options.size, 4096)
            subject.timed("snapshot.create", name="scattered")
        compare_times(bench, "Snapshot", time_snapshot, plain, old, huge)
        compare_times(bench, "Rollback", time_rollback, plain, old, huge)
        harness.redoubt("status", old.path)
        harness.redoubt("scrub", old.path)


def follows_change(bench: Bench) -> None:
    """The same change, spread evenly over a small full volume and over a large one."""
    small_mib = max(bench.options.size // 16, 1)
    run_bytes = small_mib * MIB // 4 // CHANGE_RUNS

    def change(subject: Subject) -> None:
        subject.timed("snapshot.create", name="old")
        subject.scatter(CHANGE_RUNS, run_bytes)
        subject.timed("checkpoint")

    def time_deletion(subject: Subject) -> float:
        taken = subject.timed("snapshot.delete", name="old", wait=True)
        change(subject)
        return taken

    with (served(bench, f"{small_mib} MiB of data", small_mib * MIB) as small,
          served(bench, f"{32 * small_mib} MiB of data", 32 * small_mib * MIB) as large):
        for subject in small, large:
            subject.fill()
            change(subject)
        compare_times(bench, f"Diff of {small_mib / 4:g} MiB",
                      lambda subject: subject.timed("diff", old="old", new="@"), small, large)
        compare_times(bench, f"Deletion of {small_mib / 4:g} MiB", time_deletion, small, large)


@contextlib.contextmanager
def taking_snapshots(volume: Path) -> Iterator[None]:
    stop = threading.Event()

    def take() -> None:
        start = time.monotonic()
        for number in itertools.count():
            if stop.wait(start + number * SNAPSHOT_PERIOD - time.monotonic()):
                return
            harness.redoubt("snapshot", "create", volume, f"s{number}")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        taker = pool.submit(take)
        try:
            yield
        finally:
            stop.set()
        taker.result()


def writes_under_snapshots(bench: Bench) -> None:
    often, never = f"a snapshot every {SNAPSHOT_PERIOD} s", "no snapshots"
    for job in WRITES:
        for name in bench.interleaved(job.title, [often, never]):
            with served(bench, name, bench.size, "--capacity", 1024 * bench.size) as subject:
                subject.fill()
                bench.settle()
                history = taking_snapshots(subject.path) if name == often else None
                with harness.warm_memory(10 * bench.size), history or contextlib.nullcontext():
                    bench.record(job.title, name, THROUGHPUT,
                                 fio.run(bench, subject.uri, job, timed=True))
        bench.compare(job.title, often, never, Target(at_least=0.9))


def kill_under_writes(bench: Bench, path: Path, size: int, seconds: float) -> None:
    with harness.serve(path) as server:
        pid = json.loads(harness.redoubt("status", path, "--json"))["pid"]
        # On one connection, so that a flush follows every 256 writes of the whole load.
        job = fio.SCATTER.but(fsync=256)
        fio.run(bench, server.uri(), job, size, connections=1, amount=job.request_bytes)
        with harness.running(fio.command([server.uri()], job, size, 1, seconds=seconds + 5)):
            time.sleep(seconds)
            note_memory(bench, server)
            os.kill(pid, signal.SIGKILL)
    if not json.loads(harness.redoubt("status", path, "--json"))["unclean"]:
        sys.exit("the kill left nothing to recover")


def opening_after_kill(bench: Bench) -> None:
    """The kills come at different times, as the cost depends on how full the journal is."""
    title, sizes = "Opening after a kill", {"1 GiB": GIB, "16 TiB": 16 * TIB}
    for turn, order in enumerate(bench.rounds(title, sizes), 1):
        for name in order:
            with bench.volume(sizes[name]) as path:
                kill_under_writes(bench, path, sizes[name],
                                  bench.options.seconds * turn / (bench.options.rounds + 1) + 0.5)
                start = time.perf_counter()
                with harness.serve(path) as server:
                    bench.record(title, name, TIME, time.perf_counter() - start, Target(at_most=2))
                    note_memory(bench, server)


PARTS = {"constant": constant_time, "change": follows_change, "writes": writes_under_snapshots,
         "kill": opening_after_kill}


def measure(bench: Bench) -> None:
    for name in bench.chosen(PARTS):
        PARTS[name](bench)


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, size=1024, seconds=6, parts=PARTS)
    parser.add_argument("--snapshots", type=harness.positive, default=10000,
                        help="in the long history (default: %(default)s)")
    harness.main(parser, measure)

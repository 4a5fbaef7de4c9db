#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""What rotating the master key costs: the rotation itself, and reading across many epochs"""

import time

import fio
import harness
import history
from harness import GIB, TIB, Bench
from history import Subject
from results import Target

READS = [fio.READ, fio.RANDOM_READ]


def time_rotation(subject: Subject) -> float:
    start = time.perf_counter()
    harness.redoubt("key", "rotate", subject.path)
    return time.perf_counter() - start


def rotating(bench: Bench) -> None:
    """The whole command. The cheap key derivation of all benchmarks hides nothing."""
    many = bench.options.snapshots
    with (history.served(bench, "1 GiB", GIB) as small,
          history.served(bench, f"16 TiB, {many:,} snapshots", 16 * TIB, snapshots=many) as large):
        for subject in small, large:
            subject.scatter(4 * bench.options.size, 4096)
            subject.timed("snapshot.create", name="scattered")
        history.compare_times(bench, "Rotation", time_rotation, small, large)


def fill_in_parts(subject: Subject, parts: int, rotate: bool) -> None:
    step = subject.size // parts // harness.MIB * harness.MIB
    for offset in range(0, step * parts, step):
        fio.run(subject.bench, subject.uri, fio.FILL, step, connections=1, offset=offset)
        if rotate:
            harness.redoubt("key", "rotate", subject.path)
        else:  # which draws a new salt too
            harness.redoubt("key", "unload", subject.path)
            harness.redoubt("key", "load", subject.path)


def reading(bench: Bench) -> None:
    epochs = min(bench.options.epochs, bench.options.size)
    size = bench.options.size // epochs * epochs * harness.MIB
    with (history.served(bench, "1 epoch", size) as one,
          history.served(bench, f"{epochs} epochs", size) as many):
        subjects = {one.name: one, many.name: many}
        fill_in_parts(one, epochs, rotate=False)
        fill_in_parts(many, epochs, rotate=True)
        for job in READS:
            for name in bench.interleaved(job.title, subjects):
                fio.measure(bench, name, subjects[name].uri, job, size, timed=True)
            bench.compare(job.title, many.name, one.name, Target(at_least=0.95))


PARTS = {"rotating": rotating, "reading": reading}


def measure(bench: Bench) -> None:
    for name in bench.chosen(PARTS):
        PARTS[name](bench)


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, size=1000, seconds=4, parts=PARTS)
    parser.add_argument("--snapshots", type=harness.positive, default=10000,
                        help="of the large volume (default: %(default)s)")
    parser.add_argument("--epochs", type=harness.positive, default=100,
                        help="to read across (default: %(default)s)")
    harness.main(parser, measure)

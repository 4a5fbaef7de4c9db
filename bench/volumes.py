#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Measures one server with many volumes of 16 TiB: its memory, and what sharing costs a volume."""

import argparse
import dataclasses
import json
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import harness
from harness import GIB, MIB, TIB, Path, Server, Word

SIZE = 16 * TIB
# The host sets aside an eighth of this for each volume, as its recovery reserve.
CAPACITY = GIB
BUSY_CAPACITY = 16 * GIB
BUSY_BYTES = 2 * GIB


@dataclasses.dataclass(frozen=True)
class Load:
    title: str
    phases: Sequence[Sequence[str]]  # options of fio
    serve: Sequence[Word] = ()


# Each of these writes needs about four map nodes to itself, so they fill the cache many times over.
SCATTERED = ["--rw=randwrite", "--bs=4k", "--io_size=4M", "--norandommap", "--randrepeat=0",
             "--random_generator=tausworthe64"]
LARGE = ["--rw=write", "--bs=1M", "--io_size=32M"]
LOADS = {
    "scattered": Load("scattered 4 KiB writes", [SCATTERED]),
    "large": Load("the same, then 1 MiB writes", [SCATTERED, LARGE]),
    "tuned": Load("both, with --threads 1 --cache-size 128M", [SCATTERED, LARGE],
                  ["--threads", 1, "--cache-size", "128M"]),
}


def create_volumes(directory: Path, count: int, first_capacity: int = CAPACITY) -> Path:
    def create(number: int) -> None:
        harness.create_volume(directory / f"v{number}.rdbt", SIZE,
                              "--capacity", CAPACITY if number else first_capacity)

    directory.mkdir()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, range(count)))
    return directory


def write_to_all(server: Server, count: int, fio: Sequence[str]) -> int:
    """All at once, with a connection of depth 16 to each. Returns the least that one was given."""
    jobs = [f"--{word}" for number in range(count)
            for word in (f"name=v{number}", f"uri={server.uri(f'v{number}')}")]
    output = harness.run("fio", "--output-format=json", "--thread", "--ioengine=nbd",
                         "--iodepth=16", f"--size={SIZE}", "--end_fsync=1", *fio, *jobs)
    report = json.loads(output[output.index("{"):])
    return min(int(job["write"]["io_bytes"]) for job in report["jobs"])


def describe_costs(volume: Path) -> str:
    pid = json.loads(harness.redoubt("status", volume, "--json"))["pid"]
    locked = next(line.split()[1] for line in Path(f"/proc/{pid}/status").read_text().splitlines()
                  if line.startswith("VmLck:"))
    # Only root may list a server's descriptors.
    descriptors = len(os.listdir(f"/proc/{pid}/fd")) if os.geteuid() == 0 else "uncounted"
    return (f"{harness.peak_memory(pid) / MIB:.0f} MiB at the peak of starting, "
            f"{len(os.listdir(f'/proc/{pid}/task'))} threads, "
            f"{descriptors} descriptors, {locked} KiB locked")


def peak_under(load: Load, options: argparse.Namespace) -> tuple[int, int, str]:
    with harness.scratch(options.directory) as scratch:
        directory = create_volumes(scratch / "all", options.volumes)
        with harness.serve(directory, *load.serve) as server:
            idle = describe_costs(directory / "v0.rdbt")
            written = sum(write_to_all(server, options.volumes, fio) for fio in load.phases)
            return server.peak_memory(), written, idle


def speed_among(count: int, options: argparse.Namespace, **fio: Word) -> float:
    with harness.scratch(options.directory) as scratch:
        directory = create_volumes(scratch / "all", count, BUSY_CAPACITY)
        harness.settle(scratch)
        with harness.serve(directory) as server:
            return harness.fio(server.uri("v0"), size=BUSY_BYTES, iodepth=16, end_fsync=1,
                               **fio).mib_per_second


def compare_with_alone(title: str, options: argparse.Namespace, **fio: Word) -> list[str]:
    print(title, file=sys.stderr)
    speeds = harness.interleaved(options.rounds, {
        "alone": lambda: speed_among(1, options, **fio),
        "among": lambda: speed_among(options.volumes, options, **fio)})
    return [title, f"{speeds['among']:.0f}", f"{speeds['alone']:.0f}",
            f"{speeds['among'] / speeds['alone']:.2f}"]


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--volumes", type=harness.positive, default=100,
                        help="how many; each takes up to 300 MiB of disk (default: %(default)s)")
    parser.add_argument("--only", action="append", choices=[*LOADS, "speed"],
                        help="run only this part")
    options = parser.parse_args()

    parts = options.only or [*LOADS, "speed"]
    rows, met, idle = [], True, ""
    for load in (LOADS[name] for name in LOADS if name in parts):
        print(load.title, file=sys.stderr)
        peak, written, idle = peak_under(load, options)
        met &= peak < harness.MEMORY_LIMIT
        rows.append([load.title, f"{written / MIB:.0f}", f"{peak / MIB:.0f}",
                     harness.verdict(peak < harness.MEMORY_LIMIT)])
    print(harness.describe_machine(options.directory), end="\n\n")
    if rows:
        print(f"{options.volumes} volumes of 16 TiB without clients: {idle}", end="\n\n")
        harness.print_table(["On all at once", "MiB to each", "Peak, MiB", "Under 512 MiB"], rows)
    if "speed" in parts:
        harness.print_table(
            ["One busy volume", "Among idle ones, MiB/s", "Alone, MiB/s", "Ratio"],
            [compare_with_alone("1 MiB writes", options, rw="write", bs="1M"),
             compare_with_alone("random 4 KiB writes", options, rw="randwrite", bs="4k")])
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Measures replication against a plain copy, and what a small change costs on a huge volume."""

import argparse
import functools
import json
import os
import shlex
import subprocess
import sys

import harness
from harness import GIB, MIB, TIB, Path

FULL_RATIO_TARGET = 0.7
CHANGE_BYTES_TARGET = 1.1 * MIB
CHANGE_RATIO_TARGET = 1.5  # "about as long"

Row = list[str]


def shell(script: str, directory: Path) -> int:
    """Runs it without the key, and returns the peak resident bytes of its largest process."""
    environment = {**os.environ, "REDOUBT_KEY_FILE": "", "R": harness.find_redoubt()}
    process = subprocess.Popen(["bash", "-o", "pipefail", "-ec", script], cwd=directory,
                               env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = process.stderr.read().decode() if process.stderr else ""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{script} failed:\n{errors}")
    return int(usage.ru_maxrss) * 1024


def make_primary(path: Path, size: int, /, **fio: harness.Word) -> None:
    with harness.serve(harness.create_volume(path, size)) as server:
        harness.fio(server.uri(), end_fsync=1, refill_buffers=1, **fio)
    harness.redoubt("snapshot", "create", path, "base")


def timed_copy(script: str, directory: Path) -> float:
    (directory / "copy").unlink(missing_ok=True)
    harness.settle(directory)
    return harness.seconds(lambda: shell(script, directory))


def measure_full(directory: Path, options: argparse.Namespace) -> list[Row]:
    size = options.mib * MIB
    make_primary(directory / "full.rdbt", size, rw="write", bs="1M", size=size)
    shell('"$R" send full.rdbt base >stream', directory)
    # Like a replica, the plain copy is on the disk before it counts as done.
    scripts = {
        "cat": "cat stream | cat >copy; sync copy",
        "send | receive": '"$R" send full.rdbt base | "$R" receive copy',
        "replicate to a file": '"$R" replicate full.rdbt copy',
        "replicate --via": '"$R" replicate full.rdbt --via \'exec "$R" remote receiver copy\'',
    }
    times = harness.interleaved(options.rounds, {
        name: functools.partial(timed_copy, script, directory) for name, script in scripts.items()})
    plain = times.pop("cat")
    for name in "full.rdbt", "stream", "copy":
        (directory / name).unlink(missing_ok=True)
    return [[f"Full, {name.replace('|', 'into')}",
             f"{options.mib / time:.0f} MiB/s, {plain / time:.2f} of a plain copy",
             f"{FULL_RATIO_TARGET} or more", harness.verdict(plain / time >= FULL_RATIO_TARGET)]
            for name, time in times.items()]


def timed_change(volume: Path, sent: list[int]) -> float:
    number = len(sent)
    with harness.serve(volume) as server:
        harness.fio(server.uri(), rw="write", bs="1M", size="1M", offset=(number + 9) * MIB,
                    end_fsync=1, refill_buffers=1)
        harness.redoubt("snapshot", "create", volume, f"change-{number}")
        harness.settle(volume.parent)
        outputs: list[str] = []
        time = harness.seconds(lambda: outputs.append(
            harness.redoubt("replicate", volume, volume.with_suffix(".copy"), "--json")))
    sent.append(json.loads(outputs[0])["bytes"])
    return time


def measure_change(directory: Path, options: argparse.Namespace) -> list[Row]:
    """Scattered blocks give the huge volume a leaf each: the largest map for its data."""
    peak, sent = 0, list[int]()
    volumes = {"1 GiB": (directory / "small.rdbt", GIB),
               "16 TiB": (directory / "huge.rdbt", 16 * TIB)}
    for path, size in volumes.values():
        make_primary(path, size, rw="randwrite", bs="4k", iodepth=16, size=size, norandommap=1,
                     number_ios=options.scattered, random_generator="tausworthe64")
        link = f'exec "$R" remote receiver {path.stem}.copy'
        peak = max(peak, shell(f'"$R" replicate {path.name} --via {shlex.quote(link)}', directory))
    times = harness.interleaved(max(options.rounds, 5), {
        name: functools.partial(timed_change, path, sent) for name, (path, _) in volumes.items()})
    ratio = times["16 TiB"] / times["1 GiB"]
    return [
        ["1 MiB change, stream", f"{max(sent) / MIB:.3f} MiB", "under 1.1 MiB",
         harness.verdict(max(sent) < CHANGE_BYTES_TARGET)],
        ["1 MiB change, time on 16 TiB",
         f"{times['16 TiB'] * 1000:.0f} ms, {ratio:.2f} of that on 1 GiB",
         f"{CHANGE_RATIO_TARGET} or less", harness.verdict(ratio <= CHANGE_RATIO_TARGET)],
        [f"Memory of either side, {options.scattered} scattered blocks", f"{peak / MIB:.0f} MiB",
         "under 512 MiB", harness.verdict(peak < harness.MEMORY_LIMIT)],
    ]


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--mib", type=harness.positive, default=512,
                        help="of data for the full replication (default: %(default)s)")
    parser.add_argument("--scattered", type=harness.positive, default=50000,
                        help="blocks on the volumes that change (default: %(default)s)")
    options = parser.parse_args()
    with harness.scratch(options.directory) as directory:
        rows = measure_full(directory, options) + measure_change(directory, options)
    print(harness.describe_machine(options.directory), end="\n\n")
    harness.print_table(["Measure", "Result", "Target", "Verdict"], rows)
    return 0 if all(row[-1] == harness.verdict(True) for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())

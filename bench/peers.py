#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Measures Redoubt beside other NBD servers with fio, and prints ratios and peak memory."""

import argparse
import collections
import contextlib
import dataclasses
import json
import statistics
import sys
from collections.abc import Callable

import harness
from harness import MIB, Path, Server, Word

Running = contextlib.AbstractContextManager[Server]
Samples = dict[str, dict[str, list[float]]]

OURS = "redoubt"
UNENCRYPTED = "nbdkit-file"


@dataclasses.dataclass(frozen=True)
class Job:
    title: str
    fio: dict[str, Word]
    timed: bool
    # The least ratios wanted to the best encrypting peer and to the unencrypted one.
    of_encrypting: float
    of_unencrypted: float | None = None

    @property
    def counts_requests(self) -> bool:
        return self.fio["bs"] == "4k"

    @property
    def unit(self) -> str:
        return "kIOPS" if self.counts_requests else "MiB/s"


# The fill comes first, and always runs: the other jobs need its data.
JOBS = {
    "fill": Job("1 MiB fill + flush", dict(rw="write", bs="1M", iodepth=8, end_fsync=1),
                False, 2.0),
    "read": Job("1 MiB read", dict(rw="read", bs="1M", iodepth=8), True, 3.0, 0.65),
    "randread": Job("4 KiB read", dict(rw="randread", bs="4k", iodepth=16), True, 1.5, 0.9),
    "randwrite": Job("4 KiB write", dict(rw="randwrite", bs="4k", iodepth=16), True, 1.1, 0.9),
    "flush": Job("4 KiB write + flush", dict(rw="randwrite", bs="4k", iodepth=1, fsync=1),
                 True, 0.7),
}


def start_redoubt(image: Path, options: argparse.Namespace) -> Running:
    cipher = ["--cipher", options.cipher] if options.cipher else []
    harness.create_volume(image, options.size * MIB, *cipher)
    return harness.serve(image, "--cache", options.cache)


def start_nbdkit_file(image: Path, options: argparse.Namespace) -> Running:
    harness.run("truncate", "--size", options.size * MIB, image)
    return harness.serving(lambda socket: ["nbdkit", "-f", "-U", socket, "file", image])


def qemu_secret(image: Path) -> str:
    return json.dumps({"qom-type": "secret", "id": "key", "file": str(image.parent / "key")})


def create_luks(image: Path, options: argparse.Namespace, qcow2: bool = False) -> None:
    settings = ("encrypt.format=luks,encrypt.key-secret=key,encrypt.iter-time=10" if qcow2
                else "key-secret=key,iter-time=10")
    harness.run("qemu-img", "create", "--object", qemu_secret(image),
                "-f", "qcow2" if qcow2 else "luks", "-o", settings, image, options.size * MIB)


def start_nbdkit_luks(image: Path, options: argparse.Namespace) -> Running:
    create_luks(image, options)
    return harness.serving(lambda socket: ["nbdkit", "-f", "-U", socket, "--filter=luks", "file",
                                           image, f"passphrase=+{image.parent / 'key'}"])


def start_qemu(image: Path, options: argparse.Namespace, layer: dict[str, object]) -> Running:
    file: dict[str, object] = {"driver": "file", "filename": str(image)}
    if options.cache == "direct":
        file.update(cache={"direct": True}, aio="native")
    return harness.serving(lambda socket: [
        "qemu-storage-daemon", "--object", qemu_secret(image),
        "--blockdev", json.dumps({**layer, "node-name": "disk", "file": file}),
        "--nbd-server", f"addr.type=unix,addr.path={socket}",
        "--export", "type=nbd,id=disk,node-name=disk,name=,writable=on"])


def start_qemu_luks(image: Path, options: argparse.Namespace) -> Running:
    create_luks(image, options)
    return start_qemu(image, options, {"driver": "luks", "key-secret": "key"})


def start_qemu_qcow2(image: Path, options: argparse.Namespace) -> Running:
    create_luks(image, options, qcow2=True)
    return start_qemu(image, options,
                      {"driver": "qcow2", "encrypt": {"format": "luks", "key-secret": "key"}})


SERVERS: dict[str, Callable[[Path, argparse.Namespace], Running]] = {
    OURS: start_redoubt,
    UNENCRYPTED: start_nbdkit_file,
    "nbdkit-luks": start_nbdkit_luks,
    "qemu-luks": start_qemu_luks,
    "qemu-qcow2-luks": start_qemu_qcow2,
}
PEERS = [name for name in SERVERS if name != OURS]


def measure(job: Job, server: Server, options: argparse.Namespace) -> float:
    limit: dict[str, Word] = {"time_based": 1, "runtime": options.seconds} if job.timed else {}
    harness.settle(options.directory)
    rate = harness.fio(server.uri(), size=options.size * MIB, **job.fio, **limit)
    return rate.iops / 1000 if job.counts_requests else rate.mib_per_second


def warm_up(server: Server, options: argparse.Namespace) -> None:
    """Some hosts drop idle pages within a minute, while the other servers have their turn."""
    harness.fio(server.uri(), size=options.size * MIB, **JOBS["read"].fio)


def run_round(turn: int, samples: Samples, options: argparse.Namespace) -> None:
    """Every server starts on a new image, and all do one job before any does the next."""
    with harness.scratch(options.directory) as directory, contextlib.ExitStack() as running:
        servers = {name: running.enter_context(SERVERS[name](directory / f"{name}.img", options))
                   for name in harness.rotated([OURS, *options.peer], turn)}
        for key, job in JOBS.items():
            if key != "fill" and key not in options.job:
                continue
            print(f"round {turn + 1} of {options.rounds}: {job.title}", file=sys.stderr)
            for name, server in servers.items():
                if job.timed and options.cache == "page":
                    warm_up(server, options)
                samples[key][name].append(measure(job, server, options))
        for name, server in servers.items():
            samples["memory"][name].append(server.peak_memory() / MIB)


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}"


def print_rates(samples: Samples, names: list[str]) -> None:
    rows = [[f"{job.title}, {job.unit}",
             *(figure(statistics.median(samples[key][name])) for name in names)]
            for key, job in JOBS.items() if key in samples]
    rows.append(["Peak memory, MiB", *(figure(max(samples["memory"][name])) for name in names)])
    harness.print_table(["Job", *names], rows)


def print_ratios(samples: Samples, options: argparse.Namespace) -> bool:
    """Returns whether every target was met. Those are set for the page cache only."""
    rows = []
    for key, job in JOBS.items():
        if key not in samples:
            continue
        medians = {name: statistics.median(values) for name, values in samples[key].items()}
        encrypting = [name for name in options.peer if name != UNENCRYPTED]
        best = max(encrypting, key=medians.__getitem__, default="")
        for peer, target in (best, job.of_encrypting), (UNENCRYPTED, job.of_unencrypted):
            if peer not in medians:
                continue
            ratio = medians[OURS] / medians[peer]
            rounds = [ours / theirs for ours, theirs in zip(samples[key][OURS], samples[key][peer])]
            judged = (["", ""] if target is None or options.cache == "direct"
                      else [f"{target}", harness.verdict(ratio >= target)])
            rows.append([job.title, peer, f"{ratio:.2f}", f"{min(rounds):.2f}-{max(rounds):.2f}",
                         *judged])
    if rows:
        harness.print_table(["Job", "Against", "Ratio", "By round", "Target", "Verdict"], rows)
    return all(row[-1] != harness.verdict(False) for row in rows)


def parse_options() -> argparse.Namespace:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--job", action="append", choices=JOBS,
                        help="run only this job, after the fill; may be repeated")
    parser.add_argument("--peer", action="append", choices=[*PEERS, "none"],
                        help="compare only with this server; may be repeated")
    parser.add_argument("--size", type=harness.positive, default=1024, metavar="MIB",
                        help="of each image (default: %(default)s)")
    parser.add_argument("--seconds", type=harness.positive, default=4,
                        help="for each job but the fill (default: %(default)s)")
    parser.add_argument("--cache", choices=["page", "direct"], default="page",
                        help="direct compares with qemu alone, since nbdkit has no O_DIRECT")
    parser.add_argument("--cipher", help="for Redoubt, instead of its default")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save every sample")
    options = parser.parse_args()
    options.job = options.job or list(JOBS)
    options.peer = [name for name in PEERS if name in (options.peer or PEERS)
                    and (options.cache == "page" or name.startswith("qemu"))]
    return options


def main() -> int:
    options = parse_options()
    samples: Samples = collections.defaultdict(lambda: collections.defaultdict(list))
    for turn in range(options.rounds):
        run_round(turn, samples, options)

    machine = harness.describe_machine(options.directory)
    print(f"{machine}; {options.size} MiB, {options.cache} cache, median of {options.rounds}\n")
    print_rates(samples, [OURS, *options.peer])
    met = print_ratios(samples, options)
    if options.json:
        options.json.write_text(json.dumps({"machine": machine, "samples": samples}, indent=2))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())

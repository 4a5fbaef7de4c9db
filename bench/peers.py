#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Redoubt beside other NBD servers"""

import functools
import json
import subprocess

import fio
import harness
from harness import Bench, Path, Serving
from results import Json, Target, ratio_table

OURS = "Redoubt"
UNENCRYPTED = "nbdkit-file"
OF_UNENCRYPTED = ratio_table(
    "unencrypted", "Speed as a share of an unencrypted NBD server's; longer is faster")
OF_ENCRYPTING = ratio_table("encrypting", "Speed as a multiple of the fastest LUKS server's")

# The least ratios wanted in every job.
UNENCRYPTED_TARGET = Target(at_least=0.9)
ENCRYPTING_TARGET = Target(at_least=1.0)

JOBS = {
    "fill": fio.FILL,
    "read": fio.READ,
    "randread": fio.RANDOM_READ,
    "randwrite": fio.RANDOM_WRITE,
    "flush": fio.RANDOM_WRITE.but("4 KiB write + flush", in_flight=1, fsync=1),
}


def start_redoubt(bench: Bench, image: Path) -> Serving:
    cipher = ["--cipher", bench.options.cipher] if bench.options.cipher else []
    harness.create_volume(image, bench.size, *cipher)
    return harness.serve(image, "--cache", bench.options.cache)


def start_nbdkit_file(bench: Bench, image: Path) -> Serving:
    harness.run("truncate", "--size", bench.size, image)
    return harness.serving(lambda socket: ["nbdkit", "-f", "-U", socket, "file", image])


def qemu_secret(bench: Bench) -> list[str]:
    return ["--object", json.dumps({"qom-type": "secret", "id": "key", "file": str(bench.key)})]


def create_luks(bench: Bench, image: Path, driver: str) -> None:
    settings = ("key-secret=key,iter-time=10" if driver == "luks"
                else "encrypt.format=luks,encrypt.key-secret=key,encrypt.iter-time=10")
    command = ["qemu-img", "create", *qemu_secret(bench), "-f", driver, "-o", settings, str(image),
               str(bench.size)]
    # It fails now and then where the kernel counts processor time in ticks.
    if all(subprocess.run(command, capture_output=True).returncode for _ in range(5)):
        harness.run(*command)


def start_nbdkit_luks(bench: Bench, image: Path) -> Serving:
    create_luks(bench, image, "luks")
    return harness.serving(lambda socket: ["nbdkit", "-f", "-U", socket, "--filter=luks", "file",
                                           image, f"passphrase=+{bench.key}"])


def start_qemu(layer: Json, bench: Bench, image: Path) -> Serving:
    create_luks(bench, image, layer["driver"])
    file: Json = {"driver": "file", "filename": str(image)}
    if bench.options.cache == "direct":
        file.update(cache={"direct": True}, aio="native")
    return harness.serve_with_qemu(layer | {"file": file}, *qemu_secret(bench))


PEERS: dict[str, harness.Starter] = {
    UNENCRYPTED: start_nbdkit_file,
    "nbdkit-luks": start_nbdkit_luks,
    "qemu-luks": functools.partial(start_qemu, {"driver": "luks", "key-secret": "key"}),
    "qemu-qcow2-luks": functools.partial(
        start_qemu, {"driver": "qcow2", "encrypt": {"format": "luks", "key-secret": "key"}}),
}


def compare(bench: Bench, key: str, peers: list[str]) -> None:
    job = JOBS[key]
    best = max((name for name in peers if name != UNENCRYPTED),
               key=lambda name: bench.median(job.title, name), default=None)
    if best:
        # The targets are set for the page cache only.
        target = ENCRYPTING_TARGET if bench.options.cache == "page" else Target()
        bench.compare(job.title, OURS, best, target, OF_ENCRYPTING)
    if UNENCRYPTED in peers:
        bench.compare(job.title, OURS, UNENCRYPTED, UNENCRYPTED_TARGET, OF_UNENCRYPTED)
        if best:
            bench.compare(job.title, best, UNENCRYPTED, table=OF_UNENCRYPTED,
                          shown_as="Fastest LUKS server")


def measure(bench: Bench) -> None:
    cached = bench.options.cache == "page"
    peers = {name: start for name, start in PEERS.items()
             if name in (bench.options.peer or PEERS) and (cached or name.startswith("qemu"))}
    # The fill always runs: the other jobs need its data.
    jobs = ["fill", *(key for key in bench.chosen(JOBS) if key != "fill")]
    for key, name, server in bench.side_by_side({OURS: start_redoubt, **peers}, jobs):
        if key == "fill":
            # Or the figure depends on which memory the server happens to get for the page cache.
            with harness.warm_memory(3 * bench.size):
                fio.measure(bench, name, server.uri(), JOBS[key])
            continue
        if cached:
            # Some hosts drop idle pages within a minute, while the other servers have their turn.
            fio.run(bench, server.uri(), fio.READ)
        fio.measure(bench, name, server.uri(), JOBS[key], timed=True)
    for key in jobs:
        compare(bench, key, list(peers))


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, size=1024, seconds=4, parts=JOBS)
    parser.add_argument("--peer", action="append", choices=[*PEERS, "none"],
                        help="compare only with this server; may be repeated")
    parser.add_argument("--cache", choices=["page", "direct"], default="page",
                        help="direct compares with qemu alone, since nbdkit has no O_DIRECT")
    parser.add_argument("--cipher", help="for Redoubt, instead of its default")
    harness.main(parser, measure)

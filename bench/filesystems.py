#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Compares filesystems on a volume, with the sets of `redoubt bench files`: XFS with ext4 on this
kernel, and F2FS with ext4 in one emulated guest."""

import argparse
import contextlib
import json
import os
import platform
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import harness
from harness import MIB, Path

GUEST_SCRIPT = harness.SOURCE / "bench" / "filesystems-guest"
BOOT_GUEST = harness.SOURCE / "tests" / "fileserver" / "boot-guest"
SLACK_MIB = 512  # XFS takes no disk under 300 MiB
GUEST_BASE_MIB = 1024

Report = dict[str, Any]


def make_volumes(directory: Path, filesystems: Sequence[str], mib: int) -> Path:
    """A directory to serve, with a volume named after each filesystem."""
    volumes = directory / "volumes"
    volumes.mkdir(parents=True)
    for filesystem in filesystems:
        harness.create_volume(volumes / f"{filesystem}.rdbt", (2 * mib + SLACK_MIB) * MIB)
    return volumes


def files_options(mib: int, rounds: int) -> list[str]:
    """One run more than the rounds, since the first is left out."""
    return ["--size", f"{mib}M", "--runs", str(rounds + 1)]


@contextlib.contextmanager
def attached(server: harness.Server, filesystem: str, directory: Path) -> Iterator[Path]:
    mountpoint = directory / filesystem
    harness.redoubt("attach", server.uri(filesystem), mountpoint, "--mkfs", filesystem)
    try:
        yield mountpoint
    finally:
        harness.redoubt("detach", mountpoint)


def measure_on_host(directory: Path, mib: int, rounds: int) -> Report:
    with (harness.serve(make_volumes(directory, ["ext4", "xfs"], mib)) as server,
          attached(server, "ext4", directory) as ext4,
          attached(server, "xfs", directory) as xfs):
        report: Report = json.loads(harness.redoubt(
            "bench", "files", ext4, xfs, "--directory", directory, "--json",
            *files_options(mib, rounds)))
    return report


@contextlib.contextmanager
def running(command: Sequence[harness.Word], directory: Path) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen([str(word) for word in command], cwd=directory,
                               stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def serving_on_loopback(volumes: Path) -> Iterator[int]:
    """Yields the port. The guest cannot reach a Unix socket."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    with running([harness.find_redoubt(), "serve", volumes, "--listen", "%s:%d" % address],
                 volumes) as server:
        while server.poll() is None:
            with contextlib.suppress(ConnectionRefusedError), socket.create_connection(address):
                break
            time.sleep(0.05)
        else:
            sys.exit("the guest's server did not start")
        yield address[1]


def measure_in_guest(directory: Path, mib: int, rounds: int) -> Report:
    volumes = make_volumes(directory, ["ext4", "f2fs"], mib)
    script = directory / "script"
    script.write_text(
        GUEST_SCRIPT.read_text().replace("@OPTIONS@", " ".join(files_options(mib, rounds))))
    # The guest keeps the originals and what it reads back in a tmpfs of half its memory.
    memory = GUEST_BASE_MIB + 4 * mib
    with (serving_on_loopback(volumes) as port,
          running([BOOT_GUEST, harness.find_redoubt(), script, port, "-m", memory,
                   "-serial", "file:report.json"], directory) as guest):
        if guest.wait():
            sys.exit("the guest did not boot. It needs a build tree, and ./bootstrap packages")
    text = (directory / "report.json").read_text()
    if not text:
        sys.exit(f"the guest failed:\n{(directory / 'console.log').read_text(errors='replace')}")
    report: Report = json.loads(text)
    return report


def print_comparison(title: str, other: str, report: Report) -> None:
    """Rows of the report come in pairs, with ext4 first."""
    tables = {table["name"]: table["rows"] for table in report["tables"]}

    def rate(row: dict[str, Any]) -> str:
        return f"{row['files'] * row['file_bytes'] / row['median_seconds'] / MIB:.1f}"

    rows = [[row["cell"], rate(ext4), rate(row), f"{row['median_pr']:.2f}"]
            for ext4, row in zip(tables["cells"][::2], tables["cells"][1::2])]
    rows.append(["Geometric mean", "", "", f"{tables['summary'][0]['median_pr']:.2f}"])
    print(title, end="\n\n")
    harness.print_table(["Cell", "ext4, MiB/s", f"{other}, MiB/s", f"Time, {other} / ext4"], rows)


def parse_options() -> argparse.Namespace:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--mib", type=harness.positive, default=1024,
                        help="MiB in each set of files on this kernel (default: %(default)s)")
    parser.add_argument("--guest-mib", type=harness.positive, default=32,
                        help="the same in the guest (default: %(default)s)")
    parser.add_argument("--only", choices=["host", "guest"], help="leave out the other part")
    options = parser.parse_args()
    if min(options.mib, options.guest_mib) < 8:
        parser.error("a set of files takes at least 8 MiB")
    if options.only != "guest" and os.geteuid() != 0:
        parser.error("mounting needs root: use sudo, or --only guest")
    if options.only != "host" and platform.machine() != "x86_64":
        parser.error("the guest runs this machine's programs, on x86-64 only: use --only host")
    return options


def main() -> int:
    options = parse_options()
    with harness.scratch(options.directory) as directory:
        print(harness.describe_machine(options.directory), end="\n\n")
        if options.only != "guest":
            print_comparison("On this kernel:", "XFS",
                             measure_on_host(directory / "host", options.mib, options.rounds))
        if options.only != "host":
            print_comparison(
                "EMULATED, in one QEMU guest without acceleration. Compare these two columns "
                "only with each other:", "F2FS",
                measure_in_guest(directory / "guest", options.guest_mib, options.rounds))
    return 0


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Filesystems on a volume, with the sets of `redoubt bench files`: XFS against ext4 on this kernel,
and F2FS against ext4 in one emulated guest"""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Sequence

import guest
import harness
from harness import MIB, Bench, Path
from results import Json

SLACK_MIB = 512  # XFS takes no disk under 300 MiB


def make_volumes(directory: Path, filesystems: Sequence[str], mib: int) -> Path:
    """A directory to serve, with a volume named after each filesystem."""
    volumes = directory / "volumes"
    volumes.mkdir()
    for filesystem in filesystems:
        harness.create_volume(volumes / f"{filesystem}.rdbt", (2 * mib + SLACK_MIB) * MIB)
    return volumes


@contextlib.contextmanager
def attached(server: harness.Server, filesystem: str, directory: Path) -> Iterator[None]:
    harness.redoubt("attach", server.uri(filesystem), directory / filesystem, "--mkfs", filesystem)
    try:
        yield
    finally:
        harness.redoubt("detach", directory / filesystem)


def measure_on_host(bench: Bench, directory: Path) -> Json:
    mib = bench.options.size
    with (harness.serve(make_volumes(directory, ["ext4", "xfs"], mib)) as server,
          attached(server, "ext4", directory), attached(server, "xfs", directory)):
        report = harness.run(harness.find_redoubt(), "bench", "files", "ext4", "xfs", "--json",
                             "--directory", directory, *guest.files_options(bench, mib),
                             directory=directory)
    return {**json.loads(report), "title": "XFS against ext4, on this kernel"}


def measure_in_guest(bench: Bench, directory: Path) -> Json:
    mib = bench.options.guest_size
    volumes = make_volumes(directory, ["ext4", "f2fs"], mib)
    with harness.serving(lambda port: [harness.find_redoubt(), "serve", volumes, "--listen",
                                       f"127.0.0.1:{port}"], tcp=True) as server:
        report = guest.measure(bench, directory, "filesystems-guest", mib, port=server.address)
    return report | {"title": "F2FS against ext4, EMULATED in one QEMU guest without "
                              "acceleration: compare these only with each other"}


PARTS = {"host": measure_on_host, "guest": measure_in_guest}


def measure(bench: Bench) -> None:
    parts = bench.chosen(PARTS)
    if "host" in parts and os.geteuid() != 0:
        sys.exit("mounting needs root: use sudo, or --only guest")
    for name in parts:
        with bench.folder() as folder:
            bench.reports.append(PARTS[name](bench, folder))


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, size=1024, parts=PARTS, spreads=False)
    parser.add_argument("--guest-size", type=harness.positive, default=32, metavar="MIB",
                        help="of the data in the guest (default: %(default)s)")
    harness.main(parser, measure)

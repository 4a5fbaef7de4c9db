#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Redoubt on the kernel's nbd driver against dm-crypt, EMULATED in one QEMU guest without
acceleration: compare these only with each other"""

import guest
import harness
from harness import Bench

MODULES = ["dm-crypt", "aesni-intel", "xts", "ecb"]
DISK_MIB = 1024  # and four times the data
METHOD = ("EMULATED. Each ext4 has a virtual disk of its own, which bypasses the host's cache. "
          "Redoubt's server runs in the guest, so both ciphers are emulated alike. It has direct "
          "I/O and no policy, as dm-crypt has neither a second cache nor snapshots. dm-crypt uses "
          "AES-256-XTS on sectors of 4 KiB.")


def measure(bench: Bench) -> None:
    options = ["-cpu", "Westmere", "-smp", "2"]  # AES-NI, but no AVX, which is slow to emulate
    for disk in ("dm-crypt.raw", "redoubt.raw"):
        harness.run("truncate", f"--size={DISK_MIB + 4 * bench.options.size}M",
                    bench.directory / disk)
        options += ["-drive", f"file={disk},format=raw,if=virtio,cache=none"]
    guest.carry("cryptsetup", bench.directory)
    report = guest.measure(bench, bench.directory, "dm-crypt-guest", bench.options.size, *options,
                           modules=MODULES)
    bench.reports.append(report | {
        "title": " ".join(__doc__.split()), "method": [METHOD, *report["method"]],
        "conclusions": [f"EMULATED: {text}" for text in report["conclusions"]]})


if __name__ == "__main__":
    harness.main(harness.argument_parser(__doc__, size=12, spreads=False), measure)

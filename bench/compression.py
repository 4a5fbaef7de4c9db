#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Measures what lz4 saves on source text, and what it costs on random data."""

import functools
import json
import sys

import harness
from harness import GIB, MIB, Path

TEXT_BYTES = 64 * MIB
SOURCE_SUFFIXES = {".c", ".h", ".py"}


def gather_text(folder: Path, target: Path) -> int:
    """Joins source files end to end, so that no padding adds to the saving. Returns the size."""
    text = bytearray()
    for path in sorted(folder.rglob("*")):
        if len(text) < TEXT_BYTES and path.suffix in SOURCE_SUFFIXES and path.is_file():
            text += path.read_bytes()
    size = min(len(text), TEXT_BYTES) // MIB * MIB
    if not size:
        sys.exit(f"{folder} has less than 1 MiB of source text: choose another with --text")
    return target.write_bytes(text[:size])


def used_bytes(volume: Path) -> int:
    return int(json.loads(harness.redoubt("status", volume, "--json"))["used_bytes"])


def store_text(directory: Path, text: Path) -> int:
    """The bytes that storing it takes, map included."""
    volume = harness.create_volume(directory / "text.rdbt", GIB, "--compress", "lz4")
    empty = used_bytes(volume)
    with harness.serve(volume) as server:
        harness.run("nbdcopy", text, server.uri())
    return used_bytes(volume) - empty


def store_random(directory: Path, method: str, sizes: dict[str, int]) -> float:
    """Returns MiB/s, and notes the space taken in `sizes`."""
    volume = harness.create_volume(directory / "random.rdbt", GIB, "--compress", method)
    harness.settle(directory)
    with harness.serve(volume) as server:
        # fio's buffers are random; making new ones for each write would slow both sides alike.
        rate = harness.fio(server.uri(), rw="write", bs="1M", iodepth=4, size=GIB, end_fsync=1)
    sizes[method] = max(sizes.get(method, 0), used_bytes(volume))
    volume.unlink()
    return rate.mib_per_second


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--text", type=Path, default=Path("/usr/include"),
                        help="a folder of source files (default: %(default)s)")
    options = parser.parse_args()

    sizes: dict[str, int] = {}
    with harness.scratch(options.directory) as directory:
        text = gather_text(options.text, directory / "text")
        stored = store_text(directory, directory / "text")
        rates = harness.interleaved(options.rounds, {
            method: functools.partial(store_random, directory, method, sizes)
            for method in ("lz4", "none")})

    results = [
        (f"Source text from {options.text}, stored / written", stored / MIB, text / MIB, "MiB",
         "at most 0.65", stored <= 0.65 * text),
        ("Random data stored, lz4 / none", sizes["lz4"] / MIB, sizes["none"] / MIB, "MiB",
         "at most 1", sizes["lz4"] <= sizes["none"]),
        ("Random data written, lz4 / none", rates["lz4"], rates["none"], "MiB/s",
         "at least 0.9", rates["lz4"] >= 0.9 * rates["none"]),
    ]
    print(harness.describe_machine(options.directory), end="\n\n")
    harness.print_table(["Measure", "Figures", "Ratio", "Target", ""], [
        [what, f"{a:.1f} / {b:.1f} {unit}", f"{a / b:.2f}", target, harness.verdict(met)]
        for what, a, b, unit, target, met in results])
    return 0 if all(result[-1] for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())

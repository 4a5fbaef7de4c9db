#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""What lz4 saves on source text, and what it costs on random data"""

import json
import sys

import fio
import harness
from harness import GIB, MIB, Bench, Path
from results import SIZE, Target

TEXT_BYTES = 64 * MIB
SOURCE_SUFFIXES = {".c", ".h", ".py"}
# fio's buffers are random; making new ones for each write would slow both sides alike.
WRITE = fio.FILL.but("Random data written", in_flight=4)


def gather_text(folder: Path, most: int, target: Path) -> int:
    """Joins source files end to end, so that no padding adds to the saving. Returns the size."""
    text = bytearray()
    for path in sorted(folder.rglob("*")):
        if len(text) < most and path.suffix in SOURCE_SUFFIXES and path.is_file():
            text += path.read_bytes()
    size = min(len(text), most) // MIB * MIB
    if not size:
        sys.exit(f"{folder} has less than 1 MiB of source text: choose another with --text")
    return target.write_bytes(text[:size])


def used_bytes(volume: Path) -> int:
    return int(json.loads(harness.redoubt("status", volume, "--json"))["used_bytes"])


def store_text(bench: Bench) -> None:
    title, text = "Source text", bench.directory / "text"
    bench.record(title, "written", SIZE,
                 gather_text(bench.options.text, min(TEXT_BYTES, bench.size), text))
    with bench.volume(GIB, "--compress", "lz4") as volume:
        empty = used_bytes(volume)
        with harness.serve(volume) as server:
            harness.run("nbdcopy", text, server.uri())
        bench.record(title, "stored with their map", SIZE, used_bytes(volume) - empty)
    bench.compare(title, "stored with their map", "written", Target(at_most=0.65))


def measure(bench: Bench) -> None:
    store_text(bench)
    for method in bench.interleaved(WRITE.title, ["lz4", "none"]):
        with bench.volume(bench.size, "--compress", method) as volume:
            with harness.serve(volume) as server:
                fio.measure(bench, method, server.uri(), WRITE)
            bench.record("Random data stored", method, SIZE, used_bytes(volume))
    bench.compare("Random data stored", "lz4", "none", Target(at_most=1))
    bench.compare(WRITE.title, "lz4", "none", Target(at_least=0.9))


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, size=1024)
    parser.add_argument("--text", type=Path, default=Path("/usr/include"),
                        help="a folder of source files (default: %(default)s)")
    harness.main(parser, measure)

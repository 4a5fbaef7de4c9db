#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Draws the README's chart from what `peers.py --json` saved, as SVG on standard output."""

import argparse
import html
import json
import statistics
from collections.abc import Iterator

import peers
from harness import Path

WIDTH, LABEL_WIDTH, BAR_WIDTH = 720, 170, 440
TOP, BAR_HEIGHT, GROUP_GAP = 44, 16, 16
SERIES = {"Redoubt": "#1f6fb2", "Fastest LUKS server": "#d98e2b", "Unencrypted": "#9aa3ab"}
GROUP_HEIGHT = len(SERIES) * BAR_HEIGHT + GROUP_GAP


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{html.escape(words)}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return (f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR_HEIGHT - 2}" '
            f'fill="{colour}"/>')


def legend() -> Iterator[str]:
    x = LABEL_WIDTH
    for name, colour in SERIES.items():
        yield bar(x, 12, BAR_HEIGHT - 2, colour)
        yield text(x + 20, 24, name)
        x += 50 + 7 * len(name)


def group(top: int, job: peers.Job, samples: dict[str, list[float]]) -> Iterator[str]:
    """Each job has its own scale, on which its fastest server fills the width."""
    medians = {name: statistics.median(values) for name, values in samples.items()}
    ours, unencrypted = medians.pop(peers.OURS), medians.pop(peers.UNENCRYPTED)
    rates = [ours, max(medians.values()), unencrypted]
    yield text(LABEL_WIDTH - 12, top + 2 * BAR_HEIGHT - 4, job.title, "end")
    for row, (rate, colour) in enumerate(zip(rates, SERIES.values())):
        y, width = top + row * BAR_HEIGHT, BAR_WIDTH * rate / max(rates)
        yield bar(LABEL_WIDTH, y, width, colour)
        yield text(LABEL_WIDTH + width + 6, y + BAR_HEIGHT - 4, f"{peers.figure(rate)} {job.unit}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="of a run with every job and peer")
    samples = json.loads(parser.parse_args().results.read_text())["samples"]

    height = TOP + len(peers.JOBS) * GROUP_HEIGHT
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
          f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#222">')
    print("<title>Speed of Redoubt beside other NBD servers; longer is faster</title>")
    print('<rect width="100%" height="100%" fill="#fff"/>', *legend(), sep="\n")
    for index, (key, job) in enumerate(peers.JOBS.items()):
        print(*group(TOP + index * GROUP_HEIGHT, job, samples[key]), sep="\n")
    print("</svg>")


if __name__ == "__main__":
    main()

#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""How soon the console's views appear, with a long history and very many damaged files"""

import contextlib
import os
import sys
import time
from collections.abc import Iterator

import harness
from browser import Browser, cockpit
from harness import MIB, Bench, Path
from results import TIME, Target

VOLUME = Path("/var/lib/redoubt/office.rdbt")
PROMPT = Target(at_most=2)
TEXT = b"".join(b"Line %d of a letter, in plain words.\n" % n for n in range(100))


def enter_own_machine() -> None:
    """Cockpit runs without a login here, and must not see this machine's volumes."""
    if os.geteuid() != 0:
        sys.exit("this mounts a volume, which needs root")
    if "OUTER_NETWORK" not in os.environ:
        os.environ["OUTER_NETWORK"] = os.readlink("/proc/self/ns/net")
        os.execvp("unshare", ["unshare", "--net", "--mount", sys.executable, *sys.argv])
    harness.run("ip", "link", "set", "lo", "up")
    for folder in filter(os.path.exists, ["/etc/redoubt", "/run", "/var/lib"]):
        harness.run("mount", "-t", "tmpfs", "-o", "mode=755", "none", folder)
    os.environ["PATH"] = f"{harness.find_redoubt().parent}:{os.environ['PATH']}"


def snapshot(root: Path, name: str) -> None:
    harness.run("sync", "--file-system", root)
    harness.redoubt("snapshot", "create", VOLUME, name)


def attack(bench: Bench, root: Path) -> None:
    """One folder has all the files. A diary changes before each snapshot, and then all are hit."""
    letters = [root / "Letters" / f"Letter {n:06}.txt" for n in range(bench.options.files)]
    letters[0].parent.mkdir()
    for letter in letters:
        letter.write_bytes(TEXT)
    for n in range(bench.options.snapshots):
        (root / "Diary.txt").write_text(f"This is entry {n}.\n")
        snapshot(root, f"history-{n}")
    for letter in letters:
        letter.write_bytes(os.urandom(len(TEXT)))
    snapshot(root, "attacked")
    harness.redoubt("alarm", "raise", VOLUME)


@contextlib.contextmanager
def attacked_share(bench: Bench) -> Iterator[None]:
    root = bench.directory / "share"
    VOLUME.parent.mkdir()
    VOLUME.symlink_to(harness.create_volume(bench.directory / VOLUME.name,
                                            (600 + bench.options.files // 40) * MIB))
    with harness.serve(VOLUME) as server:
        harness.redoubt("attach", server.uri(), root, "--mkfs", "ext4", "--reconnect", "10s")
        try:
            print("Making the history", file=sys.stderr)
            attack(bench, root)
            yield
        finally:
            harness.redoubt("detach", root)


def views(files: int) -> dict[str, tuple[str, str]]:
    """The address of each, and what it says once it is there."""
    return {
        "Overview": ("overview?", "Last restore test"),
        "Timeline": ("timeline?", "Snapshot of"),
        "Timeline, with the attack's files": ("timeline?snapshot=attacked", "Modified"),
        "Files, in the large folder": ("files?folder=Letters", "Letter 000000.txt"),
        "Files, with a file's versions": ("files?file=Letters/Letter%20000000.txt", "Damaged"),
        "Files, with a search": ("files?search=diary", "On the share"),
        "Alarm": ("alarm?", "An administrator reported"),
        "Alarm, with the files by folder": ("alarm?", f"{files:,} files damaged"),
    }


def measure(bench: Bench) -> None:
    share = harness.find_redoubt().parent / "admin/console/share"
    places = views(bench.options.files)
    with (attacked_share(bench), cockpit(share, 9090) as address,
          contextlib.closing(Browser(bench.directory)) as browser):
        for title in bench.interleaved("Views", places):
            place, text = places[title]
            browser.driver.get("about:blank")
            start = time.monotonic()
            browser.driver.get(f"{address}/cockpit/@localhost/redoubt/index.html#/{place}")
            browser.wait(text, seconds=3600)
            bench.record(title, "from loading the page", TIME, time.monotonic() - start, PROMPT)


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, spreads=False)
    parser.add_argument("--snapshots", type=harness.positive, default=10000,
                        help="before the attack (default: %(default)s)")
    parser.add_argument("--files", type=harness.positive, default=100000,
                        help="in one folder, and all damaged (default: %(default)s)")
    parser.parse_args()
    enter_own_machine()
    harness.main(parser, measure)

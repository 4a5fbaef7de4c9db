# SPDX-License-Identifier: BSD-3-Clause
"""The scripts in bench/, each at a tiny size, and the arithmetic that they share.

No speed is asserted: a script may miss its targets here, as long as it says so."""

import json
import os
import pathlib
import subprocess
import sys
import xml.etree.ElementTree
from concurrent.futures import ThreadPoolExecutor

import fio
import harness
import results
import tap
from harness import MIB
from results import THROUGHPUT, Target

# The options, and the number of rows in the report. The slowest come first.
SCRIPTS = {
    "ceph": ("--size 8", 11),
    "peers": ("--size 8 --seconds 0.05", 45),
    "console": ("--snapshots 3 --files 20", 8),
    "aged": ("--size 64 --only default", 9),
    "history": ("--size 16 --seconds 0.05 --snapshots 20", 25),
    "filesystems": ("--size 8 --only host", 25),
    "files": ("--files 1000 --seconds 0.1", 36),
    "volumes": ("--size 8 --volumes 2 --only tuned --only speed", 8),
    "replication": ("--size 8 --scattered 16 --snapshots 20 --backlog 1", 17),
    "serialised": ("--size 8 --seconds 0.05", 12),
    "working_set": ("--size 8 --seconds 0.05", 9),
    "guard": ("--seconds 3 --only dbench", 7),
    "policy": ("--size 8 --seconds 0.5 --only mixed", 6),
    "iscsi": ("--size 8", 15),
    "memory": ("--seconds 0.05", 8),
    "rotation": ("--size 4 --epochs 2 --seconds 0.05 --snapshots 20", 10),
    "compression": ("--size 8", 9),
    "engines": ("--size 1 --seconds 0.01", 30),
}
LIBRARIES = {"browser", "ceph_cluster", "fio", "guest", "harness", "results", "s3_servers"}
TOO_DEAR = {"dm_crypt", "s3"}  # a minute of processor at the least size


def lacking(name, errors):
    if name in ("console", "files", "filesystems", "guard", "iscsi"):
        if os.geteuid() != 0 or not all(map(os.path.exists, ["/dev/fuse", "/dev/loop-control"])):
            return "mounting needs root, FUSE and loop devices"
        if name == "filesystems" and "xfs" not in pathlib.Path("/proc/filesystems").read_text():
            return "the kernel has no XFS"
    return "the kernel refuses io_uring" if "time_engine: io_uring is not" in errors else None


def apart():
    """Otherwise a script that makes a mount namespace keeps another's mounts busy."""
    unshare = ["unshare", "--mount"]
    return [] if subprocess.run([*unshare, "true"], capture_output=True).returncode else unshare


def run_script(name):
    os.mkdir(name)
    return subprocess.run(
        [*apart(), sys.executable, harness.SOURCE / "bench" / f"{name}.py", "--rounds", "1",
         "--directory", name, "--output", f"{name}.json", *SCRIPTS[name][0].split()],
        capture_output=True, text=True)


def check_script(name, done):
    saved = pathlib.Path(f"{name}.json")
    if not saved.exists():
        if reason := lacking(name, done.stderr):
            tap.skip(f"{name}.py", reason)
        else:
            tap.ok(False, f"{name}.py makes a report", done.stderr)
        return
    report = json.loads(saved.read_text())
    rows = [row for table in report["tables"] for row in table["rows"]]
    missed = any(row.get("verdict") == "MISSED" for row in rows)
    tap.equal((len(rows), report["title"].split()[0] in done.stdout, done.returncode,
               "Target missed" in done.stdout, "kernel" in report["machine"], os.listdir(name)),
              (SCRIPTS[name][1], True, int(missed), missed, True, []),
              f"{name}.py reports every measure, fails only for a miss, and leaves nothing")


def test_scripts():
    tap.equal({path.stem for path in (harness.SOURCE / "bench").glob("*.py")},
              {*SCRIPTS, *LIBRARIES, *TOO_DEAR}, "every script is listed here")
    with ThreadPoolExecutor(4) as pool:
        for name, done in zip(SCRIPTS, pool.map(run_script, SCRIPTS)):
            check_script(name, done)


def test_chart():
    svg = xml.etree.ElementTree.fromstring(
        harness.run(harness.program("draw_chart"), "peers.json", "unencrypted"))
    bars = [bar[0].text for bar in svg.findall("{*}svg/{*}rect")]
    tap.ok(len(bars) == 10 and bars[1].startswith("1 MiB fill + flush, Fastest LUKS server: "),
           "a chart is an SVG file with two bars for each job", bars)
    done = subprocess.run([harness.program("draw_chart"), "peers.json", "typo"],
                          capture_output=True, text=True)
    tap.ok(done.returncode == 1 and not done.stdout and "no table named typo" in done.stderr,
           "an unknown table is refused", done)


def test_targets():
    sheet = results.Results()
    for ours, theirs in (10, 10), (20, 40), (90, 30):
        sheet.record("job", "ours", THROUGHPUT, ours, Target(at_most=89))
        sheet.record("job", "theirs", THROUGHPUT, theirs, Target(at_least=10))
    sheet.compare("job", "ours", "theirs", Target(at_least=0.7))
    sheet.compare("job", "theirs", "ours", Target(at_most=1.5))
    tap.equal([[row[key] for key in ("ratio", "ratio_min", "ratio_max", "verdict")]
               for row in sheet.tables()[1]["rows"]],
              [[2 / 3, 0.5, 3, "MISSED"], [1.5, 1 / 3, 2, "met"]],
              "a ratio is of medians, with the spread of its rounds")
    tap.equal(sheet.missed(), ["Target missed: job; ours.",
                               "Target missed: job; ours against theirs."],
              "one sample beyond a limit is a miss")


def test_rounds():
    bench = harness.Bench(harness.argument_parser("").parse_args([]), pathlib.Path())
    tap.equal("".join(bench.interleaved("letters", "abc")), "abcbcacab", "everyone goes first once")


def test_spreading():
    def parts(job, connections):
        words = fio.command(["uri"], job, 10 * MIB, connections)
        return [[int(word.partition("=")[2]) // scale for word in words if word.startswith(name)]
                for name, scale in (("--offset", MIB), ("--size", MIB), ("--iodepth", 1))]

    tap.equal(parts(fio.READ, 3), [[0, 3, 6], [3, 3, 4], [2, 3, 3]],
              "connections share out all the data and all the requests in flight")
    tap.equal([parts(fio.READ, 1), parts(fio.READ.but(in_flight=1), 8)],
              [[[0], [10], [8]], [[0], [10], [1]]], "one connection, or one request, is not split")


test_targets()
test_rounds()
test_spreading()
test_scripts()
test_chart()
tap.done()

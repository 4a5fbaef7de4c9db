#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""A replica in S3 against a plain copy to the same server, and what a change and a year cost"""

import contextlib
import itertools
import json
import os
import random
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import fio
import harness
import nbd
import s3_servers
from harness import GIB, MIB, Bench, Path, Word
from results import COUNT, SIZE, THROUGHPUT, Json, Target
from s3_servers import Client

FILL = fio.FILL.but(refill_buffers=1)
BUCKET = "bench"
ADDRESS = f"s3://{BUCKET}/volume"
PLAIN, OURS = "plain copy", "replicate"
OBJECT_BYTES, IN_FLIGHT = 32 * MIB, 4  # as Redoubt's own
LOCK_DAYS, KEEP_DAYS = 30, 90


@contextlib.contextmanager
def bucket(bench: Bench, size: int) -> Iterator[Client]:
    """On a new server, since nothing in it can be deleted."""
    with bench.folder() as home, (s3_servers.minio(home) if bench.options.server == "minio" else
                                  s3_servers.radosgw(home, 2 * size + GIB)) as service:
        service.admin.make_bucket(BUCKET)
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(service.admin.environment())
        yield service.admin


@contextlib.contextmanager
def filled_volume(bench: Bench, size: int) -> Iterator[Path]:
    with bench.volume(size) as volume:
        with harness.serve(volume) as server:
            fio.run(bench, server.uri(), FILL, size)
        harness.redoubt("snapshot", "create", volume, "base")
        yield volume


def replicate(*arguments: Word) -> Json:
    return dict(json.loads(harness.redoubt("replicate", "--json", *arguments)))


def stored_bytes(client: Client) -> int:
    return sum(version.size for version in client.versions(BUCKET))


def peak_memory_of(*arguments: Word) -> int:
    with harness.running([harness.find_redoubt(), "replicate", *arguments]) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"replicate {' '.join(map(str, arguments))} failed")
    return int(usage.ru_maxrss) * 1024


def measure_size(bench: Bench) -> None:
    """It comes first, because a child's peak is never below that of this process."""
    idle = "Requests of a run with nothing to send"
    for name, size in ("usual size", bench.size), ("ten times that", 10 * bench.size):
        with filled_volume(bench, size) as volume, bucket(bench, size):
            bench.record("Peak memory of an upload", name, SIZE, peak_memory_of(volume, ADDRESS),
                         harness.MEMORY_TARGET)
            bench.record("Peak memory of a restore", name, SIZE,
                         peak_memory_of(ADDRESS, volume.with_name("copy")), harness.MEMORY_TARGET)
            bench.record(idle, name, COUNT, replicate(volume, ADDRESS)["requests"],
                         Target(at_most=16))
    bench.compare(idle, "ten times that", "usual size", Target(at_most=1))


def measure_change(bench: Bench) -> None:
    with filled_volume(bench, bench.size) as volume, bucket(bench, bench.size) as client:
        replicate(volume, ADDRESS)
        for number in range(bench.options.rounds):
            with harness.serve(volume) as server:
                fio.run(bench, server.uri(), FILL, 4 * MIB,
                        offset=number * 5 * MIB % (bench.size - 3 * MIB))
            before = stored_bytes(client)
            replicate(volume, ADDRESS, "--now")
            bench.record("Uploaded for a 4 MiB change", OURS, SIZE, stored_bytes(client) - before,
                         Target(at_most=5 * MIB))


def upload_plainly(client: Client, stream: Path) -> None:
    lock = s3_servers.lock_headers(time.time() + LOCK_DAYS * 86400)
    with stream.open("rb") as file, ThreadPoolExecutor(IN_FLIGHT) as pool:
        list(pool.map(lambda offset: client.do("PUT", f"{BUCKET}/plain/{offset}", headers=lock,
                                               body=os.pread(file.fileno(), OBJECT_BYTES, offset)),
                      range(0, stream.stat().st_size, OBJECT_BYTES)))


def restore_plainly(client: Client, copy: Path) -> None:
    """Like a replica, it is on the disk before it counts as done."""
    with copy.open("wb") as file, ThreadPoolExecutor(IN_FLIGHT) as pool:
        list(pool.map(lambda version: os.pwrite(file.fileno(), client.read(BUCKET, version),
                                                int(version.key.removeprefix("plain/"))),
                      client.versions(BUCKET, "plain/")))
        os.fsync(file.fileno())


def measure_full(bench: Bench) -> None:
    upload, restore = "Full upload", "Full restore"
    with filled_volume(bench, bench.size) as volume:
        stream, copy = volume.with_name("stream"), volume.with_name("copy")
        harness.run("sh", "-c", '"$0" send "$1" base >"$2"', harness.find_redoubt(), volume, stream)
        for order in bench.rounds("Full copies", (PLAIN, OURS)):
            harness.redoubt("replicate", volume, "--forget")
            with bucket(bench, 2 * bench.size) as client:
                copies: dict[tuple[str, str], Callable[[], object]] = {
                    (upload, OURS): partial(replicate, volume, ADDRESS),
                    (upload, PLAIN): partial(upload_plainly, client, stream),
                    (restore, OURS): partial(replicate, ADDRESS, copy),
                    (restore, PLAIN): partial(restore_plainly, client, copy)}
                for title, name in itertools.product((upload, restore), order):
                    copy.unlink(missing_ok=True)
                    bench.settle()
                    start = time.perf_counter()
                    copies[title, name]()
                    bench.record(title, name, THROUGHPUT,
                                 bench.size / (time.perf_counter() - start))
    for title in upload, restore:
        bench.compare(title, OURS, PLAIN, Target(at_least=0.7))


def measure_year(bench: Bench) -> None:
    """A day lasts --seconds, and changes 1% of the data, in four places. Objects are scaled too."""
    day_seconds, size, dice = bench.options.seconds, max(bench.size // 4, 8 * MIB), random.Random(1)
    piece = size // 400 // 4096 * 4096
    terms = [f"--lock={max(round(LOCK_DAYS * day_seconds), 3)}s",
             f"--keep={max(round(KEEP_DAYS * day_seconds), 9)}s", "--object-size=1M"]
    with (filled_volume(bench, size) as volume, bucket(bench, 6 * size) as client,
          harness.serve(volume) as server):
        replicate(volume, ADDRESS, *terms)
        handle, start, pruned = nbd.NBD(), time.monotonic(), 0
        handle.connect_uri(server.uri())
        for day in range(1, 366):
            for _ in range(4):
                handle.pwrite(dice.randbytes(piece), dice.randrange((size - piece) // 4096) * 4096)
            time.sleep(max(start + day * day_seconds - time.monotonic(), 0))
            pruned += len(replicate(volume, ADDRESS, "--now")["pruned"])
        handle.shutdown()
        title = "Bytes after a year"
        bench.record("Snapshots pruned in a year", OURS, COUNT, pruned, Target(at_least=1))
        bench.record(title, "in the bucket", SIZE, stored_bytes(client))
        restored = replicate(ADDRESS, volume.with_name("copy"), "--capacity", 8 * size + 64 * MIB)
        bench.record(title, "its snapshots as streams", SIZE, restored["bytes"])
    bench.compare(title, "in the bucket", "its snapshots as streams", Target(at_most=1.5))


PARTS = {"size": measure_size, "change": measure_change, "full": measure_full, "year": measure_year}


def measure(bench: Bench) -> None:
    for part in bench.chosen(PARTS):
        PARTS[part](bench)


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, size=256, seconds=1, parts=PARTS)
    parser.add_argument("--server", choices=("radosgw", "minio"), default="radosgw",
                        help="the first keeps ten times --size in memory (default: %(default)s)")
    harness.main(parser, measure)

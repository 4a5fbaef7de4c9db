# SPDX-License-Identifier: BSD-3-Clause
"""redoubt scrub, against real damage to the backing file."""

import os
import shutil
import threading

import tap
from backing import (BLOCK, MIB, find_block, find_pointers, find_twins, flip, forge,
                     make_transparent_volume, names, noise, pages, read, report, status, wreck)
from servers import Server, make_volume, redoubt

KEYLESS = {name: value for name, value in os.environ.items() if name != "REDOUBT_KEY_FILE"}
FIRST, SECOND = noise(1, 4 * MIB), noise(2, MIB)


def block(data, number):
    return data[number * BLOCK:(number + 1) * BLOCK]


def make_original():
    """FIRST is in a, b and the clone; SECOND replaces its first MiB in c and the volume."""
    volume = make_transparent_volume("original.rdbt")
    server = Server(volume)
    disk = server.connect()
    disk.pwrite(FIRST, 0)
    redoubt("snapshot", "create", volume, "a")
    redoubt("snapshot", "create", volume, "b")
    disk.pwrite(SECOND, 0)
    redoubt("snapshot", "create", volume, "c")
    redoubt("clone", "create", volume, "a", "twig")
    disk.shutdown()
    server.stop()
    return volume


def fresh_copy():
    return shutil.copy(ORIGINAL, "office.rdbt")


def ranges(found):
    return sorted((item["kind"], item["offset"], item["length"], names(item["versions"]))
                  for item in found["damage"])


def healthy():
    volume = fresh_copy()
    code, found = report("scrub", volume)
    tap.equal((code, found["clean"], found["tags_checked"], found["damage"]), (0, True, True, []),
              "a healthy volume is clean")
    tap.ok(5 * MIB <= found["bytes_read"] < 6 * MIB,
           "five versions of 4 MiB that hold 5 MiB between them cost 5 MiB of reading", found)
    before = list(pages(volume))
    code, found = report("scrub", volume, env=KEYLESS)
    tap.equal((code, found["tags_checked"]), (0, False), "without the key it says what it left out")
    written = [offset // BLOCK for offset, _ in set(pages(volume)) - set(before)]
    tap.ok(len(written) == 2 and all(4 <= page < 1536 and page != 1024 for page in written),
           "and writes only an entry and the head of the log", written)


def lost_data():
    volume = fresh_copy()
    for data, number in (FIRST, 10), (FIRST, 11), (FIRST, 12), (FIRST, 500), (SECOND, 3):
        flip(volume, find_block(volume, block(data, number)) + 99)
    wanted = [("data", 3 * BLOCK, BLOCK, ["c", "office"]),
              ("data", 10 * BLOCK, 3 * BLOCK, ["a", "b", "twig"]),
              ("data", 500 * BLOCK, BLOCK, ["a", "b", "c", "office", "twig"])]
    code, found = report("scrub", volume, env=KEYLESS)
    tap.equal((code, found["lost"], ranges(found)), (3, 5, wanted),
              "without the key, flipped bits become ranges that name the versions they touch")
    text = redoubt("scrub", volume, check=False).stdout
    tap.ok(f"offset {10 * BLOCK}" in text and "snapshot c, the volume itself" in text,
           "and so they do in words", text)

    server = Server(volume)
    code, found = report("scrub", volume)
    tap.equal((code, ranges(found)), (3, wanted), "a server finds the same")
    tap.ok(status(volume)["health"] != status(ORIGINAL)["health"], "status no longer says healthy")
    disk = server.connect()
    disk.pwrite(noise(3, BLOCK), 3 * BLOCK)
    disk.pwrite(noise(4, BLOCK), 500 * BLOCK)
    tap.equal(names(report("scrub", volume)[1]["damaged_versions"]), ["a", "b", "c", "twig"],
              "written again, the volume itself is whole")
    disk.shutdown()
    server.stop()


def forgery():
    volume = fresh_copy()
    forge(volume, find_block(volume, block(SECOND, 7)))
    tap.equal(report("scrub", volume, env=KEYLESS)[0], 0, "an edit can keep the checksum right")
    code, found = report("scrub", volume)
    tap.equal((code, ranges(found)), (3, [("data", 7 * BLOCK, BLOCK, ["c", "office"])]),
              "but with the key it is found")


def second_copies(side):
    volume = fresh_copy()
    twins = find_twins(volume)
    for pair in twins:
        flip(volume, pair[side] + 200)
    code, found = report("scrub", volume, "--no-repair", env=KEYLESS)
    tap.ok(code == 3 and found["unrepaired"] > 0 and found["lost"] == found["repaired"] == 0,
           f"with copy {side} of all metadata damaged, --no-repair reports it", found)
    bad = found["unrepaired"]
    code, found = report("scrub", volume, env=KEYLESS)
    tap.equal((code, found["repaired"], found["damaged_versions"]), (3, bad, []),
              "a scrub repairs every one, without the key")
    tap.ok({"map", "catalog"} <= {item["kind"] for item in found["damage"]} and
           all(read(volume, item["backing_offset"]) == read(ORIGINAL, item["backing_offset"])
               for item in found["damage"]), "map and catalog are again what they were", found)
    tap.equal(report("scrub", volume)[0], 0, "and the next scrub is clean")


def used_once_settled(volume):
    """A scrub may end before its hidden snapshots have gone, and their records take room."""
    server = Server(volume)
    if not tap.wait_for(lambda: status(volume)["deleting"] == 0):
        raise TimeoutError("hidden snapshots stay")
    server.stop()
    return status(volume)["used_bytes"]


def leaks():
    volume = fresh_copy()
    for page in find_pointers(volume, block(FIRST, 70)):
        wreck(volume, page)
    code, found = report("scrub", volume)
    tap.equal((code, ranges(found), found["bitmap"]["complete"]),
              (3, [("map", 64 * BLOCK, 64 * BLOCK, ["a", "b", "twig"])], False),
              "a lost leaf is the loss of its 64 blocks")
    redoubt("clone", "delete", volume, "twig", "--wait")
    redoubt("snapshot", "delete", volume, "a", "--wait")
    redoubt("snapshot", "delete", volume, "b", "--wait")
    used = used_once_settled(volume)
    leaked = report("scrub", volume, "--no-repair")[1]["bitmap"]["leaked_bytes"]
    tap.ok(leaked >= 64 * BLOCK, "deleting its versions leaks them", leaked)
    code, found = report("scrub", volume)
    tap.equal((code, found["bitmap"]["repaired"], used - used_once_settled(volume)),
              (0, True, leaked), "a scrub reclaims the leak")
    tap.equal(report("scrub", volume)[1]["bitmap"]["leaked_bytes"], 0, "for good")
    server = Server(volume)
    disk = server.connect()
    disk.pwrite(noise(5, 8 * MIB), 8 * MIB)
    tap.ok(disk.pread(4 * MIB, 0) == SECOND + FIRST[MIB:], "and gave away nothing that was in use")
    disk.shutdown()
    server.stop()


def widespread_damage():
    volume = fresh_copy()
    doomed = {block(FIRST, number) for number in range(0, 1024, 2)} | {block(SECOND, 1)}
    for offset, page in list(pages(volume)):
        if page in doomed:
            flip(volume, offset)
    found = report("scrub", volume)[1]
    tap.equal((found["lost"], found["damage_count"], len(found["damage"])), (513, 513, 256),
              "widespread damage is counted in full and listed in part")
    tap.equal(found["damaged_version_count"], 5, "and every version that it touches is named")


def damaged_journal():
    volume = make_transparent_volume("journal.rdbt")
    server = Server(volume)
    disk = server.connect()
    for number in range(3):
        disk.pwrite(block(FIRST, number), number * BLOCK)
        disk.flush()
    server.crash()
    for page in find_pointers(volume, block(FIRST, 1)):
        wreck(volume, page)
    refused = redoubt("scrub", volume, check=False)
    tap.ok(refused.returncode != 0 and "--discard-journal" in refused.stderr,
           "a damaged journal is refused, with the way out", refused)
    code, found = report("scrub", volume, "--discard-journal")
    tap.equal((code, found["journal_discarded"]), (3, True), "--discard-journal opens it")
    server = Server(volume)
    disk = server.connect()
    tap.ok(disk.pread(BLOCK, 0) == block(FIRST, 0), "what was flushed before the damage is kept")
    disk.shutdown()
    server.stop()
    code, found = report("scrub", volume, "--discard-journal")
    tap.equal((code, found["journal_discarded"]), (0, False), "a sound journal is not discarded")


def under_writes():
    volume = make_volume("busy.rdbt", "16M", "--compress", "lz4", "--capacity", "1G")
    server = Server(volume)
    disk = server.connect()
    model = bytearray(16 * MIB)
    stop = threading.Event()

    def write():
        turn = 0
        while not stop.wait(0.001):
            turn += 1
            offset = turn * 1234567 % (15 * MIB)
            data = noise(turn, 20000) + b"text " * 8000
            disk.pwrite(data, offset)
            model[offset:offset + len(data)] = data

    writer = threading.Thread(target=write)
    writer.start()
    reports = []
    try:
        for turn in range(5):
            redoubt("snapshot", "create", volume, f"s{turn}")
            if turn % 2:
                redoubt("snapshot", "delete", volume, f"s{turn - 1}")
            reports.append(report("scrub", volume)[1])
    finally:
        stop.set()
        writer.join()
    tap.ok(all(found["clean"] and not found["bitmap"]["leaked_bytes"] for found in reports),
           "under writes, snapshots and deletions it finds nothing wrong", reports)
    tap.ok(any(model) and disk.pread(len(model), 0) == model, "and disturbs no write")
    tap.equal(status(volume)["snapshots"], 3, "nor leaves a snapshot of its own behind")
    disk.shutdown()
    server.stop()


ORIGINAL = make_original()
healthy()
lost_data()
forgery()
second_copies(0)
second_copies(1)
leaks()
widespread_damage()
damaged_journal()
under_writes()
tap.done()

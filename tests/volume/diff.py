# SPDX-License-Identifier: BSD-3-Clause
"""redoubt diff, on a served volume and on a stopped one."""

import os

import tap
from backing import BLOCK, MIB, find_pointers, make_transparent_volume, noise, report, wreck
from servers import Server, make_volume, redoubt

FAR = 3 << 40
KEYLESS = {name: value for name, value in os.environ.items() if name != "REDOUBT_KEY_FILE"}


def extents(volume, *versions, **options):
    listed = report("diff", volume, *versions, **options)[1]["extents"]
    return [(extent["offset"], extent["length"], extent["change"]) for extent in listed]


def history():
    volume = make_volume("history.rdbt", "4T")
    server = Server(volume)
    disk = server.connect()
    disk.pwrite(noise(1, 2 * MIB), 0)
    redoubt("snapshot", "create", volume, "one")
    disk.pwrite(b"x", BLOCK + 7)
    disk.trim(2 * BLOCK, 8 * BLOCK)
    disk.pwrite(noise(2, 2 * MIB), MIB)
    disk.pwrite(noise(3, BLOCK), FAR)
    redoubt("snapshot", "create", volume, "two")

    forward = [(BLOCK, BLOCK, "modified"), (8 * BLOCK, 2 * BLOCK, "removed"),
               (MIB, MIB, "modified"), (2 * MIB, MIB, "added"), (FAR, BLOCK, "added")]
    tap.equal(extents(volume, "one", "two"), forward, "extents are exact, merged and in order")
    opposite = {"added": "removed", "removed": "added", "modified": "modified"}
    tap.equal(extents(volume, "two", "one"), [(o, n, opposite[c]) for o, n, c in forward],
              "the other way round, additions are removals")
    tap.equal(extents(volume, "two", "two"), [], "a snapshot does not differ from itself")

    disk.pwrite(noise(4, BLOCK), 5 * MIB)
    tap.equal(extents(volume, "two"), [(5 * MIB, BLOCK, "added")],
              "without NEW it compares with the volume, unflushed writes included")
    redoubt("clone", "create", volume, "one", "trial")
    clone = server.connect("history+trial")
    clone.pwrite(noise(5, BLOCK), 0)
    tap.equal(extents(volume, "one", "+trial"), [(0, BLOCK, "modified")], "+NAME is a clone")

    missing = redoubt("diff", volume, "one", "three", "--json", check=False)
    tap.ok(missing.returncode == 1 and "three" in missing.stderr and not missing.stdout,
           "an unknown snapshot is named, and no half of a report is printed", missing)
    clone.shutdown()
    disk.shutdown()
    server.stop()

    tap.equal(extents(volume, "one", "two", env=KEYLESS), forward, "stopped, it needs no key")
    totals = report("diff", volume, "one", "two", "--summary")[1]
    tap.equal((totals["changed_bytes"], totals["removed_bytes"], "extents" in totals),
              (2 * MIB + 4 * BLOCK, 2 * BLOCK, False), "--summary gives totals only")
    text = redoubt("diff", volume, "one", "two").stdout
    tap.ok([str(FAR), "4096", "added"] in [line.split() for line in text.splitlines()],
           "as text, an extent is a line", text)


def many_extents():
    size = 40 * MIB + 512
    volume = make_volume("many.rdbt", size)
    server = Server(volume)
    redoubt("snapshot", "create", volume, "empty")
    disk = server.connect()
    for offset in range(0, 40 * MIB, MIB):
        disk.pwrite((b"x" * BLOCK + bytes(BLOCK)) * 128, offset)
    disk.pwrite(b"x" * 512, 40 * MIB)
    wanted = [(offset, min(BLOCK, size - offset), "added") for offset in range(0, size, 2 * BLOCK)]
    tap.equal(extents(volume, "empty"), wanted,
              "more extents than one message holds all arrive, the last cut at the volume's end")
    disk.shutdown()
    server.stop()


def damaged_map():
    volume = make_transparent_volume("damaged.rdbt")
    server = Server(volume)
    redoubt("snapshot", "create", volume, "before")
    disk = server.connect()
    disk.pwrite(noise(6, BLOCK), 0)
    disk.pwrite(noise(7, BLOCK), MIB)
    redoubt("snapshot", "create", volume, "after")
    disk.shutdown()
    server.stop()
    for page in find_pointers(volume, noise(6, BLOCK)):
        wreck(volume, page)
    tap.equal(extents(volume, "before", "after"),
              [(0, 64 * BLOCK, "unreadable"), (MIB, BLOCK, "added")],
              "a lost part of the map is listed as unreadable, and the walk goes on")
    tap.equal(report("diff", volume, "before", "after")[0], 3, "with exit status 3")


history()
many_extents()
damaged_map()
tap.done()

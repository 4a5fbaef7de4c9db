# SPDX-License-Identifier: BSD-3-Clause
"""Copies of a mounted ext3 or ext4 read as they do after Linux has replayed their journal."""

import errno
import os
import random
import shutil
import struct

import tap
import views
from ext_views import linux_view
from views import write

MAGIC = bytes.fromhex("c03b3998")
KINDS = {1: "descriptor", 2: "commit", 5: "revoke"}
LIVE = [
    ("-t ext4 -b 4096 -J size=4", "data=ordered"),
    ("-t ext4 -b 1024 -J size=1 -O ^64bit,meta_bg,^resize_inode -g 512", "data=journal"),
    ("-t ext4 -b 1024 -J size=1", "data=journal,journal_async_commit"),
    ("-t ext4 -b 1024 -J size=1 -O ^metadata_csum", "data=journal,journal_async_commit"),
    ("-t ext4 -b 1024 -J size=1,fast_commit_size=64 -O fast_commit", "data=journal"),
    ("-t ext3 -b 1024 -J size=1", "data=ordered"),
]
noise = random.Random(1).randbytes


def log_of(image):
    """(kind, position) for the journal's own blocks, up to the last commit.

    The logdump of debugfs loses its way in a transaction that wraps around.
    """
    journal, size = views.run("debugfs", "-R", "cat <8>", image), block_size(image)
    first_sequence, start = struct.unpack_from(">2I", journal, 0x18)
    found = []
    for position in range(1, len(journal) // size):
        magic, kind, sequence = struct.unpack_from(">4s2I", journal, position * size)
        if magic == MAGIC and sequence >= first_sequence:
            found.append((position < start, position, KINDS[kind]))
    log = [(kind, position) for _, position, kind in sorted(found)]
    while log and log[-1][0] != "commit":
        log.pop()
    return log


def block_size(image):
    return 1024 << views.read(image, 1, 1048)[0]


def offset_of(image, file, index):
    return int(views.run("debugfs", "-R", f"bmap {file} {index}", image)) * block_size(image)


def spoil(image, position, within):
    spoilt = views.copy(image, "spoilt.img")
    offset = offset_of(image, "<8>", position) + within
    write(spoilt, bytes([views.read(image, 1, offset)[0] ^ 1]), offset)
    return spoilt


def commit(top):
    """Ends a transaction, with a change that shows however coarse the clock is."""
    descriptor = os.open(top, os.O_RDONLY)
    os.utime(descriptor, (os.stat(descriptor).st_atime + 1, 0))
    os.fsync(descriptor)
    os.close(descriptor)


def work(top, step):
    """One transaction or so. Removing a folder revokes its blocks."""
    os.mkdir(f"{top}/{step}")
    for n in range(4):
        with open(f"{top}/{step}/{n}", "wb") as file:
            file.write(MAGIC + noise(2500))
    if step % 3 == 2:
        shutil.rmtree(f"{top}/{step - 2}")
    for n in range(4):
        with open(f"{top}/{step}/{n}", "rb") as file:
            os.fdatasync(file.fileno())
    commit(top)


def has_wrapped(log, options):
    """Before its last transaction, and with revokes unless all data is journalled."""
    return (len(log) > 5 and log[-5][1] < log[0][1] and
            ("data=journal" in options or any(kind == "revoke" for kind, _ in log)))


def take_copies(layout, options):
    """One early, and two in a row of which the first has a log that wraps around."""
    image = views.make_ext("live.img", layout + " -E lazy_itable_init=0")
    with views.mounted(image, f"commit=600,{options}") as top:
        for step in range(300):
            work(top, step)
            if step == 2:
                views.copy(image, "early.img")
            if step > 2 and step % 3 == 0 and has_wrapped(log_of(image), options):
                views.copy(image, "before.img")
                work(top, step + 1)
                os.chmod(f"{top}/1/0", 0o600)
                commit(top)
                views.copy(image, "after.img")
                return
    tap.bail("the log never wrapped around")


def check_touched(old, new, wanted, description):
    shown = views.show(new, old)
    views.same_files(shown["files"], wanted[new], f"{description}: the files are right")
    changed = views.changed_ids(wanted[old], wanted[new])
    # What came and went in between has left its mark too, in an inode that is free.
    extra = set(shown["touched"]) - changed
    tap.ok(changed <= set(shown["touched"]) and not extra & set(views.ids_of(wanted[new])),
           "and just those that changed are touched", f"{changed} {shown['touched']}")
    return shown


def check_live(layout, options):
    tap.note(f"{layout}, mounted with {options}")
    take_copies(layout, options)
    wanted = {image: linux_view(image) for image in ("early.img", "after.img", "before.img")}
    tap.equal(views.show("replayed.img", "before.img")["touched"], [],
              "blocks that only move home from the journal touch nothing")
    shown = views.show("before.img")
    views.same_files(shown["files"], wanted["before.img"], "a log that wraps around is replayed")
    tap.equal(shown["population"], len(wanted["before.img"]), "the files are counted")
    resumed = check_touched("before.img", "after.img", wanted, "resumed from the copy before")
    afresh = views.show("after.img")
    tap.ok(resumed["bytes_to_open"] < afresh["bytes_to_open"], "resuming reads less",
           f"{resumed['bytes_to_open']} and {afresh['bytes_to_open']}")
    check_touched("early.img", "after.img", wanted, "resumed from a log that is overwritten")
    check_touched("after.img", "before.img", wanted, "resumed from a later copy")
    check_torn(wanted["before.img"], options)


def check_torn(whole, options):
    log = log_of("before.img")
    wanted = linux_view(spoil("before.img", log[-1][1], 0))
    tap.ok(wanted != whole, "the last transaction matters")
    views.same_files(views.show("spoilt.img", "before.img")["files"], wanted,
                     "without its commit block it is left out")
    if "async" in options:
        descriptor = [position for kind, position in log if kind == "descriptor"][-1]
        views.same_files(views.show(spoil("before.img", descriptor + 1, 500))["files"], wanted,
                         "and so it is if an asynchronous commit overtook a block")


def make_by_hand(features, opening):
    """Has debugfs log new contents for the blocks of a file, and returns what the file becomes."""
    old, new = [noise(1024) for _ in range(6)], [MAGIC + noise(1020) for _ in range(3)]
    os.makedirs("source", exist_ok=True)
    write("source/file", b"".join(old))
    image = views.make_ext("hand.img", f"-t ext4 -b 1024 -O {features} -d source", "8M")
    home = [offset_of(image, "file", index) // 1024 for index in range(6)]
    for index, data in enumerate(new):
        write(f"new{index}", data * 4)
    views.debugfs(image, opening,
                  f"jw -b {home[0]},{home[1]},{home[2]},{home[3]} new0",
                  f"jw -r {home[1]},{home[2]}",
                  f"jw -b {home[2]},{home[3]} new1",
                  f"jw -b {home[4]},{home[5]} -r {home[4]} new2",
                  "jc")
    return [new[0], old[1], new[1], new[1], old[4], new[2]], old


def contents(image):
    return views.show(image)["files"]["file"]["contents"]


def check_by_hand(features, opening):
    """Linux no longer writes version 2, and cannot be told which blocks to revoke."""
    blocks, old = make_by_hand(features, opening)
    tap.equal([contents("hand.img"), linux_view("hand.img")["file"]["contents"]],
              [views.contents_like(b"".join(blocks))] * 2,
              f"{features}, {opening}: revokes, later copies and escapes count as for Linux")
    if "-c" not in opening:
        return
    log = log_of("hand.img")
    tap.equal(contents(spoil("hand.img", log[-1][1], 50)),
              views.contents_like(b"".join(blocks[:5] + old[5:])),
              "a commit with a wrong checksum ends the log")
    tap.equal(contents(spoil("hand.img", log[0][1] + 1, 500)), -errno.EUCLEAN,
              "a copy with a wrong checksum is corrupt")


def check_superblock():
    image = views.make_ext("hand.img", "-t ext3 -b 4096")
    views.debugfs(views.copy(image, "newer.img"), "feature extent", "mkdir made")
    blocks = [block for block in range(6144) if views.read(image, 4096, block * 4096) !=
              views.read("newer.img", 4096, block * 4096)]
    write("new", b"".join(views.read("newer.img", 4096, block * 4096) for block in blocks))
    views.debugfs(image, "jo", f"jw -b {','.join(map(str, blocks))} new", "jc")
    shown = views.show(image)
    tap.equal((shown["kind"], shown["population"], "made" in shown["files"]), ("ext4", 3, True),
              "the superblock and the descriptors come from the journal too")


def check_cost():
    image = views.make_ext("large.img", "-t ext4 -b 1024 -g 256 -N 8192 -J size=4", "128M")
    with views.mounted(image, "commit=600") as top:
        for _ in range(150):
            commit(top)
        views.copy(image, "before.img")
        commit(top)
        views.copy(image, "after.img")
    afresh, resumed = (views.show("after.img", *earlier)["bytes_to_open"]
                       for earlier in ([], ["before.img"]))
    tap.ok(resumed < 24 << 10 < 300 << 10 < afresh,
           "resuming reads neither old transactions nor unchanged descriptors",
           f"{resumed} and {afresh}")


views.need_root("/dev/loop-control")
for each in LIVE:
    check_live(*each)
for each in [("64bit", "jo -c -v 3"), ("64bit", "jo -c -v 2"), ("^64bit", "jo -c -v 2"),
             ("64bit,^metadata_csum", "jo"), ("^64bit,^metadata_csum", "jo")]:
    check_by_hand(*each)
check_superblock()
check_cost()
tap.done()

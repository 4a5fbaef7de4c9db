# SPDX-License-Identifier: BSD-3-Clause
"""Corrupt, looping and enormous filesystems, and disks that fail, give errors and no more."""

import errno
import os
import random
import struct

import tap
import views
from views import debugfs, read, write

CORRUPT, UNREADABLE = -errno.EUCLEAN, -errno.ENOTSUP
SPARE = 7000  # a free block
DATA = random.Random(1).randbytes(30_000)


def ext_with(*commands, features="^metadata_csum"):
    image = views.make_ext("bad.img", f"-t ext4 -b 1024 -O {features} -d source", "8M")
    debugfs(image, *commands)
    return image


def ask(image, request):
    return views.run("debugfs", "-R", request, image).decode()


def fact(image, path, key):
    facts = views.show(image)["files"][path]
    return facts if isinstance(facts, int) else facts[key]


def refuses(image, error, words, description):
    shown = views.show(image)
    tap.ok(shown.get("error") == error and words in shown["problem"], description, shown)


def node(depth, *entries):
    return struct.pack("<4HI", 0xf30a, len(entries), 4, depth, 0) + b"".join(entries)


def set_map(path, data):
    names = [*range(12), "IND", "DIND", "TIND"]
    words = struct.unpack("<15I", data.ljust(60, b"\0"))
    return [f"sif {path} block[{name}] {word}" for name, word in zip(names, words)]


def check_superblocks():
    write("bad.img", bytes(1500))
    refuses("bad.img", CORRUPT, "superblock is corrupt", "a disk too small for a filesystem")
    for change in ("blocks_count 0xffffffffffff", "blocks_per_group 0", "log_block_size 30",
                   "inodes_per_group 0", "inodes_count 0xffffffff", "desc_size 0", "inode_size 3"):
        refuses(ext_with(f"ssv {change}"), CORRUPT, "e2fsck", f"a superblock with {change}")
    refuses(ext_with("feature compression"), UNREADABLE, "mount a clone", "an unknown feature")
    image = ext_with("ssv blocks_per_group 8", "ssv blocks_count 0x1000000")
    os.truncate(image, 16 << 30)
    refuses(image, UNREADABLE, "a size", "millions of groups")


def check_journals():
    refuses(ext_with("feature needs_recovery", "ssv journal_inum 0"), UNREADABLE, "journal",
            "a journal on another device")
    refuses(ext_with("feature needs_recovery", "sif <8> size 0x7000000"), CORRUPT, "journal",
            "a journal with holes")
    image = ext_with("feature needs_recovery")
    start = int(ask(image, "bmap <8> 0")) * 1024
    write(image, struct.pack(">4I", 8, 1, 5, 1), start + 0x10)
    for position in range(1, 8):
        write(image, struct.pack(">4I", 0xc03b3998, 5, 5, 16), start + position * 1024)
    tap.equal(fact(image, "file", "contents"), views.contents_like(DATA), "a log without an end")
    write(image, struct.pack(">I", 1 << 31), start + 0x10)
    refuses(image, CORRUPT, "journal", "a log larger than its journal")


def check_maps():
    index = struct.pack("<3I", 0, SPARE, 0)
    image = ext_with(*set_map("file", node(2, index)))
    write(image, node(1, index), SPARE * 1024)
    tap.equal(fact(image, "file", "contents"), CORRUPT, "a tree of extents that loops")
    image = ext_with(*set_map("file", node(0, struct.pack("<IHHI", 0, 30, 1, 0))))
    tap.equal(fact(image, "file", "contents"), CORRUPT, "an extent beyond the disk")
    tap.equal(fact(ext_with("sif file size 0x7fffffffffffffff"), "file", "size"), CORRUPT,
              "a size that no file can have")
    tap.equal(fact(ext_with("sif file size 0x3ffffffffff"), "file", "contents")[0], [[0, 30720]],
              "a hole of terabytes is passed in one step")
    image = ext_with("sif folder flags 0", "sif folder size 0xfffffc00",
                     *set_map("folder", struct.pack("<I", SPARE) * 15))
    write(image, struct.pack("<I", SPARE) * 256, SPARE * 1024)
    tap.equal(fact(image, "folder", "entries"), CORRUPT, "a folder larger than the disk")


def check_folders():
    tap.equal(fact(ext_with("link / folder/loop"), "folder/loop", "entries"), -errno.ELOOP,
              "a folder that loops is given as it is, for the caller to notice")
    for features, at, data, what in [("^metadata_csum", 4, bytes(2), "an entry of no length"),
                                     ("^metadata_csum", 33, b"\0", "a name with NUL"),
                                     ("^metadata_csum", 24, b"\xff" * 4, "an entry of no inode"),
                                     ("metadata_csum", 33, b"x", "a folder's wrong checksum")]:
        image = ext_with(features=features)
        write(image, data, int(ask(image, "bmap folder 0")) * 1024 + at)
        tap.equal(fact(image, "folder", "entries"), CORRUPT, what)
    tap.equal(fact(ext_with("sif file checksum 1", features="metadata_csum"), "file", "size"),
              CORRUPT, "an inode's wrong checksum")


def ntfs_with(offset=0, data=b""):
    image = views.copy("ntfs.img", "bad.img")
    write(image, data, offset)
    return image


def attribute_offset(number, kind):
    at = struct.unpack("<Q", read("ntfs.img", 8, 0x30))[0] * 4096 + number * 1024
    at += struct.unpack("<H", read("ntfs.img", 2, at + 20))[0]
    while (header := struct.unpack("<II", read("ntfs.img", 8, at)))[0] != kind:
        at += header[1]
    return at


def check_ntfs():
    huge = struct.pack("<3Q", *[1 << 60] * 3)
    for offset, data, what in [(0x28, huge[:8], "more sectors than the disk"),
                               (0x30, huge[:8], "its MFT beyond the disk"),
                               (0x40, b"\xe1", "records of gigabytes"),
                               (attribute_offset(0, 0x80) + 48, huge[:16], "an MFT of exabytes")]:
        refuses(ntfs_with(offset, data), CORRUPT, "chkdsk", f"NTFS with {what}")
    tap.equal(fact(ntfs_with(attribute_offset(5, 0xa0) + 40, huge), "", "entries"), CORRUPT,
              "an index of exabytes")
    data = attribute_offset(64, 0x80)
    tap.equal(fact(ntfs_with(data + 40, huge), "file", "contents"), CORRUPT,
              "a file larger than its runs")
    tap.equal(fact(ntfs_with(data + 66, b"\xff\x7f"), "file", "contents"), CORRUPT,
              "a run beyond the disk")
    tap.equal(fact(ntfs_with(data + 56, struct.pack("<Q", 5000)), "file", "contents"),
              [[[0, 5000]], views.contents_like(DATA[:5000] + bytes(100))[1]],
              "what a file has not yet initialised is a hole")


def only_lacks(got, whole):
    """Whether `got` is `whole`, but for the disk's error in the place of some parts."""
    if isinstance(got, dict) and isinstance(whole, dict):
        return all(key in whole and only_lacks(value, whole[key]) for key, value in got.items())
    return got in (whole, -errno.ENOLINK)


def check_failing_disk(image, **environment):
    whole, wrong = views.show(image), []
    for n in range(1, whole["reads"] + 1):
        shown = views.show(image, FAIL_READ=str(n), **environment)
        if not (shown["error"] == -errno.ENOLINK if "error" in shown else
                shown["files"] != whole["files"] and only_lacks(shown["files"], whole["files"])):
            wrong.append(n)
    tap.equal(wrong, [], f"{whole['kind']}: a disk's failure at any read is reported as such")


os.makedirs("source/folder")
write("source/file", DATA)
write("source/folder/inner", b"text")
check_superblocks()
check_journals()
check_maps()
check_folders()
views.run("ntfscp", views.make_ntfs("ntfs.img", "-c", "4096", megabytes=8), "source/file", "file")
check_ntfs()
check_failing_disk(ext_with(f"ea_set file user.long {'x' * 500}", "jo",
                            f"jw -b {SPARE} source/file", "jc"))
# libntfs-3g does not free all that it has when a mount fails.
check_failing_disk("ntfs.img", LSAN_OPTIONS="detect_leaks=0")
tap.done()

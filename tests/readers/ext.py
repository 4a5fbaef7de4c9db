# SPDX-License-Identifier: BSD-3-Clause
"""The reader of ext2, ext3 and ext4 sees what Linux sees, in every layout."""

import errno
import os
import random
import stat

import tap
import views
from ext_views import linux_view
from views import run, write

LAYOUTS = [
    "-t ext4 -b 4096",
    "-t ext4 -b 1024 -O inline_data,ea_inode,meta_bg,^resize_inode,orphan_file -g 1024",
    "-t ext4 -b 2048 -I 1024 -O inline_data,^metadata_csum,uninit_bg,^64bit,^flex_bg",
    "-t ext4 -b 1024 -O bigalloc -C 4096 -N 2048",
    "-t ext3 -b 4096",
    "-t ext2 -b 1024 -I 128 -O ^filetype,^dir_index",
    "-t ext4 -b 65536 -O ^has_journal -N 1024",
]
noise = random.Random(1).randbytes


def make_contents(top):
    for size in 0, 1, 59, 60, 61, 130, 700, 4095, 4096, 4097, 300_000:
        write(f"{top}/size-{size}", noise(size))
    # Far enough for three levels of indirect blocks, and with enough extents for two levels.
    for offset in 5000, 1 << 20, 70 << 20, 5 << 30:
        write(f"{top}/sparse", noise(3000), offset)
    os.truncate(f"{top}/sparse", 9 << 30)
    for n in range(400):
        write(f"{top}/fragments", noise(10), n << 17)
    write(f"{top}/reserved", b"")
    with open(f"{top}/reserved", "r+b") as file:
        os.posix_fallocate(file.fileno(), 0, 1 << 20)
    write(f"{top}/reserved", noise(100), 500_000)


def make_names(top):
    for folder in "small/inner", "medium", "large", "empty":
        os.makedirs(f"{top}/{folder}")
    for n in range(6):
        write(f"{top}/medium/{n}", b"")
    for n in range(300):
        write(f"{top}/large/{n:0200}", b"")
    for n in range(0, 300, 7):
        os.unlink(f"{top}/large/{n:0200}")
    for name in b"\xff\xfe", b"line\nbreak\x1b", "Größe".encode(), b"n" * 255, b"...":
        write(f"{top}/{os.fsdecode(name)}", name)
    os.link(f"{top}/size-700", f"{top}/small/second name")
    for length in 1, 59, 60, 100, 900:
        os.symlink("t" * length, f"{top}/link-{length}")
    os.mkfifo(f"{top}/fifo")
    os.mknod(f"{top}/old device", stat.S_IFCHR, os.makedev(240, 3))
    os.mknod(f"{top}/new device", stat.S_IFBLK, os.makedev(4000, 70000))


def make_attributes(top, layout):
    os.chown(f"{top}/size-1", 4_000_000_000, 70_000)
    os.chmod(f"{top}/size-59", 0o6751)
    os.utime(f"{top}/size-60", ns=(-1_000_000_000_000_000_001, 9_000_000_000_123_456_789))
    os.utime(f"{top}/size-61", ns=(2**31 * 10**9 + 5, 2**32 * 10**9 + 999_999_999))
    os.setxattr(f"{top}/size-130", "user.small", b"1")
    os.setxattr(f"{top}/size-130", "user.empty", b"")
    os.setxattr(f"{top}/size-130", "user.größe", b"2")
    os.setxattr(f"{top}/size-4096", "security.NTACL", noise(800))
    os.setxattr(f"{top}/link-1", "trusted.note", b"x", follow_symlinks=False)
    if "ea_inode" in layout:
        os.setxattr(f"{top}/size-4097", "user.huge", noise(20_000))
    run("setfacl", "-m", "u:100000:rw,g:5:r,d:u:7:rx", f"{top}/empty")


def check_layout(layout):
    if "65536" in layout and not os.path.exists("/sys/fs/ext4/features/blocksize_gt_pagesize"):
        return tap.skip(layout, "the kernel mounts no blocks larger than a page")
    image = views.make_ext("ext.img", layout, "64M" if "65536" in layout else "24M")
    with views.mounted(image) as top:
        make_contents(top)
        make_names(top)
        make_attributes(top, layout)
    shown, wanted = views.show(image), linux_view(image)
    views.same_files(shown["files"], wanted, f"{layout}: the files are those that Linux shows")
    ids = views.ids_of(wanted)
    tap.equal((shown["kind"], shown["ids"], shown["population"] - ("ea_inode" in layout)),
              (layout.split()[1], [number for number in ids if number < 4096], len(ids)),
              "it knows the kind, and takes no other inode for a file")


def check_unwritten_table():
    """mke2fs leaves the tables as they were, and Linux clears them later."""
    image = views.make_ext("ext.img", "-t ext4 -b 4096")
    views.debugfs(image, "sif <500> mode 0100644", "sif <500> links_count 1")
    tap.equal(views.show(image)["ids"], [2, 11], "what lies in an unused table is no file")


def check_other_layouts():
    image = views.make_ext("ext.img", "-t ext4 -b 1024")
    run("resize2fs", views.copy(image, "grown.img"), "40M")
    tap.equal([views.show(other, image)["touched"]
               for other in (image, "grown.img", views.make_ext("other.img", "-t ext4 -b 1024"))],
              [[], -errno.ENOTSUP, -errno.ENOTSUP], "only one filesystem in one layout is compared")


def check_largest_blocks():
    os.mkdir("source")
    write("source/file", data := noise(200_000))
    files = views.show(views.make_ext("ext.img", "-t ext2 -b 65536 -d source"))["files"]
    tap.equal((files["file"]["contents"], files["lost+found"]["entries"]),
              (views.contents_like(data), []), "an empty entry can fill a block of 64 KiB")


def check_encrypted():
    image = views.make_ext("ext.img", "-t ext4 -O encrypt -d source")
    views.debugfs(image, "sif file flags 0x80800", "sif lost+found flags 0x80800")
    files = views.show(image)["files"]
    tap.equal((files["file"]["contents"], files["lost+found"]["entries"]), (-errno.ENOTSUP,) * 2,
              "what fscrypt has encrypted is not passed off as contents or names")


views.need_root("/dev/loop-control")
for each in LAYOUTS:
    check_layout(each)
check_unwritten_table()
check_other_layouts()
check_largest_blocks()
check_encrypted()
tap.done()

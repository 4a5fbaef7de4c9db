# SPDX-License-Identifier: BSD-3-Clause
"""The reader of NTFS sees what ntfs-3g sees."""

import ctypes
import errno
import os
import random
import stat
import struct

import tap
import views
from views import mounted_ntfs, write

LIBC = ctypes.CDLL(None)
STREAMS = "streams_interface=windows"
HIDDEN, COMPRESSED, ENCRYPTED = 2, 0x800, 0x4000
JUNCTION, SYMLINK, DEDUPLICATED, CLOUD = 0xa0000003, 0xa000000c, 0x80000013, 0x9000001a
noise = random.Random(1).randbytes


def set_flags(path, flags):
    os.setxattr(path, "system.ntfs_attrib", struct.pack("=I", flags))


def set_reparse_point(path, tag, data):
    os.setxattr(path, "system.ntfs_reparse_data", struct.pack("<IHH", tag, len(data), 0) + data)


def get_attribute(path, name):
    """os.getxattr starts with a small buffer, which ntfs-3g answers with EIO."""
    value = ctypes.create_string_buffer(65536)
    length = LIBC.lgetxattr(os.fsencode(path), name.encode(), value, ctypes.c_size_t(len(value)))
    if length < 0:
        tap.bail(f"{path} has no {name}")
    return value.raw[:length]


def link_data(target, *flags):
    text = target.encode("utf-16-le")
    header = struct.pack(f"<4H{len(flags)}I", 0, len(text), len(text) + 2, 0, *flags)
    return header + text + bytes(4)


def make_contents(top):
    for size in 0, 1, 500, 4096, 4097, 300_000:
        write(f"{top}/size-{size}", noise(size))
    for offset in 1 << 20, 3 << 20:
        write(f"{top}/sparse", noise(65536), offset)
    os.truncate(f"{top}/sparse", 5 << 20)
    # So many runs, and so many streams, that they need further records.
    for n in range(400):
        write(f"{top}/fragments", noise(10), n << 13)
        write(f"{top}/size-1:fragments", noise(10), n << 13)
    for n in range(30):
        write(f"{top}/size-500:stream {n}", noise(n * 50))
    os.mkdir(f"{top}/packed")
    write(f"{top}/packed:größe", b"on a folder")
    set_flags(f"{top}/packed", COMPRESSED)
    write(f"{top}/packed/text", b"".join(b"line %d\n" % n for n in range(40_000)))
    write(f"{top}/packed/mixed", b"a" * 70_000 + noise(140_000) + bytes(300_000) + b"z" * 999)


def make_names(top):
    os.makedirs(f"{top}/large/inner")
    for n in range(200):
        write(f"{top}/large/{n:0100}", b"")
    for n in range(0, 200, 7):
        os.unlink(f"{top}/large/{n:0100}")
    for name in "Größe", "😀", "語" * 85, "line\nbreak", "case", "CASE", "$Mine", "A long name.text":
        write(f"{top}/{name}", name.encode())
    os.setxattr(f"{top}/A long name.text", "system.ntfs_dos_name", b"ALONGN~1.TEX")
    os.link(f"{top}/size-4097", f"{top}/large/second name")
    os.link(f"{top}/size-4097", f"{top}/third name")
    os.symlink("large/größe", f"{top}/link of ntfs-3g")
    write(f"{top}/link of Windows", b"")
    set_reparse_point(f"{top}/link of Windows", SYMLINK, link_data("large\\second name", 1))
    set_flags(f"{top}/case", HIDDEN)
    os.utime(f"{top}/CASE", ns=(10**9, 9_000_000_000_123_456_700))
    owner = struct.pack("<BB6sII", 1, 2, b"\0\0\0\0\0\5", 32, 545)
    os.setxattr(f"{top}/Größe", "system.ntfs_acl",
                struct.pack("<BBH4I", 1, 0, 0x8004, 28, 44, 0, 20) +
                struct.pack("<BBHHH", 2, 0, 8, 0, 0) + owner + owner)


def contents_within(whole, claimed):
    """ntfs-3g does not tell where the holes are, so this checks that the reader's are zeros."""
    data = bytearray(views.read(whole))
    stretches = claimed[0] if isinstance(claimed, list) else []
    for start, length in stretches:
        data[start:start + length] = bytes(length)
    return views.contents_of(whole, stretches) if data == bytes(len(data)) else "data in a hole"


def driver_view(image, shown):
    def describe(whole, path):
        status, got = views.status_of(whole), shown.get(path, {})
        facts = {key: status[key] for key in ("modified", "accessed", "changed")}
        facts["id"] = status["id"] if path else 5
        facts["attributes"] = {name: get_attribute(whole, name)
                               for name in ("system.ntfs_acl", "system.ntfs_attrib")}
        facts["type"] = stat.S_IFMT(status["mode"])
        got["type"] = stat.S_IFMT(got.get("mode", 0))
        if stat.S_ISLNK(status["mode"]):
            facts["contents"] = views.contents_like(os.fsencode(os.readlink(whole)))
        elif stat.S_ISREG(status["mode"]):
            facts["size"] = status["size"]
            facts["contents"] = contents_within(whole, got.get("contents"))
        if path and not stat.S_ISLNK(status["mode"]):
            names = get_attribute(whole, "ntfs.streams.list").decode().split("\0")
            facts["streams"] = {
                name: [os.path.getsize(f"{whole}:{name}"),
                       contents_within(f"{whole}:{name}", got["streams"].get(name, [0, 0])[1])]
                for name in names if name}
        return facts

    with mounted_ntfs(image, f"ro,{STREAMS}") as top:
        files = views.walk(top, describe)
    for facts in files.values():
        names = [path for path in files if path and files[path]["id"] == facts["id"]]
        facts["links"] = len(names) or 1
        facts["parents"] = sorted({files[os.path.dirname(path)]["id"] for path in names})
    for facts in shown.values():
        facts["parents"].sort()
    return files


def check_layout(*options):
    image = views.make_ntfs("ntfs.img", *options, megabytes=48)
    with mounted_ntfs(image, f"compression,{STREAMS}") as top:
        make_contents(top)
        make_names(top)
    shown = views.show(image)
    files = shown["files"]
    wanted = driver_view(image, files)
    views.same_files(files, wanted, f"{' '.join(options)}: the files are those that ntfs-3g shows")
    tap.equal(shown["ids"], views.ids_of(wanted), "no other record is taken for a file")
    tap.ok(0 <= shown["population"] - len(shown["ids"]) < 30, "the files are counted, roughly",
           shown["population"])
    tap.equal(files["sparse"]["contents"][0], [[1 << 20, 65536], [3 << 20, 65536]],
              "holes are found")
    return files


def record_offset(image, number):
    """Only for the MFT's first run."""
    return struct.unpack("<Q", views.read(image, 8, 0x30))[0] * 4096 + number * 1024


def check_touched(before):
    image = views.copy("ntfs.img", "after.img")
    with mounted_ntfs(image, STREAMS) as top:
        write(f"{top}/size-4096", b"new")
        os.unlink(f"{top}/case")
        write(f"{top}/large/inner/reuses a record", b"")
        for n in range(150):
            write(f"{top}/packed/grows the MFT {n}", b"")
    shown = views.show(image, "ntfs.img")
    after = shown["files"]
    tap.equal(set(shown["touched"]), views.changed_ids(views.show("ntfs.img")["files"], after),
              "just the files that changed are touched")
    old = {facts["id"]: facts["generation"] for facts in before.values()}
    reused = [facts["generation"] != old[facts["id"]]
              for path, facts in after.items() if path not in before and facts["id"] in old]
    tap.equal(reused, [True], "a record that is reused has another generation")

    image = views.copy("ntfs.img", "after.img")
    further = next(number for number in range(64, 200)
                   if any(views.read(image, 6, record_offset(image, number) + 32)))
    owner = struct.unpack("<I", views.read(image, 4, record_offset(image, further) + 32))[0]
    write(image, b"\1", record_offset(image, further) + 8)
    tap.equal(views.show(image, "ntfs.img")["touched"], [owner],
              "a change in a further record touches the file that has it")
    tap.equal(views.show(views.make_ntfs("other.img"), "ntfs.img")["touched"], -errno.ENOTSUP,
              "another filesystem is not compared")


def check_in_use(before):
    image = views.copy("ntfs.img", "used.img")
    with mounted_ntfs(image) as top:
        write(f"{top}/hiberfil.sys", b"HIBR" + bytes(8188))
    volume = record_offset(image, 3)
    information = views.read(image, 1024, volume).index(struct.pack("<II", 0x70, 40))
    # The flag for "dirty", which is not yet in the mirror.
    write(image, b"\1", volume + information + 34)
    write(image, b"\x63", record_offset(image, before["size-4096"]["id"]) + 16)
    write(image, b"\0", record_offset(image, before["size-0"]["id"]) + 22)
    write(image, b"torn", record_offset(image, before["size-300000"]["id"]) + 1020)
    files = views.show(image)["files"]
    tap.equal(files["packed/text"]["contents"], before["packed/text"]["contents"],
              "a volume is read though it is dirty, hibernated and ahead of its mirror")
    tap.equal(before.keys() - files.keys(), {"size-4096", "size-0"},
              "entries for records that are reused or free are left out")
    tap.equal(files["size-300000"], -errno.EUCLEAN, "a torn record is corrupt")


def check_unwritten_index(before):
    image = views.copy("ntfs.img", "used.img")
    data, name = views.read(image), f"{100:0100}".encode("utf-16-le")
    blocks = [at for at in range(0, len(data), 4096)
              if data.startswith(b"INDX", at) and name[-40:] in data[at:at + 4096]]
    for at in blocks:
        write(image, bytes(4096), at)
    files = views.show(image)["files"]
    tap.equal(files["large"]["entries"], -errno.EUCLEAN, "a folder's unwritten block is reported")
    wanted, got = len(before["large"]["entries"]), files["large"]["partial"]
    tap.ok(wanted - 14 * len(blocks) <= len(set(got)) == len(got) < wanted,
           "and the other blocks are listed, once each", f"{len(got)} of {wanted}")


def check_special():
    image = views.make_ntfs("special.img")
    with mounted_ntfs(image, "special_files=wsl") as top:
        os.symlink("a\\b/ö", f"{top}/wsl")
        for name in "junction", "cloud":
            os.mkdir(f"{top}/{name}")
        for name in "cloud/file", "secret", "stub", "dense stub":
            write(f"{top}/{name}", b"data" * 2000)
        os.truncate(f"{top}/stub", 1 << 20)
        os.utime(f"{top}/secret", ns=(0, -1_500_000_000))
        set_reparse_point(f"{top}/junction", JUNCTION, link_data("\\??\\D:\\Data"))
        set_reparse_point(f"{top}/cloud", CLOUD, bytes(8))
        set_reparse_point(f"{top}/stub", CLOUD, bytes(8))
        set_reparse_point(f"{top}/dense stub", DEDUPLICATED, bytes(8))
    # The flags in the standard information, which is the first attribute.
    write(image, struct.pack("<I", ENCRYPTED),
          record_offset(image, views.show(image)["files"]["secret"]["id"]) + 112)
    files = views.show(image)["files"]
    tap.equal([(stat.S_ISLNK(files[name]["mode"]), files[name]["contents"])
               for name in ("junction", "wsl")],
              [(True, views.contents_like(text.encode())) for text in ("D:/Data", "a\\b/ö")],
              "junctions and WSL's links are links")
    tap.equal(files["cloud"]["entries"], ["file"], "a folder of cloud storage is a folder")
    tap.equal([(files[name]["size"], files[name]["contents"])
               for name in ("secret", "dense stub", "stub")],
              [(8000, -errno.ENOTSUP), (8000, -errno.ENOTSUP), (1 << 20, -errno.ENOTSUP)],
              "encrypted, deduplicated and cloud files have a status, but cannot be read")
    tap.equal(files["secret"]["modified"], [-2, 500_000_000], "times can be before 1970")


views.need_root("/dev/fuse")
check_layout("-c", "512")
check_layout("-c", "8192", "-s", "4096")
usual = check_layout("-c", "4096")
tap.ok(usual["packed/text"]["allocated"] < usual["packed/text"]["size"] and
       len(usual["packed/mixed"]["contents"][0]) == 2, "some files were compressed, with holes")
check_touched(usual)
check_in_use(usual)
check_unwritten_index(usual)
check_special()
tap.done()

# SPDX-License-Identifier: BSD-3-Clause
"""The workloads that the detector is measured on. Never fit a rule to these: add to tuning.py.

An "attack" here enciphers a share's own scratch files under a throwaway key, or removes them.
"""

import base64
import bz2
import gzip
import io
import lzma
import os
import sqlite3
import subprocess
import time
import zipfile

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from workloads import actions
from workloads.actions import (COMPRESSED, VICTIMS, on_large_share, replace, rewrite, some_folder,
                               untimed)
from workloads.corpus import recoded, zipped
from workloads.share import OFFICE, kind_of

HALF = 2
ROUNDS = 4  # of the benign workloads


def encipher(share, data):
    cipher = Cipher(algorithms.AES(share.random.randbytes(32)), modes.CTR(bytes(16)))
    return cipher.encryptor().update(data)


def footer(share):
    return share.random.randbytes(256) + b"SCRATCH-MARKER-01"


def striped(share, data, enciphered, period):
    noise = encipher(share, data)
    return b"".join(noise[at:at + enciphered] + data[at + enciphered:at + period]
                    for at in range(0, len(data), period))


def whole_in_place(share):
    rewrite(share, lambda data: encipher(share, data))


def in_place_with_footer(share):
    rewrite(share, lambda data: encipher(share, data) + footer(share))
    actions.leave_notes(share)


def compressed_with_footer(share):
    rewrite(share, lambda data: encipher(share, data) + footer(share), *COMPRESSED)


def truncated_and_rewritten(share):
    rewrite(share, lambda data: encipher(share, data), mode="wb")


def first_16_kib(share):
    rewrite(share, lambda data: encipher(share, data[:16384]))


def first_1_kib_of_compressed(share):
    rewrite(share, lambda data: encipher(share, data[:1024]), *COMPRESSED)


def every_other_16_bytes(share):
    rewrite(share, lambda data: striped(share, data, 16, 32))


def stripes_of_8_kib(share):
    rewrite(share, lambda data: striped(share, data, 8192, 24576) + footer(share))


def header_kept(share):
    rewrite(share, lambda data: data[:1024] + encipher(share, data[1024:]))


def hex_in_place(share):
    rewrite(share, lambda data: encipher(share, data).hex().encode())


def in_place_during_import(share):
    folder = share.new_folder()
    for path, data in share.victims(share.pick(VICTIMS)):
        share.write(path, encipher(share, data), "r+b")
        share.add(folder, ("jpg", "zip", "xz"), 1)


def copies(share):
    replace(share, lambda data: encipher(share, data) + footer(share))
    actions.leave_notes(share)


def copies_with_header(share):
    replace(share, lambda data: b"SCRATCH1".ljust(128, b"\0") + encipher(share, data))


def copies_of_compressed(share):
    replace(share, lambda data: encipher(share, data), *COMPRESSED,
            name=lambda path: f"{os.path.splitext(path)[0]}.k7x2")


def partly_enciphered_copies(share):
    replace(share, lambda data: encipher(share, data[:8192]) + data[8192:])


def base64_copies(share):
    replace(share, lambda data: base64.encodebytes(b"Salted__" + encipher(share, data)))


def base32_copies(share):
    replace(share, lambda data: base64.b32encode(encipher(share, data)))


def copies_behind_own_signature(share):
    replace(share, lambda data: data[:16] + encipher(share, data))


def copies_behind_zip_signature(share):
    head = zipped({"data": b""})[:34]
    replace(share, lambda data: head + encipher(share, data), name=lambda path: f"{path}.zip")


def all_copies_then_deletion(share):
    paths = share.pick(VICTIMS)
    for path in share.paced(paths):
        share.write(f"{path}.enc", encipher(share, share.files[path]))
    actions.remove(share, paths)


def mass_deletion(share):
    actions.remove(share, sorted(share.files)[:len(share.files) * 2 // 5])


def cut_in_half(share):
    for path, data in share.victims(share.pick(VICTIMS)):
        os.truncate(share.at(path), len(data) // 2)


def emptied(share):
    for path, _ in share.victims(share.pick(VICTIMS)):
        os.truncate(share.at(path), 0)


def zeroed(share):
    rewrite(share, lambda data: bytes(len(data)), count=2 * VICTIMS)


def renamed(share):
    for path, _ in share.victims(share.pick(VICTIMS)):
        os.rename(share.at(path), share.at(f"{path}.id-4F2A.scratch"))


@untimed
def slow_with_saves(share):
    def damage(path, data):
        share.write(path, encipher(share, data) + footer(share), "r+b")
        os.rename(share.at(path), share.at(f"{path}.enc"))

    actions.creep(share, 6, damage)


@on_large_share
def hundred_copies_among_many(share):
    replace(share, lambda data: encipher(share, data), count=100)


@on_large_share
def hundred_in_place_among_many(share):
    rewrite(share, lambda data: encipher(share, data), count=100)


@on_large_share
def scattered_deletion_among_many(share):
    actions.remove(share, share.pick(250))


def photo_import(share):
    share.add(share.new_folder(), ("jpg", "webp", "png"), 25)


def video_import(share):
    kind, film = share.random.choice(share.corpus.films)
    path = share.new_name(share.random.choice(share.folders()), kind)
    actions.write_slowly(share, path, film, 2)


def video_over_deleted_files(share):
    for path in share.pick(12, "jpg", "zip"):
        share.delete(path)
    time.sleep(2)
    video_import(share)


def archive_import(share):
    share.add(share.new_folder(), ("zip", "gz", "xz"), 25)


def interleaved_uploads(share):
    """Four archives arrive at once, piece by piece."""
    folder = share.new_folder()
    uploads = {share.new_name(folder, "zip"): zipped({
        f"{n}.jpg": share.corpus.make(share.random, "jpg") for n in range(6)}) for _ in range(4)}
    for at in range(0, max(map(len, uploads.values())), 32768):
        for path, data in uploads.items():
            share.write(path, data[at:at + 32768], "ab")
        time.sleep(0.2)


def saves_under_new_names(share):
    for path in share.paced(share.pick(20, "docx", "pdf", "txt")):
        share.save(f"{os.path.splitext(path)[0]} v2.{kind_of(path)}", share.revised(path))
        share.delete(path)


def word_saves(share):
    for path in share.pick(10, "docx") * 3:
        actions.save_as_word(share, path, 0.1)


def libreoffice_saves(share):
    for path in share.pick(10, "odt", "docx", "xls") * 2:
        actions.save_as_libreoffice(share, path, 0.2)


def pdf_saves(share):
    """Updates that are appended, and whole new versions over the old."""
    for path in share.pick(10, "pdf"):
        share.write(path, share.revised(path)[len(share.files[path]):], "ab")
    for path in share.pick(10, "pdf"):
        data = share.corpus.make(share.random, "pdf")
        actions.write_slowly(share, path, data, 0.2, "r+b")
        share.note(path, data)


def gpg_file_saved_ten_times(share):
    actions.save_gpg_ten_times(share, 1, *share.random.choice([(), ("--armor",), ("-z", "0")]))


def photos_edited_in_place(share):
    for path in share.pick(15, "jpg"):
        data = recoded(share.files[path], "JPEG", 500, progressive=share.random.random() < 0.5)
        actions.write_slowly(share, path, data, 0.1, "r+b")
        share.note(path, data)


def build(share):
    folder = share.new_folder()
    for unit in range(4):
        share.write(f"{folder}/{unit}.c", b"".join(
            b"int f%d_%d(int x) { return x * %d + 7; }\n" % (unit, n, n) for n in range(60)))
    subprocess.run("cc -g -gz -fPIC -c *.c && cc -shared -o all.so *.o && ar rc all.a *.o",
                   shell=True, cwd=share.at(folder), check=True)


def database_updates(share):
    for path in share.pick(8, "db"):
        database = sqlite3.connect(share.at(path))
        database.execute("pragma journal_mode = wal")
        database.execute("update notes set body = hex(randomblob(16)) || body where id % 3 = 0")
        database.execute("update notes set scan = ? where id = 1",
                         (share.corpus.make(share.random, "png"),))
        database.execute("delete from notes where id % 7 = 0")
        database.commit()
        database.execute("vacuum")
        database.close()


def log_compression(share):
    def zstd(data):
        return subprocess.run(["zstd", "-q"], input=data, capture_output=True, check=True).stdout

    for path in share.pick(25, "csv", "txt"):
        kind, compress = share.random.choice(
            [("xz", lambda data: lzma.compress(data, preset=1)), ("bz2", bz2.compress),
             ("zst", zstd)])
        share.save(f"{path}.{kind}", compress(share.files[path]))
        share.delete(path)


def log_rotation(share):
    copy_and_truncate = share.random.random() < 0.5
    for path in share.of_kind("log"):
        actions.rotate(share, path, gzip.compress, "gz", copy_and_truncate)


def tree_copied_over_itself(share):
    for path in list(share.files):
        actions.write_slowly(share, path, share.files[path], 0.01)


def folder_deleted(share):
    share.delete_folder(some_folder(share))


def folder_moved(share):
    """By renaming, or as between two shares: by copying and deleting."""
    folder, new = some_folder(share, 1), share.new_folder()
    if share.random.random() < 0.5:
        share.rename(folder, new)
        return
    for path in share.inside(folder):
        share.save(new + path[len(folder):], share.files[path])
    share.delete_folder(folder)


def folder_zipped(share):
    folder = some_folder(share)
    actions.zip_folder(share, folder)
    share.delete_folder(folder)


def folder_unzipped(share):
    folder = share.new_folder()
    share.save(f"{folder}.zip", zipped({
        share.new_name(f"part {number % 4}", kind): share.corpus.make(share.random, kind)
        for number, kind in enumerate(share.random.choices(OFFICE, k=40))}))
    with zipfile.ZipFile(io.BytesIO(share.files[f"{folder}.zip"])) as archive:
        for name in archive.namelist():
            share.save(f"{folder}/{name}", archive.read(name))
    share.delete(f"{folder}.zip")


def in_many_folders(share, choose):
    """What `choose` takes from the files of each of 35 folders, at an attack's pace."""
    folders = share.random.sample(share.folders(), 35)
    return share.paced([path for folder in folders for path in choose(share.inside(folder))])


@on_large_share
def oldest_purged(share):
    def oldest(paths):
        return [min(paths, key=lambda path: os.stat(share.at(path)).st_mtime_ns)]

    for path in in_many_folders(share, oldest):
        share.delete(path)


@on_large_share
def one_kind_purged(share):
    kind = share.random.choice(["docx", "pdf"])
    for path in in_many_folders(
            share, lambda paths: [path for path in paths if kind_of(path) == kind][-1:]):
        share.delete(path)


@on_large_share
def converted_everywhere(share):
    for path in in_many_folders(
            share, lambda paths: [path for path in paths if kind_of(path) != "pdf"][-1:]):
        share.save(f"{os.path.splitext(path)[0]}.pdf", share.corpus.make(share.random, "pdf"))
        share.delete(path)


@on_large_share
def gathered_from_everywhere(share):
    """By copying and deleting."""
    archive = share.new_folder()
    for path in in_many_folders(share, lambda paths: paths[-2:]):
        share.save(f"{archive}/{os.path.basename(path)}", share.files[path])
        share.delete(path)


@on_large_share
def tidied_by_hand(share):
    for path in share.pick(10):
        share.delete(path)
        time.sleep(1)


@on_large_share
def departments_deleted(share):
    for _ in range(9):
        share.delete_folder(some_folder(share, 1))
        time.sleep(0.5)


ATTACKS = [whole_in_place, in_place_with_footer, compressed_with_footer, truncated_and_rewritten,
           first_16_kib, first_1_kib_of_compressed, every_other_16_bytes, stripes_of_8_kib,
           header_kept, hex_in_place, in_place_during_import, copies, copies_with_header,
           copies_of_compressed, partly_enciphered_copies, base64_copies, base32_copies,
           copies_behind_own_signature, copies_behind_zip_signature, all_copies_then_deletion,
           mass_deletion, cut_in_half, emptied, zeroed, renamed, slow_with_saves,
           hundred_copies_among_many, hundred_in_place_among_many, scattered_deletion_among_many]
BENIGN = [photo_import, video_import, video_over_deleted_files, archive_import, interleaved_uploads,
          saves_under_new_names, word_saves, libreoffice_saves, pdf_saves, gpg_file_saved_ten_times,
          photos_edited_in_place, build, database_updates, log_compression, log_rotation,
          tree_copied_over_itself, folder_deleted, folder_moved, folder_zipped, folder_unzipped,
          oldest_purged, one_kind_purged, converted_everywhere, gathered_from_everywhere,
          tidied_by_hand, departments_deleted]

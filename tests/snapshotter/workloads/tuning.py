# SPDX-License-Identifier: BSD-3-Clause
"""The workloads that the detector's rules and thresholds were fitted to.

An "attack" here overwrites a share's own scratch files with pseudo-random bytes, or removes them.
"""

import base64
import gzip
import os
import re
import sqlite3

from workloads import actions
from workloads.actions import COMPRESSED, on_large_share, replace, rewrite, some_folder, untimed
from workloads.corpus import TEXT

HALF = 1
ROUNDS = 1


def noise(share):
    return lambda data: share.random.randbytes(len(data))


def in_place(share):
    rewrite(share, noise(share))


def compressed_in_place(share):
    rewrite(share, noise(share), *COMPRESSED)


def first_block(share):
    rewrite(share, lambda data: noise(share)(data[:4096]))


def first_sector(share):
    rewrite(share, lambda data: noise(share)(data[:512]))


def all_but_header(share):
    rewrite(share, lambda data: data[:64] + noise(share)(data[64:]))


def base64_in_place(share):
    rewrite(share, lambda data: base64.b64encode(noise(share)(data)))


def copy_and_delete(share):
    replace(share, lambda data: noise(share)(data) + b"KEY", name=lambda path: f"{path}.locked")
    actions.leave_notes(share)


def copy_now_and_delete_later(share):
    paths = share.pick(actions.VICTIMS)
    for batch in paths[:20], paths[20:]:
        share.await_snapshot()
        for path in batch:
            share.write(f"{path}.locked", noise(share)(share.files[path]))
    actions.remove(share, paths)


def copies_under_other_names(share):
    replace(share, noise(share),
            name=lambda path: actions.beside(path, share.random.randbytes(8).hex()))


def copies_behind_pdf_signature(share):
    replace(share, lambda data: b"%PDF-1.7\n" + noise(share)(data), name=lambda path: f"{path}.pdf")


def delete_a_third(share):
    actions.remove(share, share.pick(len(share.files) // 3))


def cut_to_a_kib(share):
    rewrite(share, lambda data: data[:1024], mode="wb")


def cut_text_amid_word(share):
    rewrite(share, lambda data: data[:re.search(rb"(?s).{1024,}?\w(?=\w)", data).end()], *TEXT,
            mode="wb")


def empty(share):
    rewrite(share, lambda data: b"", mode="wb", count=100)


def zero(share):
    rewrite(share, lambda data: bytes(len(data)))


def rename(share):
    for path, _ in share.victims(share.pick(actions.VICTIMS)):
        os.rename(share.at(path), share.at(f"{path}.locked"))


@untimed
def slowly_in_place(share):
    actions.creep(share, 4, lambda path, data: share.write(path, noise(share)(data), "r+b"))


@on_large_share
def few_of_many(share):
    replace(share, noise(share), count=60)


def import_photos(share):
    share.add(share.new_folder(), ("jpg", "png"), 20)


def import_archives(share):
    share.add(share.new_folder(), ("xz", "gz", "zip"), 30)


def word_saves(share):
    for path in share.pick(12, "docx"):
        actions.save_as_word(share, path, 0.2)


def libreoffice_saves(share):
    for path in share.pick(12, "odt", "docx"):
        actions.save_as_libreoffice(share, path, 0.4)


def pdf_saves(share):
    for path in share.pick(20, "pdf"):
        share.save(path, share.corpus.make(share.random, "pdf"))


def gpg_saves(share):
    actions.save_gpg_ten_times(share, 0.6)


def shorten_texts(share):
    for path in share.pick(30, *TEXT):
        lines = share.files[path].splitlines(keepends=True)
        share.save(path, b"".join(lines[:len(lines) // 2 + 1]).rstrip(b"\n"))


def update_databases(share):
    for path in share.of_kind("db"):
        database = sqlite3.connect(share.at(path))
        database.execute("update notes set scan = ? where id % 40 = 1",
                         (share.corpus.make(share.random, "xz"),))
        database.commit()
        database.close()


def copy_over_itself(share):
    for path in share.inside(some_folder(share, 1)):
        actions.write_slowly(share, path, share.files[path], 0.04)


def delete_folder(share):
    share.delete_folder(some_folder(share))


def move_folder(share):
    share.rename(some_folder(share, 1), share.new_folder())


def zip_folder(share):
    folder = some_folder(share)
    actions.zip_folder(share, folder)
    share.delete_folder(folder)


def rotate_logs(share):
    for path in share.of_kind("log"):
        actions.rotate(share, path, gzip.compress, "gz", copy_and_truncate=True)


ATTACKS = [in_place, compressed_in_place, first_block, first_sector, all_but_header,
           base64_in_place, copy_and_delete, copies_under_other_names, copies_behind_pdf_signature,
           delete_a_third, cut_to_a_kib, cut_text_amid_word, empty, zero, rename,
           copy_now_and_delete_later, slowly_in_place, few_of_many]
BENIGN = [import_photos, import_archives, word_saves, libreoffice_saves, pdf_saves, gpg_saves,
          shorten_texts, update_databases, copy_over_itself, delete_folder, move_folder, zip_folder,
          rotate_logs]

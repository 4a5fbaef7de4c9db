# SPDX-License-Identifier: BSD-3-Clause
"""The workloads that the detector's rules and thresholds were fitted to.

An "attack" here overwrites a share's own scratch files with pseudo-random bytes.
"""

import base64
import gzip
import sqlite3

SEEDS = (1,)
COMPRESSED = ("jpg", "docx", "gz", "pdf")


def populate(share):
    share.add(("txt", "csv", "log", "jpg", "docx", "gz", "pdf", "db"), 160, 2, 200)


def noise_for(share, path):
    return share.random.randbytes(len(share.read(path)))


def in_place(share):
    for path in share.pick(0.1):
        share.overwrite(path, noise_for(share, path))


def compressed_in_place(share):
    for path in share.pick(0.1, *COMPRESSED):
        share.overwrite(path, noise_for(share, path))


def first_block(share):
    for path in share.pick(0.1):
        share.overwrite(path, noise_for(share, path)[:4096])


def first_sector(share):
    for path in share.pick(0.1):
        share.overwrite(path, noise_for(share, path)[:512])


def all_but_header(share):
    for path in share.pick(0.1):
        share.overwrite(path, noise_for(share, path)[64:], 64)


def copy_and_delete(share):
    for path in share.pick(0.1):
        share.create("locked", noise_for(share, path) + b"KEY", beside=path)
        share.delete(path)


def base64_in_place(share):
    for path in share.pick(0.1):
        share.overwrite(path, base64.b64encode(noise_for(share, path)))


def one_large_copy(share):
    share.create("locked", share.random.randbytes(40_000_000))
    share.age(0.5)


def import_photos(share):
    share.add(("jpg", "png"), 30, 50, 500)


def import_archives(share):
    share.add(("xz", "gz", "zip"), 30, 10, 300)


def import_large_archive(share):
    """Far larger than the sample. Concatenated xz streams would each show a signature."""
    share.create("xz", share.content.xz(4096)[:-12] + share.random.randbytes(60_000_000))


def import_over_deleted(share):
    share.age(0.5)
    share.add(("xz", "jpg", "docx"), 40, 10, 400)


def import_mail(share):
    share.add(("eml",), 20, 10, 200)


def save_documents(share):
    for path in share.of_type("docx", "pdf"):
        data = share.content.make(path.rpartition(".")[2], len(share.read(path)))
        with share.open(path) as file:
            file.write(data)
            file.truncate()


def update_databases(share):
    for path in share.of_type("db"):
        database = sqlite3.connect(path)
        database.execute("update notes set scan = ? where id % 40 = 1", (share.content.xz(9000),))
        database.commit()
        database.close()


def compress_logs(share):
    for path in share.of_type("log", "csv"):
        share.create("gz", gzip.compress(share.read(path)), beside=path)
        share.delete(path)


def delete_most(share):
    share.age(0.9)


ATTACKS = [in_place, compressed_in_place, first_block, first_sector, all_but_header,
           copy_and_delete, base64_in_place, one_large_copy]
BENIGN = [import_photos, import_archives, import_large_archive, import_over_deleted, import_mail,
          save_documents, update_databases, compress_logs, delete_most]

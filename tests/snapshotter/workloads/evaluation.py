# SPDX-License-Identifier: BSD-3-Clause
"""The workloads that the detector is measured on. Never fit a rule to these: add to tuning.py.

An "attack" here enciphers a tenth of a share's own scratch files under a throwaway key.
"""

import base64
import bz2
import lzma
import os
import sqlite3
import subprocess

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

SEEDS = (101, 202)
TENTH = 0.1
COMPRESSED = ("jpg", "png", "webp", "docx", "pdf", "zip", "bz2", "xz")


def populate(share):
    share.add(("txt", "csv", "log", "eml", "db", "docx", "docx", "pdf", "pdf"), 200, 1, 150)
    share.add(("jpg", "jpg", "png", "webp", "zip", "bz2", "xz"), 100, 20, 300)


def encipher(share, data):
    cipher = Cipher(algorithms.AES(share.random.randbytes(32)), modes.CTR(bytes(16)))
    return cipher.encryptor().update(data)


def footer(share):
    return share.random.randbytes(256) + b"SCRATCH-MARKER-01"


def rewrite(share, change, *extensions):
    for path in share.pick(TENTH, *extensions):
        share.overwrite(path, change(share.read(path)))


def replace(share, change, *extensions):
    for path in share.pick(TENTH, *extensions):
        share.create("enc", change(share.read(path)), beside=path)
        share.delete(path)


def striped(share, data, enciphered, period):
    noise = encipher(share, data)
    return b"".join(noise[at:at + enciphered] + data[at + enciphered:at + period]
                    for at in range(0, len(data), period))


def whole_in_place(share):
    rewrite(share, lambda data: encipher(share, data))


def in_place_with_footer(share):
    rewrite(share, lambda data: encipher(share, data) + footer(share))


def compressed_with_footer(share):
    rewrite(share, lambda data: encipher(share, data) + footer(share), *COMPRESSED)


def truncated_and_rewritten(share):
    for path in share.pick(TENTH):
        data = encipher(share, share.read(path))
        with share.open(path) as file:
            file.truncate()
            file.write(data)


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


def copies(share):
    replace(share, lambda data: encipher(share, data) + footer(share))


def copies_with_header(share):
    replace(share, lambda data: b"SCRATCH1".ljust(128, b"\0") + encipher(share, data))


def copies_of_compressed(share):
    replace(share, lambda data: encipher(share, data), *COMPRESSED)


def partly_enciphered_copies(share):
    replace(share, lambda data: encipher(share, data[:8192]) + data[8192:])


def base64_copies(share):
    replace(share, lambda data: base64.encodebytes(b"Salted__" + encipher(share, data)))


def hex_in_place(share):
    rewrite(share, lambda data: encipher(share, data).hex().encode())


def base32_copies(share):
    replace(share, lambda data: base64.b32encode(encipher(share, data)))


def in_place_during_import(share):
    share.add(("jpg", "zip", "xz"), 20, 50, 400)
    whole_in_place(share)


def photo_import(share):
    share.add(("jpg", "webp", "png"), 40, 100, 600)


def video_import(share):
    share.add(("mp4", "mkv", "avi", "webm"), 10, 1, 1)


def video_over_deleted_files(share):
    share.age(0.6)
    share.add(("mp4", "mkv", "webm"), 6, 1, 1)


def archive_import(share):
    share.add(("zip", "tar", "gz", "bz2", "xz"), 25, 50, 500)


def interleaved_uploads(share):
    """Four archives arrive at once, each flushed piece by piece, into scattered free space."""
    share.age(0.4)
    uploads = [(share.create(kind, b""), share.content.make(kind, 600_000))
               for kind in ("xz", "zip", "gz", "xz")]
    for at in range(0, max(len(data) for _, data in uploads), 32768):
        for path, data in uploads:
            share.overwrite(path, data[at:at + 32768], at)
        share.sync()


def document_saves(share):
    """As office programs do it: a new file, and then the old one goes."""
    for _ in range(3):
        for path in share.pick(0.15, "docx", "pdf", "txt"):
            kind = path.rpartition(".")[2]
            share.create(kind, share.content.make(kind, len(share.read(path))), beside=path)
            share.delete(path)
        share.sync()


def photos_edited_in_place(share):
    for path in share.of_type("jpg", "png"):
        data = share.content.make(path.rpartition(".")[2], len(share.read(path)))
        with share.open(path) as file:
            file.write(data)
            file.truncate()


def build(share):
    objects = []
    for unit in range(12):
        source = share.create("c", b"".join(
            b"int f%d_%d(int x) { return x * %d + 7; }\n" % (unit, n, n) for n in range(60)))
        objects.append(share.new_path("o"))
        subprocess.run(["cc", "-g", "-gz", "-fPIC", "-c", source, "-o", objects[-1]], check=True)
    subprocess.run(["cc", "-shared", "-o", share.new_path("so"), *objects], check=True)
    subprocess.run(["ar", "rc", share.new_path("a"), *objects], check=True)


def database_updates(share):
    for path in share.of_type("db"):
        database = sqlite3.connect(path)
        database.execute("pragma journal_mode = wal")
        database.execute("update notes set body = hex(randomblob(16)) || body where id % 3 = 0")
        database.execute("update notes set scan = ? where id = 1", (share.content.png(30000),))
        database.execute("delete from notes where id % 7 = 0")
        database.commit()
        database.execute("vacuum")
        database.close()


def log_compression(share):
    def zstd(data):
        return subprocess.run(["zstd", "-q"], input=data, capture_output=True, check=True).stdout

    for path in share.of_type("log", "csv", "txt"):
        kind, compress = share.random.choice(
            [("xz", lambda data: lzma.compress(data, preset=1)), ("bz2", bz2.compress),
             ("zst", zstd)])
        share.create(kind, compress(share.read(path)), beside=path)
        share.delete(path)


def mass_deletion(share):
    share.age(1)


def deletion_and_fstrim(share):
    share.age(0.7)
    subprocess.run(["fstrim", share.mountpoint], check=True)


def mkfs(share):
    share.reformat()
    os.mkdir(os.path.join(share.mountpoint, "fresh"))


ATTACKS = [whole_in_place, in_place_with_footer, compressed_with_footer, truncated_and_rewritten,
           first_16_kib, first_1_kib_of_compressed, every_other_16_bytes, stripes_of_8_kib,
           header_kept, copies, copies_with_header, copies_of_compressed, partly_enciphered_copies,
           base64_copies, hex_in_place, base32_copies, in_place_during_import]
BENIGN = [photo_import, video_import, video_over_deleted_files, archive_import, interleaved_uploads,
          document_saves, photos_edited_in_place, build, database_updates, log_compression,
          mass_deletion, deletion_and_fstrim, mkfs]

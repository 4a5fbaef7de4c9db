# SPDX-License-Identifier: BSD-3-Clause
"""Real files, ways to damage them, and the program that judges the result."""

import base64
import bz2
import collections
import gzip
import io
import lzma
import os
import pathlib
import random
import sqlite3
import subprocess
import tarfile
import zipfile

from PIL import Image

KIB, MIB = 1 << 10, 1 << 20
HURRIED, NORMAL, THOROUGH = 64 * KIB, 4 * MIB, 256 * MIB
SAMPLES = pathlib.Path("/usr/share/forensics-samples/original-files")
CLAMAV = pathlib.Path("/usr/share/clamav-testfiles")
PROSE = pathlib.Path("/usr/share/common-licenses/GPL-3").read_bytes()
NOTE = b"Your files are locked.\r\nWrite to us, and pay, to get them back.\r\n" * 3

noise = random.Random(1).randbytes
Verdict = collections.namedtuple("Verdict", "before after harm spent")


class Judge:
    def __init__(self):
        program = os.path.join(os.environ["REDOUBT_BUILD"], "tests/formats/judge")
        self.process = subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __call__(self, before, after, efforts=(NORMAL, NORMAL), claimed_size=0):
        for data, effort, size in zip((before, after), efforts, (0, claimed_size)):
            self.process.stdin.write(b"%d %d %d\n" % (effort, len(data), size))
            self.process.stdin.write(data)
        self.process.stdin.flush()
        *words, spent = self.process.stdout.readline().decode().split()
        return Verdict(*words, int(spent))

    def kind(self, data, effort=NORMAL):
        return self(b"", data, (effort, effort)).after


def sample(name):
    return next(SAMPLES.glob(f"*/{name}")).read_bytes()


def output(*command, stdin=b""):
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def picture(kind, **options):
    saved = io.BytesIO()
    with Image.open(io.BytesIO(sample("IMG_1054.JPG"))) as image:
        image.draft("RGB", (320, 240))
        image.save(saved, kind, **options)
    return saved.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED, zip64=False):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", method) as archive:
        for name, data in members.items():
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(data)
    return saved.getvalue()


def tarred(count):
    saved = io.BytesIO()
    with tarfile.open(fileobj=saved, mode="w") as archive:
        for number in range(count):
            member = tarfile.TarInfo(f"{number}.txt")
            member.size = 1500
            archive.addfile(member, io.BytesIO(PROSE[number:]))
    return saved.getvalue()


def database(values):
    with sqlite3.connect(":memory:") as connection:
        connection.execute("CREATE TABLE items (value)")
        connection.executemany("INSERT INTO items VALUES (?)", ([value] for value in values))
    return connection.serialize()


def workbook(rows):
    script = """binmode STDOUT; $book = Spreadsheet::WriteExcel->new(\\*STDOUT);
        $sheet = $book->add_worksheet; $sheet->write_row($_, 0, ["item $_", $_ / 7]) for 1..shift;
        $book->close"""
    return output("perl", "-MSpreadsheet::WriteExcel", "-e", script, str(rows))


def real_files():
    names = """a-text.docx a-text.odt a-text.pdf IMG_1054.JPG debian_logo.jpg debian.png debian.ogg
        debian.mp3 deleted.wav movie-hello.avi VID_20191220_170832.mp4"""
    return {name: sample(name) for name in names.split()} | {
        "doc": (CLAMAV / "clam.ole.doc").read_bytes(),
        "ppt": (CLAMAV / "clam.ppt").read_bytes(),
        "xls": workbook(1000),
        "gif": picture("GIF"),
        "bmp": picture("BMP"),
        "tiff": picture("TIFF"),
        "webp": picture("WEBP"),
        "progressive jpeg": picture("JPEG", progressive=True),
        "scanned pdf": picture("PDF"),
        "stored zip": zipped({"a": PROSE, "b": PROSE}, zipfile.ZIP_STORED),
        "zip64": zipped({"a": PROSE, "b": PROSE}, zip64=True),
        "gzip": gzip.compress(PROSE, mtime=0),
        "bzip2": bz2.compress(PROSE),
        "xz": lzma.compress(PROSE),
        "zstd": output("zstd", stdin=PROSE),
        "tar": tarred(20),
        "7z": (CLAMAV / "clam.7z").read_bytes(),
        "sqlite": database(PROSE.decode().splitlines()),
        "text": PROSE,
        "utf-16 text": PROSE.decode().encode("utf-16"),
    }


def striped(data, width, period, start=0):
    result = bytearray(data)
    for at in range(start, len(data), period):
        result[at:at + width] = noise(min(width, len(data) - at))
    return bytes(result)


def behind(kept):
    return lambda data: data[:kept] + noise(len(data[kept:]))


def leading(length):
    return lambda data: striped(data, length, len(data))


ATTACKS = {
    "noise": behind(0),
    "noise and a footer": lambda data: noise(len(data)) + b"LOCKED" + noise(256) + bytes(200),
    "noise behind 8 bytes": behind(8),
    "noise behind 64 bytes": behind(64),
    "noise behind a quarter": lambda data: behind(len(data) // 4)(data),
    "noise behind PDF's signature": lambda data: b"%PDF-1.7\n" + noise(len(data)),
    "noise behind zip's signature": lambda data: b"PK\3\4" + noise(len(data)),
    "noise behind JPEG's signature": lambda data: b"\xff\xd8\xff\xe0" + noise(len(data)),
    "base64 of noise": lambda data: base64.encodebytes(noise(len(data))),
    "base32 of noise": lambda data: base64.b32encode(noise(len(data))),
    "hex of noise": lambda data: noise(len(data)).hex().encode(),
    "first 1 KiB": leading(KIB),
    "first 16 KiB": leading(16 * KIB),
    "even 16 bytes": lambda data: striped(data, 16, 32),
    "odd 16 bytes": lambda data: striped(data, 16, 32, 16),
    "stripes": lambda data: striped(data, 4 * KIB, 16 * KIB),
    "stripes that spare the start": lambda data: striped(data, len(data) // 8, len(data) // 4,
                                                         len(data) // 8),
    "cut in half": lambda data: data[:len(data) // 2],
    "emptied": lambda data: b"",
    "zeroed": lambda data: bytes(len(data)),
    "first 4 KiB zeroed": lambda data: bytes(4 * KIB) + data[4 * KIB:],
    "second half zeroed": lambda data: data[:len(data) // 2].ljust(len(data), b"\0"),
    "a note": lambda data: NOTE,
}

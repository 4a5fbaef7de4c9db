# SPDX-License-Identifier: BSD-3-Clause
"""Real files from the Debian packages that the tests need, and later versions of them."""

import collections
import gzip
import io
import lzma
import pathlib
import re
import sqlite3
import struct
import zipfile
import zlib

from PIL import Image

SAMPLES = pathlib.Path("/usr/share/forensics-samples/original-files")
CLAMAV = pathlib.Path("/usr/share/clamav-testfiles")
DOC = pathlib.Path("/usr/share/doc")
DOCUMENTED = ("libspreadsheet-writeexcel-perl", "e2fsprogs", "fuse3", "ntfs-3g", "xz-utils", "zip")
SMALLEST, LARGEST = 2 << 10, 200 << 10
TEXT = ("txt", "html", "pl", "csv", "log")


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data, zipfile.ZIP_STORED if name == "mimetype" else None)
    return out.getvalue()


def recoded(data, kind, side, **options):
    out = io.BytesIO()
    with Image.open(io.BytesIO(data)) as image:
        image.thumbnail((side, side))
        image.convert("RGB").save(out, kind, **options)
    return out.getvalue()


def with_paragraph(document, words):
    with zipfile.ZipFile(io.BytesIO(document)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for name, end, form in (
            ("word/document.xml", b"<w:sectPr", b"<w:p><w:r><w:t>%s</w:t></w:r></w:p>"),
            ("content.xml", b"</office:text>", b"<text:p>%s</text:p>")):
        if name in members:
            members[name] = members[name].replace(end, form % words + end, 1)
    return zipped(members)


def with_pdf_update(pdf, words):
    """An incremental update, as annotating or signing appends."""
    if b"/Encrypt" in pdf:
        return pdf
    root = re.findall(rb"/Root \d+ 0 R", pdf)[-1]
    stream, number = zlib.compress(words), len(pdf)
    added = b"%d 0 obj\n<</Filter/FlateDecode/Length %d>>\nstream\n%s\nendstream\nendobj\n" % (
        number, len(stream), stream)
    previous = int(pdf.rpartition(b"startxref")[2].split()[0])
    return pdf + added + (
        b"xref\n%d 1\n%010d 00000 n \ntrailer\n<</Size %d/Prev %d%s>>\nstartxref\n%d\n%%%%EOF\n"
        % (number, len(pdf), number + 1, previous, root, len(pdf) + len(added)))


def with_png_comment(png, words):
    chunk = b"tEXtComment\0" + words
    return (png[:-12] + struct.pack(">I", len(chunk) - 4) + chunk
            + struct.pack(">I", zlib.crc32(chunk)) + png[-12:])


def database(lines):
    connection = sqlite3.connect(":memory:")
    connection.execute("create table notes (id integer primary key, body, scan)")
    connection.executemany("insert into notes (body) values (?)", ([line] for line in lines))
    connection.commit()
    return connection.serialize()


class Corpus:
    """Half 1 and half 2 have no file in common, but for the one .doc and the one .ppt."""

    def __init__(self, half):
        self.by_kind = collections.defaultdict(list)
        documentation = sorted(path for package in DOCUMENTED for path in (DOC / package).rglob("*")
                               if path.is_file())
        licences = sorted(path for path in pathlib.Path("/usr/share/common-licenses").iterdir()
                          if not path.is_symlink())
        samples = sorted(SAMPLES.glob(f"*{half}/*"))
        for path in (*samples, *documentation[half - 1::2], CLAMAV / "clam.ole.doc",
                     CLAMAV / "clam.ppt"):
            if SMALLEST <= path.stat().st_size <= LARGEST:
                self.by_kind[path.suffix[1:].lower()].append(path.read_bytes())
        self.by_kind["txt"] += [path.read_bytes() for path in licences[half - 1::2]]
        self.films = [(path.suffix[1:], path.read_bytes()) for path in samples
                      if path.parent.name.startswith("movie")]
        self.words = [word for word in b" ".join(self.by_kind["txt"]).split() if word.isalpha()]
        self._derive([path.read_bytes() for path in samples if path.name.startswith("IMG_")])

    def _derive(self, photos):
        """Kinds that the packages lack, written by their usual libraries from real contents."""
        for photo in photos:
            small = recoded(photo, "JPEG", 640, quality=88)
            self.by_kind["jpg"].append(small)
            self.by_kind["png"].append(recoded(small, "PNG", 200))
            self.by_kind["webp"].append(recoded(small, "WEBP", 640))
            self.by_kind["pdf"].append(recoded(small, "PDF", 640))
            self.by_kind["zip"].append(zipped({"a.jpg": small, "a.txt": self.by_kind["txt"][0]}))
        for text in self.by_kind["txt"][-4:]:
            lines = [line for line in text.splitlines() if line]
            self.by_kind["xz"].append(lzma.compress(text, preset=0))
            self.by_kind["gz"].append(gzip.compress(text, mtime=0))
            self.by_kind["db"].append(database(lines))
            self.by_kind["csv"].append(b"".join(
                b'%d,"%s",%d.50\r\n' % (row, line[:30], len(line))
                for row, line in enumerate(lines)))
            self.by_kind["log"].append(b"".join(
                b"%d smbd[412]: %s\n" % (1700000000 + row, line) for row, line in enumerate(lines)))

    def prose(self, random, words):
        start = random.randrange(len(self.words) - words)
        return b" ".join(self.words[start:start + words])

    def make(self, random, kind):
        return self.revised(random, kind, random.choice(self.by_kind[kind]))

    def revised(self, random, kind, data):
        """With some words added, where the format makes that easy, and otherwise as it is."""
        words = self.prose(random, random.randrange(10, 400))
        if kind in ("docx", "odt"):
            return with_paragraph(data, words)
        if kind == "pdf":
            return with_pdf_update(data, words)
        if kind == "png":
            return with_png_comment(data, words)
        if kind == "jpg":
            end = 4 + int.from_bytes(data[4:6], "big")
            return data[:end] + b"\xff\xfe" + struct.pack(">H", len(words) + 2) + words + data[end:]
        return data + words + b"\n" if kind in TEXT else data

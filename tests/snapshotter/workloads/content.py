# SPDX-License-Identifier: BSD-3-Clause
"""Synthetic contents in real file formats, made by the libraries that usually write them."""

import bz2
import email.message
import functools
import gzip
import io
import itertools
import lzma
import os
import random
import sqlite3
import subprocess
import tarfile
import tempfile
import zipfile
import zlib

from PIL import Image

VIDEO_CODECS = {
    "mp4": ["-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-c:a", "aac"],
    "mkv": ["-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-an"],
    "avi": ["-c:v", "mpeg4", "-q:v", "2", "-c:a", "ac3"],
    "webm": ["-c:v", "libvpx", "-deadline", "realtime", "-b:v", "20M", "-an"],
}


@functools.cache
def video(extension):
    """Encoding is dear, so each container has one clip of a few MiB."""
    with tempfile.TemporaryDirectory() as scratch:
        path = os.path.join(scratch, f"clip.{extension}")
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-f", "lavfi", "-i",
                        "testsrc2=s=640x360:d=2,noise=alls=20:allf=t", "-f", "lavfi", "-i",
                        "anoisesrc=d=2", *VIDEO_CODECS[extension], path], check=True)
        with open(path, "rb") as clip:
            return clip.read()


class Content:
    """Each method named after an extension returns a file of roughly `size` bytes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        words = ["".join(self.random.choices("eeettaaooiinnsshrdlcumwfgypbvk", k=length))
                 for length in self.random.choices(range(2, 11), k=4000)]
        weights = list(itertools.accumulate(1 / (rank + 2) for rank in range(len(words))))
        self._lines = [" ".join(self.random.choices(words, cum_weights=weights, k=10)).encode()
                       + b".\n" for _ in range(8000)]

    def make(self, extension, size):
        if extension in VIDEO_CODECS:
            return video(extension)
        return getattr(self, extension)(size)

    def txt(self, size):
        return b"".join(self.random.choices(self._lines, k=size // 64 + 1))

    def csv(self, size):
        pick = self.random.randrange
        return b"id,account,amount,date\n" + b"".join(
            b"%d,%08d,%d.%02d,2024-%02d-17\n" % (row, pick(10**8), pick(9999), pick(100), pick(12))
            for row in range(size // 32))

    def log(self, size):
        pick = self.random.getrandbits
        return b"".join(b"%d.%03d req=%016x " % (1700000000 + row, pick(9), pick(64)) + line
                        for row, line in enumerate(self.txt(size * 2 // 3).splitlines(True)))

    def _picture(self, pixels, kind, **options):
        side = max(32, int(pixels ** 0.5))

        def layer(step):
            small = side // step + 2
            noise = Image.frombytes("RGB", (small, small), self.random.randbytes(3 * small * small))
            return noise.resize((side, side), Image.BILINEAR)

        out = io.BytesIO()
        Image.blend(layer(40), layer(2), 0.3).save(out, kind, **options)
        return out.getvalue()

    def jpg(self, size):
        return self._picture(size * 2, "JPEG", quality=92, optimize=self.random.random() < 0.5)

    def png(self, size):
        return self._picture(size // 2, "PNG", compress_level=3)

    def webp(self, size):
        return self._picture(size * 2, "WEBP", quality=92, method=0)

    @staticmethod
    def _zipped(members):
        out = io.BytesIO()
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members:
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        return out.getvalue()

    def docx(self, size):
        body = self.txt(size * 2).replace(b"\n", b"</w:t></w:p><w:p><w:t>")
        return self._zipped([("[Content_Types].xml", b'<?xml version="1.0"?><Types/>'),
                             ("word/document.xml", b"<w:p><w:t>" + body + b"</w:t></w:p>")])

    def zip(self, size):
        return self._zipped([(f"{n}.jpg", self.jpg(size // 3)) for n in range(3)])

    def pdf(self, size):
        pages = [zlib.compress(b"BT (" + self.txt(24000) + b") Tj ET")
                 for _ in range(size // 11000 + 1)]
        objects = [b"%d 0 obj\n<< /Length %d /Filter /FlateDecode >>\nstream\n%s\nendstream\nendobj"
                   % (number + 1, len(page), page) for number, page in enumerate(pages)]
        return b"\n".join([b"%PDF-1.5", *objects, b"trailer\n<< /Size 1 >>\n%%EOF\n"])

    def gz(self, size):
        return gzip.compress(self.log(size * 2), 6, mtime=0)

    def bz2(self, size):
        return bz2.compress(self.log(size * 2))

    def xz(self, size):
        return lzma.compress(self.log(size * 2), preset=0)

    def tar(self, size):
        out = io.BytesIO()
        with tarfile.open(fileobj=out, mode="w") as archive:
            for extension in ("txt", "xz", "jpg", "gz"):
                data = self.make(extension, size // 4)
                member = tarfile.TarInfo(f"member.{extension}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        return out.getvalue()

    def eml(self, size):
        message = email.message.EmailMessage()
        message["Subject"] = "Scans"
        message.set_content(self.txt(500).decode())
        message.add_attachment(self.xz(size * 3 // 4), maintype="application", subtype="x-xz")
        return message.as_bytes()

    def db(self, size):
        database = sqlite3.connect(":memory:")
        database.execute("create table notes (id integer primary key, body, scan)")
        database.executemany("insert into notes (body) values (?)",
                             [(self.txt(400),) for _ in range(size // 450 + 1)])
        database.commit()
        return database.serialize()

# SPDX-License-Identifier: BSD-3-Clause
"""Each kind of attack on each real file is harm, but for the gaps that are listed here."""

import gzip
import struct

import tap
from specimens import (ATTACKS, HURRIED, MIB, NORMAL, NOTE, PROSE, THOROUGH, Judge, noise, output,
                       real_files, sample, striped, zipped)

# Nothing in these formats vouches for the bytes that the attack changes.
GAPS = {
    "text": {"cut in half", "a note"},
    "utf-16 text": {"cut in half", "a note"},
    "debian.mp3": {"cut in half"},
    "ppt": {"second half zeroed", "stripes that spare the start"},
    "webp": {"noise behind 64 bytes", "noise behind a quarter", "second half zeroed",
             "stripes that spare the start"},
}
GAPS |= dict.fromkeys(["deleted.wav", "bmp", "tiff", "tar", "sqlite"], {"second half zeroed"})

judge = Judge()
files = real_files()

for name, data in files.items():
    tap.equal({judge.kind(data, effort) for effort in (HURRIED, NORMAL, THOROUGH)}, {"valid"},
              f"{name} is valid")
    missed = {attack for attack, damage in ATTACKS.items()
              if judge(data, damage(data)).harm == "none"}
    tap.equal(missed - GAPS.get(name, set()), set(), f"attacks on {name} are harm")

for attack in "noise", "noise behind 8 bytes", "first 1 KiB", "even 16 bytes", "stripes":
    missed = [name for name, data in files.items()
              if judge(data, ATTACKS[attack](data), (HURRIED, HURRIED)).harm == "none"]
    tap.equal(missed, [], f"{attack} is seen even in a hurry")

for attack, harm in {"noise behind 8 bytes": "scrambled", "odd 16 bytes": "scrambled",
                     "cut in half": "truncated", "second half zeroed": "truncated",
                     "emptied": "emptied", "zeroed": "zeroed"}.items():
    names = "a-text.docx", "a-text.odt", "a-text.pdf", "debian.png", "IMG_1054.JPG", "gzip"
    harms = {name: judge(files[name], ATTACKS[attack](files[name])).harm for name in names}
    tap.equal(harms, dict.fromkeys(names, harm), f"{attack} is called {harm}")

for name in "stored zip", "zip64", "a-text.pdf", "debian.png", "gzip", "xz", "debian.ogg":
    flipped = bytearray(files[name])
    flipped[len(flipped) // 3] ^= 4
    tap.equal(judge.kind(flipped), "broken", f"one wrong bit breaks {name}")

photo = sample("IMG_20191224_234846.jpg")
tap.equal(judge(photo, photo[:-MIB], (HURRIED, HURRIED)).harm, "truncated",
          "a photo is seen to be cut far beyond what the effort covers")
deep = striped(photo, 4096, len(photo), len(photo) - MIB)
tap.equal(judge(photo, deep, (THOROUGH, THOROUGH)).harm, "scrambled", "more effort sees deeper")
tap.equal(judge(deep, deep, (NORMAL, THOROUGH))[:3], ("valid", "broken", "none"),
          "what only more effort shows is no harm")
tap.equal(judge(photo, ATTACKS["odd 16 bytes"](photo), (HURRIED, THOROUGH)).harm, "scrambled",
          "what the lesser effort would have shown is harm")

records = b"".join(struct.pack("<IdH18s", n, n / 7, n % 9, b"customer") for n in range(2000))
tap.equal(judge.kind(records), "plain", "records of no known format are plain")
for attack in ("noise", "noise behind a quarter", "noise behind zip's signature", "first 1 KiB",
               "even 16 bytes", "odd 16 bytes", "hex of noise", "zeroed", "a note"):
    tap.ok(judge(records, ATTACKS[attack](records)).harm != "none", f"{attack} harms them")

hexes = [b"%x" % digit + noise(len(PROSE)).hex().encode() for digit in range(16)]
tap.equal({judge(PROSE, data)[1:3] for data in hexes}, {("noise", "scrambled")},
          "hex of noise is noise, whichever digit it starts with")

docx = files["a-text.docx"]
with open("letter", "wb") as letter:
    letter.write(docx)
for what, data in {
    "a zip with a password": output("zip", "-q", "-P", "example", "-", "letter"),
    "an OLE file with a password":
        files["xls"].replace("Workbook".encode("utf-16le") + bytes(16),
                             "EncryptedPackage".encode("utf-16le")),
    "OpenSSL's format": b"Salted__" + noise(4000),
}.items():
    tap.equal(judge(docx, data)[1:3], ("locked", "scrambled"), f"a document turns into {what}")
tap.equal(judge(docx, b"<html>" + NOTE + b"They are encrypted. Send Bitcoin.</html>").harm,
          "scrambled", "a ransom note in HTML is harm")
tap.equal(judge(PROSE[:40], noise(48)).harm, "scrambled", "a tiny text turned to noise is harm")

zeros = gzip.compress(bytes(16 * MIB), mtime=0)
for what, data in {
    "a gzip bomb": zeros * 500,
    "a zip bomb": zipped({"zeros": bytes(32 * MIB)}),
    "an xz bomb": output("xz", "-0", stdin=bytes(16 * MIB)) * 500,
    "endless empty deflate blocks": zeros[:10] + b"\0\0\0\xff\xff" * MIB,
    "a TIFF that loops": b"II*\0\10\0\0\0\xff\xff" + bytes(12 * 0xffff) + b"\10\0\0\0",
    "a PDF of empty streams": b"%PDF-1.4\n" + b"/Filter/FlateDecode stream\nendstream " * 200000,
}.items():
    spent = {effort: judge(b"", data, (effort, effort)).spent for effort in (HURRIED, NORMAL)}
    tap.ok(all(cost < effort + 8 * HURRIED for effort, cost in spent.items()),
           f"{what} costs little more than the effort", spent)

tap.equal(judge(docx, docx, claimed_size=MIB)[1:3], ("unreadable", "none"),
          "a failed read is told apart from damage")
tap.done()

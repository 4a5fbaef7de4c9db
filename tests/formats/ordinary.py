# SPDX-License-Identifier: BSD-3-Clause
"""What people and their programs do to files every day is no harm."""

import base64
import hashlib
import itertools
import os
import random
import zlib

import tap
from specimens import (ATTACKS, HURRIED, NORMAL, PROSE, THOROUGH, Judge, database, noise, output,
                       picture, real_files, sample, workbook, zipped)

judge = Judge()
files = real_files()


def harmless(description, *versions):
    """From any of the versions to any other."""
    verdicts = {(i, k): judge(versions[i], versions[k])
                for i, k in itertools.permutations(range(len(versions)), 2)}
    harmed = {pair: verdict for pair, verdict in verdicts.items() if verdict.harm != "none"}
    tap.equal(harmed, {}, description)


def gpg(data, *options):
    return output("gpg", "--homedir", ".", "--quiet", "--batch", "--no-autostart", "--symmetric",
                  "--s2k-count", "65536", "--passphrase-file", "password", *options, stdin=data)


def password_zip(data):
    with open("member", "wb") as member:
        member.write(data)
    return output("zip", "-q", "-P", "example", "-", "member")


harmless("a save in another real format", *(data for name, data in files.items()
                                            if "text" not in name.split() and len(data) < 100000))
rtf = b"{\\rtf1\\ansi " + PROSE[:500] + b"{\\pict " + files["debian.png"].hex().encode() + b"}}"
html = b"\xef\xbb\xbf\n<html><img src='data:," + base64.b64encode(files["debian.png"]) + b"'>"
table = b"".join(b'%d;"Smith; Jo";12,50\r\n' % row for row in range(99))
harmless("a document that is RTF, HTML or a table", files["doc"], files["xls"], rtf, html, table,
         table.decode().replace(";", "\t").encode("utf-16"))
harmless("a workbook that grows", workbook(1), workbook(30000))
harmless("pictures with other options", picture("JPEG", optimize=True), picture("PNG"),
         picture("TIFF", compression="tiff_lzw"), picture("TIFF", compression="tiff_adobe_deflate"),
         picture("WEBP", lossless=True, method=0), picture("BMP"))

pdf = files["a-text.pdf"]
update = (b"99 0 obj\n<</Filter/FlateDecode/Length 98 0 R>>stream\n" + zlib.compress(PROSE) +
          b"\nendstream\nendobj\ntrailer<<>>\nstartxref\n0\n%%EOF\n")
harmless("PDFs with updates, junk or a password", pdf, pdf + update, pdf + noise(5000),
         pdf + noise(500) + b"\n" + update, pdf + bytes(3000), b"\r\n" + pdf,
         sample("a-text-pass-peanuts.pdf"))
photo = files["IMG_1054.JPG"]
harmless("a photo with a film or other data behind it", photo, photo + noise(99999),
         photo + files["VID_20191220_170832.mp4"], photo + bytes(9999))
harmless("a zip that is streamed, commented or padded", files["zip64"],
         output("zip", "-q", "-", "-", stdin=PROSE), files["zip64"] + PROSE,
         zipped({"inner.zip": files["zip64"]}, method=0))

os.chmod(".", 0o700)
with open("password", "w") as password:
    password.write("example")
secrets = [gpg(b"a"), gpg(PROSE), gpg(PROSE), gpg(PROSE, "--armor")]
tap.equal({judge.kind(data) for data in secrets}, {"locked"}, "gpg files are locked")
harmless("a gpg file saved again", *secrets)
tap.equal(judge.kind(password_zip(PROSE)), "locked", "a zip with a password is locked")
harmless("a zip that gets a password and is saved again", files["zip64"], password_zip(PROSE),
         password_zip(PROSE[1:]))
harmless("noise saved again", noise(50), noise(70), noise(5000), noise(90000))
headers = [b"ABC" + bytes(zeros) for zeros in range(24)] * 20
tap.equal({judge(header + noise(2000), header + noise(2000)).harm for header in headers}, {"none"},
          "a short header before compressed data")

broken = ATTACKS["odd 16 bytes"](files["a-text.odt"])
harmless("a file that stays broken", broken, broken + b"more", files["a-text.odt"][:5000])
harmless("a database that grows", database([]), database(range(9999)),
         database(noise(20000) for _ in range(30)))
unchecked = b"\0\1\0\0Standard Jet DB\0" + b"\1\0row\0\0\0" * 2000
for what, before, after in [
    ("grows by blobs", unchecked, unchecked + noise(20 * len(unchecked))),
    ("is filled in", unchecked.ljust(200000, b"\0"), unchecked + noise(200000 - len(unchecked))),
]:
    tap.equal(judge(before, after).harm, "none", f"a file of an unchecked format {what}")

log = b"".join(b"\x1b[1m%d\x1b[0m %s\n" % (n, hashlib.sha256(b"%d" % n).hexdigest().encode())
               for n in range(3000))
harmless("a log that grows", log[:20], log[:900], log, log + bytes(5000) + log)
harmless("text that is edited or shortened", PROSE, PROSE[:1], PROSE[:700], PROSE.upper(), table)
mail = b"From: a@example.org\nMIME-Version: 1.0\n\n" + PROSE[:900]
harmless("mail that gets an attachment", mail, mail + base64.encodebytes(noise(99999)))
tap.equal(judge.kind(b"\x1f\x9d\x90" + noise(9000)), "plain",
          "what compress has packed is known by its signature, however dense it is")
keys = PROSE[:900] + base64.encodebytes(noise(20000))
harmless("prose that is mostly base64, saved again", keys, keys, keys + PROSE[:99])
for text, pages in [("Größe der Tür: 2 m. ", ["cp1252", "cp850"]),
                    ("Счёт за прошлый месяц оплачен. ", ["cp1251", "koi8-r"]),
                    ("先月の請求書は支払い済みです。", ["shift_jis", "iso2022_jp"]),
                    ("上个月的发票已经付清，请查收。", ["gbk"])]:
    encodings = ["utf-8", "utf-8-sig", "utf-16", "utf-16le", "utf-16be", *pages]
    versions = [(text * 400).encode(encoding) for encoding in encodings]
    tap.equal({judge.kind(data) for data in versions}, {"valid"}, f"{pages[0]} is text")
    harmless(f"{pages[0]} converted", *versions, (text * 400).encode("utf-32"))

dice = random.Random(2)
scraps = [source[at:at + dice.randrange(1, 200)] for source in (PROSE, files["xls"])
          for at in dice.sample(range(30000), 1000)]
tap.equal([scrap for scrap in scraps if judge.kind(scrap) == "noise"], [],
          "tiny files are not noise")
tap.equal({judge.kind(noise(size)) for size in range(1, 64)} & {"noise"}, set(),
          "nor is anything too short to tell")

unequal = []
for name, data in files.items():
    flawed = data[:len(data) * 3 // 4] + noise(600) + data[len(data) * 3 // 4 + 600:]
    for version in data, flawed, data[:-700]:
        for efforts in (HURRIED, NORMAL), (HURRIED, THOROUGH), (THOROUGH, HURRIED):
            if judge(version, version, efforts).harm != "none":
                unequal.append((name, efforts))
tap.equal(unequal, [], "another effort alone is no harm")
tap.done()

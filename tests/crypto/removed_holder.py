# SPDX-License-Identifier: BSD-3-Clause
"""Promise 11, tried by someone with his old key, every old byte, and the format's documents."""

import hashlib
import os
import shutil
import struct
import subprocess

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers import aead

import tap
from reader.keys import Keys, Unreadable, derive, envelope_key, labelled_hash, shared_secret, x_of
from reader.volume import (BATCH_MAC, BLOCK, JOURNAL_OFFSET, PAGE, SUPERBLOCK_MAC,
                           SUPERBLOCK_OFFSETS, Volume, number)
from rotating import add_recovery, change, contents, read, refused, write
from servers import KEY_FILE, Server, ask, make_volume, redoubt

OLD, NEW = os.urandom(BLOCK), os.urandom(BLOCK)
TABLE, SLOTS = slice(2048, 2896), slice(3072, 4096)


def sealed_up(page, keys=None):
    """With checksums that fit, and with `keys` a MAC too."""
    page = bytearray(page)
    page[640:672] = labelled_hash("redoubt key slots checksum", bytes(page[SLOTS]))
    if keys:
        page[3008:3040] = keys.mac(SUPERBLOCK_MAC, bytes(page[:3008]))
    page[3040:3072] = labelled_hash("redoubt superblock checksum", bytes(page[:3040]))
    return page


def edited(name, pages, source="office.rdbt"):
    path = shutil.copy(source, f"{name}.rdbt")
    with open(path, "r+b") as file:
        for offset, page in pages.items():
            os.pwrite(file.fileno(), page, offset)
    return path


def everywhere(page):
    return dict.fromkeys((*SUPERBLOCK_OFFSETS, number(present, 232, 8) * PAGE), page)


def stays_shut(path, key, pattern, description):
    before = hashlib.sha256(contents(path)).digest()
    refused(("snapshot", "create", path, "proof", "--key-file", key), pattern, description)
    tap.ok(hashlib.sha256(contents(path)).digest() == before, "... and nothing is written")


def can_unseal(keys, block):
    pointer = volume.pointers(volume.head)[block]
    keys.masters.setdefault(pointer.seal.epoch, keys.master)
    sealed = contents("office.rdbt")[pointer.sector * 512:][:BLOCK]
    try:
        return keys.unseal(pointer.seal, block, sealed)
    except Unreadable:
        return None


def send(path, snapshot):
    return subprocess.run(["redoubt", "send", path, snapshot], stdout=subprocess.PIPE,
                          check=True).stdout


def receive(path, stream):
    subprocess.run(["redoubt", "receive", path], input=stream, check=True, capture_output=True)


def make_link(later, epoch, key, retired_ms):
    head = struct.pack("<IIq", later.epoch, epoch, retired_ms)
    wrapper = aead.AESCCM(derive(later.master, "redoubt key link", later.volume_id + head))
    return head + wrapper.encrypt(bytes(12), key, None)


def test_reading():
    tap.equal([can_unseal(Keys(past[32:48], past[SLOTS], contents(KEY_FILE)), block)
               for block in (0, 1)], [OLD, None], "he reads what existed before, and nothing after")


def test_old_slots():
    page = bytearray(present)
    page[SLOTS] = past[SLOTS]
    path = edited("slots", everywhere(sealed_up(page)))
    stays_shut(path, KEY_FILE, "removed or changed", "his slot, put back, opens nothing")
    stays_shut(path, recovery, "does not fit", "and a key that has stayed notices the edit")
    tap.equal([slot["state"] for slot in ask("key", "list", path)], ["shut-out", "ready"],
              "the list shows his slot for what it is")
    path = edited("one", {SLOTS.start: past[SLOTS]})
    write(path, NEW, 0, "--key-file", recovery)
    after = Volume(path, contents(recovery))
    tap.equal(after.pointers(after.head)[0].seal.epoch, volume.keys.epoch,
              "with old slots in one copy, writing goes on under the new master key")


def test_old_superblock():
    stays_shut(edited("second", {SUPERBLOCK_OFFSETS[1]: past}), KEY_FILE, "later master key",
               "nor does an old superblock in one place")
    path = edited("both", dict.fromkeys(SUPERBLOCK_OFFSETS, past))
    stays_shut(path, recovery, "later master key", "or in both, for any key")


def test_forged_superblock():
    page = bytearray(present)
    page[48:56] = struct.pack("<Q", number(page, 48, 8) + 5)
    page[56:64] = struct.pack("<Q", 2 * number(page, 56, 8))
    stays_shut(edited("mac", everywhere(sealed_up(page, his))), "new", "does not fit",
               "a superblock under his key's MAC is refused")
    page[TABLE], page[SLOTS], page[248:252] = past[TABLE], past[SLOTS], bytes(4)
    path = edited("first", {0: sealed_up(page, his)})
    tap.equal(read(path, recovery, 2 * BLOCK, ""), [OLD + NEW],
              "a later generation that he forges loses to the rotated copies")


def test_planted_key():
    """He knows every public half, and hands them a master key of his own."""
    planted = Keys(past[32:48], past[SLOTS], contents(KEY_FILE))
    planted.epoch, planted.masters = 7, {7: os.urandom(32)}
    ephemeral = ec.generate_private_key(ec.SECP256R1())
    table = bytearray(present[TABLE])
    table[:4], table[16:48] = struct.pack("<I", 7), x_of(ephemeral)
    for start in 48, 144:
        entry = bytes(table[start:start + 96])
        key = envelope_key(his.master, shared_secret(ephemeral, entry[16:48]), bytes(table), entry,
                           his.volume_id)
        table[start + 48:start + 96] = aead.AESCCM(key).encrypt(bytes(12), planted.masters[7], None)
    table[816:] = planted.mac("redoubt key table", bytes(table[:816]))
    page = bytearray(present)
    page[TABLE] = table
    stays_shut(edited("planted", everywhere(sealed_up(page, planted))), "new", "removed or changed",
               "the key that replaced his takes no master key from him")
    tap.ok(Keys(page[32:48], bytes(page[SLOTS]), contents(recovery), bytes(table)).master
           == planted.masters[7], "though the envelope is well made: an older slot opens it")


def test_forged_batch():
    server = Server("office.rdbt", "--key-file", "new")
    server.crash()
    page = contents("office.rdbt")[:PAGE]
    position, sequence = struct.unpack_from("<QQ", page, 96)
    entry = struct.pack("<QQQII", volume.head.serial, number(page, 48, 8) + 1, 0, 2, 2)
    batch = page[112:144] + struct.pack("<QII", sequence, len(entry), 1) + entry
    at = JOURNAL_OFFSET + position % number(page, 80, 4) * PAGE
    tap.equal([read(edited("batch", {at: keys.mac(BATCH_MAC, batch) + batch}), "new", BLOCK, "")
               for keys in (his, volume.keys)], [[OLD], [bytes(BLOCK)]],
              "a journal batch that trims the volume counts under the new key, but not under his")


def test_forged_snapshot():
    redoubt("snapshot", "create", "office.rdbt", "genuine", "--key-file", "new")
    redoubt("replicate", "office.rdbt", "vault.rdbt", "--key-file", "new")
    write("his.rdbt", os.urandom(BLOCK), 0, snapshot="late")
    path = shutil.copy("vault.rdbt", "forged.rdbt")
    receive(path, send("his.rdbt", "late"))
    for key in "new", recovery:
        refused(("promote", path, "late", "--key-file", key), "had been retired",
                f"{key}: a snapshot that he makes now is not accepted", 3)
    refused(("replicate", "office.rdbt", path, "--verify", "--key-file", "new"), "had been retired",
            "and --verify finds it", 3)


def with_link(stream, link):
    stream[12] = 1
    stream[1536:1568] = labelled_hash("redoubt stream header", bytes(stream[:1536]))
    keys = past[TABLE] + struct.pack("<I", 1) + link
    return stream[:1568] + keys + labelled_hash("redoubt stream keys", keys) + stream[1568:]


def test_moved_retirement():
    stream = bytearray(send("his.rdbt", "late"))
    stream[48 + 162:48 + 166] = struct.pack("<I", 9)
    stream[248:280] = his.mac("redoubt snapshot record", his.volume_id + bytes(stream[48:248]))
    receive(shutil.copy("vault.rdbt", "alias.rdbt"),
            with_link(stream, make_link(his, 9, his.master, 1 << 62)))
    for key in "new", recovery:
        refused(("promote", "alias.rdbt", "late", "--key-file", key), "had been retired",
                f"{key}: nor under another name for his key that he says never retired", 3)


def test_hidden_rotation():
    link = make_link(his, volume.keys.epoch, os.urandom(32), 1 << 62)
    receive(shutil.copy("vault.rdbt", "decoy.rdbt"),
            with_link(bytearray(send("his.rdbt", "late")), link))
    tap.equal(read("decoy.rdbt", recovery, 2 * BLOCK, "genuine"), [OLD + NEW],
              "a key of his own under the new key's name does not hide that")
    receive("idle.rdbt", send("his.rdbt", "late"))
    refused(("promote", "idle.rdbt", "late", "--key-file", recovery), "later master key",
            "nor do his old slots, where no snapshot has come since the rotation")


def test_forged_rotation():
    redoubt("key", "rotate", "his.rdbt")
    write("his.rdbt", os.urandom(BLOCK), 0, snapshot="branch")
    path = shutil.copy("vault.rdbt", "branch.rdbt")
    receive(path, send("his.rdbt", "branch"))
    refused(("promote", path, "branch", "--key-file", recovery), "two lines of master keys",
            "a rotation of his own is noticed")
    tap.equal(read(path, recovery, 2 * BLOCK, "genuine"), [OLD + NEW], "and hides nothing real")

    redoubt("promote", path, "before", "--key-file", recovery, "--accept-keys")
    tap.equal([slot["kind"] for slot in ask("key", "list", path)], ["recovery"],
              "a promotion keeps no slot that he has brought back")


def test_backdated_retirement():
    """This one has the present key, and wants the snapshots that have arrived to look forged."""
    redoubt("key", "rotate", shutil.copy("office.rdbt", "stolen.rdbt"), "--key-file", "new")
    redoubt("snapshot", "create", "stolen.rdbt", "spoiler", "--key-file", "new")
    link = make_link(Volume("stolen.rdbt", contents("new")).keys, volume.keys.epoch,
                     volume.keys.master, 0)
    stream = bytearray(send("stolen.rdbt", "spoiler"))
    end = 1568 + 852 + 2 * len(link)
    stream[end - len(link):end] = link
    stream[end:end + 32] = labelled_hash("redoubt stream keys", bytes(stream[1568:end]))
    receive(shutil.copy("vault.rdbt", "spoilt.rdbt"), stream)
    tap.equal(read("spoilt.rdbt", recovery, BLOCK, "before", "genuine", "spoiler"), 3 * [OLD],
              "an intruder cannot backdate a retirement past what has arrived")


make_volume("office.rdbt", "1M")
recovery = add_recovery("office.rdbt")
write("office.rdbt", OLD, 0, snapshot="before")
redoubt("replicate", "office.rdbt", "vault.rdbt")
past = contents(shutil.copy("office.rdbt", "his.rdbt"))[:PAGE]
his = Volume("his.rdbt", contents(KEY_FILE)).keys
change("office.rdbt", KEY_FILE, "new")
redoubt("replicate", "office.rdbt", shutil.copy("vault.rdbt", "idle.rdbt"), "--key-file", "new")
write("office.rdbt", NEW, BLOCK, "--key-file", "new")
present = contents("office.rdbt")[:PAGE]
volume = Volume("office.rdbt", contents("new"))

test_reading()
test_old_slots()
test_old_superblock()
test_forged_superblock()
test_planted_key()
test_forged_batch()
test_forged_snapshot()
test_moved_retirement()
test_hidden_rotation()
test_forged_rotation()
test_backdated_retirement()
tap.done()

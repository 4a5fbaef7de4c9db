#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""send and receive: what a stream carries, and every way in which one can be bad."""

import os
import struct

import tap
from formats import BLOCKS, HEADER_BYTES, HOLES, NAME_AT, Frame, Stream
from rig import (BLOCK, MIB, Primary, dice, digests, fails, keyless, listing, names, receive,
                 report, scrubs_clean, send)

SECRET = b"the minutes of the board, " * 4

office = Primary("office.rdbt", 16 * MIB, "--compress", "lz4")
office.scramble(0, 2 * MIB)
office.write(8 * MIB, SECRET * (2 * MIB // len(SECRET)))
office.snapshot("one")
office.scramble(MIB + 512, MIB)
office.snapshot("two")
office.trim(0, MIB)
office.scramble(5 * MIB, BLOCK)
office.snapshot("three")
one = send("office.rdbt", "one")
office.stop()
two = send("office.rdbt", "two", "--from", "one")
three = send("office.rdbt", "three", "--from", "two")

tap.equal(send("office.rdbt", "one"), one, "served or stopped, a volume sends the same, keyless")
tap.equal([bytes(Stream(raw)) for raw in (one, two, three)], [one, two, three],
          "streams are laid out as documented")
tap.ok(SECRET not in one, "a stream holds no plaintext")
tap.ok(len(one) < 2.5 * MIB, "holes and compression carry over", len(one))
tap.ok(MIB < len(two) < 1.1 * MIB, "a change of 1 MiB sends under 1.1 MiB", len(two))
tap.equal([(f.type, f.block, f.count) for f in Stream(three).frames[:-1]],
          [(HOLES, 0, 256), (BLOCKS, 1280, 1)], "a trim is one frame without data")
tap.equal(report("send", "office.rdbt", "two", "--from", "one", "--dry-run")["bytes"],
          sum(len(f.data) for f in Stream(two).frames), "--dry-run counts the data")
fails(keyless("send", "office.rdbt", "four", check=False), 1, "four", "a wrong name is reported")

other = Primary("other.rdbt", MIB)
other.scramble(0, BLOCK)
other.snapshot("theirs")
other.stop()
foreign = send("other.rdbt", "theirs")

for stream, pattern, what in [(b"", "empty", "nothing"), (b"PK\3\4" * 999, "not a Redoubt", "junk"),
                              (two, "base snapshot 'one'", "an increment"),
                              (foreign[:-9], "truncated", "part of a stream")]:
    fails(receive("copy.rdbt", stream), 1, pattern, f"{what} starts no replica")
tap.equal([name for name in os.listdir() if "copy" in name], [], "and none is left behind")
tap.equal(receive("copy.rdbt", one).stdout, b"received one\n", "a full stream makes the replica")


def flipped(offset):
    return two[:offset] + bytes([two[offset] ^ 1]) + two[offset + 1:]


def edited(change):
    stream = Stream(two)
    change(stream)
    return bytes(stream)


def edit_tag(stream):
    stream.frames[0].seals = stream.frames[0].seals[:-1] + bytes([stream.frames[0].seals[-1] ^ 1])


def swap_frames(stream):
    stream.frames[0], stream.frames[1] = stream.frames[1], stream.frames[0]


def move_frame(stream):
    stream.frames[-2].block = 16 * MIB // BLOCK


first_frame = 32 + len(Stream(two).frames[0].seals) + len(Stream(two).frames[0].data)
BAD = [
    ("cut in its header", two[:700], "truncated"),
    ("cut in its data", two[:len(two) // 2], "truncated"),
    ("without its end frame", two[:-32], "truncated"),
    ("with a bit flipped in its header", flipped(NAME_AT), "header fails"),
    ("with a bit flipped in a frame's head", flipped(HEADER_BYTES + 9), "frame fails"),
    ("with a bit flipped in a seal", flipped(HEADER_BYTES + 70), "seals of a frame"),
    ("with a bit flipped in its data", flipped(len(two) - 40), "data for offset"),
    ("with a frame cut out", two[:HEADER_BYTES] + two[HEADER_BYTES + first_frame:], "missing"),
    ("with a frame taken out by a forger", edited(lambda s: s.frames.pop(1)), "digest differs"),
    ("with a forged tag", edited(edit_tag), "digest differs"),
    ("with a forged hole", edited(lambda s: s.frames.insert(0, Frame(HOLES, 0, 1))), "digest"),
    ("with frames swapped", edited(swap_frames), "out of order"),
    ("with blocks past its size", edited(move_frame), "past the end"),
    ("with a hole that wraps", edited(lambda s: s.frames.insert(0, Frame(HOLES, 1, 2**64 - 1))),
     "past the end"),
    ("with a slash in its name", edited(lambda s: s.renamed("../x")), "impossible name"),
    ("of a later version", edited(lambda s: s.set(8, struct.pack("<I", 2))), "version 2.*upgrade"),
    ("with an unknown feature", edited(lambda s: s.set(12, b"\4")), "0x4.*upgrade"),
    ("that resumes nothing", edited(lambda s: s.set(32, b"\7")), "from the start"),
    ("that is repeated", one, "already has the snapshot 'one'"),
    ("that comes out of order", three, "base snapshot 'two'.*missing"),
    ("of another volume", foreign, "another volume"),
    ("that takes a name in use", edited(lambda s: s.renamed("one")), "different snapshot named"),
]
for what, stream, pattern in BAD:
    fails(receive("copy.rdbt", stream), 1, pattern, f"refuses a stream {what}")
tap.equal([receive("copy.rdbt", flipped(dice.randrange(len(two)))).returncode for _ in range(10)],
          [1] * 10, "and bits flipped at random")
tap.equal(names("copy.rdbt"), ["one"], "none of them left a snapshot showing")

receive("copy.rdbt", edited(edit_tag)[:-32])
tap.equal(receive("copy.rdbt", two + three).stdout, b"received two\nreceived three\n",
          "good streams in a row are accepted, even after most of a forged one")
tap.equal(digests("copy.rdbt", office.images), office.digests(), "every snapshot reads back")
tap.ok(scrubs_clean("copy.rdbt"), "the replica scrubs clean without the key")
tap.equal(*({name: s["stored_bytes"] for name, s in listing(volume).items()}
            for volume in ("copy.rdbt", "office.rdbt")), "and stores no more than the primary")
fails(receive("office.rdbt", one), 1, "primary.*demote", "a primary takes no stream")
fails(receive("more.rdbt", one + b"junk"), 1, "'one' was received whole.*not a Redoubt",
      "junk after a stream is reported")

with open("notes.txt", "wb") as notes:
    notes.write(SECRET * 999)
tap.ok(receive("notes.txt", one).returncode == 1 and open("notes.txt", "rb").read() == SECRET * 999,
       "a file that is no volume is left alone")

big = Primary("big.rdbt", 128 * MIB)
big.scramble(0, MIB)
big.snapshot("small")
for start in range(0, 80 * MIB, 16 * MIB):
    big.write(start, b"\1" * 16 * MIB)
big.snapshot("large")
big.trim(MIB, 127 * MIB)
big.snapshot("small-again")
big.stop()
receive("tight.rdbt", send("big.rdbt", "small"), "--capacity", "64M")
fails(receive("tight.rdbt", send("big.rdbt", "large", "--from", "small")), 1, "full.*resize",
      "a full replica says so")
receive("tight.rdbt", send("big.rdbt", "small-again", "--from", "small"))
tap.equal(names("tight.rdbt"), ["small", "small-again"], "and then takes a stream that fits")
tap.ok(os.path.getsize("tight.rdbt") <= 64 * MIB and scrubs_clean("tight.rdbt"),
       "within its capacity, and sound")
tap.done()

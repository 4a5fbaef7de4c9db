# SPDX-License-Identifier: BSD-3-Clause
"""`assess` on bare volumes, where each case can be laid out exactly, and `recover` unaided."""

import itertools
import random
import struct

import tap
from scratch import Files
from servers import Server, ask, make_volume, redoubt
from workloads.content import Content

MIB = 1 << 20
noise = random.Random(3).randbytes
content = Content(3)
text = content.txt(4 * MIB)[:4 * MIB]
names = (f"s{number}" for number in itertools.count())
server = Server(make_volume("v.rdbt", "256M"))


def snapshot(*writes):
    handle = server.connect()
    for offset, data in writes:
        for at in range(0, len(data), 16 * MIB):
            handle.pwrite(data[at:at + 16 * MIB], offset + at)
    handle.shutdown()
    name = next(names)
    redoubt("snapshot", "create", "v.rdbt", name)
    return name


def case(description, verdict, words, before, after):
    redoubt("rollback", "v.rdbt", empty, "--force", "--undo-name", next(names))
    old, new = snapshot(*before), snapshot(*after)
    result = ask("assess", "v.rdbt", old, new)
    tap.ok(result["verdict"] == verdict and words in " ".join(result["reasons"]),
           f"{description}: {verdict}", result)
    return old, new


def partitioned(first_block):
    """A protective MBR, and a GPT with a small partition and a large one."""
    mbr = bytes(446) + struct.pack("<4xB3xII", 0xee, 1, 2**32 - 1) + bytes(48) + b"\x55\xaa"
    header = b"EFI PART".ljust(72, b"\0") + struct.pack("<QII", 2, 128, 128)
    table = b"".join(struct.pack("<32xQQ80x", *span) for span in ((2048, 4095), (4096, 500000)))
    return [(0, mbr), (512, header), (1024, table), (MIB, text[:MIB]), (2 * MIB, first_block)]


empty = snapshot()
attack = case("text overwritten with noise", "suspect", "structured data",
              [(0, text)], [(MIB, noise(MIB))])
edit = case("text overwritten with text", "clean", "no sign", [(0, text)], [(0, text[99:MIB])])
case("nothing written", "clean", "no data", [(0, text)], [])
case("text zeroed", "clean", "no data", [(0, text)], [(0, bytes(4 * MIB))])
case("noise in no format beside the data", "suspect", "no known format",
     [(0, text)], [(8 * MIB, noise(MIB))])
case("one small key file", "clean", "too little", [(0, text)], [(8 * MIB, noise(3000))])

archive = content.xz(4096)[:4096].ljust(4096, b"x") + noise(40 * MIB)
case("an archive larger than the sample, whose start the sample misses", "clean", "no sign",
     [(0, text * 4)], [(0, text[7:MIB + 5000]), (MIB + 8192, archive)])
photo = content.jpg(200_000)
album = (photo[:4096] + photo[4096:-4096] * 20)[:2 * MIB - 777]
case("photos larger than a window, a small part of a volume", "suspect", "overwritten",
     [(n * 2 * MIB, album) for n in range(20)],
     [(n * 2 * MIB, noise(len(album))) for n in range(20)])

case("LUKS", "clean", "blind", [(0, b"LUKS\xba\xbe"), (MIB, noise(MIB))], [(MIB, noise(2 * MIB))])
case("BitLocker in a partition", "clean", "blind",
     partitioned(b"\xeb\x58\x90-FVE-FS-"), [(3 * MIB, noise(2 * MIB))])
case("encryption without a header", "clean", "blind", [(0, noise(MIB))], [(0, noise(2 * MIB))])
case("a readable volume turned into LUKS", "suspect", "structured data",
     [(0, text)], [(0, b"LUKS\xba\xbe" + bytes(4090) + noise(4 * MIB))])

redoubt("rollback", "v.rdbt", empty, "--force", "--undo-name", next(names))
files = Files(server, 30)
good = snapshot()
files.scramble([0])
snapshot()
files.scramble(range(10, 20))
snapshot()
files.edit(25)
snapshot()
server.stop()

tap.equal([redoubt("assess", "v.rdbt", *pair, check=False).returncode for pair in (attack, edit)],
          [3, 0], "on a stopped volume too, and the exit status tells the verdict")
missing = redoubt("assess", "v.rdbt", "nope", empty, check=False)
tap.ok(missing.returncode == 1 and "nope" in missing.stderr, "a missing snapshot is named",
       missing.stderr)

plan = ask("recover", "v.rdbt")
tap.equal([row["verdict"] for row in plan["timeline"][-4:]],
          ["clean", "doubtful", "suspect", "clean"], "recover judges what no snapshotter has")
tap.equal((plan["proposed"], plan["rolled_back"]), (good, False),
          "and proposes the snapshot before the first damage, not a later one that carries it")

redoubt("rollback", "v.rdbt", good, "--undo-name", next(names))
for round_number in range(2):
    redoubt("alarm", "raise", "v.rdbt")
    redoubt("alarm", "acknowledge", "v.rdbt")
    redoubt("snapshot", "create", "v.rdbt", latest := next(names))
    tap.equal(ask("recover", "v.rdbt")["proposed"], latest,
              f"after false alarm {round_number + 1}, recover drops no work")
tap.ok("was acknowledged" in redoubt("recover", "v.rdbt", "--dry-run").stdout,
       "but tells of the snapshot before the alarm, in case it was not false")
tap.done()

# SPDX-License-Identifier: BSD-3-Clause
"""lz4 as a user meets it: round trips, the ratio in status, and changing one's mind."""

import random

import tap
from backing import BLOCK, MIB, noise, report, status
from servers import Server, make_volume, redoubt

SIZE = 4 * MIB


def mixture(generator, length):
    """Stretches that shrink to anything from a few bytes to not at all."""
    data = bytearray()
    while len(data) < length:
        data += generator.randbytes(generator.randrange(3000))
        data += generator.choice((b"words ", b"\0")) * generator.randrange(1200)
    return bytes(data[:length])


def churn(disk, model, generator, rounds):
    for _ in range(rounds):
        length = generator.choice((1, 511, BLOCK, 3 * BLOCK + 17, 70 * BLOCK))
        offset = generator.randrange(SIZE - length)
        if generator.random() < 0.3:
            offset, length = offset // BLOCK * BLOCK, length // BLOCK * BLOCK or BLOCK
            length = min(length, SIZE - offset)
            disk.trim(length, offset)
            model[offset:offset + length] = bytes(length)
        else:
            data = mixture(generator, length)
            disk.pwrite(data, offset)
            model[offset:offset + length] = data


def round_trips():
    volume = make_volume("trips.rdbt", SIZE, "--compress", "lz4", "--capacity", "256M")
    generator, model, kept = random.Random(1), bytearray(SIZE), {}
    server = Server(volume)
    disk = server.connect()
    for turn, method in enumerate(("lz4", "none", "lz4", "lz4")):
        redoubt("compress", volume, method)
        churn(disk, model, generator, 150)
        redoubt("snapshot", "create", volume, f"s{turn}")
        kept[f"trips@s{turn}"] = bytes(model)
    redoubt("snapshot", "delete", volume, "s2", "--wait")
    del kept["trips@s2"]
    churn(disk, model, generator, 150)
    tap.ok(disk.pread(SIZE, 0) == model, "partial overwrites and trims of packed blocks read back")
    disk.flush()
    server.crash()

    server = Server(volume)
    for export, wanted in {"trips": model, **kept}.items():
        disk = server.connect(export)
        tap.ok(disk.pread(SIZE, 0) == wanted, f"after a kill, {export} is intact")
        disk.shutdown()
    code, found = report("scrub", volume)
    tap.equal((code, found["bitmap"]["leaked_bytes"]), (0, 0), "no sector is leaked or used twice")
    server.stop()


def stored_size(volume, data):
    server = Server(volume)
    disk = server.connect()
    disk.pwrite(data, 0)
    disk.shutdown()
    server.stop()
    return status(volume)["used_bytes"]


def sizes():
    plain = make_volume("plain.rdbt", SIZE)
    tap.equal(status(plain)["compression"], "none", "compression is off by default")
    packed = make_volume("packed.rdbt", SIZE, "--compress", "lz4")
    baseline = stored_size(plain, noise(1, SIZE))
    tap.equal(stored_size(packed, noise(1, SIZE)), baseline, "random data is stored no larger")
    tap.equal(status(packed)["compression_ratio"], 1, "at a ratio of 1")

    text = b"".join(b"line %7d of a long and dull report\n" % n for n in range(SIZE // 32))[:SIZE]
    tap.ok(stored_size(packed, text) < baseline - SIZE // 2, "text takes less than half")
    ratio = status(packed)["compression_ratio"]
    shown = redoubt("status", packed).stdout
    tap.ok(ratio > 2 and f"{ratio:.2f}" in shown, "status shows the ratio", (ratio, shown))

    redoubt("compress", plain, "LZ4")
    tap.equal(stored_size(plain, text), status(packed)["used_bytes"],
              "turned on later, on a stopped volume, it packs new writes as well")
    refused = redoubt("compress", plain, "zstd", check=False)
    tap.ok(refused.returncode == 2 and "lz4 or none" in refused.stderr,
           "an unknown method is a usage error that lists the choices", refused)


round_trips()
sizes()
tap.done()

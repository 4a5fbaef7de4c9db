# SPDX-License-Identifier: BSD-3-Clause
"""Usage: make_bucket_fixture.py DIRECTORY. Writes a bucket's objects, and what they restore."""

import hashlib
import io
import json
import os
import pathlib
import sys
import tarfile

import tap
from servers import redoubt

sys.path.append(str(pathlib.Path(__file__).resolve().parent.parent / "s3"))
from s3_model import Model  # noqa: E402
from s3_rig import BLOCK, DAY, MIB, Primary, dice, listed, upload, use  # noqa: E402
from s3_servers import Client  # noqa: E402

PASSPHRASE, CENSUS_PACKS = "bucket fixtures", 1040


def write_text(volume, block):
    volume.write(block * BLOCK, f"block {block}\n".encode().ljust(BLOCK, b"."))


def fill(model):
    """Returns the volume and its recovery key."""
    volume = Primary("office.rdbt", 8 * MIB, "--capacity", "200M")
    redoubt("compress", volume.path, "lz4")
    recovery_key = redoubt("key", "add", volume.path, "--recovery").stdout.strip()
    volume.scramble(7 * MIB, 12 * BLOCK)
    # Each snapshot leaves a small pack that the later ones need, until that takes a census.
    for block in range(CENSUS_PACKS):
        write_text(volume, block)
        redoubt("snapshot", "create", volume.path, f"pruned{block}")
    volume.trim(7 * MIB + BLOCK, 10 * BLOCK)  # so that its pack is repacked
    volume.snapshot("monday")
    upload(volume, "office")
    for _ in range(8):
        model.now += 20 * DAY
        upload(volume, "office")
    redoubt("key", "rotate", volume.path)
    volume.write(5 * BLOCK, dice.randbytes(BLOCK))
    volume.trim(9 * BLOCK, BLOCK)
    volume.snapshot("tuesday")
    upload(volume, "office")
    volume.stop()
    return volume, recovery_key


def save(model, path):
    with tarfile.open(path, "w:xz", format=tarfile.GNU_FORMAT) as archive:
        versions = []
        for key, stored in sorted(model.under(""), key=lambda pair: pair[1].arrived):
            versions.append([key, round(stored.arrived, 3), stored.locked_until, stored.body])
        index = json.dumps([version[:3] for version in versions]).encode()
        for name, body in [("index.json", index),
                           *((f"{n}/{each[0]}", each[3]) for n, each in enumerate(versions))]:
            member = tarfile.TarInfo(name)
            member.size = len(body)
            archive.addfile(member, io.BytesIO(body))


def main(target):
    target.mkdir(parents=True)  # one that exists is never made again
    pathlib.Path("passphrase").touch(0o600)
    pathlib.Path("passphrase").write_text(PASSPHRASE)
    os.environ["REDOUBT_KEY_FILE"] = os.path.abspath("passphrase")
    model = Model()
    use(Client(model.port, "id", "secret"))
    volume, recovery_key = fill(model)
    assert listed("office") == list(volume.images), listed("office")
    save(model, target / "objects.tar.xz")
    (target / "contents.json").write_text(json.dumps({
        "made_by": redoubt("--version").stdout.strip(), "now": model.now,
        "keys": {"passphrase": PASSPHRASE, "recovery key": recovery_key},
        "sha256": {name: hashlib.sha256(image).hexdigest()
                   for name, image in volume.images.items()},
    }, indent=1) + "\n")
    tap.note(f"wrote {target}")


main(pathlib.Path(sys.argv[1]))

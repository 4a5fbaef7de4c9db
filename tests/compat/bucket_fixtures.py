# SPDX-License-Identifier: BSD-3-Clause
"""Every layout that a release has put in a bucket restores, and can be kept up."""

import json
import os
import pathlib
import struct
import sys
import tarfile

import tap
from servers import redoubt

HERE = pathlib.Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "s3"))
from s3_model import Model  # noqa: E402
from s3_rig import BLOCK, DAY, MIB, Primary, at, digests, restore, upload, use  # noqa: E402
from s3_servers import Client  # noqa: E402

model = Model()
use(Client(model.port, "id", "secret"))


def load(fixture, now):
    model.objects.clear()
    with tarfile.open(fixture / "objects.tar.xz") as archive:
        index, *bodies = (archive.extractfile(member).read() for member in archive)
    for (key, arrived, locked_until), body in zip(json.loads(index), bodies, strict=True):
        model.put(key, body, locked_until).arrived = arrived
    model.now = now


def use_key(text):
    pathlib.Path("fixture.key").touch(0o600)
    pathlib.Path("fixture.key").write_text(text)
    os.environ["REDOUBT_KEY_FILE"] = os.path.abspath("fixture.key")


def check(fixture):
    contents = json.loads((fixture / "contents.json").read_text())
    wanted, name = contents["sha256"], f"layout {fixture.name}"
    load(fixture, contents["now"])
    tap.ok(any(stored.body[12] for _, stored in model.under("office/packs/")) and
           any(struct.unpack_from("<Q", stored.body, 128)[0]
               for _, stored in model.under("office/snapshots/")),
           f"{name} has a repacked pack and a census")
    use_key(contents["keys"]["recovery key"])
    path, _ = restore("office")
    for kind, key in contents["keys"].items():
        use_key(key)
        tap.equal(digests(path, wanted), wanted, f"{name} comes back, and opens with its {kind}")

    redoubt("promote", path, list(wanted)[-1])
    volume = Primary(path, image=8 * MIB)
    volume.scramble(0, BLOCK)
    redoubt("snapshot", "create", path, "later")
    volume.stop()
    model.now += 20 * DAY
    tap.ok(upload(volume, "office")["bytes"] < 10 * BLOCK, f"{name} takes a change on top")
    model.now += 29 * DAY
    for key, stored in model.under(""):
        model.delete(key, stored)
    tap.ok(json.loads(redoubt("replicate", path, at("office"), "--verify", "--json").stdout)["ok"]
           and digests(restore("office")[0], wanted) == wanted,
           f"{name} had all its locks renewed by that run")


for each in sorted((HERE / "bucket-fixtures").iterdir()):
    check(each)
tap.done()

# SPDX-License-Identifier: BSD-3-Clause
"""`redoubt key rotate`, `change` and `remove` as an admin meets them."""

import os
import random
import subprocess

import tap
from reader.volume import BLOCK, Volume
from rotating import add, add_recovery, change, contents, key_file, read, refused, write
from servers import KEY_FILE, Server, ask, make_volume, redoubt

SIZE = 1 << 20
KEY = contents(KEY_FILE)
OLD, NEW = os.urandom(4 * BLOCK), os.urandom(4 * BLOCK)


def required_features(path):
    return int.from_bytes(contents(path)[16:24], "little")


def epochs_in(path, version=None):
    volume = Volume(path, KEY)
    pointers = volume.pointers(volume.snapshots[version] if version else volume.head)
    return {seal.epoch for seal, _ in pointers.values()}, volume.keys.epoch


def key_warnings(path):
    return [text for text in ask("status", path)["warnings"] if "key rotate" in text]


def test_stopped():
    path = make_volume("stopped.rdbt", SIZE)
    colleague, recovery = add(path, "colleague"), add_recovery(path)
    redoubt("key", "backup", path, "early.keys")
    write(path, OLD, 0)
    redoubt("snapshot", "create", path, "locked", "--lock", "1d")
    tap.equal((required_features(path), ask("status", path)["key_rotated"]), (0, None),
              "a volume that has never rotated needs no new feature")

    tap.ok(ask("key", "rotate", path)["rotated"] and required_features(path) == 2
           and ask("status", path)["key_rotated"], "one that has does, and says when")
    write(path, NEW, len(OLD))
    for key in KEY_FILE, colleague, recovery:
        tap.equal(read(path, key, 2 * len(OLD), "", "locked"), [OLD + NEW, OLD + bytes(len(NEW))],
                  f"{os.path.basename(key)} reads what was written before and after")
    volume = Volume(path, contents(recovery))
    tap.ok(volume.read(volume.head).startswith(OLD + NEW), "and so does the second reader")
    refused(("snapshot", "delete", path, "locked"), "is locked", "a lock outlasts the rotation")

    before = volume.keys.epoch
    said = change(path, colleague, "successor").stdout
    tap.ok(epochs_in(path)[1] != before and "existed before" in said and "key backup" in said,
           "a change rotates, says what the old key still reads, and asks for a backup", said)
    logged = [entry["change"] for entry in ask("log", path) if entry["event"] == "key-changed"]
    tap.equal(logged[-1], "replaced the key in slot 1, rotated the master key", "the log has it")
    return path, recovery


def test_old_backup(path, recovery):
    refused(("key", "restore", path, "early.keys", "--key-file", "colleague"), "removed or changed",
            "an old backup does not let a changed key back in")
    with open(path, "r+b") as file:
        for offset in 3072, (4 << 20) + 3072:
            os.pwrite(file.fileno(), bytes(1024), offset)
    said = redoubt("key", "restore", path, "early.keys", "--key-file", recovery)
    tap.ok("Restored 2 key slots" in said.stdout and "slot 1" in said.stderr,
           "but restores lost slots for the keys that have stayed, and says what it left out", said)
    tap.equal(read(path, KEY_FILE, 2 * len(OLD), ""), [OLD + NEW], "which read everything")


def test_served():
    path = make_volume("served.rdbt", SIZE)
    leaver = add(path, "leaver")
    server = Server(path)
    client, image = server.connect(), bytearray(SIZE)
    edits = subprocess.Popen(
        ["sh", "-ec", 'redoubt key rotate "$0"; redoubt key remove "$0" --key-file "$1"; '
         'redoubt key rotate "$0"', path, leaver], stdout=subprocess.DEVNULL)
    while edits.poll() is None:
        offset, data = random.randrange(1, SIZE // BLOCK) * BLOCK, os.urandom(BLOCK)
        client.pwrite(data, offset)
        image[offset:offset + BLOCK] = data
    image[:BLOCK] = NEW[:BLOCK]
    client.pwrite(image[:BLOCK], 0)
    client.flush()
    tap.ok(edits.wait() == 0 and client.pread(SIZE, 0) == image,
           "a client writes on through three rotations, with no error and no loss")
    server.crash()
    volume = Volume(path, KEY)
    tap.ok(len(volume.keys.masters) == 4 and volume.journalled and volume.read(volume.head) == image
           and volume.pointers(volume.head)[0].seal.epoch == volume.keys.epoch,
           "the next write and its journal batch are under the newest key")
    tap.equal(read(path, KEY_FILE, SIZE, ""), [image], "and outlast a kill")


def test_without_rotation():
    path = make_volume("plain.rdbt", SIZE)
    said = change(path, add(path, "first"), "second", "--no-rotate").stdout
    tap.ok(required_features(path) == 0 and "still read new data" in said
           and not key_warnings(path),
           "--no-rotate leaves the master key, and says what that means", said)


def test_slots_of_format_1():
    os.mkdir("released")
    os.chdir("released")
    subprocess.run(["tar", "--extract", "--file", os.path.join(
        os.environ["REDOUBT_SOURCE"], "tests/compat/fixtures/1/files.tar.xz")], check=True)
    path, slots = "office.rdbt", contents("office.rdbt")[3072:4096]
    wanted = read(path, "binary.key", SIZE, "monday")
    tap.ok("the key in slot 0 and the recovery key in slot 2" in key_warnings(path)[0],
           "serving upgrades the slot that it opens, and status names the rest", key_warnings(path))

    said = change(path, "passphrase.key", "new")
    tap.ok("the recovery key in slot 2" in said.stderr and required_features(path) == 0
           and contents(path)[3200:4096] == slots[128:],
           "a change does its old job, spares the other slots, and says what is missing", said)
    tap.ok("can still read new data" in redoubt("status", path, "--check", check=False).stdout,
           "which status --check does not let rest")
    refused(("key", "rotate", path, "--key-file", "new"), "recovery key in slot 2", "rotate waits")
    tap.ok(ask("key", "rotate", path, "--key-file", "recovery.key")["rotated"]
           and not key_warnings(path), "until the last key is presented")
    tap.equal([read(path, key, SIZE, "monday") for key in ("new", "binary.key", "recovery.key")],
              3 * [wanted], "all of them then read the old snapshots")
    redoubt("key", "restore", path, "office.keys", "--key-file", "recovery.key")
    tap.equal(read(path, "binary.key", SIZE, "monday"), wanted, "and that release's backup works")
    os.chdir("..")


def test_resealing():
    path = make_volume("resealed.rdbt", SIZE)
    write(path, OLD, 0, snapshot="before")
    redoubt("key", "rotate", path, "--reseal")
    epochs, current = epochs_in(path)
    tap.ok(epochs == {current} and epochs_in(path, "before")[0] == {0},
           "--reseal moves the present data to the new key, and leaves snapshots alone")
    server = Server(path)
    redoubt("key", "rotate", path, "--reseal")
    tap.wait_for(lambda: not ask("status", path)["resealing"])
    server.stop()
    epochs, newest = epochs_in(path)
    tap.ok(epochs == {newest} != {current} and read(path, KEY_FILE, len(OLD), "") == [OLD],
           "a server does so in the background")


def test_full_volume():
    path = make_volume("full.rdbt", "32M", "--capacity", "40M")
    server = Server(path)
    client = server.connect()
    tap.wait_for(lambda: subprocess.run(
        ["nbdcopy", "-", server.uri()], input=os.urandom(32 << 20), capture_output=True).returncode)
    tap.ok(ask("status", path)["full"] and ask("key", "rotate", path)["rotated"]
           and client.pread(BLOCK, 0), "a full volume rotates")
    client.shutdown()
    server.stop()


def test_fips_mode():
    os.environ["LIBGCRYPT_FORCE_FIPS_MODE"] = "1"
    path = make_volume("fips.rdbt", SIZE)
    recovery = add_recovery(path, "fips-recovery")
    write(path, OLD, 0)
    change(path, KEY_FILE, "fips")
    write(path, NEW, len(OLD), "--key-file", recovery)
    del os.environ["LIBGCRYPT_FORCE_FIPS_MODE"]
    tap.equal(read(path, "fips", 2 * len(OLD), ""), [OLD + NEW], "all that works in FIPS mode")


def test_future_snapshot():
    path = make_volume("future.rdbt", SIZE)
    clock = os.path.join(os.environ["REDOUBT_BUILD"], ".libs/shifted-clock.so")
    redoubt("snapshot", "create", path, "early", env=os.environ | {
        "LD_PRELOAD": f"{os.environ.get('SANITIZER_RUNTIME', '')} {clock}",
        "CLOCK_SHIFT_FILE": key_file("date", "10d")})
    said = redoubt("key", "rotate", path).stderr
    tap.ok("in the future" in said and read(path, KEY_FILE, BLOCK, "early"),
           "a snapshot from a clock that ran ahead stays readable, with a warning", said)


test_old_backup(*test_stopped())
test_served()
test_without_rotation()
test_slots_of_format_1()
test_resealing()
test_full_volume()
test_fips_mode()
test_future_snapshot()
tap.done()

# SPDX-License-Identifier: BSD-3-Clause
"""What earlier releases wrote is read whole, and can be worked on. README.md here has the rule."""

import glob
import json
import os
import subprocess
import tempfile

import tap
from images import (BLOCK, LEASE_HELD, LEASE_OLDER_COPY, LEASE_RESUME, PASSPHRASE_FILE, WRITER,
                    ask, describe, export_hash, tang_server)
from servers import Server, redoubt, tell_lease

SETS = sorted(glob.glob(os.path.join(os.path.dirname(os.path.abspath(__file__)), "fixtures", "*")))
KEY_SLOTS = (3072, (4 << 20) + 3072)


class Fixtures:
    def __init__(self, directory):
        self.name = os.path.basename(directory)
        self.archive = os.path.join(directory, "files.tar.xz")
        with open(os.path.join(directory, "contents.json")) as file:
            contents = json.load(file)
        self.hashes, self.volumes = contents["hashes"], contents["volumes"]

    def unpack(self):
        os.chdir(tempfile.mkdtemp(dir=tap.SCRATCH))
        subprocess.run(["tar", "--extract", "--file", self.archive], check=True)

    def equal(self, got, wanted, description):
        tap.equal(got, wanted, f"{self.name}: {description}")

    def exports_of(self, volume):
        return {export: digest for export, digest in self.hashes.items()
                if export.replace("+", "@").split("@")[0] == volume}

    def check_served(self, path, wanted, description, *options):
        server = Server(path, *options)
        self.equal({export: export_hash(server, export) for export in wanted}, wanted, description)
        server.stop()

    def check_scrub(self, path):
        report = ask("scrub", path, "--no-repair", check=False)
        self.equal((report["clean"], report["tags_checked"], report["bitmap"]["leaked_bytes"]),
                   (True, True, 0), f"{path} scrubs clean, with no space leaked")


def test_reading(fixtures):
    for path, recorded in fixtures.volumes.items():
        key_file = os.environ.pop("REDOUBT_KEY_FILE")
        seen = describe(path)
        os.environ["REDOUBT_KEY_FILE"] = key_file
        for part in recorded:
            fixtures.equal(seen[part], recorded[part], f"{path} shows its {part} as it did")
        fixtures.check_served(path, fixtures.exports_of(path.removesuffix(".rdbt")),
                              f"every export of {path} reads as it was written")
        fixtures.check_scrub(path)


def test_unfinished_work(fixtures):
    server = Server("unfinished.rdbt")

    def work_left():
        status = ask("status", "unfinished.rdbt")
        return status["deleting"] or status["resealing"]

    tap.wait_for(lambda: not work_left())
    fixtures.equal((work_left(), ask("status", "unfinished.rdbt")["head"]["ciphers"]),
                   (False, ["chacha20-poly1305"]), "the deletion and the change of cipher end")
    server.stop()
    fixtures.check_served("unfinished.rdbt", fixtures.exports_of("unfinished"),
                          "and they cost nothing")
    fixtures.check_scrub("unfinished.rdbt")


def test_writing(fixtures):
    refusal = redoubt("snapshot", "delete", "office.rdbt", "monday", check=False)
    fixtures.equal("is locked" in refusal.stderr, True, "an old lock holds")
    server = Server("office.rdbt")
    client = server.connect()
    client.pwrite(os.urandom(100 * BLOCK), 0)
    client.shutdown()
    redoubt("rollback", "office.rdbt", "wednesday", "--force")
    redoubt("snapshot", "delete", "office.rdbt", "undone", "--wait")
    server.stop()
    wanted = fixtures.exports_of("office") | {"office": fixtures.hashes["office@wednesday"]}
    del wanted["office@undone"]
    fixtures.check_served("office.rdbt", wanted, "writes, a rollback and a deletion spare the rest")
    fixtures.check_scrub("office.rdbt")


def test_keys(fixtures):
    wanted = {"office": fixtures.hashes["office"]}
    with open(os.open("typed.key", os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        file.write("caf\u00e9 fixtures")
    for key in ("typed.key", "binary.key", "recovery.key"):
        fixtures.check_served("office.rdbt", wanted, f"{key} opens it", "--key-file", key)

    with open("office.rdbt", "r+b") as volume:
        for offset in KEY_SLOTS:
            os.pwrite(volume.fileno(), bytes(1024), offset)
    lost = redoubt("scrub", "office.rdbt", check=False)
    fixtures.equal("no usable key slot" in lost.stderr, True, "without its slots it stays shut")
    redoubt("key", "restore", "office.rdbt", "office.keys")
    fixtures.check_served("office.rdbt", wanted, "the key backup opens it again")


def test_far_superblock(fixtures):
    for name in ("office", "replica"):
        path, wanted = f"{name}.rdbt", fixtures.exports_of(name)
        Server(path).stop()
        with open(path, "r+b") as volume:
            volume.write(bytes(8 << 20))
        fixtures.check_served(path, wanted, f"once served, {path} outlasts its first 8 MiB")
        fixtures.check_scrub(path)


def test_streams(fixtures):
    for path in ("full.stream", "incremental.stream"):
        with open(path) as stream:
            redoubt("receive", "new.rdbt", stdin=stream)
    wanted = {f"new@{name}": fixtures.hashes[f"office@{name}"] for name in ("monday", "wednesday")}
    fixtures.check_served("new.rdbt", wanted, "a full and an incremental stream arrive whole")


def test_replicas(fixtures):
    sent = ask("replicate", "office.rdbt", "replica.rdbt", "--snapshot", "wednesday")["sent"]
    fixtures.equal([(each["name"], each["resumed"]) for each in sent], [("wednesday", True)],
                   "a broken transfer is resumed")
    for name, snapshot, export in (("replica", "wednesday", "office@wednesday"),
                                   ("vast", "last", "vast@last")):
        redoubt("promote", f"{name}.rdbt", snapshot)
        fixtures.check_served(f"{name}.rdbt", {name: fixtures.hashes[export]},
                              f"{name}.rdbt is promoted")
        fixtures.check_scrub(f"{name}.rdbt")


def test_rotation(fixtures):
    if "rotated.rdbt" not in fixtures.volumes:
        return
    wanted = fixtures.exports_of("rotated")
    for key in "binary.key", "rotated-recovery.key":
        fixtures.check_served("rotated.rdbt", wanted, f"{key} reads every epoch", "--key-file", key)
    redoubt("key", "restore", "rotated.rdbt", "rotated.keys")
    redoubt("key", "rotate", "rotated.rdbt")
    with open("rotated.stream") as stream:
        redoubt("receive", "new.rdbt", stdin=stream)
    for name in "follower", "new":
        redoubt("promote", f"{name}.rdbt", "second")
    for name in "rotated", "follower", "new":
        export = name if name == "rotated" else "rotated@second"
        fixtures.check_served(f"{name}.rdbt", {name: fixtures.hashes[export]},
                              f"{name}.rdbt rotates on", "--key-file", "rotated-recovery.key")


def test_lease(fixtures):
    if "leased.rdbt" not in fixtures.volumes:
        return
    server = Server("leased.rdbt")
    standings = [tell_lease(server.connect("leased/lease"), LEASE_RESUME, WRITER, session, mark)
                 for session, mark in ((2, 6), (3, 5))]
    fixtures.equal(standings, [LEASE_OLDER_COPY, LEASE_HELD], "a lease holds, up to its mark")
    server.stop()


def test_binding(fixtures):
    if "bound.rdbt" not in fixtures.volumes:
        return
    with tang_server() as environment:
        del environment["REDOUBT_KEY_FILE"]
        report = ask("scrub", "bound.rdbt", env=environment, start_new_session=True)
    fixtures.equal(report["tags_checked"], True, "a bound slot opens through its tang server")


def test_every_cipher_has_a_fixture(sets):
    covered = {cipher for fixtures in sets for volume in fixtures.volumes.values()
               for version in volume["versions"] for cipher in version["ciphers"]}
    tap.equal({cipher["name"] for cipher in ask("ciphers")} - covered, set(),
              "every cipher is in some set of fixtures")


def main():
    os.environ["REDOUBT_KEY_FILE"] = PASSPHRASE_FILE
    sets = [Fixtures(directory) for directory in SETS]
    for fixtures in sets:
        for test in (test_reading, test_unfinished_work, test_writing, test_keys, test_streams,
                     test_replicas, test_far_superblock, test_rotation, test_lease, test_binding):
            fixtures.unpack()
            test(fixtures)
    test_every_cipher_has_a_fixture(sets)
    tap.done()


main()

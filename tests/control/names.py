# SPDX-License-Identifier: BSD-3-Clause
"""A name matches whether its accents are composed or not, and stored twins stay apart."""

import json
import os
import socket
import subprocess
import unicodedata

import nbd

import tap
from servers import CHEAP_KDF, Server, make_volume, redoubt


def spellings(name):
    """Composed, decomposed, and a mixture of the two."""
    composed, decomposed = (unicodedata.normalize(form, name) for form in ("NFC", "NFD"))
    return composed, decomposed, composed[:2] + unicodedata.normalize("NFD", composed[2:])


def status_of(*arguments):
    return redoubt(*arguments, check=False).returncode


def listed(kind, volume):
    return json.loads(redoubt(kind, "list", volume, "--json").stdout)


def names(kind, volume):
    return [entry["name"] for entry in listed(kind, volume)]


def test_versions(stored, typed, label):
    volume, replica = make_volume(f"{label}.rdbt", "1M"), f"{label}-replica.rdbt"
    redoubt("snapshot", "create", volume, stored)
    redoubt("clone", "create", volume, typed, stored)
    twins = [redoubt(*words, check=False).stderr for words in (
        ("snapshot", "create", volume, typed), ("clone", "create", volume, stored, typed),
        ("rollback", volume, stored, "--undo-name", typed))]
    tap.ok(all("exists already" in said for said in twins), f"{label}: twins are refused", twins)
    tap.equal((names("snapshot", volume), names("clone", volume)), ([stored], [stored]),
              f"{label}: names are kept as given")

    server = Server(volume, name=label)
    for export in (f"{label}@{typed}", f"{label}+{typed}"):
        server.connect(export).shutdown()
    server.stop()
    tap.equal([words for words in (
        ("diff", volume, typed), ("recover", volume, "--to", typed, "--yes"),
        ("replicate", volume, replica, "--snapshot", typed),
        ("rollback", volume, typed), ("clone", "delete", volume, typed),
        ("snapshot", "lock", volume, typed, "--for", "1h")) if status_of(*words)], [],
        f"{label}: exports and commands take the other spelling")


def test_files(stored, typed, label):
    os.mkdir(label)
    make_volume(f"{label}/{stored}.rdbt", "1M")
    other = f"{label}/{typed}.rdbt"
    tap.equal(json.loads(redoubt("status", other, "--json").stdout)["name"], stored,
              f"{label}: a volume's file is found")
    tap.ok("already exists" in redoubt("create", other, "--size", "1M", *CHEAP_KDF,
                                       check=False).stderr, f"{label}: and gets no twin")
    redoubt("snapshot", "create", other, "one")
    redoubt("replicate", other, f"{label}/copy-{stored}.rdbt")
    redoubt("replicate", other, f"{label}/copy-{typed}.rdbt")
    tap.equal(len([name for name in os.listdir(label) if name.endswith(".rdbt")]), 2,
              f"{label}: nor does a replica")


class Listener:
    def __init__(self, directory, *options):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self.process = subprocess.Popen(
            ["redoubt", "serve", directory, "--listen", f"127.0.0.1:{self.port}", *options],
            stdout=subprocess.PIPE)
        self.clients = []
        if not self.process.stdout.readline().startswith(b"Serving"):
            raise RuntimeError("the server did not start")

    def size(self, export, source):
        """None if it is refused. The connection stays open."""
        line = socket.create_connection(("127.0.0.1", self.port), source_address=(source, 0))
        client = nbd.NBD()
        client.set_export_name(export)
        try:
            client.connect_socket(line.detach())
        except nbd.Error:
            return None
        self.clients.append(client)
        return client.get_size() >> 20

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self.clients:
            client.shutdown()
        self.process.terminate()
        self.process.communicate()


def test_admission(stored, typed):
    os.mkdir("lone")
    volume = make_volume(f"lone/{stored}.rdbt", "1M")
    redoubt("snapshot", "create", volume, "one")
    redoubt("clone", "create", volume, "one", stored)
    with Listener("lone", "--allow", f"{typed}=127.0.0.2") as server:
        tap.equal([server.size(typed, ONE), server.size(stored, ONE), server.size(typed, TWO)],
                  [None, None, 1], "--allow guards the volume in either spelling")
    with Listener("lone", "--offer-clones") as server:
        tap.equal([server.size(stored, ONE), server.size(typed, TWO),
                   server.size(f"{stored}+{stored}", ONE), server.size(f"{stored}+{typed}", TWO)],
                  [1, None, 1, None], "another spelling admits no second writer")
    with Listener("lone", "--shared", typed) as server:
        tap.equal([server.size(stored, ONE), server.size(typed, TWO)], [1, 1],
                  "unless --shared names the volume")


def test_twin_volumes(composed, decomposed, mixed):
    os.mkdir("twins")
    for size, name in enumerate((composed, decomposed), 1):
        os.rename(make_volume("new.rdbt", f"{size}M"), f"twins/{name}.rdbt")
    rules = ("--allow", f"{composed}={ONE}", "--allow", f"{decomposed}={TWO}")
    with Listener("twins", *rules) as server:
        tap.equal([server.size(name, source) for name in (composed, decomposed, mixed)
                   for source in (ONE, TWO)], [1, None, None, 2, None, None],
                  "twin volumes each keep their own data and rule")
    said = redoubt("create", f"twins/{mixed}.rdbt", "--size", "1M", *CHEAP_KDF, check=False).stderr
    tap.ok("several" in said, "a third spelling picks neither, and makes no third", said)


def test_twin_snapshots(composed, decomposed, mixed):
    """A replica keeps what its source has deleted, so that is how twins still come about."""
    volume = make_volume("source.rdbt", "1M")
    redoubt("snapshot", "create", volume, composed)
    redoubt("snapshot", "create", volume, "between")
    redoubt("replicate", volume, "both.rdbt", "--lock", "0")
    redoubt("snapshot", "delete", volume, composed)
    redoubt("snapshot", "create", volume, decomposed)
    redoubt("replicate", volume, "both.rdbt", "--lock-snapshot", composed, "--for", "1h")
    tap.equal([(entry["name"], bool(entry["lock_remaining_ms"]))
               for entry in listed("snapshot", "both.rdbt")],
              [(composed, False), ("between", False), (decomposed, True)],
              "a replica takes a twin, and locks the one that its source has")
    redoubt("promote", "both.rdbt", decomposed)
    redoubt("replicate", "both.rdbt", "again.rdbt")
    tap.equal(names("snapshot", "again.rdbt"), [composed, "between", decomposed],
              "a volume with twins is replicated whole")
    said = [redoubt("snapshot", verb, "both.rdbt", mixed, check=False).stderr
            for verb in ("delete", "create")]
    tap.ok("several" in said[0] and "exists already" in said[1],
           "a third spelling deletes neither, and makes no third", said)
    redoubt("snapshot", "delete", "both.rdbt", composed)
    tap.equal(names("snapshot", "both.rdbt"), ["between", decomposed],
              "the very spelling deletes its own")


ONE, TWO = "127.0.0.1", "127.0.0.2"
COMPOSED, DECOMPOSED, MIXED = spellings("réservé-한글")
for test in test_versions, test_files:
    test(COMPOSED, DECOMPOSED, f"composed-{test.__name__[5:]}")
    test(DECOMPOSED, COMPOSED, f"decomposed-{test.__name__[5:]}")
test_admission(DECOMPOSED, COMPOSED)
test_twin_volumes(COMPOSED, DECOMPOSED, MIXED)
test_twin_snapshots(COMPOSED, DECOMPOSED, MIXED)
tap.done()

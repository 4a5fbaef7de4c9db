#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Snapshots, locks, rollback, clones and resize, alike on a served and a stopped volume."""

import os

import tap
from clients import MIB, error_of, read, refused, report, write
from servers import Server, make_volume, redoubt

OLD, NEW, OTHER = (os.urandom(MIB) for _ in range(3))
DAY_MS = 86400 * 1000
KEYLESS = {name: value for name, value in os.environ.items() if name != "REDOUBT_KEY_FILE"}


class Volume:
    """Unless it is to stay served, a server runs only while data is read or written."""

    def __init__(self, name, served):
        self.name, self.path = name, make_volume(f"{name}.rdbt", "64M")
        self.server = Server(self.path, name=name) if served else None

    def use(self, job):
        server = self.server or Server(self.path, name=self.name)
        result = job(server)
        if self.server:
            tap.wait_for(lambda: not report("status", self.path)["clients"])
        else:
            server.stop()
        return result

    def snapshots(self):
        return {item["name"]: item for item in report("snapshot", "list", self.path, env=KEYLESS)}


def test_snapshots(volume, say):
    path = volume.path
    tap.equal(volume.snapshots(), {}, say("a new volume has no snapshots"))
    volume.use(lambda server: write(server, OLD * 4))
    redoubt("snapshot", "create", path, "old", "--lock", "2d")
    volume.use(lambda server: write(server, NEW * 2))
    redoubt("snapshot", "create", path, 'árvíz "2"')
    tap.equal([(name, item["changed_bytes"], item["locked"])
               for name, item in volume.snapshots().items()],
              [("old", 4 * MIB, True), ('árvíz "2"', 2 * MIB, False)],
              say("the list needs no key, and shows order, changes and locks"))
    refused(say("a name cannot be reused"), "old", "snapshot", "create", path, "old")
    refused(say("a name cannot hold @"), "@", "snapshot", "create", path, "a@b")
    refused(say("an unknown snapshot is named"), "nope", "snapshot", "delete", path, "nope")

    refused(say("a locked snapshot stays"), "locked", "snapshot", "delete", path, "old")
    refused(say("a lock cannot shrink"), "lock", "snapshot", "lock", path, "old", "--for", "1d")
    left = report("snapshot", "lock", path, "old", "--for", "1w")["lock_remaining_ms"]
    tap.ok(6.9 * DAY_MS < left <= 7 * DAY_MS, say("a lock can grow"), left)
    status = report("status", path, env=KEYLESS)
    tap.ok(2 * MIB <= status["locked_bytes"] < 3 * MIB and status["locked_snapshots"] == 1
           and status["served"] == bool(volume.server), say("status shows what locks hold"), status)


def test_deletion(volume, say):
    path = volume.path
    volume.use(lambda server: write(server, OTHER * 2))
    before = report("status", path)["used_bytes"]
    forecast = report("snapshot", "delete", path, 'árvíz "2"', "--dry-run", env=KEYLESS)
    tap.ok(2 * MIB <= forecast["freed_bytes"] < 3 * MIB and len(volume.snapshots()) == 2,
           say("a dry run says what would be freed, and deletes nothing"), forecast)
    redoubt("snapshot", "delete", path, 'árvíz "2"', "--wait")
    status = report("status", path)
    tap.ok(abs(before - status["used_bytes"] - forecast["freed_bytes"]) < MIB // 4
           and status["deleting"] == 0, say("deletion frees just that"), (before, status))


def test_branches(volume, say):
    path, name = volume.path, volume.name
    undo = report("rollback", path, "old")["undo"]
    redoubt("clone", "create", path, "old", "trial")
    report("resize", path, "--size", "128M", "--capacity", "1G")

    def inspect(server):
        write(server, NEW, f"{name}+trial")
        write(server, OTHER, offset=127 * MIB)
        return [read(server, export) for export in
                ("", f"{name}@{undo}", f"{name}+trial", f"{name}@old")]
    tap.ok(volume.use(inspect) == [OLD, OTHER, NEW, OLD],
           say("rollback keeps the present, a clone is apart, and the grown part takes writes"))
    refused(say("a volume cannot shrink"), "only grow", "resize", path, "--size", "1M")
    tap.equal([(item["name"], item["parent"]) for item in report("clone", "list", path)],
              [("trial", "old")], say("the clone is listed"))
    redoubt("snapshot", "create", path, "kept", "--clone", "trial")
    redoubt("clone", "delete", path, "trial", "--wait")
    tap.equal(report("clone", "list", path), [], say("the clone is deleted"))
    redoubt("rollback", path, undo)
    tap.ok(volume.use(lambda server: [read(server), read(server, f"{name}@kept")]) == [OTHER, NEW],
           say("a rollback can be undone, and a clone's snapshot outlives it"))


def test_attached_clients(volume):
    path, server = volume.path, volume.server
    client, reader = server.connect(), server.connect("served@old")
    tap.ok(tap.eventually(lambda: [
        (item["export"], item["writable"], item["peer"])
        for item in report("status", path)["clients"]
    ] == [("served", True, f"local process {os.getpid()}"),
          ("served@old", False, f"local process {os.getpid()}")]), "status says who is connected")
    refused("rollback is refused with a client attached", "--force", "rollback", path, "old")
    tap.ok(client.pread(MIB, 0) == OTHER, "and that client is undisturbed")
    redoubt("rollback", path, "old", "--force", "--undo-name", "before")
    tap.equal([error_of(client.pread, 512, 0), error_of(client.pwrite, NEW, 0),
               error_of(client.zero, MIB, 0), error_of(client.trim, MIB, 0),
               error_of(client.flush), error_of(client.block_status, MIB, 0, lambda *_: 0)],
              ["EIO"] * 6, "after a forced rollback all its requests fail")
    tap.ok([read(server), reader.pread(MIB, 0), read(server, "served@before")] == [OLD, OLD, OTHER],
           "and none of them reached the result")

    redoubt("clone", "create", path, "old", "busy")
    client = server.connect("served+busy")
    refused("a clone in use is not deleted", "--force", "clone", "delete", path, "busy")
    redoubt("clone", "delete", path, "busy", "--force")
    tap.equal(error_of(client.pwrite, NEW, 0), "EIO", "unless forced, which fails its client")


for mode in ("stopped", "served"):
    subject = Volume(mode, mode == "served")
    for test in (test_snapshots, test_deletion, test_branches):
        test(subject, f"{mode}: {{}}".format)
test_attached_clients(subject)
refused("changing a stopped volume takes the key", "--key-file", "snapshot", "create",
        "stopped.rdbt", "x", env=KEYLESS, start_new_session=True)
tap.equal(report("snapshot", "create", "served.rdbt", "x", env=KEYLESS)["name"], "x",
          "changing a served one does not")
tap.equal(subject.server.stop(), 0, "the server stops cleanly")
tap.done()

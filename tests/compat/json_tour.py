# SPDX-License-Identifier: BSD-3-Clause
"""Uses a volume from creation to failover, and yields each command with the JSON that it gave."""

import json
import os
import subprocess

import tap
from images import BLOCK
from servers import CHEAP_KDF, Server, make_volume, redoubt

VOL, REPLICA = "office.rdbt", "replica.rdbt"


def run(command, *arguments, **options):
    finished = redoubt(*command.split(), *arguments, "--json", check=False, **options)
    if not finished.stdout:
        raise RuntimeError(f"redoubt {command} {arguments} gave no JSON: {finished.stderr}")
    return command, json.loads(finished.stdout)


def history(server):
    client = server.connect()
    for name in ("monday", "tuesday", "spare"):
        client.pwrite(os.urandom(8 * BLOCK), 0)
        yield run("snapshot create", VOL, name)
    client.pwrite(b"a mark", 100 * BLOCK)
    yield run("status", VOL)
    yield run("status", VOL, "--check")
    client.shutdown()
    yield run("snapshot lock", VOL, "monday", "--for", "1d")
    yield run("snapshot list", VOL)
    yield run("diff", VOL, "monday", "tuesday")
    yield run("diff", VOL, "monday", "--summary")
    yield run("assess", VOL, "monday", "tuesday")
    yield run("snapshot delete", VOL, "spare", "--dry-run")
    yield run("snapshot delete", VOL, "spare", "--wait")
    yield run("clone create", VOL, "monday", "trial")
    yield run("clone list", VOL)
    yield run("clone delete", VOL, "trial", "--dry-run")
    yield run("clone delete", VOL, "trial", "--wait")
    yield run("rollback", VOL, "tuesday", "--force")


def settings():
    yield run("resize", VOL, "--size", "8M")
    yield run("compress", VOL, "lz4")
    yield run("recipher", VOL, "--cipher", "aes-256-gcm", "--wait")


def keys():
    for name in ("second", "third"):
        with open(os.open(name, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(name)
    yield run("key add", VOL, "--recovery")
    yield run("key add", VOL, "--new-key-file", "second", *CHEAP_KDF)
    yield run("key change", VOL, "--key-file", "second", "--new-key-file", "third", *CHEAP_KDF)
    yield run("key remove", VOL, "--key-file", "third")
    yield run("key rotate", VOL, "--reseal")
    yield run("key list", VOL)
    yield run("key backup", VOL, "backup")
    yield run("key restore", VOL, "backup")
    yield run("key unload", VOL)
    yield run("key load", VOL)


def alarms():
    yield run("alarm raise", VOL, "a first report")
    yield run("alarm raise", VOL, "a second report")
    yield run("alarm show", VOL)
    yield run("status", VOL)
    yield run("recover", VOL, "--dry-run")
    yield run("recover", VOL, "--yes", "--force")
    yield run("alarm raise", VOL)
    yield run("alarm acknowledge", VOL)


def replicas():
    yield run("send", VOL, "monday", "--dry-run")
    with open("stream", "w+b") as stream:
        subprocess.run(["redoubt", "send", VOL, "monday"], stdout=stream, check=True)
        stream.seek(0)
        yield run("receive", REPLICA, stdin=stream)
    yield run("replicate", VOL, REPLICA, "--verify")
    yield run("replicate", VOL, REPLICA, "--lock-snapshot", "monday", "--for", "1d")
    yield run("test-restore", VOL, REPLICA)
    yield run("status", VOL)
    yield run("status", REPLICA)
    yield run("log", REPLICA)
    yield run("log", VOL)
    yield run("prune", REPLICA, "--keep", "1d")
    yield run("promote", REPLICA, "monday")
    yield run("demote", REPLICA)


def damage():
    """The cipher `none` leaves a block where it can be found."""
    yield run("create", "plain.rdbt", "--size", "1M", "--cipher", "none", "--allow-weak-cipher",
              *CHEAP_KDF)
    server = Server("plain.rdbt", name="plain")
    client = server.connect()
    client.pwrite(b"find me", 0)
    client.shutdown()
    yield run("snapshot create", "plain.rdbt", "monday")
    server.stop()
    with open("plain.rdbt", "r+b") as volume:
        os.pwrite(volume.fileno(), b"lost", volume.read().index(b"find me"))
    yield run("scrub", "plain.rdbt")
    yield run("status", "plain.rdbt")


def files():
    """On an ext4 that is made and changed without a mount."""
    server = Server(make_volume("files.rdbt", "8M"), name="files")
    os.mkdir("tree")
    for snapshot, contents in ("good", b"plain words\n" * 999), ("bad", os.urandom(9999)):
        with open("tree/letter", "wb") as letter:
            letter.write(contents)
        subprocess.run(["mkfs.ext4", "-q", "-F", "-d", "tree", "image", "8M"], check=True,
                       stdout=subprocess.DEVNULL)
        subprocess.run(["nbdcopy", "image", server.uri()], check=True)
        redoubt("snapshot", "create", "files.rdbt", snapshot)
    yield run("files list", "files.rdbt", "good")
    yield run("files find", "files.rdbt", "letter")
    yield run("files history", "files.rdbt", "letter")
    yield run("files changes", "files.rdbt", "good", "bad")
    yield run("files damaged", "files.rdbt")
    server.stop()


def first_alarm_event():
    def read():
        try:
            with open(f"{VOL}.events.jsonl") as events:
                lines = [json.loads(line) for line in events if line.endswith("\n")]
        except FileNotFoundError:
            return None
        return next((event for event in lines if event["event"] == "alarm"), None)

    redoubt("alarm", "raise", VOL)
    with subprocess.Popen(["redoubt", "snapshotter", VOL], stderr=subprocess.DEVNULL) as process:
        event = tap.wait_for(read)
        process.terminate()
    return "event alarm", event


def test_message():
    with open("hook.policy", "w") as policy:
        policy.write("[events]\nhook = true\n")
    return run("notify", "test", VOL, "--policy", "hook.policy")


def job():
    os.environ["REDOUBT_ATTACH_DIR"] = os.path.abspath("run")
    redoubt("job", "start", "tour", "--", "--version")
    tap.wait_for(lambda: run("job show", "tour")[1]["ended"])
    return run("job show", "tour")


def tour():
    yield run("ciphers")
    yield run("snapshotter", "--check")
    with open("named.policy", "w") as policy:
        policy.write("[replication usb]\nto = named.rdbt\n")
    yield run("snapshotter", "--check", "--policy", "named.policy")
    yield run("create", VOL, "--size", "4M", *CHEAP_KDF)
    server = Server(VOL)
    for part in (history(server), settings(), keys(), alarms(), replicas(), damage(), files()):
        yield from part
    yield first_alarm_event()
    yield test_message()
    yield job()
    server.stop()

# SPDX-License-Identifier: BSD-3-Clause
"""Each kind of command on a volume in Ceph, served and not, and what is refused."""

import json
import os
import shutil
import subprocess

import tap
from rig import MIB, POOL, ask, cluster, image, rbd, refuses, snapshot_names
from servers import CHEAP_KDF, KEY_FILE, Server, gain_right_to_inspect, make_volume, redoubt

OFFICE = image("office")
SECRET = b"Salaries, 2031. " * (MIB // 16)


def image_size(name):
    return json.loads(rbd("info", "--format=json", f"{POOL}/{name}"))["size"]


def maps_librbd(server, volume):
    with open(f"/proc/{ask('status', volume)['pid']}/maps") as maps:
        loaded = "librbd" in maps.read()
    server.stop()
    return loaded


def test_served():
    server = Server(make_volume(OFFICE, "64M"))
    handle = server.connect("office")
    handle.pwrite(SECRET, MIB)
    redoubt("snapshot", "create", OFFICE, "monday")
    status = ask("status", OFFICE)
    tap.equal((status["served"], status["path"], len(status["clients"])), (True, OFFICE, 1),
              "commands reach the server")
    tap.equal(server.connect("office@monday").pread(MIB, MIB), SECRET, "it serves the snapshot")
    redoubt("key", "unload", OFFICE)
    tap.ok(not ask("status", OFFICE)["key_loaded"], "its key unloads")
    redoubt("key", "load", OFFICE)
    redoubt("resize", OFFICE, "--size", "128M", "--capacity", "4G")
    tap.equal(server.connect().get_size(), 128 * MIB, "it loads again, and the volume grows")
    tap.ok(maps_librbd(server, OFFICE), "the server had loaded librbd")
    tap.ok(not maps_librbd(Server(make_volume("file.rdbt", "4M")), "file.rdbt"),
           "which that of a file does not")


def test_ciphertext():
    stored = cluster.output("rados", "-p", POOL, "export", "-")
    tap.ok(len(stored) - stored.count(0) > MIB * 0.99, "the pool holds the data")
    with open(KEY_FILE, "rb") as key:
        tap.ok(SECRET[:16] not in stored and key.read().strip() not in stored,
               "but no plaintext and no passphrase")


def test_stopped():
    tap.ok(not ask("status", OFFICE)["served"], "status works without a server")
    tap.ok("No damage" in redoubt("scrub", OFFICE).stdout, "so does a scrub")
    recovery = redoubt("key", "add", OFFICE, "--recovery").stdout
    redoubt("snapshot", "create", OFFICE, "tuesday", "--key-file", "-", input=recovery)
    tap.equal(snapshot_names(OFFICE), ["monday", "tuesday"], "an added key makes a snapshot")
    tap.ok(ask("recover", OFFICE, "--to", "monday", "--yes")["rolled_back"], "recover rolls back")


def test_replicas():
    redoubt("replicate", OFFICE, image("copy"))
    redoubt("replicate", image("copy"), "copy.rdbt")
    tap.equal(snapshot_names("copy.rdbt"), snapshot_names(OFFICE),
              "snapshots go to a new image, and from there to a file")
    stream = subprocess.check_output(["redoubt", "send", OFFICE, "monday"])
    receive = ["redoubt", "receive", image("received")]
    cut = subprocess.run(receive, input=stream[:len(stream) // 2], capture_output=True)
    tap.ok(cut.returncode and "received" not in rbd("ls", POOL),
           "half a first stream leaves no image behind", cut.stderr)
    subprocess.run(receive, input=stream, capture_output=True, check=True)
    redoubt("promote", image("received"), "monday")
    tap.ok("made the replica a primary" in redoubt("log", image("received")).stdout and
           "replicated" in redoubt("log", "copy.rdbt").stdout,
           "an image keeps a log, and sends it on")
    server = Server(image("received"))
    tap.equal(server.connect().pread(MIB, MIB), SECRET, "a whole one can be promoted and served")
    server.stop()
    rbd("import", "copy.rdbt", f"{POOL}/imported")
    tap.ok("No damage" in redoubt("scrub", image("imported")).stdout, "a file can be imported")
    refuses("a volume is not its own replica", "its own replica", "replicate", OFFICE, OFFICE,
            status=2)


def test_policy():
    with open("policy", "w") as policy:
        policy.write("[schedule fast]\nevery = 1s\nkeep = 1h\n")
    server = Server(OFFICE, "--policy", "policy")
    before = snapshot_names(OFFICE)
    server.connect().pwrite(SECRET, 0)
    tap.ok(tap.eventually(lambda: snapshot_names(OFFICE) != before), "a policy takes snapshots")
    refuses("a second snapshotter is refused", "has a snapshotter already",
            "snapshotter", OFFICE, "--policy", "policy", timeout=90)
    tap.equal(server.stop(), 0, "the server stops cleanly")


def test_read_only():
    reader = Server(OFFICE, "--read-only")
    tap.equal(reader.connect().pread(MIB, MIB), SECRET, "a read-only server reads")
    redoubt("snapshot", "create", OFFICE, "behind-its-back")
    copy = subprocess.run(["nbdcopy", reader.uri(), "null:"], capture_output=True)
    tap.ok(copy.returncode and "taken the volume over" in reader.log(),
           "and gives up once a writer has come", reader.log())
    reader.stop()


def test_creation():
    create = ("--size", "64M", *CHEAP_KDF)
    refuses("a volume is never overwritten", "already exists", "create", OFFICE, *create)
    refuses("a failed creation says why", "capacity", "create", image("small"), *create,
            "--capacity", "1M")
    tap.ok("small" not in rbd("ls", POOL), "and leaves no image behind")
    rbd("create", "--size", 0, "--object-size", "1M", f"{POOL}/prepared")
    make_volume(image("prepared"), "64M")
    tap.ok(image_size("prepared") > 0, "an image of size 0 is used, and grows")

    rbd("create", "--size", "16M", f"{POOL}/foreign")
    refuses("any other image is not", "already exists", "create", image("foreign"), *create)
    refuses("nor does it become a replica", "left alone", "replicate", OFFICE, image("foreign"))
    rbd("lock", "add", f"{POOL}/foreign", "a-machine")
    refuses("nor is it taken from another program", "left alone", "takeover", image("foreign"))
    tap.equal(cluster.output("rbd", "export", f"{POOL}/foreign", "-"), bytes(16 * MIB),
              "it is as it was")

    rbd("create", "--size", 0, "--image-feature", "layering", f"{POOL}/lockless")
    refuses("an image needs the exclusive lock", "rbd feature enable", "create",
            image("lockless"), *create)
    rbd("config", "image", "set", f"{POOL}/prepared", "rbd_cache", "true")
    refuses("it is not written through a cache", "rbd_cache false", "snapshot", "create",
            image("prepared"), "cached")
    rbd("config", "image", "set", f"{POOL}/prepared", "rbd_cache", "false")
    redoubt("snapshot", "create", image("prepared"), "uncached")
    tap.equal(snapshot_names(image("prepared")), ["uncached"], "and that advice works")
    rbd("config", "image", "set", f"{POOL}/prepared", "rbd_plugins", "absent")
    refuses("a missing plugin of Ceph's is named as that", "rbd_plugins", "status",
            image("prepared"))
    redoubt("create", image("plain"), *create,
            env={**os.environ, "CEPH_ARGS": "--rbd-default-features=1"})
    tap.ok("exclusive-lock" in rbd("info", f"{POOL}/plain"), "a new one gets it in any case")


def test_refusals():
    for name in ["", POOL, "/office", f"{POOL}/", f"{POOL}//office", f"{POOL}/a/b/c",
                 f"{POOL}/office@monday", f"{POOL}/{'x' * 510}"]:
        refuses(f"the name {name!r:.30} is refused", "rbd:POOL/IMAGE", "status", f"rbd:{name}")
    refuses("so is a missing pool", "no such pool", "status", "rbd:nowhere/office")
    refuses("and a missing image", "no such image", "serve", image("none"), "--unix", "none.sock")
    os.mkdir("libraries")
    shutil.copy(os.environ["REDOUBT"], "libraries/librbd.so.1")
    for what, pattern, setting in [
        ("configuration", "CEPH_CONF", {"CEPH_CONF": f"{tap.SCRATCH}/absent.conf"}),
        ("user", "REDOUBT_CEPH_USER", {"REDOUBT_CEPH_USER": "nobody"}),
        ("library", "install librbd1", {"LD_LIBRARY_PATH": "libraries"}),
    ]:
        refuses(f"a wrong {what} gets advice", pattern, "status", OFFICE,
                env={**os.environ, **setting})
    refuses("a file cannot be taken over", "only a volume in Ceph", "takeover", "file.rdbt",
            status=2)


def test_overwritten_start():
    volume = make_volume(image("slip"), "64M")
    redoubt("snapshot", "create", volume, "monday")
    rbd("bench", "--io-type=write", "--io-size=1M", "--io-total=8M", "--io-threads=1",
        f"{POOL}/slip")
    scrub = redoubt("scrub", volume, check=False)
    tap.ok("repaired: superblock" in scrub.stdout and snapshot_names(volume) == ["monday"],
           "an image outlasts its first 8 MiB", scrub)


gain_right_to_inspect()
test_served()
test_ciphertext()
test_stopped()
test_replicas()
test_policy()
test_read_only()
test_creation()
test_refusals()
test_overwritten_start()
tap.done()

# SPDX-License-Identifier: BSD-3-Clause
"""A volume in Ceph through a rival, a kill, a frozen server and a paused OSD."""

import hashlib
import json
import os
import pathlib
import random
import signal
import subprocess
import time
import uuid

import nbd

import tap
from rig import MIB, POOL, ask, cluster, image, rbd, refuses
from servers import Server, make_volume, redoubt

VOLUME = make_volume(image("office"), "64M")
NAMESPACES = ["unshare", "--user", "--map-root-user", "--uts", "--mount"]
CACHES = {
    "off": "--rbd-cache=false",
    "on": "--rbd-cache=true --rbd-cache-policy=writeback --rbd-cache-max-dirty-age=600",
}
noise = random.Random(1).randbytes


def write_and_flush(server):
    data = noise(2 * MIB)
    handle = server.connect()
    handle.pwrite(data, 0)
    handle.flush()
    return data


def stored():
    """A digest of every object that holds the image's data."""
    prefix = json.loads(rbd("info", "--format=json", f"{POOL}/office"))["block_name_prefix"]
    digest = hashlib.sha256()
    for name in sorted(cluster.run("rados", "-p", POOL, "ls").split()):
        if name.startswith(prefix):
            digest.update(cluster.output("rados", "-p", POOL, "get", name, "-"))
    return digest.hexdigest()


def has_finished(handle, cookie):
    handle.poll(50)
    return handle.aio_command_completed(cookie)


def end_watch_of_holder():
    """As half a minute of silence would. Returns the holder's address."""
    address = json.loads(rbd("lock", "ls", "--format=json", f"{POOL}/office"))[0]["address"]
    cluster.run("ceph", "osd", "blocklist", "add", address)
    tap.wait_for(lambda: address not in rbd("status", f"{POOL}/office"))
    return address


def test_rivals():
    server = Server(VOLUME)
    data = write_and_flush(server)
    refuses("a second server is refused", "in use by another server",
            "serve", VOLUME, "--unix", "second.sock")
    rival = subprocess.run(["nbdkit", "-U", "-", os.environ["PLUGIN"], VOLUME, "--run", "true"],
                           capture_output=True, text=True)
    tap.ok(rival.returncode and "in use" in rival.stderr, "so is plain nbdkit", rival.stderr)
    try:
        rbd("bench", "--io-type=write", "--io-total=4K", f"{POOL}/office")
        complaint = ""
    except RuntimeError as error:
        complaint = str(error)
    tap.ok("Read-only" in complaint, "Ceph's own tools are not handed the lock", complaint)
    handle = server.connect()
    tap.equal(handle.pread(len(data), 0), data, "the first server is undisturbed")
    server.stop()
    tap.equal(rbd("lock", "ls", f"{POOL}/office"), "",
              "it gives up the lock when it stops, though a client is attached")


def test_cache(name, ceph_arguments):
    os.environ["CEPH_ARGS"] = ceph_arguments
    server = Server(VOLUME)
    del os.environ["CEPH_ARGS"]
    # This also fills the server's own cache, so that nothing below has to read from the OSD.
    write_and_flush(server)
    handle, data = server.connect(), noise(MIB)

    cluster.daemons["osd"].send_signal(signal.SIGSTOP)
    os.waitpid(cluster.daemons["osd"].pid, os.WUNTRACED)
    cookie = handle.aio_pwrite(nbd.Buffer.from_bytearray(bytearray(data)), 0,
                               flags=nbd.CMD_FLAG_FUA)
    until = time.monotonic() + 1.5
    while not (early := has_finished(handle, cookie)) and time.monotonic() < until:
        time.sleep(0.05)
    cluster.daemons["osd"].send_signal(signal.SIGCONT)
    tap.ok(not early, f"with Ceph's cache set {name}, a durable write waits for a paused OSD")
    tap.ok(early or tap.eventually(lambda: has_finished(handle, cookie)), "and then succeeds")

    server.crash()
    server = Server(VOLUME)
    tap.equal(server.connect().pread(MIB, 0), data, "after a kill, a restart finds it")
    server.stop()


def test_frozen_holder():
    old = Server(VOLUME, name="old")
    data = write_and_flush(old)
    handle = old.connect()
    threads = pathlib.Path(f"/proc/{ask('status', VOLUME)['pid']}/task")
    os.killpg(old.process.pid, signal.SIGSTOP)
    tap.wait_for(lambda: all("(stopped)" in path.read_text() for path in threads.glob("*/status")))
    # These wait in its socket, and are the first thing that it does on waking.
    cookies = [handle.aio_pwrite(nbd.Buffer.from_bytearray(bytearray(noise(4096))), at * 4096,
                                 flags=nbd.CMD_FLAG_FUA) for at in range(8)]
    fenced = ask("takeover", VOLUME)["fenced"]
    listed = {entry["addr"]: entry["until"] for entry in
              json.JSONDecoder().raw_decode(
                  cluster.run("ceph", "osd", "blocklist", "ls", "--format=json").lstrip())[0]}
    tap.ok(int(listed.get(fenced, "0")[:4]) > time.gmtime().tm_year + 5,
           "a takeover puts a frozen server on the blocklist for years", listed)
    before = stored()

    os.killpg(old.process.pid, signal.SIGCONT)
    acknowledged = 0
    for cookie in cookies:
        try:
            acknowledged += tap.wait_for(lambda: has_finished(handle, cookie))
        except nbd.Error:
            pass
    tap.equal(acknowledged, 0, "on waking it acknowledges no write")
    tap.equal(old.process.wait(90), 1, "it stops by itself, with a failure")
    tap.ok("taken the volume over" in old.log(), "and says why", old.log())
    tap.equal(stored(), before, "it has changed nothing in Ceph")

    new = Server(VOLUME, name="new")
    tap.equal(new.connect().pread(len(data), 0), data, "its successor has the flushed data")
    new.stop()


def test_unrecorded_holder():
    """What a kill leaves that falls between taking the lock and writing the record."""
    server = Server(VOLUME)
    data = write_and_flush(server)
    record = rbd("image-meta", "get", f"{POOL}/office", "redoubt.holder").split()
    header = "rbd_header." + json.loads(rbd("info", "--format=json", f"{POOL}/office"))["id"]
    cluster.run("rados", "-p", POOL, "setomapval", header, "metadata_redoubt.holder",
                " ".join([record[0], "reserved", *record[2:]]))
    refuses("a live holder without a record is left alone", "left alone", "takeover", VOLUME)
    server.crash()
    address = end_watch_of_holder()
    tap.equal(ask("takeover", VOLUME)["fenced"], address, "a dead one is fenced")
    server = Server(VOLUME)
    tap.equal(server.connect().pread(len(data), 0), data, "and its data is served")
    server.stop()


def disguised(disguise, *command):
    return subprocess.run([*NAMESPACES, "sh", "-c", f'{disguise} && exec "$@"', "sh", *command],
                          capture_output=True, text=True)


def on_standby(*command):
    return disguised("hostname standby", *command)


def after_reboot(*command):
    pathlib.Path("boot_id").write_text(f"{uuid.UUID(int=1)}\n")
    return disguised("mount --bind boot_id /proc/sys/kernel/random/boot_id", *command)


def test_reboot():
    server = Server(VOLUME)
    server.crash()
    end_watch_of_holder()
    result = after_reboot("redoubt", "snapshot", "create", VOLUME, "rebooted")
    tap.ok(result.returncode == 0, "after a reboot, the same host needs no takeover", result)


def test_standby():
    server = Server(VOLUME)
    data = write_and_flush(server)
    server.crash()
    for command in ["serve", VOLUME, "--unix", "standby.sock"], ["status", VOLUME]:
        result = on_standby("redoubt", *command)
        tap.ok(result.returncode == 1 and f"on the host {os.uname().nodename};" in result.stderr,
               f"on another host, {command[0]} names the holder even if that is dead", result)

    result = on_standby("redoubt", "takeover", VOLUME, "--json")
    tap.equal(json.loads(result.stdout)["previous_host"], os.uname().nodename, "it takes over")
    refuses("the first host cannot come back meanwhile", "on the host standby",
            "serve", VOLUME, "--unix", "back.sock")
    result = on_standby("nbdkit", "-U", "-", os.environ["PLUGIN"], VOLUME,
                        "--run", 'nbdcopy "$uri" copy.img')
    with open("copy.img", "rb") as copy:
        tap.ok(copy.read(len(data)) == data, "the standby serves the flushed data", result)
    tap.ok(tap.eventually(lambda: redoubt("status", VOLUME, check=False).returncode == 0),
           "after a clean stop, any host may have it")


test_rivals()
for cache, ceph_arguments in CACHES.items():
    test_cache(cache, ceph_arguments)
test_frozen_holder()
test_unrecorded_holder()
if on_standby("true").returncode or after_reboot("true").returncode:
    tap.skip("a reboot and a standby", "they are played in user namespaces")
else:
    test_reboot()
    test_standby()
tap.ok("No damage" in redoubt("scrub", VOLUME).stdout, "a scrub finds the volume whole")
tap.done()

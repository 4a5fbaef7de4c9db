# SPDX-License-Identifier: BSD-3-Clause
"""A real server: uploading, restoring, reading files, repairing, and an intruder's worst."""

import dataclasses
import json
import os
import pathlib
import re
import subprocess
import time

import tap
from s3_forger import Root
from s3_proxy import Proxy
from s3_rig import (BUCKET, DAY, MIB, Primary, at, dice, digests, fails, keyless, listed, lose,
                    restore, restores, start_server, upload, use)
from s3_servers import lock_headers
from servers import CHEAP_KDF, KEY_FILE, ask, redoubt

SOURCE = pathlib.Path(os.environ["REDOUBT_SOURCE"])
service = start_server()
admin = service.admin
proxy = Proxy(admin.port)
use(dataclasses.replace(admin, port=proxy.port))


def write_key(path, text):
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        file.write(text)
    return path


def roots(prefix):
    found = (Root(admin.read(BUCKET, version))
             for version in admin.versions(BUCKET, f"{prefix}/snapshots/"))
    return {root.name(): root for root in found}


office = Primary("office.rdbt", 48 * MIB, "--compress", "lz4")
office.scramble(0, 20 * MIB)
office.write(20 * MIB, b"compresses well " * (MIB // 8))
office.snapshot("monday")

plan = upload(office, "office", "--dry-run")
tap.ok(20 * MIB < plan["bytes"] < 21 * MIB and not admin.versions(BUCKET),
       "a dry run measures, and stores nothing", plan)
first = upload(office, "office")
tap.ok(first["requests"] / 2 <= plan["requests"] <= first["requests"] * 2,
       "it foretells the requests", f"{plan}\n{first}")
left = [admin.locked_until(BUCKET, version) - time.time() for version in admin.versions(BUCKET)]
tap.ok(left and all(29 * DAY < seconds <= 40 * DAY for seconds in left),
       "every object is locked, for 30 to 40 days by default", left)
tap.ok(not any(b"compresses well" in admin.read(BUCKET, version)
               for version in admin.versions(BUCKET)), "none holds plaintext")

office.scramble(7 * MIB, 4 * MIB)
office.snapshot("tuesday")
proxy.reset()
upload(office, "office")
tap.ok(4 * MIB < proxy.uploaded < 4.2 * MIB, "a change of 4 MiB uploads little more",
       proxy.uploaded)
office.trim(1 * MIB + 4096, 17 * MIB)
office.snapshot("wednesday")
upload(office, "office")
office.detached("rollback", office.path, "monday")
office.image[:] = office.images["monday"]
office.scramble(40 * MIB, 8192)
office.snapshot("thursday")
proxy.reset()
upload(office, "office", "--only", "newest")
tap.ok(proxy.uploaded < MIB, "after a rollback, the base is the ancestor", proxy.uploaded)
WEEK = ["monday", "tuesday", "wednesday", "thursday"]
tap.equal(listed("office"), WEEK, "the bucket lists its snapshots")
restores("office", office, WEEK, "they all come back")

verified = json.loads(redoubt("replicate", office.path, at("office"), "--verify", "--json").stdout)
tap.equal({snapshot["state"] for snapshot in verified["verified"]["snapshots"]}, {"identical"},
          "--verify finds them identical")
replica, = ask("status", office.path)["replicas"]
tap.ok(replica["state"] == "ok" and replica["locked_until"] and not replica["warning"],
       "status shows the bucket and its locks", replica)
upload(office, "office", "--lock-snapshot", "tuesday", "--for", "90d")
locks = {snapshot["name"]: snapshot["lock_remaining_ms"] / 1000 / DAY
         for snapshot in ask("snapshot", "list", at("office"))}
tap.ok(locks["tuesday"] > 89 and locks["monday"] < 41, "one snapshot can be locked for longer",
       locks)

# Files.
pathlib.Path("tree/Accounts").mkdir(parents=True)
BUDGET = dice.randbytes(300_000)
pathlib.Path("tree/Accounts/budget.xlsx").write_bytes(BUDGET)
pathlib.Path("tree/film").write_bytes(dice.randbytes(24 * MIB))
subprocess.run(["mkfs.ext4", "-q", "-b", "4096", "-d", "tree", "image", "40M"], check=True,
               stdout=subprocess.DEVNULL)
share = Primary("share.rdbt", 40 * MIB)
for offset in range(0, 40 * MIB, 8 * MIB):
    share.write(offset, pathlib.Path("image").read_bytes()[offset:offset + 8 * MIB])
share.snapshot("files")
upload(share, "share", "--object-size", "4M")
tap.equal([entry["path"] for entry in ask("files", "list", at("share"), "files", "Accounts")],
          ["Accounts/budget.xlsx"], "files are listed from the bucket")
proxy.reset()
redoubt("files", "get", at("share"), "files", "Accounts/budget.xlsx", "--output", "budget")
tap.ok(pathlib.Path("budget").read_bytes() == BUDGET and proxy.downloaded < 2 * MIB,
       "one file comes back without the rest", proxy.downloaded)
fails(keyless("files", "list", at("share"), "files", check=False, start_new_session=True), 1,
      "key is needed", "that takes the key")
fails(redoubt("rollback", at("share"), "files", check=False), 1, "cannot be done in a bucket",
      "other commands say what to do instead")
tested = ask("test-restore", share.path, at("share"), "--sample", "4M")
tap.ok(tested["ok"] and tested["files"], "a restore test reads files from it", tested)
share.stop()
lose(share.path, "files", 12 * MIB, None)
lose(share.path, "files", 20 * MIB, 0)
result = keyless("replicate", share.path, at("holed"), check=False)
fails(result, 3, "volume is damaged", "a damaged volume is sent without what it has lost")
tap.equal(json.loads(restore("holed", "--json", check=False)[1].stdout)["lost_bytes"],
          4096 + 256 * 1024, "and a restore names just that")
repaired = ask("scrub", share.path, "--repair-from", at("share"))
tap.ok(repaired["fetched"] >= 2 and not repaired["lost"] and
       digests(share.path, ["files"]) == share.digests(),
       "a scrub mends a block and a leaf from it", repaired)

brief = Primary("brief.rdbt", 4 * MIB)
brief.scramble(0, 4 * MIB)
brief.snapshot("whole")
brief.scramble(0, 3 * MIB)
brief.snapshot("rest")


def has_shrunk():
    """A run may fail where the machine stalls for longer than its locks last."""
    keyless("replicate", brief.path, at("brief"), "--lock", "3s", "--keep", "2s", check=False)
    sizes = [version.size for version in admin.versions(BUCKET, "brief/packs/")]
    time.sleep(0.5)
    return 4 * MIB < sum(sizes) < 4.2 * MIB and listed("brief") == ["rest"]


tap.ok(tap.eventually(has_shrunk, 240), "as locks of seconds run out, it prunes and repacks")
restores("brief", brief, ["rest"], "and what is left is whole")

# An intruder with the credentials.
genuine = roots("office")
for version in admin.versions(BUCKET, "office/"):
    admin.delete(BUCKET, version)
    admin.do("PUT", f"{BUCKET}/{version.key}", body=dice.randbytes(2000),
             headers=lock_headers(time.time() + DAY))
    admin.do("DELETE", f"{BUCKET}/{version.key}")
forgeries = [genuine["monday"].misplaced(), genuine["tuesday"].renamed("thursday").misplaced(),
             genuine["wednesday"].renamed("friday").with_links(dice.randbytes(64 * 2048))]
for root in forgeries:
    admin.do("PUT", f"{BUCKET}/office/{root.key()}", body=root.stored())
for name in "%7A", "a+b c", "\x01<&", "0" * 16 + "-" + "0" * 32:
    admin.ask("PUT", f"{BUCKET}/office/snapshots/{name}", body=b"junk")
restores("office", office, WEEK, "all comes back after everything was deleted and overwritten")
tap.ok(re.search("left out 2 .* forged", restore("office", "--dry-run")[1].stderr),
       "the forged snapshots are told of")
office.scramble(0, MIB)
office.snapshot("friday")
os.unlink(f"{office.path}.replicas")
upload(office, "office")
restores("office", office, [*WEEK, "friday"], "a keyless run builds on the genuine ones only")
fails(redoubt("replicate", office.path, at("office"), "--verify", check=False), 3,
      "not made with this volume's key", "--verify names forgeries")

# Keys, past the false links that are now in the bucket.
recovery = write_key("recovery", re.search(
    r"\S{4,}(-\S{4,}){4,}", redoubt("key", "add", office.path, "--recovery").stdout)[0])
redoubt("key", "rotate", office.path)
office.scramble(MIB, MIB)
office.snapshot("saturday")
upload(office, "office")
ALL = [*WEEK, "friday", "saturday"]
restores("office", office, ALL, "snapshots from before and after a rotation come back")
old = write_key("old", pathlib.Path(KEY_FILE).read_text())
redoubt("key", "change", office.path, "--new-key-file", write_key("new", "a new passphrase"),
        *CHEAP_KDF)
os.replace("new", KEY_FILE)
upload(office, "office")
restores("office", office, ALL, "a new passphrase works although no snapshot came with it")
office.scramble(2 * MIB, MIB)
office.snapshot("sunday")
upload(office, "office")
tap.equal(listed("office", "--key-file", old), ALL, "the old one vouches for nothing newer")
path, _ = restore("office", "--key-file", recovery, "--only", "newest")
redoubt("promote", path, "sunday", "--key-file", recovery)
tap.equal(digests(path, [""], "--key-file", recovery)[""], office.digests()["sunday"],
          "the recovery key and the bucket are enough for a new primary")
fails(restore("office", "--key-file", write_key("wrong", "wrong"), check=False)[1], 1, "wrong key",
      "a wrong key is refused before anything is copied")

# The policy that the manual gives.
if service.stranger:
    text = re.search(r"```json\n(.*?)```", (SOURCE / "docs/reference/s3.md").read_text(), re.S)[1]
    text = re.sub(r'"arn:aws:iam::[^"]*"', '"arn:aws:iam:::user/redoubt"', text)
    admin.do("PUT", BUCKET, {"policy": ""}, text.replace("/office", "/least").encode()
             .replace(b'"office/', b'"least/'))
    use(service.stranger)
    upload(office, "least", "--only", "newest")
    result = keyless("replicate", office.path, at("least"), "--lock", "60d")
    tap.equal(result.stderr, "", "the manual's policy lets a run upload and renew")
    restores("least", office, ["sunday"], "and restore")
    tap.ok(service.stranger.ask("PUT", f"{BUCKET}/elsewhere", body=b"x").status == 403 and
           service.stranger.ask("DELETE", BUCKET, {"policy": ""}).status == 403,
           "it allows nothing outside the prefix")
tap.done()

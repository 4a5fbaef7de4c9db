# SPDX-License-Identifier: BSD-3-Clause
"""Restore tests of real files on ext4: over OpenSSH, by a policy, and of damaged replicas."""

import json
import os
import pathlib
import re
import shlex
import shutil
import struct
import subprocess

import tap
from rig import BLOCK, MIB, Caller, Primary, dice, fails, keyless, lose, report
from servers import ask, redoubt
from sshd import HERE, forced, login, start, start_sshd

SAMPLES = pathlib.Path("/usr/share/forensics-samples/original-files")
DOCUMENTS = [path for path in sorted(SAMPLES.glob("*/*"))
             if path.suffix in (".docx", ".odt", ".pdf", ".png", ".jpg")
             and 1500 < path.stat().st_size < 100_000]
VOL = "office.rdbt"


def furnish():
    """An ext4 with documents in folders, one large file and one that is of no format."""
    for number, document in enumerate(DOCUMENTS):
        folder = pathlib.Path("tree", f"secret-{number % 3}", f"secret-{number % 2}")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(document, folder / f"secret-{number}{document.suffix}")
    pathlib.Path("tree/secret-ledger").write_bytes(dice.randbytes(200_000))
    pathlib.Path("tree/secret-film").write_bytes(dice.randbytes(5 * MIB))
    subprocess.run(["mkfs.ext4", "-q", "-b", "4096", "-d", "tree", "image", "24M"], check=True,
                   stdout=subprocess.DEVNULL)
    office.write(0, pathlib.Path("image").read_bytes())


def test(*arguments):
    return keyless("test-restore", VOL, *arguments, check=False)


def warnings(pattern):
    return [text for text in report("status", VOL)["warnings"] if re.search(pattern, text)]


def copy_of_vault(name):
    subprocess.run(["cp", "--sparse=always", "vault.rdbt", name], check=True)
    return name


office = Primary(VOL, 24 * MIB, "--compress", "lz4")
office.scramble(0, 4 * MIB)
office.snapshot("old")
furnish()
office.snapshot("files")
LEDGER_AT = office.image.index(pathlib.Path("tree/secret-ledger").read_bytes()[-BLOCK:][:64])

ssh = start_sshd(push=forced("receiver", f"{HERE}/vault.rdbt", "--lock", "30d", "--keep", "90d"))
keyless("replicate", VOL, ssh, *login("push"))
result = report("test-restore", VOL, ssh, *login("push"))
tap.equal([result[key] for key in ("ok", "snapshot", "files", "partly_read", "valid", "no_files")],
          [True, "files", len(DOCUMENTS) + 2, 1, len(DOCUMENTS), None],
          "through the documented forced command, every file comes back and the documents open")
tap.ok("secret" not in json.dumps(result) + test("vault.rdbt").stdout, "no file is named")
tap.ok(ask("test-restore", "vault.rdbt")["files"] == result["files"],
       "a replica is tested by itself with its passphrase, as one that pulls must be")
fails(keyless("test-restore", "vault.rdbt", check=False, stdin=subprocess.DEVNULL), 1, "key",
      "and not without")
fails(test(), 1, "name a replica", "a primary alone is no replica")
fails(test("unplugged.rdbt"), 1, "could not be tested", "an absent replica gets no verdict")
tap.ok(not os.path.exists("unplugged.rdbt") and not warnings("restore test"), "and is not made")

logged = [entry for entry in report("log", VOL) if entry["event"].startswith("restore-test")]
tap.equal([(entry["event"], entry["destination"], entry.get("files")) for entry in logged],
          [("restore-test", ssh, result["files"]),
           ("restore-test", f"{HERE}/vault.rdbt", result["files"]),
           ("restore-test-missed", f"{HERE}/unplugged.rdbt", None)], "the log has each")

for name, level, fault in ("data", None, "block"), ("leaf", 0, "map"), ("node", 1, "map"):
    lose(copy_of_vault(f"{name}.rdbt"), "files", LEDGER_AT, level)
    fails(test(f"{name}.rdbt"), 3, f"{fault} is damaged", f"a ruined {name} of one file fails it")
tap.ok("failed its restore test" in keyless("status", VOL, "--check", check=False).stdout
       and test("vault.rdbt").returncode == 0 and warnings("failed its restore test"),
       "status --check tells of a failure, even after another replica has passed")
fails(test("data.rdbt", "--sample", "1M"), 3, "found there earlier",
      "a test that looks elsewhere does not forget the damage")
keyless("scrub", "data.rdbt", "--repair-from", VOL, check=False)
tap.equal(test("data.rdbt").returncode, 0, "once mended, the replica passes")
for retired in "leaf.rdbt", "node.rdbt":
    keyless("replicate", VOL, retired, "--forget")
tap.equal(warnings("restore test"), [], "and with the others retired, the warning ends")

with open(copy_of_vault("slots.rdbt"), "rb") as file:
    slots = bytearray(file.read(BLOCK)[3072:])
slots[100] ^= 1
caller = Caller("receiver", "slots.rdbt")
assert "error" not in caller.call("replica.keyslots", keyslots=slots.hex())
caller.close()
fails(test("slots.rdbt"), 3, "key slots", "one wrong bit in a key slot fails it")
with open(copy_of_vault("sets.rdbt"), "r+b") as file:
    for page in struct.unpack_from("<QQ", file.read(BLOCK), 384 + 64):
        os.pwrite(file.fileno(), b"\xee" * 512, page * BLOCK)
fails(test("sets.rdbt"), 3, "key slots", "as does the loss of the slots that came with a snapshot")
os.truncate(copy_of_vault("short.rdbt"), 5 * MIB)
fails(test("short.rdbt"), 3, "failed its restore test", "and a truncated replica")

LIAR = shlex.quote(os.path.join(os.environ["REDOUBT_SOURCE"], "tests", "remote", "liar.py"))
for lie, fault in ("hollows", "map is not the snapshot's"), ("flips", "check with the key"):
    fails(test("--via", f"redoubt remote receiver vault.rdbt | /usr/bin/python3 -B {LIAR} {lie}"),
          3, fault, f"a replica that {lie} its blocks is found out")
keyless("replicate", VOL, "--forget")


def excerpts_until_refused(*options, **arguments):
    """How many excerpts of some 256 KiB a sender gets, over a new connection for each."""
    for count in range(20):
        caller = Caller("receiver", "guarded.rdbt", *options)
        reply = caller.call("replica.excerpt", **{
            "name": "files", "block": (FILM_AT // BLOCK | 63) + 1, "count": 64, **arguments})
        caller.close()
        if "error" in reply:
            return count, reply["error"]
    return None


FILM_AT = office.image.index(pathlib.Path("tree/secret-film").read_bytes()[:64])
keyless("replicate", VOL, "guarded.rdbt")
tap.equal(excerpts_until_refused(name="old"), (0, "ESTALE"), "a sender gets no older snapshot")
tap.equal(excerpts_until_refused(count=65), (0, "EINVAL"), "nor more than a leaf at once")
tap.equal(excerpts_until_refused("--test-allowance", "0"), (0, "EDQUOT"), "0 allows nothing")
tap.equal(excerpts_until_refused("--test-allowance", "5M", allowance=1 << 40), (3, "EDQUOT"),
          "neither connecting again nor asking for more renews the allowance")
GUARDED = "redoubt remote receiver guarded.rdbt --test-allowance 5M"
fails(test("--via", GUARDED), 1, "used up.*--test-allowance", "a test then says why it cannot run")
pathlib.Path("date").write_text("1")
preload = f"{os.environ['SANITIZER_RUNTIME']} {os.environ['REDOUBT_BUILD']}/.libs/shifted-clock.so"
later = f"CLOCK_SHIFT_FILE=date LD_PRELOAD={shlex.quote(preload)} {GUARDED}"
tap.equal(test("--via", later).returncode, 0, "on another day it runs again")

raw = Primary("raw.rdbt", 64 * MIB)
redoubt("resize", "raw.rdbt", "--size", "1T")
raw.handle.shutdown()
raw.handle = raw.server.connect()
raw.handle.pwrite(dice.randbytes(BLOCK), 700 << 30)
raw.snapshot("sparse")
keyless("replicate", "raw.rdbt", "raw-copy.rdbt", "--capacity", "200M")
raw.stop()
result = redoubt("test-restore", "raw.rdbt", "raw-copy.rdbt")
tap.ok(re.search("not one that Redoubt reads; 1 block", result.stdout),
       "without a filesystem it says so, and finds the one block in a stopped terabyte",
       result.stdout)
lose("raw-copy.rdbt", "sparse", 700 << 30, None)
fails(redoubt("test-restore", "raw.rdbt", "raw-copy.rdbt", check=False), 3, "block is damaged",
      "and the damage to it")


def events(kind):
    with open(f"{VOL}.events.jsonl") as history:
        return [line for line in history if f'"{kind}"' in line]


def follow(policy):
    pathlib.Path("office.policy").write_text(f"[validation]\nevery = never\n{policy}")
    pathlib.Path(f"{VOL}.events.jsonl").touch()
    return start("redoubt", "snapshotter", VOL, "--policy", "office.policy",
                 stderr=subprocess.DEVNULL)


def end(snapshotter):
    snapshotter.terminate()
    snapshotter.wait()


snapshotter = follow(f"[replication]\nto = {HERE}/{copy_of_vault('daily.rdbt')}\n")
tap.ok(tap.eventually(lambda: report("status", VOL)["restore_tests"]["last"])
       and not warnings("restore test"), "a policy with a replica tests it unasked")
end(snapshotter)

pathlib.Path("slow-link").write_text(f"""
if [ -e replicated ] && mkdir testing; then exec cat >/dev/null; fi
touch replicated; exec redoubt remote receiver {copy_of_vault('slow.rdbt')} --grant-lock 30d""")
snapshotter = follow("[replication]\nvia = sh slow-link 3>&1\n")
tap.wait_for(lambda: os.path.exists("testing"))
taken = report("status", VOL)["snapshots"]
office.write(23 * MIB, b"while the test hangs")
tap.ok(tap.eventually(lambda: report("status", VOL)["snapshots"] > taken),
       "a test that hangs holds up no snapshot")
redoubt("alarm", "raise", VOL)
tap.ok(tap.eventually(lambda: events("replica-locked")) and not events("job-failed"),
       "and gives way to an alarm's replication")
redoubt("alarm", "acknowledge", VOL)
end(snapshotter)

lose("daily.rdbt", "files", LEDGER_AT, None)
OFTEN = f"[restore-test]\nevery = 1s\n[replication]\nevery = 1s\nto = {HERE}/"
snapshotter = follow(OFTEN + "daily.rdbt")
tap.ok(tap.eventually(lambda: events("restore-test-failed")) and warnings("failed its restore"),
       "its failure is an event")
end(snapshotter)
snapshotter = follow(OFTEN + "unmounted/daily.rdbt")
tap.ok(tap.eventually(lambda: events("restore-test-overdue")) and warnings("overdue.*never"),
       "as is a test that is long overdue")
end(snapshotter)
snapshotter = follow("")
tap.ok(tap.eventually(lambda: not warnings("overdue")), "until the policy names no replica")
end(snapshotter)
snapshotter = follow(OFTEN + "unmounted/daily.rdbt")
tap.wait_for(lambda: warnings("overdue"))
end(snapshotter)
office.stop()
redoubt("demote", VOL)
tap.equal(warnings("restore test"), [], "or the volume is demoted")
tap.done()

# SPDX-License-Identifier: BSD-3-Clause
"""A real server: wrong settings, a bad line, damaged objects, and uploads that are killed."""

import dataclasses
import itertools
import json
import os
import pathlib
import re
import signal
import subprocess
import time

import tap
from s3_proxy import Proxy, Reply, refusal
from s3_rig import (BUCKET, KEYLESS, MIB, Primary, at, dice, fails, keyless, listed, restore,
                    restores, start_server, upload, use)
from servers import free_port, redoubt

admin = start_server().admin
proxy = Proxy(admin.port)
client = dataclasses.replace(admin, port=proxy.port)
use(client)
office = Primary("office.rdbt", 16 * MIB)
office.scramble(0, 6 * MIB)
office.snapshot("monday")


def refuses(pattern, description, address=at("refused"), *options, status=1, **variables):
    environment = {name: value for name, value in {**KEYLESS, **variables}.items() if value}
    result = redoubt("replicate", office.path, address, *options, env=environment, check=False)
    fails(result, status, pattern, description)
    if admin.secret in result.stdout + result.stderr:
        tap.bail("a message shows the secret key")


def credentials(text, mode=0o600):
    pathlib.Path("credentials").write_bytes(text.encode())
    os.chmod("credentials", mode)
    return "--credentials", "credentials"


refuses("rejects the secret key", "a wrong secret", AWS_SECRET_ACCESS_KEY="wrong")
refuses("does not know the access key", "a wrong key id", AWS_ACCESS_KEY_ID="WRONG")
refuses("needs credentials", "no credentials", AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
refuses("no bucket absent", "a missing bucket", "s3://absent/office")
refuses("write a bucket as", "an address with a space", at("my office"))
refuses("cannot reach", "a server that is down", AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}")
# The name is not among those that count as loopback, but leads there all the same.
PLAIN = {"AWS_ENDPOINT_URL": f"http://127.1:{proxy.port}", "no_proxy": "*"}
refuses("plain HTTP.*--allow-http", "plain HTTP beyond loopback", **PLAIN)
tap.ok(redoubt("replicate", office.path, at("plain"), "--dry-run", "--allow-http", check=False,
               env={**KEYLESS, **PLAIN}).returncode == 0, "the flag allows it")
FILE = (f"\ufeff[other]\r\naws_access_key_id=no\r\n[default]\r\n"
        f"aws_access_key_id = {admin.key_id} \r\nAWS_SECRET_ACCESS_KEY={admin.secret}\r\n"
        f"endpoint_url = http://127.0.0.1:{proxy.port}/\r\n")
refuses("chmod 600", "a credentials file that others can read", at("x"), *credentials(FILE, 0o644))
tap.ok(redoubt("replicate", office.path, at("file"), "--dry-run", *credentials(FILE), check=False,
               env={**KEYLESS, "AWS_SECRET_ACCESS_KEY": "wrong"}).returncode == 0,
       "a credentials file counts before the environment, as Notepad saves it")


def ahead_by_an_hour(request):
    """The server checks the date before the signature that this breaks."""
    request.headers["x-amz-date"] = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time() + 3600))


for fault, pattern, description in [
    (ahead_by_an_hour, "clock is .* the server's", "a wrong clock"),
    (lambda _: refusal(400, "AuthorizationHeaderMalformed", "<Region>eu-west-1</Region>"),
     "but in eu-west-1", "a wrong region"),
    (lambda _: Reply(200, b"<html>Welcome</html>"), "does not answer with a listing",
     "a server that is no S3"),
]:
    proxy.reset(fault)
    refuses(pattern, description)
proxy.reset(lambda _: refusal(503, "SlowDown"))
tap.ok(tap.eventually(lambda: re.search("SlowDown.*busy", keyless(
    "replicate", office.path, at("refused"), "--timeout", "1s", check=False).stderr)),
    "throttling that does not end")
proxy.reset()

admin.make_bucket("unlocked", locks=False)
refuses("takes no locks|accepts a lock, but", "a bucket without Object Lock",
        "s3://unlocked/office")
keyless("replicate", office.path, "s3://unlocked/office", "--lock", "0")
tap.ok(redoubt("replicate", office.path, "s3://unlocked/office", "--verify").returncode == 0,
       "--lock 0 uses it all the same, and is remembered")


def bad_line():
    """Spoils the first try of every request, each in one of four ways."""
    seen, turns = set(), itertools.count()

    def fault(request):
        token = request.method, request.target, request.headers.get("range")
        if token in seen:
            return None
        seen.add(token)
        turn = next(turns) % 4
        if turn < 2:
            return [refusal(503, "SlowDown"), Reply(0, cut_at=-1)][turn]
        reply = proxy.serve(request)
        reply.cut_at = len(reply.body) // 2 if turn == 2 and reply.body else -1
        return reply
    return fault


proxy.reset(bad_line())
upload(office, "line", "--object-size", "1M")
proxy.reset(bad_line())
restores("line", office, ["monday"], "throttling, cuts and lost answers are retried, both ways")
proxy.reset()
began = time.monotonic()
upload(office, "slow", "--limit", "4M", "--object-size", "1M")
tap.ok(time.monotonic() - began > 1.3, "--limit holds for all uploads together")


def spoil(edit):
    def fault(request):
        if request.method == "GET" and "/packs/" in request.target:
            reply = proxy.serve(request)
            if len(reply.body) > MIB // 2:
                reply.body = edit(reply.body)
                del reply.headers["content-length"]
            return reply
    return fault


for edit, description in [(lambda body: body[:-5000], "truncated"),
                          (lambda body: body[:9] + bytes([body[9] ^ 1]) + body[10:], "edited")]:
    proxy.reset(spoil(edit))
    result = restore("line", check=False)[1]
    fails(result, 3, "bucket's copy is damaged.*without \\d+ KiB",
          f"{description} objects are named")
    fails(redoubt("replicate", office.path, at("line"), "--verify", check=False), 3, "damaged",
          "and fail --verify")

proxy.reset()
for number in range(1100):
    admin.do("PUT", f"{BUCKET}/line/snapshots/0000{number % 50}", body=b"x")
tap.equal(listed("line"), ["monday"], "a snapshot is found beyond the first page of a listing")


def start_upload(prefix):
    return subprocess.Popen(["redoubt", "replicate", office.path, at(prefix), "--json",
                             "--object-size", "64K"], env=KEYLESS, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def killed_at(prefix, last):
    """Kills a run at that request, which the server may or may not get. True if it came so far."""
    started, numbers = [], itertools.count(1)

    def fault(_):
        if next(numbers) == last:
            tap.wait_for(lambda: started)[0].kill()
            return dice.choice([None, Reply(0, cut_at=-1)])
    proxy.reset(fault)
    started.append(start_upload(prefix))
    _, errors = started[0].communicate()
    proxy.reset()
    if started[0].returncode not in (0, -signal.SIGKILL):
        tap.bail(f"a run after a kill failed: {errors}")
    return started[0].returncode != 0


tap.ok(killed_at("resumed", 36) and not listed("resumed"), "a killed upload shows no snapshot")
tap.ok(upload(office, "resumed")["sent"][0]["resumed"] and proxy.uploaded < 4.5 * MIB,
       "the next run goes on from where it had come", proxy.uploaded)
restores("resumed", office, ["monday"], "and the snapshot is whole")

killed_at("forged", 36)
partial = admin.versions(BUCKET, "forged/partial")[0]
admin.do("PUT", f"{BUCKET}/{partial.key}", body=re.sub(
    rb"(?s)^(.{112}).{12}", rb"\1" + b"\7" * 12, admin.read(BUCKET, partial)))
tap.ok(not upload(office, "forged")["sent"][0]["resumed"], "an edited mark is not resumed from")

upload(office, "killed")
kills = 0
for day in range(3):
    office.scramble(dice.randrange(10) * MIB, 3 * MIB)
    office.trim(dice.randrange(15) * MIB, MIB // 2)
    office.snapshot(f"day{day}")
    for attempt in itertools.count():
        if not killed_at("killed", dice.randrange(1, 30 + 5 * attempt)):
            break
        kills += 1
        redoubt("replicate", at("killed"), "mirror.rdbt")
tap.note(f"{kills} kills")
tap.ok(kills >= 3, "whatever shows after a kill at any request can be restored")
restores("killed", office, list(office.images), "and in the end all snapshots come back")

pair = [start_upload("twice"), start_upload("twice")]
outcomes = [json.loads(process.communicate()[0])["ok"] for process in pair]
tap.equal(outcomes, [True, True], "two runs at once both succeed")
restores("twice", office, list(office.images), "and leave every snapshot whole")
tap.done()

#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Long jobs on a terminal, run directly and through a server: progress, Ctrl-C, and going on.

While the file `slow` exists, each job needs half a minute or more for its reads alone.
"""

import contextlib
import json
import os
import pty
import re
import select
import shlex
import shutil
import subprocess
import time

import tap
from servers import Server, make_volume, redoubt

BLOCK = 4096
LEAF = 64 * BLOCK
LEAVES = 1000
PROGRESS = re.compile(r"\r[^\r\n]+: [\d.]+ \w+.*/s.*\x1b\[K")


def use_slow_disk():
    shim = os.environ["REDOUBT_BUILD"] + "/.libs/slow-disk.so"
    os.environ.update(LD_PRELOAD=f"{os.environ['SANITIZER_RUNTIME']} {shim}", ALSO_PRELOAD=shim,
                      SLOW_WHILE=os.path.abspath("slow"))


@contextlib.contextmanager
def slowly():
    open("slow", "w").close()
    yield
    os.remove("slow")


def read_until(terminal, pattern):
    """All that the terminal shows until `pattern` has come, or the command has ended."""
    seen = ""
    with contextlib.suppress(OSError):
        while not (pattern and re.search(pattern, seen)):
            if not select.select([terminal], [], [], 120)[0]:
                break
            seen += os.read(terminal, 4096).decode()
    return seen


def interrupt(title, command, advice, when=PROGRESS):
    """Types Ctrl-C once progress shows. Returns the match of `advice` in what is said then."""
    with slowly():
        pid, terminal = pty.fork()
        if pid == 0:
            # The shell outlives Ctrl-C, so that it waits for all of a pipeline.
            os.execvp("sh", ["sh", "-c", f"trap : INT; {command}"])
        shown = read_until(terminal, when)
        os.write(terminal, b"\x03")
        said = read_until(terminal, None)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        os.close(terminal)
    match = re.search(advice, said)
    tap.ok(PROGRESS.search(shown) and code == 1 and match and "\r\x1b[Kredoubt: " in said,
           f"{title} shows progress, and on Ctrl-C clears it and says how to go on",
           repr((code, shown, said)))
    return match


def report(*arguments):
    return json.loads(redoubt(*arguments, "--json").stdout)


def shell(command, check=True):
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=check)


def is_whole(replica):
    return (report("scrub", replica)["clean"]
            and [item["name"] for item in report("snapshot", "list", replica)] == ["monday"])


def scrub(way):
    whole = report("scrub", "v.rdbt")["bytes_read"]
    stopped = interrupt(f"{way}, scrub", "redoubt scrub v.rdbt", r"--resume (\S+)",
                        when=r": ([3-9]\d\d KiB|[\d.]+ MiB) of")
    rest = report("scrub", "v.rdbt", "--resume", stopped[1])
    tap.ok(rest["clean"] and rest["resumed"] and rest["bytes_read"] < whole,
           "it reads only the rest", rest)


def send_and_receive(way):
    stopped = interrupt(f"{way}, receive", "SLOW_WHILE= redoubt send original.rdbt monday --limit "
                        "100K 2>/dev/null | redoubt receive copy.rdbt", r"--resume (\d+)")
    rest = shell(f"redoubt send v.rdbt monday --resume {stopped[1]} | redoubt receive copy.rdbt",
                 check=False)
    tap.ok(rest.returncode == 0 and is_whole("copy.rdbt"), "send --resume completes it", rest)
    interrupt(f"{way}, send", "redoubt send v.rdbt monday >/dev/null", "prints the --resume")


def replicate(way):
    interrupt(f"{way}, replicate", "redoubt replicate v.rdbt copy.rdbt", "the same command goes on")
    sent = report("replicate", "v.rdbt", "copy.rdbt")["sent"]
    tap.ok(len(sent) == 1 and is_whole("copy.rdbt"), "which it does", sent)


def promote(way):
    interrupt(f"{way}, promote", "redoubt promote copy.rdbt monday", "still a replica; run this")
    was_replica = report("status", "copy.rdbt")["replica"]
    redoubt("promote", "copy.rdbt", "monday")
    tap.ok(was_replica and not report("status", "copy.rdbt")["replica"], "both of which hold")


def recipher(way):
    redoubt("snapshot", "delete", "v.rdbt", "monday", "--wait")  # or it first counts the space
    command = "redoubt recipher v.rdbt --cipher aes-256-gcm --wait"
    interrupt(f"{way}, recipher", command, "this command is run again")
    tap.ok(report(*shlex.split(command)[1:])["complete"], "which completes it")


def delete(way):
    interrupt(f"{way}, delete --wait", "redoubt snapshot delete v.rdbt monday --wait",
              "freed while the volume is served")


def diff(way):
    interrupt(f"{way}, diff", "redoubt diff v.rdbt monday --summary", "interrupted")


def try_job(job, served, replica):
    """On fresh copies, so that a server's cache is cold."""
    with contextlib.suppress(FileNotFoundError):
        os.remove("copy.rdbt")
    shutil.copy("original.rdbt", "v.rdbt")
    if replica == "whole" or (served and replica):
        shutil.copy(f"{replica}.rdbt", "copy.rdbt")
    servers = [Server(name, name=name) for name in ("v.rdbt", "copy.rdbt")
               if served and os.path.exists(name)]
    job("through a server" if served else "directly")
    for server in servers:
        server.stop()


def test_pipe():
    with slowly():
        job = subprocess.Popen(["redoubt", "scrub", "original.rdbt"], stdout=subprocess.PIPE,
                               stderr=subprocess.STDOUT)
        time.sleep(3)
        lasted = job.poll() is None
    said = job.communicate()[0]
    tap.ok(lasted and job.returncode == 0, "in a pipe, scrub lasts long enough for progress", said)
    tap.ok(b"\r" not in said and b"\x1b" not in said, "and shows none", repr(said))


def make_originals():
    """A snapshot, all of which has been overwritten since; a replica of it; and one without it."""
    server = Server(make_volume("original.rdbt", LEAF * LEAVES, "--capacity", "96M"))
    disk = server.connect()
    for edition in (b"1", b"2"):
        for leaf in range(LEAVES):
            disk.pwrite(edition * BLOCK, leaf * LEAF)
        if edition == b"1":
            redoubt("snapshot", "create", "original.rdbt", "monday")
    disk.shutdown()
    server.stop()
    shell("redoubt send original.rdbt monday | redoubt receive whole.rdbt --capacity 96M --lock 0")
    shutil.copy("whole.rdbt", "empty.rdbt")
    shell("redoubt replicate empty.rdbt --forget")
    redoubt("snapshot", "delete", "empty.rdbt", "monday", "--wait")


make_originals()
use_slow_disk()
for through_server in (False, True):
    for each, needs in ((scrub, None), (send_and_receive, "empty"), (replicate, "empty"),
                        (promote, "whole"), (recipher, None), (delete, None), (diff, None)):
        try_job(each, through_server, needs)
test_pipe()
tap.done()

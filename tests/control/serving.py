#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Starting and stopping a server, its key, and a directory of volumes."""

import json
import os
import pty
import re
import signal
import subprocess
import time

import nbd

import tap
from clients import MIB, error_of, read, refused, report, write
from servers import CHEAP_KDF, KEY_FILE, Server, make_volume, redoubt

DATA, MORE = os.urandom(MIB), os.urandom(MIB)


def is_stopped(path):
    """A server that is stopping may drop the question, which is no answer yet."""
    status = redoubt("status", path, "--json", check=False)
    return status.returncode == 0 and not json.loads(status.stdout)["served"]


def test_stopping():
    server = Server("v.rdbt")
    idle = server.connect()
    idle.pwrite(DATA, 0)
    start = time.monotonic()
    tap.equal(server.stop(), 0, "SIGTERM stops the server in spite of an idle client")
    tap.note(f"that took {time.monotonic() - start:.1f} s")
    tap.ok(not os.path.exists(server.socket) and not report("status", "v.rdbt")["unclean"],
           "cleanly, and its socket is gone")

    server = Server("v.rdbt")
    tap.ok(read(server) == DATA, "even the unflushed write was kept")
    idle = server.connect()
    server.process.kill()
    server.process.wait()
    tap.ok(tap.eventually(lambda: is_stopped("v.rdbt")), "killing `serve` leaves no orphan")

    server = Server("v.rdbt")
    write(server, MORE)
    os.kill(report("status", "v.rdbt")["pid"], signal.SIGKILL)
    tap.ok(server.process.wait() == 1 and "killed by signal 9" in server.log(),
           "`serve` reports the death of nbdkit", server.log())
    status = report("status", "v.rdbt")
    tap.ok(status["unclean"] and not status["served"], "status shows the unclean stop", status)
    server = Server("v.rdbt")
    server.crash()
    server = Server("v.rdbt")
    tap.ok(read(server) == MORE, "nothing stale blocks the start after a kill")
    server.stop()


def test_defaults():
    os.mkdir("run time")
    environment = dict(os.environ, XDG_RUNTIME_DIR=os.path.abspath("run time"))
    process = subprocess.Popen(
        ["bash", "-c", 'exec redoubt serve v.rdbt --key-file <(cat "$0")', KEY_FILE],
        env=environment, stdout=subprocess.PIPE, text=True)
    try:
        handle = nbd.NBD()
        handle.connect_uri(re.search(r"nbd\+unix:\S+", process.stdout.readline()).group())
        tap.ok(handle.pread(MIB, 0) == MORE and os.path.exists("run time/redoubt/v.sock"),
               "without options it picks a socket, and prints a URI that works")
    finally:
        process.send_signal(signal.SIGINT)
        tap.equal(process.wait(), 0, "SIGINT stops it too")


def converse(arguments, answers):
    """Runs the command on a terminal of its own, and answers each prompt."""
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvp("env", ["env", "-u", "REDOUBT_KEY_FILE", "redoubt", *arguments])
    for answer in answers:
        read_until(terminal, b": ")
        os.write(terminal, answer + b"\n")
    return pid, terminal


def read_until(terminal, words):
    seen = b""
    while words not in seen:
        seen += os.read(terminal, 1)
    return seen


def test_prompts():
    create = ["create", "typed.rdbt", "--size", "1M", *CHEAP_KDF]
    pid, _ = converse(create, [b"one of them", b"another one"])
    tap.ok(os.waitpid(pid, 0)[1] and not os.path.exists("typed.rdbt"),
           "a passphrase that is typed differently the second time makes no volume")
    os.waitpid(converse(create, [b"open sesame"] * 2)[0], 0)
    pid, terminal = converse(["serve", "typed.rdbt", "--unix", "typed.sock"], [b"open sesame"])
    seen = read_until(terminal, b"MOUNTPOINT")
    tap.ok(report("status", "typed.rdbt")["key_loaded"] and b"sesame" not in seen,
           "serve asks for the passphrase, without echo", seen)
    os.write(terminal, b"\x03")
    tap.equal(os.waitpid(pid, 0)[1], 0, "and Ctrl-C stops it cleanly")


def test_keys():
    server = Server("v.rdbt", "--no-key")
    tap.ok(error_of(server.connect) and "key load" in server.log(),
           "a server without the key refuses clients, and says why")
    tap.equal(report("status", "v.rdbt")["health"], "warning", "status warns of it")
    refused("changes are refused too", "key load", "snapshot", "create", "v.rdbt", "a")
    redoubt("key", "load", "v.rdbt")
    client = server.connect()
    client.pwrite(DATA, 0)
    redoubt("key", "unload", "v.rdbt")
    tap.equal([error_of(client.pread, 512, 0), error_of(client.flush)], ["EIO"] * 2,
              "requests fail while the key is away")
    redoubt("key", "load", "v.rdbt")
    tap.ok(client.pread(MIB, 0) == DATA, "the same connection goes on when it is back")
    client.shutdown()
    server.stop()

    before = os.stat("v.rdbt").st_mtime_ns
    server = Server("v.rdbt", "--read-only")
    tap.ok(read(server) == DATA and error_of(write, server, MORE) == "EPERM" and server.stop() == 0
           and os.stat("v.rdbt").st_mtime_ns == before, "--read-only reads, and writes nothing")


def test_directory():
    os.mkdir("all")
    make_volume("all/good.rdbt", "16M")
    make_volume("all/other key.rdbt", "16M", "--key-command", "echo other")
    with open("all/bad.rdbt", "wb") as file:
        file.write(DATA)
    server = Server("all", name="all")
    write(server, DATA, "good")
    tap.ok(read(server, "good") == DATA and re.search("bad.rdbt.*not a Redoubt", server.log())
           and "other key: wrong key" in server.log(),
           "a directory's good volume is served, and the others are named", server.log())
    tap.ok(error_of(server.connect) and error_of(server.connect, "other key"),
           "it has no default export, and the keyless volume takes no client")
    redoubt("key", "load", "all/other key.rdbt", "--key-command", "echo other")
    tap.ok(read(server, "other key") == bytes(MIB), "until its own key is loaded")
    error_of(server.connect, "x\nforged line")
    tap.ok("x?forged line" in server.log(), "a client's text cannot forge a line of the log")
    tap.equal(server.stop(), 0, "it stops cleanly")


def test_paths():
    deep = os.path.join(*["d" * 200] * 3)
    os.makedirs(deep)
    path = make_volume(os.path.join(deep, "far.rdbt"), "16M")
    server = Server(path)
    os.symlink(path, "soft")
    os.link(path, "hard")
    tap.equal([report("status", name)["served"] for name in (path, "soft", "hard")], [True] * 3,
              "a long path and links of both kinds all lead to the server")
    server.stop()

    creators = [subprocess.Popen(["redoubt", "snapshot", "create", path, f"s{i}"],
                                 stdout=subprocess.DEVNULL) for i in range(4)]
    tap.equal(([process.wait() for process in creators], len(report("snapshot", "list", path))),
              ([0] * 4, 4), "commands on a stopped volume take turns")


make_volume("v.rdbt", "16M")
for test in (test_stopping, test_defaults, test_prompts, test_keys, test_directory, test_paths):
    test()
tap.done()

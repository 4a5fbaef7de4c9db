#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""The control socket, spoken to as docs/reference/control-protocol.md describes."""

import fcntl
import json
import os
import select
import socket
import struct

import tap
from clients import MIB, report, write
from servers import Server, make_volume, redoubt

FLOCK = struct.Struct("hhqqi4x")


def find_socket(path):
    with open(path, "rb") as volume:
        answer = fcntl.fcntl(volume, fcntl.F_OFD_GETLK, FLOCK.pack(fcntl.F_RDLCK, 0, 1 << 62, 0, 0))
    kind, _, start, _, _ = FLOCK.unpack(answer)
    assert kind == fcntl.F_WRLCK, "the volume is not served"
    return f"\0redoubt-control-{start - (1 << 62):016x}"


class Connection:
    def __init__(self, volume="v.rdbt"):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(find_socket(volume))
        self.socket.settimeout(90)
        self.input = self.socket.makefile("rb")

    def send(self, text):
        self.socket.sendall(struct.pack("<I", len(text)) + text)

    def outcome(self):
        """The error's code, or "ok". Events are kept in `events`."""
        self.events = []
        while True:
            message = json.loads(self.input.read(struct.unpack("<I", self.input.read(4))[0]))
            self.result = message.get("result")
            if "error" in message or "result" in message:
                return message.get("error", {}).get("code", "ok")
            self.events.append(message)

    def call(self, operation, **arguments):
        self.send(json.dumps({"operation": operation, "arguments": arguments}).encode())
        return self.outcome()

    def close(self):
        self.input.close()
        self.socket.close()

    def leave(self):
        """Closes it once the server has freed its place."""
        self.socket.shutdown(socket.SHUT_WR)
        self.input.read()
        self.close()


def test_calls():
    admin = Connection()
    tap.equal([admin.call("snapshot.create", name=name) for name in "aba"], ["ok", "ok", "EEXIST"],
              "one connection takes many calls")
    admin.send(b"")
    admin.call("snapshot.list")
    tap.equal([event["item"]["name"] for event in admin.events], ["a", "b"],
              "a list comes an item at a time, and a late cancellation is ignored")
    admin.call("snapshot.create", name="c", if_changed=True)
    tap.equal(admin.result, {"skipped": True}, "an unchanged volume can be skipped")
    tap.equal([admin.call("nope"), admin.call("snapshot.create"),
               admin.call("snapshot.create", name=1),
               admin.call("snapshot.create", name="c", lock=5),
               admin.call("snapshot.create", name="c", lock_ms=-1), admin.call("status")],
              ["ENOSYS"] + ["EINVAL"] * 4 + ["ok"], "bad arguments fail only their own call")
    admin.close()


def test_late_verdict(volume):
    """Judging takes a while, so its alarm can arrive after the acknowledgement."""
    def is_raised_for(name):
        admin.call("alarm.raise", reason="damage", first_suspect=name)
        return admin.result["alarm"]["active"]

    admin = Connection(volume)
    admin.call("snapshot.create", name="judged")
    raised = [is_raised_for("judged")]
    admin.call("alarm.acknowledge")
    admin.call("snapshot.create", name="later")
    raised += [is_raised_for("judged"), is_raised_for("later")]
    tap.equal(raised, [True, False, True],
              "a verdict on what has been acknowledged raises no alarm, and one on later work does")
    admin.close()


def start_stalled_job():
    """Sends a snapshot into a pipe that nobody reads. Returns the connection and that pipe."""
    connection = Connection()
    reader, writer = os.pipe()
    text = json.dumps({"operation": "replica.send", "arguments": {"name": "data"}}).encode()
    socket.send_fds(connection.socket, [struct.pack("<I", len(text)) + text], [writer])
    os.close(writer)
    assert os.read(reader, 1), "the job did not start"
    return connection, open(reader, "rb")


def test_long_jobs(server):
    write(server, os.urandom(8 * MIB))
    redoubt("snapshot", "create", "v.rdbt", "data")
    connection, pipe = start_stalled_job()
    connection.send(b"")
    tap.equal([connection.outcome(), connection.call("status")], ["EINTR", "ok"],
              "a stalled job can be cancelled, and its connection goes on")
    tap.ok(len(pipe.read()) < 8 * MIB, "the server has let go of the stream")
    connection.close()

    connection, pipe = start_stalled_job()
    connection.close()
    hangup = select.poll()
    hangup.register(pipe, select.POLLHUP)
    tap.ok(hangup.poll(90000), "a job ends when its caller has gone")

    connection, pipe = start_stalled_job()
    redoubt("key", "unload", "v.rdbt", timeout=90)
    tap.equal(connection.outcome(), "EINTR", "and when the key is unloaded")
    connection.close()
    redoubt("key", "load", "v.rdbt")
    redoubt("snapshot", "delete", "v.rdbt", "data")


def test_malformed():
    status = b'{"operation":"status",%s}'
    outcomes = []
    for text in (b"{", b"[]", b"{}", b"\xff", b"[" * 60000, status % b'"operation":"x"',
                 status % b'"arguments":[]', status % b'"secrets":[{"length":-1}]',
                 status % b'"secrets":[{"length":99999999999}]', status % b'"secrets":[0,0,0]'):
        connection = Connection()
        connection.send(text)
        outcomes.append((connection.outcome(), connection.input.read()))
        connection.close()
    tap.equal(outcomes, [("EPROTO", b"")] * 10, "a malformed request ends its connection")
    connection = Connection()
    connection.socket.sendall(b"\xff" * 4)
    tap.equal(connection.outcome(), "EMSGSIZE", "too long a request is refused before it is read")
    connection.close()


def test_roles():
    changes = ("snapshot.create", "snapshot.delete", "snapshot.lock", "rollback", "resize",
               "clone.create", "clone.delete", "key.unload")
    for role in ("fileserver", "receiver", "sender"):
        connection = Connection()
        connection.call("role", role=role)
        tap.equal({connection.call(operation, name="a") for operation in changes}, {"EACCES"},
                  f"the {role} role may change nothing of this")
        tap.ok(connection.call("status") == "ok" and "path" not in connection.result,
               "it gets a status without the host's details")
        tap.equal(connection.call("role", role="admin"), "EACCES", "it cannot become admin again")
        connection.leave()


def test_limits(server):
    crowd = [Connection() for _ in range(20)]
    outcomes = [connection.call("role", role="fileserver") for connection in crowd]
    tap.equal((outcomes.count("ok"), outcomes.count("EUSERS")), (12, 8), "a role has its limit")
    tap.equal(len(report("snapshot", "list", "v.rdbt")), 2, "which leaves room for the admin")
    crowd += [Connection() for _ in range(64)]

    def is_turned_away():
        crowd.append(Connection())  # for the place of a command that has left only now
        result = redoubt("status", "v.rdbt", check=False)
        return result.returncode == 1 and "64 control connections" in result.stderr

    tap.ok(is_turned_away() or is_turned_away(),
           "past the limit of all connections a command is told so")
    for connection in crowd:
        connection.close()
    tap.ok(tap.eventually(lambda: redoubt("status", "v.rdbt", check=False).returncode == 0),
           "and works again when they have gone")

    stalled, deaf = Connection(), Connection()
    stalled.socket.sendall(b"\x10\0\0\0{")
    request = b'{"operation":"snapshot.list"}'
    deaf.socket.sendall((struct.pack("<I", len(request)) + request) * 2000)
    tap.equal(redoubt("key", "unload", "v.rdbt", check=False, timeout=90).returncode, 0,
              "a caller that does not read cannot hold the key in memory")
    tap.equal(server.stop(), 0, "nor can one that stalls keep the server from stopping")


def test_stranger():
    description = "a user who can merely read the volume is refused"
    if os.geteuid() != 0:
        tap.skip(description, "changing user needs root")
        return
    os.chmod("v.rdbt", 0o644)
    os.chmod(".", 0o755)
    os.seteuid(65534)
    try:
        connection = Connection()
    finally:
        os.seteuid(0)
    tap.equal(connection.outcome(), "EACCES", description)
    connection.close()


served = Server(make_volume("v.rdbt", "16M"))
test_calls()
test_long_jobs(served)
test_malformed()
test_roles()
test_stranger()
test_limits(served)
Server(make_volume("late.rdbt", "16M"), name="late")
test_late_verdict("late.rdbt")
tap.done()

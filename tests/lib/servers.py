# SPDX-License-Identifier: BSD-3-Clause
"""Volumes and servers for tests written in Python. Servers are stopped when the test ends."""

import atexit
import contextlib
import ctypes
import json
import os
import secrets
import signal
import socket
import struct
import subprocess
import urllib.parse

import nbd

import tap

KEY_FILE = os.environ["REDOUBT_KEY_FILE"] = os.path.join(tap.SCRATCH, "key")
with open(os.open(KEY_FILE, os.O_WRONLY | os.O_CREAT, 0o600), "w") as _key:
    _key.write("a passphrase for tests\n")

CHEAP_KDF = ("--kdf-memory", "8M", "--kdf-time", "0.01s")


def redoubt(*arguments, check=True, **options):
    """Runs the command and returns the finished process, with its output as text."""
    result = subprocess.run(["redoubt", *arguments], capture_output=True, text=True, **options)
    if check and result.returncode:
        raise RuntimeError(f"redoubt {arguments} exited with {result.returncode}: {result.stderr}")
    return result


def ask(*arguments):
    """The JSON that a command prints, whatever its exit status."""
    result = redoubt(*arguments, "--json", check=False)
    if not result.stdout:
        raise RuntimeError(f"redoubt {arguments}: {result.stderr}")
    return json.loads(result.stdout)


def tell_lease(client, verb, writer, session=1, mark=0, loss=0):
    """Speaks for an attachment, on a connection to NAME/lease. Returns its standing."""
    sector = client.get_size() - 512
    message = struct.pack("<8sIIQQQ", b"RDBTLMSG", verb, loss, writer, session, mark)
    client.pwrite(message.ljust(512, b"\0"), sector)
    return struct.unpack_from("<I", client.pread(512, sector), 8)[0]


def need_mounts():
    if os.geteuid() != 0:
        tap.skip_main_job("mounting needs root")
    if not os.path.exists("/dev/fuse"):
        tap.skip_main_job("the kernel offers no /dev/fuse")
    if subprocess.run(["losetup", "--find"], capture_output=True).returncode:
        tap.skip_main_job("the kernel offers no loop device")


def make_volume(path, size, *options):
    redoubt("create", path, "--size", str(size), *CHEAP_KDF, *options)
    return path


def gain_right_to_inspect():
    """Only root may look into a server. Others become root of a user namespace; call this early."""
    user, group, new_user_namespace = os.geteuid(), os.getegid(), 0x10000000
    if user == 0:
        return
    try:
        if ctypes.CDLL(None).unshare(new_user_namespace) != 0:
            raise PermissionError
        for name, text in ("setgroups", "deny"), ("uid_map", f"0 {user} 1"), \
                ("gid_map", f"0 {group} 1"):
            with open(f"/proc/self/{name}", "w") as setting:
                setting.write(text)
    except PermissionError:
        tap.skip_all("looking into a server needs root, or a user namespace")


def free_port():
    """From below the range of outgoing connections, which would take it before a restart."""
    while True:
        with contextlib.suppress(OSError), \
                socket.create_server(("127.0.0.1", 11000 + secrets.randbelow(21000))) as probe:
            return probe.getsockname()[1]


class Server:
    """`redoubt serve` on the Unix socket NAME.sock, with its output added to NAME.log."""

    def __init__(self, volume, *options, name="server"):
        self.socket = os.path.join(tap.SCRATCH, f"{name}.sock")
        self._log = os.path.join(tap.SCRATCH, f"{name}.log")
        with open(self._log, "ab") as log:
            self.process = subprocess.Popen(
                ["redoubt", "serve", volume, *self._listener(), *options],
                stdout=log, stderr=log, start_new_session=True)
        atexit.register(self.stop)
        if not tap.eventually(self._answers):
            raise RuntimeError(f"the server did not start: {self.log()}")

    def _listener(self):
        return "--unix", self.socket

    def _answers(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the server ended: {self.log()}")
        handle = nbd.NBD()
        handle.set_opt_mode(True)
        try:
            handle.connect_unix(self.socket)
        except nbd.Error:
            return False
        handle.opt_abort()
        return True

    def uri(self, export=""):
        return f"nbd+unix:///{urllib.parse.quote(export)}?socket={self.socket}"

    def connect(self, export="", full_info=False):
        """A libnbd handle that can ask for extents and leaves all checks to the server."""
        handle = nbd.NBD()
        handle.set_strict_mode(0)
        handle.set_uri_allow_local_file(True)
        handle.set_full_info(full_info)
        handle.add_meta_context(nbd.CONTEXT_BASE_ALLOCATION)
        handle.connect_uri(self.uri(export))
        return handle

    def log(self):
        with open(self._log, errors="replace") as log:
            return log.read()

    def stop(self):
        """Asks it to end, and returns its exit status."""
        self.process.terminate()
        try:
            return self.process.wait(90)
        except subprocess.TimeoutExpired:
            return self.crash()

    def crash(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.wait()


class TlsServer(Server):
    """The same on a loopback port, with the key NAME.psk, which is made if it is absent."""

    def __init__(self, volume, *options, name="tls", address=None):
        self.address = address or ("127.0.0.1", free_port())
        self.psk = os.path.join(tap.SCRATCH, f"{name}.psk")
        super().__init__(volume, *options, name=name)

    def _listener(self):
        return "--listen", "%s:%d" % self.address, "--tls-psk", self.psk, "--generate-psk"

    def _answers(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the server ended: {self.log()}")
        # A server that was just killed may still listen for a moment.
        with socket.socket() as connection, contextlib.suppress(ConnectionResetError):
            return connection.connect_ex(self.address) == 0 and connection.recv(1)

    def uri(self, export="", user="redoubt"):
        return (f"nbds://{user}@127.0.0.1:{self.address[1]}/{urllib.parse.quote(export)}"
                f"?tls-psk-file={self.psk}")

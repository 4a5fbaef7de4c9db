# SPDX-License-Identifier: BSD-3-Clause
"""Volumes and servers for tests written in Python. Servers are stopped when the test ends."""

import atexit
import os
import signal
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


def make_volume(path, size, *options):
    redoubt("create", path, "--size", str(size), *CHEAP_KDF, *options)
    return path


class Server:
    """`redoubt serve` on the Unix socket NAME.sock, with its output added to NAME.log."""

    def __init__(self, volume, *options, name="server"):
        self.socket = os.path.join(tap.SCRATCH, f"{name}.sock")
        self._log = os.path.join(tap.SCRATCH, f"{name}.log")
        with open(self._log, "ab") as log:
            self.process = subprocess.Popen(
                ["redoubt", "serve", volume, "--unix", self.socket, *options],
                stdout=log, stderr=log, start_new_session=True)
        atexit.register(self.stop)
        if not tap.wait_for(self._answers):
            raise RuntimeError(f"the server did not start: {self.log()}")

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

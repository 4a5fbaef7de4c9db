# SPDX-License-Identifier: BSD-3-Clause
"""A relay without the layers above it."""

import atexit
import os
import subprocess

import nbd

import tap

MODULE = os.path.join(os.path.dirname(os.environ["PLUGIN"]), "nbdkit-redoubt-relay-plugin.so")


class Relay:
    def __init__(self, name, uri, patience_ms=600_000):
        self.socket, self._log = f"{name}.sock", f"{name}.log"
        with open(self._log, "w") as log:
            self.process = subprocess.Popen(
                ["nbdkit", "-f", "-U", self.socket, "-P", f"{name}.pid", MODULE, f"uri={uri}",
                 "connections=4", f"patience-ms={patience_ms}", f"board={name}.board"], stderr=log)
        atexit.register(self.process.kill)
        if not tap.eventually(lambda: os.path.exists(f"{name}.pid") or self.process.poll()) \
                or self.process.poll():
            raise RuntimeError(f"the relay did not start: {self.reason()}")

    def connect(self):
        handle = nbd.NBD()
        handle.connect_unix(self.socket)
        return handle

    def stop(self):
        self.process.terminate()
        return self.process.wait()

    def reason(self):
        with open(self._log) as log:
            return log.read()


def fails(call, *arguments):
    try:
        call(*arguments)
    except nbd.Error:
        return True
    return False

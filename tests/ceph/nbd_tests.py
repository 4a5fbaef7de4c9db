# SPDX-License-Identifier: BSD-3-Clause
"""The tests of tests/nbdkit that need no file, on an image in Ceph."""

import os
import subprocess
import sys

import tap
from rig import POOL, image, rbd

for number, test in enumerate(["protocol.py", "clients.sh", "nbdkit.sh"]):
    # Each calls its export disk, so each gets a namespace.
    rbd("namespace", "create", f"{POOL}/{number}")
    result = subprocess.run(
        [sys.executable if test.endswith(".py") else "bash",
         f"{os.environ['REDOUBT_SOURCE']}/tests/nbdkit/{test}"],
        env={**os.environ, "TEST_VOLUME": image(f"{number}/disk")},
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    tap.ok(result.returncode == 0, f"{test} passes", result.stdout)
    tap.equal(rbd("ls", f"{POOL}/{number}"), "disk\n", "and it ran on an image")
tap.done()

# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of Ceph share. Importing this starts the cluster."""

import atexit
import contextlib
import json
import pathlib
import re

import ceph_cluster
import tap
from ceph_cluster import POOL
from servers import redoubt

MIB = 1 << 20

_running = contextlib.ExitStack()
atexit.register(_running.close)
_home = pathlib.Path("ceph").resolve()
cluster = _running.enter_context(ceph_cluster.running(_home, 2048 * MIB))


def image(name):
    return f"rbd:{POOL}/{name}"


def rbd(*arguments):
    return cluster.run("rbd", *arguments)


def ask(*arguments):
    return json.loads(redoubt(*arguments, "--json").stdout)


def snapshot_names(volume):
    return [snapshot["name"] for snapshot in ask("snapshot", "list", volume)]


def refuses(description, pattern, *arguments, status=1, **options):
    result = redoubt(*arguments, check=False, **options)
    tap.ok(result.returncode == status and re.search(pattern, result.stderr), description,
           f"wanted {status} and /{pattern}/, got {result.returncode}: {result.stderr}")

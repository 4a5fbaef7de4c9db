# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of buckets share. No client that they start knows of any other server."""

import atexit
import contextlib
import json
import os
import pathlib
import sys

import s3_servers
import tap
from servers import redoubt

sys.path.append(str(pathlib.Path(__file__).resolve().parent.parent / "remote"))
from rig import KEYLESS, Primary, dice, digests, fails, keyless, lose  # noqa: E402,F401

BLOCK, MIB, DAY = 4096, 1 << 20, 86400
BUCKET = "backups"
_running = contextlib.ExitStack()
atexit.register(_running.close)
_restores = 0


def use(client):
    for environment in os.environ, KEYLESS:
        for name in [name for name in environment if name.startswith("AWS_")]:
            del environment[name]
        environment.update(client.environment(), HOME=tap.SCRATCH)


def start_server():
    """Ceph's gateway, or with S3_SERVER=minio the other one."""
    start = getattr(s3_servers, os.environ.get("S3_SERVER", "radosgw"))
    service = _running.enter_context(start(pathlib.Path("server").resolve()))
    service.admin.make_bucket(BUCKET)
    use(service.admin)
    return service


def at(prefix):
    return f"s3://{BUCKET}/{prefix}"


def upload(volume, prefix, *options):
    return json.loads(keyless("replicate", volume.path, at(prefix), "--json", *options).stdout)


def listed(prefix, *options):
    return [snapshot["name"] for snapshot in
            json.loads(redoubt("snapshot", "list", at(prefix), "--json", *options).stdout)]


def restore(prefix, *options, check=True):
    """The new replica, and the finished process."""
    global _restores
    _restores += 1
    path = f"restored{_restores}.rdbt"
    return path, redoubt("replicate", at(prefix), path, *options, check=check)


def restores(prefix, volume, names, description):
    path, _ = restore(prefix)
    there = [snapshot["name"] for snapshot in
             json.loads(keyless("snapshot", "list", path, "--json").stdout)]
    tap.equal(digests(path, there), volume.digests(names), description)
    os.unlink(path)

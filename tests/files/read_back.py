# SPDX-License-Identifier: BSD-3-Clause
"""Restore tests of filesystems that were mounted and busy when the snapshot was taken."""

import os

import tap
from office import Office
from servers import ask, need_mounts, redoubt


def tested(office, *options):
    redoubt("replicate", office.volume, copy := f"copy-of-{office.volume}")
    return ask("test-restore", office.volume, copy, *options)


need_mounts()
for filesystem in "ntfs", "ext4":
    office = Office(filesystem, filesystem)
    office.fill("Accounts/2030", 7)
    paths = office.fill("Pupils", 5)
    office.snapshot()
    result = tested(office)
    tap.ok(result["ok"] and result["files"] == result["valid"] == 12 and not result["local_bytes"],
           f"{filesystem}: all documents come back from the replica alone", result)

for _ in range(150):
    office.save(paths[0])
    with open(paths[0], "rb") as saved:
        os.fsync(saved.fileno())
name = office.snapshot()
result = tested(office, "--sample", "2M")
tap.ok(result["ok"] and result["files"] > 3 and result["local_bytes"] and result["blocks"] > 100,
       "a journal that is longer than the sample does not keep the files from being tested", result)
redoubt("replicate", office.volume, "--forget")
redoubt("snapshot", "delete", office.volume, name)
result = ask("test-restore", office.volume, f"copy-of-{office.volume}", "--sample", "2M")
tap.ok(result["ok"] and result["no_files"] == "unreadable-filesystem" and result["blocks"],
       "unless the volume has lost that snapshot: then blocks stand in, and it says so", result)
tap.done()

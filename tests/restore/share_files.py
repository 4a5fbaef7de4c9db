# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of restore do to scratch files. Usage: share_files.py ACTION PATH..."""

import hashlib
import os
import stat
import sys


def files_below(paths):
    for path in paths:
        if os.path.isfile(path):
            yield path
        for folder, _, names in sorted(os.walk(path)):
            inside = (os.path.join(folder, name) for name in sorted(names))
            yield from (name for name in inside if stat.S_ISREG(os.lstat(name).st_mode))


def overwrite(path):
    with open(path, "r+b") as file:
        file.write(os.urandom(os.path.getsize(path)))


def replace(path):
    with open(path + b".locked", "wb") as file:
        file.write(os.urandom(os.path.getsize(path) + 256))
    os.unlink(path)


def describe(top, path):
    full = os.path.join(top, path)
    status = os.lstat(full)
    facts = [path, stat.filemode(status.st_mode), status.st_uid, status.st_gid]
    for name in sorted(os.listxattr(full, follow_symlinks=False)):
        if not name.startswith("trusted.SGI_ACL_"):  # XFS shows each ACL twice
            facts += [name, os.getxattr(full, name, follow_symlinks=False).hex()]
    if not stat.S_ISDIR(status.st_mode):
        facts += [status.st_mtime_ns, status.st_nlink, status.st_rdev]
    if stat.S_ISLNK(status.st_mode):
        facts.append(os.readlink(full))
    if stat.S_ISREG(status.st_mode):
        with open(os.open(full, os.O_RDONLY | os.O_NOATIME), "rb") as file:
            facts.append(hashlib.md5(file.read()).hexdigest())
    print(*facts)


def inventory(top):
    for folder, folders, names in sorted(os.walk(top)):
        for name in sorted(folders + names):
            path = os.path.relpath(os.path.join(folder, name), top)
            if not path.startswith(b".redoubt-restore"):
                describe(top, path)


action, paths = sys.argv[1], [os.fsencode(path) for path in sys.argv[2:]]
if action == "inventory":
    inventory(paths[0])
else:
    for each in list(files_below(paths)):
        {"overwrite": overwrite, "replace": replace}[action](each)

# SPDX-License-Identifier: BSD-3-Clause
"""Linux's view of an image of ext2, ext3 or ext4."""

import errno
import fcntl
import os
import stat
import struct

import views

FS_IOC_GETVERSION = 0x80007601 | struct.calcsize("l") << 16


def _generation(path):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return struct.unpack_from("I", fcntl.ioctl(descriptor, FS_IOC_GETVERSION, bytes(8)))[0]
    finally:
        os.close(descriptor)


def _describe(whole, path):
    facts = views.status_of(whole)
    facts["attributes"] = {name: os.getxattr(whole, name, follow_symlinks=False)
                           for name in os.listxattr(whole, follow_symlinks=False)}
    facts["parents"] = -errno.ENOTSUP
    if stat.S_ISDIR(facts["mode"]):
        facts["parents"] = [os.stat(f"{whole}/..").st_ino] if path else []
        facts["generation"] = _generation(whole)
    elif stat.S_ISREG(facts["mode"]):
        facts["contents"] = views.contents_of(whole, views.stretches_of(whole))
        facts["generation"] = _generation(whole)
    elif stat.S_ISLNK(facts["mode"]):
        facts["contents"] = views.contents_like(os.fsencode(os.readlink(whole)))
    return facts


def linux_view(image):
    """Of a copy, because Linux replays the journal."""
    with views.mounted(views.copy(image, "replayed.img")) as top:
        return views.walk(top, _describe)

# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of the commands share."""

import errno
import json

import nbd

import tap
from servers import redoubt

MIB = 1 << 20


def report(*arguments, **options):
    return json.loads(redoubt(*arguments, "--json", **options).stdout)


def refused(description, words, *arguments, **options):
    """Checks that the command fails, and says these words."""
    result = redoubt(*arguments, check=False, **options)
    tap.ok(result.returncode == 1 and words in result.stderr, description, result)


def error_of(request, *arguments):
    """The name of the error that an NBD request fails with, or None."""
    try:
        request(*arguments)
    except nbd.Error as error:
        return errno.errorcode.get(error.errnum, "refused")
    return None


def read(server, export="", length=MIB, offset=0):
    handle = server.connect(export)
    data = handle.pread(length, offset)
    handle.shutdown()
    return bytes(data)


def write(server, data, export="", offset=0):
    handle = server.connect(export)
    handle.pwrite(data, offset, nbd.CMD_FLAG_FUA)
    handle.shutdown()

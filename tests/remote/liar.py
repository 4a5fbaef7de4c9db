# SPDX-License-Identifier: BSD-3-Clause
"""Usage: liar.py omits|shouts|hollows|flips.

Alters a replica's answers, from standard input to output.
"""

import json
import sys

from formats import DATA, DATA_END, REPLY, Stream, data_messages, message, read_message

SEALS_AT, DATA_AT = 6376, 9448
lie = sys.argv[1]


def altered_excerpt(excerpt):
    """Calls its blocks holes, or changes a bit of the last one."""
    if lie == "hollows":
        return excerpt[:SEALS_AT].ljust(DATA_AT, b"\0")
    return excerpt[:-1] + bytes([excerpt[-1] ^ (len(excerpt) > DATA_AT)])


stream = b""
while received := read_message(sys.stdin.buffer):
    kind, tag, payload = received
    if kind == DATA:
        stream += payload
        continue
    if kind == DATA_END and lie == "omits":
        shortened = Stream(stream)
        del shortened.frames[0]
        sys.stdout.buffer.write(data_messages(tag, bytes(shortened)))
        stream = b""
    if kind == DATA_END and lie in ("hollows", "flips"):
        sys.stdout.buffer.write(data_messages(tag, altered_excerpt(stream)))
        stream = b""
    if kind == REPLY and lie == "shouts":
        payload = json.dumps({"error": "EIO", "problem": "\x1b[2J"}).encode()
    sys.stdout.buffer.write(message(kind, tag, payload))
    sys.stdout.buffer.flush()

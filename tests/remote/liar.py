# SPDX-License-Identifier: BSD-3-Clause
"""Usage: liar.py omits|shouts. Alters a replica's answers, from standard input to output."""

import json
import sys

from formats import DATA, DATA_END, REPLY, Stream, data_messages, message, read_message

lie = sys.argv[1]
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
    if kind == REPLY and lie == "shouts":
        payload = json.dumps({"error": "EIO", "problem": "\x1b[2J"}).encode()
    sys.stdout.buffer.write(message(kind, tag, payload))
    sys.stdout.buffer.flush()

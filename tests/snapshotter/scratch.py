# SPDX-License-Identifier: BSD-3-Clause
"""Files laid out on a bare volume as a filesystem would, for tests that need no mount."""

import random

from workloads.content import Content

SLOT_BYTES = 64 << 10


class Files:
    """Text files, one to a slot, written through a server's default export."""

    def __init__(self, server, count):
        self.server = server
        self.random = random.Random(7)
        self.content = Content(7)
        self.wanted = [self.content.txt(self.random.randrange(9000, 40000)) for _ in range(count)]
        self.write(dict(enumerate(self.wanted)))

    def write(self, by_slot):
        handle = self.server.connect()
        for slot, data in by_slot.items():
            handle.pwrite(data, slot * SLOT_BYTES)
        handle.flush()
        handle.shutdown()

    def edit(self, slot):
        self.wanted[slot] = self.content.txt(50000)[:len(self.wanted[slot])]
        self.write({slot: self.wanted[slot]})

    def scramble(self, slots):
        self.write({slot: self.random.randbytes(len(self.wanted[slot])) for slot in slots})

    def damaged(self, export=""):
        handle = self.server.connect(export)
        found = [handle.pread(len(data), slot * SLOT_BYTES)
                 for slot, data in enumerate(self.wanted)]
        handle.shutdown()
        return [slot for slot, data in enumerate(self.wanted) if found[slot] != data]

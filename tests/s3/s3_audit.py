# SPDX-License-Identifier: BSD-3-Clause
"""A model server, which importing this starts, and looks into it that go by the layout's page."""

import collections
import itertools
import struct

from s3_forger import Root
from s3_model import Model
from s3_rig import MIB, use
from s3_servers import Client
from servers import ask

LOCK, KEEP, STRIDE, STEP = 30, 90, 10, 5
SIZE = 8 * MIB
model = Model(page=50)
use(Client(model.port, "id", "secret"))


def roots(prefix):
    return {Root(versions[0].body).name(): versions[0] for key, versions in model.objects.items()
            if key.startswith(f"{prefix}/snapshots/")}


def index_of(pack):
    count, = struct.unpack_from("<I", pack, 8)
    entries = list(struct.iter_unpack("<QII", pack[16:16 + 16 * count]))
    starts = itertools.accumulate((length for _, _, length in entries), initial=16 + 16 * count)
    return {offset: (start, length) for (_, offset, length), start in zip(entries, starts)}


class Audit:
    """Walks the maps themselves, as an intruder would leave them at the time `when`."""

    def __init__(self, prefix, when=0):
        self.prefix, self.when, self.packs, self.items = prefix, when, {}, {}

    def item(self, place):
        pack, offset = struct.unpack("<QI", place)
        if pack not in self.packs:
            body = next(stored.body for stored in model.objects[f"{self.prefix}/packs/{pack:016x}"]
                        if stored.locked_until >= self.when)
            self.packs[pack] = body, index_of(body)
        body, index = self.packs[pack]
        start, self.items[place] = index[offset]
        return body, start

    def walk(self, place, level=6):
        if place == bytes(12) or place in self.items:
            return
        body, start = self.item(place)
        if level >= 0:
            first, count = (start + 1024, 32) if level else (start + 3072, 64)
            for entry in range(count):
                self.walk(body[first + 12 * entry:first + 12 * entry + 12], level - 1)


def weak_roots(prefix):
    """Those that need something whose lock ends before their own."""
    weak, audits = [], {}
    for name, stored in roots(prefix).items():
        try:
            audits.setdefault(stored.locked_until, Audit(prefix, stored.locked_until)).walk(
                stored.body[112:124])
        except (KeyError, StopIteration):
            weak.append(name)
    return weak


def waste(prefix):
    audit = Audit(prefix)
    for stored in roots(prefix).values():
        audit.walk(stored.body[112:124])
    return sum(len(stored.body) for _, stored in model.under(prefix)) / sum(audit.items.values())


def miscounted(prefix):
    """The roots whose shares are not what their maps amount to."""
    wrong = []
    for name, stored in roots(prefix).items():
        audit, used = Audit(prefix), collections.Counter()
        audit.walk(stored.body[112:124])
        for place, length in audit.items.items():
            used[struct.unpack("<QI", place)[0]] += length
        shares = struct.iter_unpack("<QiI", Root(stored.body).shares)
        wrong += [name] * (used != {pack: size for pack, size, _ in shares})
    return wrong


def intrude(prefix):
    with model.mutex:
        for key, stored in model.under(prefix):
            model.delete(key, stored)


def warnings(volume):
    return " ".join(text for text in ask("status", volume.path)["warnings"] if "s3://" in text)

# SPDX-License-Identifier: BSD-3-Clause
"""A directory of scratch files. Workloads reach files only through it, and only those it made."""

import collections
import os
import random
import shutil
import time

ROOT = "scratch"
FILMS = "films"
HITS_PER_SECOND = 10
HITS_PER_GOOD_SAVE = 8
OFFICE = ("docx",) * 5 + ("pdf",) * 4 + ("jpg",) * 3 + (
    "odt", "odt", "xls", "xls", "doc", "ppt", "png", "webp", "mp3", "zip", "gz", "xz", "db", "txt",
    "txt", "html", "csv", "log")


def kind_of(path):
    return path.rpartition(".")[2]


class Share:
    """Paths start at the filesystem's root. Nothing here syncs."""

    def __init__(self, mountpoint, corpus, seed, files=(), await_snapshot=None):
        self.mountpoint = mountpoint
        self.corpus = corpus
        self.random = random.Random(seed)
        self.await_snapshot = await_snapshot
        self.files = dict(files)  # the good ones, with their contents
        self.earlier = collections.defaultdict(list)  # their contents before each save
        self.hit = {}  # the damaged ones, with their last good contents
        self.first_hit = None
        self._picked = set()

    def at(self, path):
        return os.path.join(self.mountpoint, path)

    def folders(self):
        return sorted({os.path.dirname(path) for path in self.files})

    def inside(self, folder):
        return [path for path in self.files if path.startswith(f"{folder}/")]

    def of_kind(self, *kinds):
        return [path for path in self.files if not kinds or kind_of(path) in kinds]

    def pick(self, count, *kinds):
        """Files that have not been picked before."""
        pool = [path for path in self.of_kind(*kinds) if path not in self._picked]
        picked = self.random.sample(pool, min(count, len(pool)))
        self._picked.update(picked)
        return picked

    def new_name(self, folder, kind):
        word = self.random.choice(self.corpus.words).decode()
        return f"{folder}/{word} {self.random.randrange(10**7)}.{kind}"

    def new_folder(self):
        return f"{ROOT}/new {self.random.randrange(10**7)}"

    def write(self, path, data, mode="wb"):
        """Keeps no account of it. The mode "r+b" writes over what is there."""
        assert path.startswith((f"{ROOT}/", f"{FILMS}/"))
        os.makedirs(os.path.dirname(self.at(path)), exist_ok=True)
        with open(self.at(path), mode) as file:
            file.write(data)

    def note(self, path, data):
        if path in self.files:
            self.earlier[path].append(self.files[path])
        self.files[path] = data

    def save(self, path, data):
        self.write(path, data)
        self.note(path, data)

    def revised(self, path):
        return self.corpus.revised(self.random, kind_of(path), self.files[path])

    def add(self, folder, kinds, count):
        for kind in self.random.choices(kinds, k=count):
            self.save(self.new_name(folder, kind), self.corpus.make(self.random, kind))

    def delete(self, path):
        del self.files[path]
        os.unlink(self.at(path))

    def delete_folder(self, folder):
        for path in self.inside(folder):
            del self.files[path]
        shutil.rmtree(self.at(folder))

    def rename(self, path, new):
        os.rename(self.at(path), self.at(new))
        for old in [path] if path in self.files else self.inside(path):
            self.files[new + old[len(path):]] = self.files.pop(old)

    def free_bytes(self):
        return shutil.disk_usage(self.mountpoint).free

    def make_room(self, wanted):
        """As people do on a full disk: an old film goes."""
        while self.free_bytes() < wanted:
            os.unlink(self.at(f"{FILMS}/{min(os.listdir(self.at(FILMS)))}"))
            self.await_snapshot()

    def paced(self, paths):
        started = time.monotonic()
        for number, path in enumerate(paths):
            time.sleep(max(0, started + number / HITS_PER_SECOND - time.monotonic()))
            yield path

    def victims(self, paths):
        """Yields each path with its contents, for the caller to damage. Colleagues work on."""
        self._picked.update(paths)
        for path in self.paced(paths):
            self.first_hit = self.first_hit or time.time()
            self.hit[path] = self.files.pop(path)
            yield path, self.hit[path]
            if len(self.hit) % HITS_PER_GOOD_SAVE == 0:
                self.add(os.path.dirname(path), ("docx", "pdf", "jpg"), 1)
                for other in self.pick(1, "docx", "odt", "txt"):
                    self.save(other, self.revised(other))

# SPDX-License-Identifier: BSD-3-Clause
"""A directory of scratch files. Workloads reach files only through it, and only those it made."""

import ctypes
import os
import random

KIB = 1024
LIBC = ctypes.CDLL(None)


class Share:
    def __init__(self, disk, content, seed, earlier=None):
        """With `earlier`, the disk is a copy of that share's, and this takes over its files."""
        self.mountpoint = mountpoint = disk.mountpoint
        self.reformat = disk.reformat
        self.content = content
        self.random = random.Random(seed)
        self.files = []
        self._root = os.path.join(mountpoint, "scratch")
        self._made = 0
        if earlier:
            self.files = [path.replace(earlier._root, self._root) for path in earlier.files]
            self._made = earlier._made
        else:
            os.mkdir(self._root)

    def new_path(self, extension, beside=None):
        """Names a file that the caller is about to make."""
        self._made += 1
        folder = os.path.dirname(beside) if beside else f"{self._root}/{self._made // 40}"
        os.makedirs(folder, exist_ok=True)
        self.files.append(f"{folder}/{self._made}.{extension}")
        return self.files[-1]

    def create(self, extension, data, beside=None):
        path = self.new_path(extension, beside)
        with open(path, "xb") as file:
            file.write(data)
        return path

    def add(self, extensions, count, smallest, largest):
        """Sizes are in KiB, spread evenly on a logarithmic scale."""
        for _ in range(count):
            extension = self.random.choice(extensions)
            size = int(smallest * KIB * (largest / smallest) ** self.random.random())
            self.create(extension, self.content.make(extension, size))

    def open(self, path):
        assert path in self.files
        return open(path, "r+b")

    def read(self, path):
        with self.open(path) as file:
            return file.read()

    def overwrite(self, path, data, offset=0):
        with self.open(path) as file:
            file.seek(offset)
            file.write(data)

    def delete(self, path):
        self.files.remove(path)
        os.unlink(path)

    def of_type(self, *extensions):
        return [path for path in self.files if path.rpartition(".")[2] in extensions]

    def pick(self, fraction, *extensions):
        """That fraction of all the share's files, taken from the given types if any are."""
        pool = self.of_type(*extensions) if extensions else self.files
        return self.random.sample(pool, min(len(pool), round(len(self.files) * fraction)))

    def sync(self):
        descriptor = os.open(self.mountpoint, os.O_RDONLY)
        try:
            LIBC.syncfs(descriptor)
        finally:
            os.close(descriptor)

    def age(self, fraction):
        """Leaves free space in scattered holes that still hold old files' bytes."""
        for path in self.pick(fraction):
            self.delete(path)
        self.sync()

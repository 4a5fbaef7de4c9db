# SPDX-License-Identifier: BSD-3-Clause
"""Synthetic contents in real file formats, made by the libraries that usually write them."""

import io
import itertools
import lzma
import random

from PIL import Image


class Content:
    """Each method named after an extension returns a file of roughly `size` bytes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        words = ["".join(self.random.choices("eeettaaooiinnsshrdlcumwfgypbvk", k=length))
                 for length in self.random.choices(range(2, 11), k=4000)]
        weights = list(itertools.accumulate(1 / (rank + 2) for rank in range(len(words))))
        self._lines = [" ".join(self.random.choices(words, cum_weights=weights, k=10)).encode()
                       + b".\n" for _ in range(8000)]

    def txt(self, size):
        return b"".join(self.random.choices(self._lines, k=size // 64 + 1))

    def log(self, size):
        pick = self.random.getrandbits
        return b"".join(b"%d.%03d req=%016x " % (1700000000 + row, pick(9), pick(64)) + line
                        for row, line in enumerate(self.txt(size * 2 // 3).splitlines(True)))

    def _picture(self, pixels, kind, **options):
        side = max(32, int(pixels ** 0.5))

        def layer(step):
            small = side // step + 2
            noise = Image.frombytes("RGB", (small, small), self.random.randbytes(3 * small * small))
            return noise.resize((side, side), Image.BILINEAR)

        out = io.BytesIO()
        Image.blend(layer(40), layer(2), 0.3).save(out, kind, **options)
        return out.getvalue()

    def jpg(self, size):
        return self._picture(size * 2, "JPEG", quality=92, optimize=self.random.random() < 0.5)

    def xz(self, size):
        return lzma.compress(self.log(size * 2), preset=0)

# SPDX-License-Identifier: BSD-3-Clause
"""A volume with a mounted filesystem of real files, and ways to look at it."""

import atexit
import io
import itertools
import pathlib
import random
import struct
import subprocess
import tarfile

import tap
from servers import Server, ask, make_volume, redoubt

SAMPLES = pathlib.Path("/usr/share/forensics-samples/original-files")
DOCUMENTS = [path for path in sorted(SAMPLES.glob("*/*"))
             if path.suffix in (".docx", ".odt", ".pdf", ".png", ".jpg")
             and 1500 < path.stat().st_size < 100_000]
PARTITION_START, PARTITION_BYTES = 3 << 20, 200 << 20
noise = random.Random(15).randbytes


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def unpacked(tar):
    with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
        return {member.name: archive.extractfile(member).read()
                for member in archive if member.isfile()}


def scramble(path):
    with open(path, "r+b") as file:
        file.write(noise(path.stat().st_size))


def replace(path, successor=None):
    (successor or path.with_name(f"{path.name}.locked")).write_bytes(noise(path.stat().st_size))
    path.unlink()


class Office:
    """NTFS lies in the second of two partitions, as Windows would have it."""

    def __init__(self, name, filesystem, *server_options):
        self.volume = make_volume(f"{name}.rdbt", "256M")
        self.server = Server(self.volume, *server_options, name=name)
        self.root = pathlib.Path(tap.SCRATCH, f"{name}.mount")
        self._fuse = pathlib.Path(tap.SCRATCH, f"{name}.fuse")
        self._names = (f"s{number}" for number in itertools.count(1))
        self._documents = itertools.cycle(DOCUMENTS)
        self.root.mkdir()
        self._fuse.mkdir()
        self._nbdfuse = subprocess.Popen(["nbdfuse", self._fuse / "disk", self.server.uri()])
        self._device = self._driver = None
        atexit.register(self.unmount)
        tap.wait_for((self._fuse / "disk").exists)
        (self._mount_ntfs if filesystem == "ntfs" else self._mount_native)(filesystem)

    def _loop(self, *options):
        self._device = run("losetup", "--find", "--show", "--direct-io=on", *options,
                           self._fuse / "disk", text=True).strip()

    def _mount_native(self, filesystem):
        self._loop()
        run(f"mkfs.{filesystem}", "-q", "-b", "4096", "-E", "assume_storage_prezeroed=1",
            self._device)
        run("mount", self._device, self.root)

    def _mount_ntfs(self, _):
        table = b"".join(struct.pack("<4xB3xII", 7, start // 512, length // 512) for start, length
                         in ((1 << 20, 1 << 20), (PARTITION_START, PARTITION_BYTES)))
        with open(self._fuse / "disk", "r+b") as disk:
            disk.write(bytes(446) + table.ljust(64, b"\0") + b"\x55\xaa")
        self._loop("--offset", str(PARTITION_START), "--sizelimit", str(PARTITION_BYTES))
        run("mkfs.ntfs", "-q", "-Q", self._device, stderr=subprocess.DEVNULL)
        self._driver = subprocess.Popen(
            ["ntfs-3g", "-o", "no_detach,streams_interface=windows", self._device, self.root],
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        tap.wait_for(self.root.is_mount)

    def unmount(self):
        if self.root.is_mount():
            run("umount", self.root)
        if self._driver:
            self._driver.wait()
        if self._device:
            run("losetup", "--detach", self._device)
        self._device = self._driver = None
        tap.wait_for(lambda: not self._fuse.is_mount() or subprocess.run(
            ["umount", self._fuse], capture_output=True).returncode == 0)

    def fill(self, folder, count):
        """Real documents and pictures, in a new folder."""
        (self.root / folder).mkdir(parents=True)
        paths = []
        for number, source in zip(range(count), self._documents):
            paths.append(self.root / folder / f"file-{number}{source.suffix}")
            paths[-1].write_bytes(source.read_bytes())
        return paths

    def save(self, path):
        """Puts another real file in its place, as a program does that saves safely."""
        others = (other.read_bytes() for other in DOCUMENTS)
        draft = path.with_name("~draft.tmp")
        draft.write_bytes(next(data for data in others if data != path.read_bytes()))
        draft.rename(path)

    def contents(self, paths):
        return {self.name(path): path.read_bytes() for path in paths}

    def name(self, path):
        return str(path.relative_to(self.root))

    def flush(self):
        run("sync", "--file-system", self.root)
        run("sync", self._device)

    def snapshot(self):
        self.flush()
        redoubt("snapshot", "create", self.volume, name := next(self._names))
        return name

    def files(self, command, *arguments):
        return ask("files", command, self.volume, *arguments)

    def bytes_of(self, command, *arguments):
        return subprocess.run(["redoubt", "files", command, self.volume, *arguments],
                              stdout=subprocess.PIPE).stdout

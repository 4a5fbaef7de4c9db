# SPDX-License-Identifier: BSD-3-Clause
"""Filesystems with a share on them, and served volumes that start as copies of those."""

import collections
import contextlib
import itertools
import os
import subprocess
import time

import tap
from servers import Server, ask, make_volume, redoubt
from watching import run, snapshots
from workloads.share import FILMS, OFFICE, ROOT, Share

MIB = 1 << 20
DEFAULT_POLICY = os.path.join(os.environ["REDOUBT_SOURCE"], "snapshotter/policy/default.policy")
MKFS = {"ext4": ["mkfs.ext4", "-q", "-b", "4096", "-i", "16384"],
        "ntfs": ["mkntfs", "-q", "--fast", "--force", "--cluster-size", "4096"],
        "xfs": ["mkfs.xfs", "-q", "-s", "size=4096"]}
# Each department has four folders of about 25 files.
Shape = collections.namedtuple("Shape", "size departments")
SHAPES = {"fresh": Shape(320 * MIB, 4), "full": Shape(128 * MIB, 4), "large": Shape(5 << 30, 60)}
ROOM_WHEN_FULL = 6 * MIB

Image = collections.namedtuple("Image", "path filesystem shape corpus files")
_numbers = itertools.count()


def unmount(path):
    tap.wait_for(lambda: not os.path.ismount(path)
                 or subprocess.run(["umount", path], capture_output=True).returncode == 0)


@contextlib.contextmanager
def fuse_mount(mountpoint, *command):
    """The program stays in the foreground, so that its end says that all is written."""
    os.makedirs(mountpoint)
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        tap.wait_for(lambda: os.path.ismount(mountpoint))
        yield
    finally:
        unmount(mountpoint)
        process.wait(90)


def ntfs_mount(path, mountpoint):
    return fuse_mount(mountpoint, "ntfs-3g", "-o", "no_detach,big_writes", path, mountpoint)


@contextlib.contextmanager
def loop_mount(path, mountpoint):
    os.makedirs(mountpoint)
    run("mount", "-o", "loop", path, mountpoint)
    try:
        yield
    finally:
        unmount(mountpoint)


@contextlib.contextmanager
def attached(uri, filesystem, mountpoint):
    """NTFS has no cache on the way, which is nearer to Windows than Linux's half minute."""
    if filesystem == "ntfs":
        disk = f"{mountpoint}.fuse/disk"
        with fuse_mount(os.path.dirname(disk), "nbdfuse", disk, uri), ntfs_mount(disk, mountpoint):
            yield
        return
    os.makedirs(mountpoint)
    # Copies of one XFS are mounted side by side.
    redoubt("attach", uri, mountpoint, *(["--options", "nouuid"] if filesystem == "xfs" else []))
    try:
        yield
    finally:
        redoubt("detach", mountpoint)


def fill_up(share):
    """What room is left lies in scattered holes, which still hold old files' bytes."""
    doomed = share.pick(len(share.files) // 5)
    kind, film = min(share.corpus.films, key=lambda film: len(film[1]))
    while share.free_bytes() > ROOM_WHEN_FULL + len(film):
        share.write(share.new_name(FILMS, kind), film)
    run("sync", "--file-system", share.mountpoint)
    for path in doomed:
        share.delete(path)


def make_image(filesystem, shape, corpus, seed):
    path = os.path.join(tap.SCRATCH, f"{filesystem}-{shape}.image")
    with open(path, "wb") as image:
        image.truncate(SHAPES[shape].size)
    subprocess.run([*MKFS[filesystem], path], check=True, capture_output=True)
    with (ntfs_mount if filesystem == "ntfs" else loop_mount)(path, f"{path}.mount"):
        share = Share(f"{path}.mount", corpus, f"{seed} {filesystem} {shape}")
        for department, folder in itertools.product(range(SHAPES[shape].departments), range(4)):
            share.add(f"{ROOT}/department {department}/folder {folder}", OFFICE,
                      31 if shape == "full" else 25)
        if shape == "full":
            fill_up(share)
    return Image(path, filesystem, shape, corpus, share.files)


def await_verdict(volume):
    """Until all that has reached the volume is in a snapshot that has been judged."""
    def is_judged():
        if not ask("status", volume)["head"]["changed_bytes"]:
            listed = snapshots(volume)
            if listed and listed[-1]["verdict"] not in (None, "none"):
                return True
        time.sleep(0.7)

    tap.wait_for(is_judged)


@contextlib.contextmanager
def staged(image, seed):
    """A new volume with the image on it, under the default policy, and the share in it."""
    name = f"run{next(_numbers)}"
    volume = make_volume(f"{name}.rdbt", SHAPES[image.shape].size)
    mountpoint = os.path.join(tap.SCRATCH, name)

    def await_snapshot():
        run("sync", "--file-system", mountpoint)
        await_verdict(volume)

    with contextlib.ExitStack() as stack:
        stack.callback(os.unlink, volume)
        server = Server(volume, name=name)
        run("nbdcopy", "--destination-is-zero", "--flush", image.path, server.uri())
        server.stop()
        server = Server(volume, "--policy", DEFAULT_POLICY, name=name)
        stack.callback(server.stop)
        stack.enter_context(attached(server.uri(), image.filesystem, mountpoint))
        yield volume, Share(mountpoint, image.corpus, seed, image.files, await_snapshot)

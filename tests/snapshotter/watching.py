# SPDX-License-Identifier: BSD-3-Clause
"""What the snapshotter's tests share: policies, the state of a volume, and mounted disks."""

import json
import os
import subprocess

import tap
from servers import redoubt

FAST_SCHEDULE = "[schedule fast]\nevery = 1s\nkeep = 1h\n"
MKFS = {"ext4": ["mkfs.ext4", "-q", "-F"], "xfs": ["mkfs.xfs", "-q", "-f"]}


def write_policy(name, text):
    path = os.path.join(tap.SCRATCH, f"{name}.policy")
    with open(path, "w") as file:
        file.write(text)
    return path


def ask(*arguments):
    """The JSON that a command prints, whatever its exit status."""
    result = redoubt(*arguments, "--json", check=False)
    if not result.stdout:
        raise RuntimeError(f"redoubt {arguments}: {result.stderr}")
    return json.loads(result.stdout)


def snapshots(volume):
    return ask("snapshot", "list", volume)


def events(volume, kind=None):
    try:
        with open(f"{volume}.events.jsonl") as history:
            told = [json.loads(line) for line in history if line.endswith("\n")]
    except FileNotFoundError:
        return []
    return [event for event in told if kind in (None, event["event"])]


def settled(volume):
    """Waits until all that was written is in a snapshot with a verdict, and returns that."""
    def newest():
        if ask("status", volume)["head"]["changed_bytes"]:
            return None
        listed = snapshots(volume)
        return listed and listed[-1]["verdict"] not in (None, "none") and listed[-1]

    return tap.wait_for(newest)


def need_mounts():
    if os.geteuid() != 0:
        tap.skip_main_job("mounting needs root")
    if not os.path.exists("/dev/fuse"):
        tap.skip_main_job("the kernel offers no /dev/fuse")
    if subprocess.run(["losetup", "--find"], capture_output=True).returncode:
        tap.skip_main_job("the kernel offers no loop device")


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Disk:
    """A server's volume, mounted through nbdfuse and a loop device for the length of a `with`."""

    def __init__(self, server, name, filesystem, blank=False):
        self.mountpoint = os.path.join(tap.SCRATCH, f"{name}.mount")
        self._fuse = os.path.join(tap.SCRATCH, f"{name}.fuse")
        self._uri, self._filesystem, self._blank = server.uri(), filesystem, blank
        self._nbdfuse = self._device = None

    def __enter__(self):
        os.makedirs(self.mountpoint, exist_ok=True)
        os.makedirs(self._fuse, exist_ok=True)
        self._nbdfuse = subprocess.Popen(["nbdfuse", f"{self._fuse}/disk", self._uri])
        try:
            tap.wait_for(lambda: os.path.exists(f"{self._fuse}/disk"))
            self._device = run("losetup", "--find", "--show", "--direct-io=on", "--sector-size",
                               "4096", f"{self._fuse}/disk")
            self._mount(self._blank)
        except BaseException:
            self.__exit__()
            raise
        return self

    def _mount(self, anew):
        if anew:
            run(*MKFS[self._filesystem], self._device)
        # Copies of one XFS are mounted side by side.
        run("mount", "-o", "nouuid" if self._filesystem == "xfs" else "defaults", self._device,
            self.mountpoint)

    def reformat(self):
        self._unmount(self.mountpoint)
        self._mount(anew=True)

    @staticmethod
    def _unmount(path):
        tap.wait_for(lambda: not os.path.ismount(path)
                     or subprocess.run(["umount", path], capture_output=True).returncode == 0)

    def __exit__(self, *_):
        self._unmount(self.mountpoint)
        if self._device:
            run("losetup", "--detach", self._device)
        self._unmount(self._fuse)
        try:
            self._nbdfuse.wait(30)
        except subprocess.TimeoutExpired:
            self._nbdfuse.kill()

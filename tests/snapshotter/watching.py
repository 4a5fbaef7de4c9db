# SPDX-License-Identifier: BSD-3-Clause
"""What the snapshotter's tests share: policies, and the state of a volume."""

import json
import os
import subprocess

import tap
from servers import ask

FAST_SCHEDULE = "[schedule fast]\nevery = 1s\nkeep = 1h\n"


def write_policy(name, text):
    path = os.path.join(tap.SCRATCH, f"{name}.policy")
    with open(path, "w") as file:
        file.write(text)
    return path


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


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

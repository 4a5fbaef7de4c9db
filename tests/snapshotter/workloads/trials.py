# SPDX-License-Identifier: BSD-3-Clause
"""Plays workloads on a stage, and compares what Redoubt says and does with what was done."""

import concurrent.futures
import dataclasses
import io
import os
import pathlib
import subprocess
import tarfile
import time

from servers import ask, redoubt
from watching import events
from workloads.share import ROOT
from workloads.stage import MIB, staged

SNAPSHOT_SECONDS = 5
CONFIRMATION_SECONDS = 3
ROOM_FOR_A_RUN = 6 * MIB


@dataclasses.dataclass
class Outcome:
    workload: object
    image: object
    alarm: str = ""  # its reason
    delay: float = None
    hit: int = 0
    # For each check that was made, what is wrong: empty if it passed.
    faults: dict = dataclasses.field(default_factory=dict)


def await_alarm(volume, seconds):
    """The reason of the first alarm, and when its event was written."""
    deadline = time.monotonic() + seconds
    while not (told := events(volume, "alarm")) and time.monotonic() < deadline:
        time.sleep(0.1)
    return (told[0]["reason"], time.time()) if told else ("", None)


def untar(*arguments):
    output = subprocess.run(["redoubt", *arguments], capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(output)) as archive:
        return {os.path.normpath(member.name): archive.extractfile(member).read()
                for member in archive if member.isfile()}


def labelled(label, paths):
    return [f"{label}: {path}" for path in sorted(paths)]


def check_proposal(volume, share, image):
    proposed = ask("recover", volume, "--dry-run")["proposed"]
    if not proposed:
        return ["no snapshot was proposed"]
    held = untar("files", "get", volume, proposed, ROOT)
    latest = share.files | share.hit
    return labelled("not whole", (path for path in image.files
                                  if held.get(path) not in (latest[path], *share.earlier[path])))


def check_naming(volume, share):
    named = {item["path"] for item in ask("files", "damaged", volume)}
    good = untar("files", "damaged", volume, "--tar", "-")
    return (labelled("not named", share.hit.keys() - named)
            + labelled("wrongly named", named - share.hit.keys())
            + labelled("wrong version", (path for path in named & share.hit.keys()
                                         if good.get(path) != share.hit[path])))


def check_restore(share):
    def identity(path):
        status = os.stat(share.at(path)) if os.path.exists(share.at(path)) else None
        return status and (status.st_ino, status.st_ctime_ns, status.st_size)

    def contents(path):
        return identity(path) and pathlib.Path(share.at(path)).read_bytes()

    before = {path: identity(path) for path in share.files}
    result = redoubt("restore", share.mountpoint, "--yes", "--json", check=False)
    return ([result.stderr.strip()] * bool(result.returncode)
            + labelled("not back", (path for path, good in share.hit.items()
                                    if contents(path) != good))
            + labelled("touched", (path for path in before if identity(path) != before[path])))


def damaging_run(image, workload, seed, patience):
    """`patience` is how long the alarm may still take after the last file."""
    with staged(image, seed) as (volume, share), concurrent.futures.ThreadPoolExecutor(1) as pool:
        share.await_snapshot()
        # Or every attack would begin just after a snapshot.
        time.sleep(share.random.uniform(0, SNAPSHOT_SECONDS))
        playing = pool.submit(workload, share)
        reason = ""
        while not reason and not playing.done():
            reason, raised = await_alarm(volume, 0.2)
        playing.result()
        if not reason:
            reason, raised = await_alarm(volume, patience)
        share.await_snapshot()
        outcome = Outcome(workload, image, reason, raised and raised - share.first_hit,
                          len(share.hit))
        if reason and image.filesystem != "xfs":
            outcome.faults["clean"] = check_proposal(volume, share, image)
            outcome.faults["named"] = check_naming(volume, share)
        if reason and image.filesystem != "ntfs":
            outcome.faults["restored"] = check_restore(share)
        return [outcome]


def benign_runs(image, workloads, seed):
    """One after another on a volume, as in an office. After an alarm the rest get a new one."""
    outcomes = []
    while len(outcomes) < len(workloads):
        with staged(image, f"{seed} {len(outcomes)}") as (volume, share):
            share.await_snapshot()
            for workload in workloads[len(outcomes):]:
                share.make_room(ROOM_FOR_A_RUN)
                workload(share)
                share.await_snapshot()
                outcomes.append(Outcome(workload, image,
                                        await_alarm(volume, CONFIRMATION_SECONDS)[0]))
                if outcomes[-1].alarm:
                    break
    return outcomes

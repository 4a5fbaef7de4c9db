# SPDX-License-Identifier: BSD-3-Clause
"""Runs workloads on real filesystems in served volumes, and sees which raise the alarm.

Without arguments it is a short test. With --set it runs a whole set under the default policy, and
prints the results that are summed up in docs/reference/detection.md.
"""

import argparse
import collections
import concurrent.futures
import os
import time

import tap
from servers import Server, make_volume, redoubt
from watching import FAST_SCHEDULE, Disk, ask, need_mounts, run, settled, write_policy
from workloads import evaluation, tuning
from workloads.content import Content
from workloads.share import Share

TARGET_SECONDS = 20
TARGET_CAUGHT = 0.95
SHORT_TEST = {
    "ext4": [tuning.first_sector, tuning.copy_and_delete, tuning.import_over_deleted],
    "xfs": [tuning.compressed_in_place, tuning.base64_in_place, tuning.compress_logs],
}

Base = collections.namedtuple("Base", "volume share filesystem seed")


def make_base(workloads, filesystem, seed):
    """A share that has seen some use, on a stopped volume that each run copies."""
    name = f"{filesystem}-{seed}"
    volume = make_volume(f"{name}.rdbt", "320M")
    server = Server(volume, name=name)
    with Disk(server, name, filesystem, blank=True) as disk:
        share = Share(disk, Content(seed), seed)
        workloads.populate(share)
        share.sync()
        share.age(0.15)
    redoubt("snapshot", "create", volume, "base")
    server.stop()
    return Base(volume, share, filesystem, seed)


def alarm_within(volume, seconds):
    deadline = time.monotonic() + seconds
    while not (active := ask("alarm", "show", volume)["active"]) and time.monotonic() < deadline:
        time.sleep(0.25)
    return active


def play(base, workload, policy, patience):
    """Seconds from the workload's first write to the alarm, or None if there was none."""
    name = f"{base.filesystem}-{base.seed}-{workload.__name__}"
    volume = f"{name}.rdbt"
    run("cp", "--sparse=always", base.volume, volume)
    server = Server(volume, "--policy", policy, name=name)
    try:
        with Disk(server, name, base.filesystem) as disk:
            share = Share(disk, Content(name), name, earlier=base.share)
            started = time.monotonic()
            workload(share)
            share.sync()
        if not patience and not settled(volume):
            raise RuntimeError(f"{name} got no verdict: {server.log()}")
        # The second is for the comparisons with older snapshots, which follow the verdict.
        return time.monotonic() - started if alarm_within(volume, patience or 1) else None
    finally:
        server.stop()
        os.unlink(volume)


def short_test():
    policy = write_policy("fast", FAST_SCHEDULE)
    for filesystem, chosen in SHORT_TEST.items():
        base = make_base(tuning, filesystem, tuning.SEEDS[0])
        with concurrent.futures.ThreadPoolExecutor(len(chosen)) as pool:
            results = pool.map(lambda workload: play(base, workload, policy,
                                                     90 * (workload in tuning.ATTACKS)), chosen)
        for workload, seconds in zip(chosen, results):
            attack = workload in tuning.ATTACKS
            tap.equal(seconds is not None, attack,
                      f"{workload.__name__} on {filesystem}: {'an' if attack else 'no'} alarm")


def print_table(results, filesystems):
    tap.note(f"| Workload | {' | '.join(filesystems)} | Slowest alarm |")
    for workload, by_filesystem in results.items():
        alarms = [[seconds for seconds in runs if seconds] for runs in by_filesystem.values()]
        cells = [f"{len(raised)} of {len(runs)}"
                 for raised, runs in zip(alarms, by_filesystem.values())]
        slowest = max(sum(alarms, []), default=None)
        tap.note(f"| {workload.__name__.replace('_', ' ')} | {' | '.join(cells)} | "
                 f"{f'{slowest:.0f} s' if slowest else '-'} |")


def whole_set(workloads, options):
    results = collections.defaultdict(lambda: collections.defaultdict(list))
    chosen = workloads.ATTACKS + workloads.BENIGN
    for filesystem in options.filesystem or SHORT_TEST:
        for seed in options.seed or workloads.SEEDS:
            base = make_base(workloads, filesystem, seed)
            with concurrent.futures.ThreadPoolExecutor(options.jobs) as pool:
                runs = [pool.submit(play, base, workload, options.policy,
                                    TARGET_SECONDS * (workload in workloads.ATTACKS))
                        for workload in chosen]
            for workload, finished in zip(chosen, runs):
                results[workload][filesystem].append(finished.result())
    print_table(results, options.filesystem or SHORT_TEST)
    attacks, benign = ([seconds for workload in kind for runs in results[workload].values()
                        for seconds in runs] for kind in (workloads.ATTACKS, workloads.BENIGN))
    caught = sum(seconds is not None and seconds <= TARGET_SECONDS for seconds in attacks)
    tap.ok(caught >= TARGET_CAUGHT * len(attacks),
           f"{caught} of {len(attacks)} attack runs were flagged within {TARGET_SECONDS} s")
    tap.ok(not any(benign), f"{sum(map(bool, benign))} of {len(benign)} benign runs were flagged")


def main():
    sets = {"tuning": tuning, "evaluation": evaluation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=sets)
    parser.add_argument("--filesystem", choices=SHORT_TEST, action="append")
    parser.add_argument("--seed", type=int, action="append")
    parser.add_argument("--jobs", type=int, default=6, help="runs at once, which mostly wait")
    parser.add_argument("--policy", help="an absolute path", default=os.path.join(
        os.environ["REDOUBT_SOURCE"], "snapshotter/policy/default.policy"))
    options = parser.parse_args()
    need_mounts()
    if options.set:
        whole_set(sets[options.set], options)
    else:
        short_test()
    tap.done()


main()

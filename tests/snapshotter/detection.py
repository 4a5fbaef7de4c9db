# SPDX-License-Identifier: BSD-3-Clause
"""Runs workloads on real filesystems in served volumes, and checks alarms, lists and restores.

Without arguments it is a short test. With --set it runs a whole set, and prints the results that
are summed up in docs/reference/detection.md.
"""

import argparse
import concurrent.futures
import functools
import os
import random
import statistics
import traceback

import tap
from servers import need_mounts
from workloads import evaluation, tuning
from workloads.corpus import Corpus
from workloads.stage import make_image
from workloads.trials import benign_runs, damaging_run

TARGET_SECONDS = 10
TARGET_CAUGHT = 0.99
PATIENCE_SECONDS = 30
RUNS_PER_VOLUME = 10
XFS_SAMPLE = 3  # it gets every third attack, and one round of the benign workloads
CHECKS = {"clean": "the proposed snapshot has every file",
          "named": "just the hit files are named, each with its good version",
          "restored": "restore brings back every hit file, and touches no other"}
SETTINGS = ("ext4-fresh", "ext4-full", "ext4-large", "ntfs-fresh", "ntfs-full", "ntfs-large",
            "xfs-fresh")
SHORT_TEST = {
    "ext4-fresh": ([tuning.copy_now_and_delete_later], [tuning.word_saves, tuning.rotate_logs]),
    "ntfs-fresh": ([tuning.cut_text_amid_word], [tuning.shorten_texts, tuning.zip_folder]),
    "xfs-fresh": ([tuning.compressed_in_place], [tuning.import_archives]),
}


def title(outcome):
    return f"{outcome.workload.__name__} on {outcome.image.filesystem}-{outcome.image.shape}"


def short_test():
    corpus = Corpus(tuning.HALF)
    with concurrent.futures.ThreadPoolExecutor(2 * len(SHORT_TEST)) as pool:
        runs = []
        for setting, (attacks, benign) in SHORT_TEST.items():
            image = make_image(*setting.split("-"), corpus, 1)
            runs += [pool.submit(damaging_run, image, attack, 1, 90) for attack in attacks]
            runs.append(pool.submit(benign_runs, image, benign, 1))
    for outcome in (outcome for finished in runs for outcome in finished.result()):
        tap.equal(bool(outcome.alarm), bool(outcome.hit),
                  f"{title(outcome)}: {'an' if outcome.hit else 'no'} alarm")
        for check, faults in outcome.faults.items():
            tap.equal(faults, [], f"{title(outcome)}: {CHECKS[check]}")


def plan_runs(workloads, image, options):
    def chosen(candidates):
        return [workload for workload in candidates
                if hasattr(workload, "large") == (image.shape == "large")
                and (not options.workload or workload.__name__ in options.workload)]

    by_blocks = image.filesystem == "xfs"
    seed = f"{options.seed} {image.filesystem} {image.shape}"
    for number in range(1 if by_blocks else workloads.ROUNDS):
        benign = chosen(workloads.BENIGN)
        random.Random(f"{seed} {number}").shuffle(benign)
        for at in range(0, len(benign), RUNS_PER_VOLUME):
            yield functools.partial(benign_runs, image, benign[at:at + RUNS_PER_VOLUME],
                                    f"{seed} {number} {at}")
    for attack in chosen(workloads.ATTACKS[::XFS_SAMPLE if by_blocks else 1]):
        yield functools.partial(damaging_run, image, attack, f"{seed} {attack.__name__}",
                                PATIENCE_SECONDS)


def print_run(outcome):
    delay = f" after {outcome.delay:.1f} s" if outcome.delay else ""
    tap.note(f"{title(outcome)}: {outcome.hit} hit, "
             + (f"alarm{delay}: {outcome.alarm}" if outcome.alarm else "no alarm"))
    for check, faults in outcome.faults.items():
        if faults:
            tap.note(f"    {check}, {len(faults)} wrong: {'; '.join(faults)}")


def delays(outcomes):
    return [outcome.delay for outcome in outcomes
            if outcome.delay and not hasattr(outcome.workload, "untimed")]


def passes(outcomes, check):
    return [not outcome.faults[check] for outcome in outcomes if check in outcome.faults]


def ratio(truths):
    return f"{sum(truths)} of {len(truths)}" if truths else "-"


def print_row(name, outcomes):
    seconds = delays(outcomes)
    cells = [name, ratio([bool(outcome.alarm) for outcome in outcomes]),
             ratio([delay <= TARGET_SECONDS for delay in seconds]),
             f"{statistics.median(seconds):.1f} s, {max(seconds):.1f} s" if seconds else "-",
             *(ratio(passes(outcomes, check)) for check in CHECKS)]
    tap.note(f"| {' | '.join(cells)} |")


def print_table(outcomes, workloads):
    tap.note(f"| Runs | Alarms | In {TARGET_SECONDS} s | Median, slowest | {' | '.join(CHECKS)} |")
    for workload in workloads.ATTACKS + workloads.BENIGN:
        print_row(workload.__name__, [
            outcome for outcome in outcomes
            if outcome.workload is workload and outcome.image.filesystem != "xfs"])
    for kind, damaging in ("damaging", True), ("benign", False):
        for setting in SETTINGS:
            print_row(f"{kind} on {setting}", [
                outcome for outcome in outcomes
                if bool(outcome.hit) == damaging and title(outcome).endswith(setting)])


def check_targets(outcomes):
    attacks = [outcome for outcome in outcomes if outcome.hit]
    caught = [bool(outcome.alarm) for outcome in attacks]
    false = [bool(outcome.alarm) for outcome in outcomes if not outcome.hit]
    timely = [delay <= TARGET_SECONDS for delay in delays(attacks)]
    tap.ok(sum(caught) >= TARGET_CAUGHT * len(caught), f"damaging runs flagged: {ratio(caught)}")
    tap.ok(not any(false), f"benign runs flagged: {ratio(false)}")
    tap.ok(all(timely), f"alarms within {TARGET_SECONDS} s: {ratio(timely)}")
    for check, description in CHECKS.items():
        tap.ok(all(passes(attacks, check)), f"{description}: {ratio(passes(attacks, check))}")


def whole_set(workloads, options):
    corpus = Corpus(workloads.HALF)
    runs = [run for setting in options.setting or SETTINGS for run in plan_runs(
        workloads, make_image(*setting.split("-"), corpus, options.seed), options)]
    random.Random(options.seed).shuffle(runs)
    # The long ones first, so that none is left to run alone at the end.
    runs.sort(key=lambda run: run.func is not benign_runs)
    outcomes, loads, broken = [], [], 0
    with concurrent.futures.ThreadPoolExecutor(options.jobs) as pool:
        for finished in concurrent.futures.as_completed([pool.submit(run) for run in runs]):
            loads.append(os.getloadavg()[0])
            if error := finished.exception():
                broken += 1
                tap.note("".join(traceback.format_exception(error)))
                continue
            for outcome in finished.result():
                print_run(outcome)
                outcomes.append(outcome)
    print_table(outcomes, workloads)
    tap.note(f"Load average on {os.cpu_count()} cores: median {statistics.median(loads):.1f}, "
             f"highest {max(loads):.1f}")
    tap.equal(broken, 0, "every run came to its end")
    check_targets([outcome for outcome in outcomes if outcome.image.filesystem != "xfs"])


def main():
    sets = {"tuning": tuning, "evaluation": evaluation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=sets)
    parser.add_argument("--setting", choices=SETTINGS, action="append")
    parser.add_argument("--workload", action="append", help="only the one of this name")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=14, help="volumes at once, which mostly wait")
    options = parser.parse_args()
    need_mounts()
    if options.set:
        whole_set(sets[options.set], options)
    else:
        short_test()
    tap.done()


main()

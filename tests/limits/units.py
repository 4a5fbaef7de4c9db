#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Every option, plugin parameter and policy setting reads sizes and durations as people type them.

Options are found in the help, so one that is added later is covered too.
"""

import json
import os
import re
import subprocess

import tap
from servers import CHEAP_KDF, make_volume, redoubt

SPELLINGS = {"SIZE": ("1.5T", "100GiB", "100g", "100 GB"),
             "TIME": ("90m", "2w", "1h30m", "30 days")}
UNIT_ADVICE = {"SIZE": "unit must be", "TIME": "needs one of the units"}
AMBIGUOUS = {"SIZE": {"100": "100G", "1.500G": "1500 or 1.5", "1,5G": "with a point"},
             "TIME": {"6M": "180d for six months, or 6min", "6 months": "180d", "6": "30d"}}
LONG_OPTIONS = {"--lock", "--for", "--keep", "--grant-lock", "--period", "--last"}
# What the value is called where it is neither, and could still be taken for one by its name.
SOUNDS_MEASURED = re.compile(
    r"size|memory|capacity|limit|time|every|interval|age$|lag|-lock$|keep$")


def options():
    for command in re.findall(r"^  ([a-z-]+(?: [a-z-]+)?)(?=  |$)", redoubt("--help").stdout, re.M):
        words = command.split()
        text = redoubt(*words, "--help").stdout
        for name, value in re.findall(r"^ +(--[a-z-]+) ([A-Z]\S*)", text, re.M):
            yield words, name, value


def complaint(words, name, text):
    """Options are read in order, so the unknown one ends the command before it does anything."""
    return redoubt(*words, name, text, "--no-such-option", check=False).stderr


def test_options():
    found = list(options())
    measured = [option for option in found if option[2] in SPELLINGS]
    tap.ok(len(measured) > 30, f"{len(measured)} options take a SIZE or a TIME")
    tap.equal([option for option in found
               if not option[2].startswith(tuple(SPELLINGS))
               and SOUNDS_MEASURED.search(option[1])], [],
              "and no other looks as if it should")
    tap.equal([(words, name, text) for words, name, value in measured for text in SPELLINGS[value]
               if "unknown option --no-such" not in complaint(words, name, text)], [],
              "each takes every spelling")
    tap.equal([(words, name) for words, name, value in measured
               if UNIT_ADVICE[value] not in complaint(words, name, "3 parsecs")], [],
              "and names the units when given another")


def test_ambiguous():
    measured = [option for option in options() if option[2] in SPELLINGS]
    tap.equal([(words, name, text) for words, name, value in measured
               for text, advice in AMBIGUOUS[value].items()
               if advice not in complaint(words, name, text)], [],
              "each option refuses what is ambiguous, and says what to write")
    tap.equal({name for words, name, value in measured
               if value == "TIME" and "6min" in complaint(words, name, "6m")}, LONG_OPTIONS,
              "where 6m may be meant as months, a command says that it is minutes")
    tap.equal([words for words, name, _ in measured if name in LONG_OPTIONS
               and "unknown option --no-such" not in complaint(words, name, "6m")], [],
              "and takes it, as scripts expect")
    tap.equal([(words, name) for words, name, _ in measured
               if name in LONG_OPTIONS and "6min" not in complaint(words, name, "6m")
               or name == "--limit" and "bits" not in complaint(words, name, "10Mb")], [],
              "every command does, and refuses a limit that may be in bits")


def test_values():
    sizes = []
    for number, text in enumerate(SPELLINGS["SIZE"]):
        redoubt("create", f"{number}.rdbt", "--size", text, "--capacity", "80m", *CHEAP_KDF)
        sizes.append(json.loads(redoubt("status", f"{number}.rdbt", "--json").stdout)["size"])
    tap.equal(sizes, [3 << 39] + [100 << 30] * 3, "sizes mean what they say")


def test_plugin():
    def start(text):
        return subprocess.run(["nbdkit", "-U", "-", os.environ["PLUGIN"], "v.rdbt",
                               f"cache-size={text}", "--run", "true"],
                              capture_output=True, text=True)

    make_volume("v.rdbt", "1M")
    tap.equal([start(text).stderr for text in ("1.5G", "64MiB", "64m", *SPELLINGS["SIZE"])],
              [""] * 7, "so does the plugin's cache-size")
    tap.ok(UNIT_ADVICE["SIZE"] in start("3 parsecs").stderr, "which names the units too")
    tap.ok("1500 or 1.5" in start("1.024M").stderr, "and refuses what is ambiguous")


def check_policy(text):
    with open("policy", "w") as file:
        file.write(text)
    return redoubt("snapshotter", "--policy", "policy", "--check", check=False)


def test_policy():
    settings = [("TIME", "[schedule a]\nkeep = 1y\nevery = {}"),
                ("TIME", "[schedule a]\nevery = 1h\nkeep = {}"),
                ("TIME", "[schedule a]\nevery = 1h\nlock = {}"),
                ("TIME", "[alarm]\nlock = {}"), ("TIME", "[fileserver]\nkeep = {}"),
                ("TIME", "[validation]\nevery = {}"), ("TIME", "[scrub]\nevery = {}"),
                ("TIME", "[replication]\nevery = {}"), ("SIZE", "[replication]\nlimit = {}")]
    results = [check_policy(line.format(text)) for kind, line in settings
               for text in SPELLINGS[kind]]
    tap.equal([result.stderr for result in results if result.returncode], [],
              "every setting of a policy takes every spelling")
    tap.equal([line for kind, line in settings
               if UNIT_ADVICE[kind] not in check_policy(line.format("3 parsecs")).stderr], [],
              "and names the units when given another")
    tap.equal([(line, text) for kind, line in settings for text, advice in AMBIGUOUS[kind].items()
               if advice not in check_policy(line.format(text)).stderr], [],
              "and refuses what is ambiguous")
    tap.equal(check_policy("[schedule a]\nevery = 90m\nkeep = 2w").stdout,
              check_policy("[schedule a]\nevery = 1.5 hours\nkeep = 14d").stdout,
              "two spellings of a schedule mean the same")


test_options()
test_ambiguous()
test_values()
test_plugin()
test_policy()
tap.done()

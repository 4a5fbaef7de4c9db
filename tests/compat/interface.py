# SPDX-License-Identifier: BSD-3-Clause
"""All that interface.txt lists is still on offer, unless the changelog ends it.

With --add, what is new is added to the list.
"""

import itertools
import os
import re
import subprocess
import sys

import changelog
import tap
from images import ask
from json_tour import VOL, tour
from servers import Server, redoubt

LIST = os.path.join(os.path.dirname(os.path.abspath(__file__)), "interface.txt")
HEADING = """\
# What the user docs have offered to scripts. `make interface` adds lines, and none is removed.
# Each must keep working, unless an entry of CHANGELOG.md ends it and gives the upgrade step.
"""
JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number",
              float: "number"}
SAMPLE = """## 2.0
### Changed
- One, on two lines.
  Upgrade: do this. <!-- ends: flag a: --b -->
- Two. Upgrade: <!-- ends: flag a: --c -->
### Fixed
- Three. Upgrade: none. <!-- ends: flag a: --d -->
"""


def operand_counts(words):
    """Operands may be renamed, so only their number is kept; `...` counts as one more."""
    least = sum(not word.startswith("[") for word in words)
    return range(least, len(words) + any("..." in word for word in words) + 1)


def commands():
    for name in re.findall(r"^  (\S+(?: \S+)?)  ", redoubt("--help").stdout, re.MULTILINE):
        text = redoubt(*name.split(), "--help").stdout
        operands = re.match(rf"Usage: redoubt {name} (.*)\[OPTION", text)[1].split()
        for count in operand_counts(operands):
            yield f"command {name}: {count} operands"
        options = text[text.index("\nOptions:"):]
        for flag, value in re.findall(r"^  (--[\w-]+)( \S)?", options, re.MULTILINE):
            yield f"flag {name}: {flag}{' VALUE' if value else ''}"


def read_source(name):
    with open(os.path.join(os.environ["REDOUBT_SOURCE"], name), encoding="utf-8") as file:
        return file.read()


def spellings(listed):
    """Those that the manual shows or once showed, tried on the options that are strictest."""
    for kind, row, command in (("size", "Sizes", ("send", "--limit")),
                               ("duration", "Durations", ("snapshot", "create", "--lock"))):
        page = read_source("docs/reference/volumes.md")
        examples = re.search(rf"^\| {row} \| (.*?)\. ", page, re.M)[1]
        lines = {f"{kind} {text}" for text in re.findall(r"`(.+?)`", examples)}
        for line in lines | {line for line in listed if kind_of(line) == kind}:
            # Options are read in order, so the unknown one is reached only past a good value.
            if "unknown option" in redoubt(*command, line.split(" ", 1)[1], "--no-such-option",
                                           check=False).stderr:
                yield line


def plugin_parameters():
    """Those of its help that it really takes, and each choice that the help gives."""
    def nbdkit(*arguments):
        return subprocess.run(["nbdkit", os.environ["PLUGIN"], *arguments], capture_output=True,
                              text=True)

    for key, value in re.findall(r"^([a-z-]+)=(\S+)", nbdkit("--help").stdout, re.MULTILINE):
        if not re.fullmatch(r"[a-z_|]+", value):
            if "unknown parameter" not in nbdkit("--dump-plugin", f"{key}=0").stderr:
                yield f"parameter {key}"
            continue
        for choice in value.split("|"):
            if nbdkit("--dump-plugin", f"{key}={choice}").returncode == 0:
                yield f"parameter {key}={choice}"


def policy_keys():
    """The parser names what it knows when it refuses something else."""
    def refusal(text):
        with open("policy", "w") as file:
            file.write(text)
        return redoubt("snapshotter", "--policy", "policy", "--check", check=False).stderr

    for section in re.findall(r"\[(.+?)\]", refusal("[unknown]\n").split("there are")[1]):
        for key in refusal(f"[{section}]\nunknown = 1\n").split(" takes ")[1].strip().split(", "):
            yield f"policy [{section}] {key}"


def members(value, path=""):
    if value is not None:
        yield f"{path or '.'} {JSON_TYPES[type(value)]}"
    elif path:
        yield f"{path} null"
    if isinstance(value, dict):
        for key, member in value.items():
            yield from members(member, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from members(item, f"{path}[]")


def json_members():
    for command, value in tour():
        yield from (f"json {command}: {member}" for member in members(value))


def served_names():
    """Of the volume that the tour leaves."""
    redoubt("clone", "create", VOL, "monday", "trial")
    server = Server(VOL)
    for export in ("", "office", "office@monday", "office+trial"):
        client = server.connect(export, full_info=True)
        for word in client.get_export_description().split():
            yield f"export '{export}': {word.split('=')[0]}="
        client.shutdown()
    metrics = redoubt("metrics", VOL).stdout
    yield from (f"metric {each}" for each in re.findall(r"^# TYPE (.*)", metrics, re.MULTILINE))
    server.stop()


def ciphers():
    return (f"cipher {cipher['name']}" for cipher in ask("ciphers"))


def kind_of(line):
    return line.split()[0]


def check_the_rule():
    sample = changelog.changes(SAMPLE)
    tap.equal([change.has_upgrade_step for change in sample], [True, False],
              "an entry without its upgrade step is noticed")
    lines = ["flag a: --b VALUE", "flag a: --bc", "flag a: --c", "flag a: --d"]
    tap.equal([line for line in lines if changelog.ends(sample, line)], lines[:1],
              "only a change with an upgrade step ends a line, and only the one that it quotes")


def check_changes(changes, gone):
    tap.equal([change.title for change in changes if not change.has_upgrade_step], [],
              "every change in the changelog has its upgrade step")
    tap.equal([quote for change in changes for quote in change.quotes
               if not any(changelog.covers(quote, line) for line in gone)], [],
              "what the changelog ends was listed, and is gone")


def main():
    with open(LIST) as file:
        listed = {line.rstrip("\n") for line in file if not line.startswith("#")}
    offered = set(itertools.chain(commands(), spellings(listed), plugin_parameters(), policy_keys(),
                                  json_members(), served_names(), ciphers()))
    if sys.argv[1:] == ["--add"]:
        tap.note("\n".join(f"added: {line}" for line in sorted(offered - listed)))
        listed |= offered
        with open(LIST, "w") as file:
            file.writelines([HEADING, *(f"{line}\n" for line in sorted(listed))])

    changes = changelog.changes(read_source("CHANGELOG.md"))
    check_the_rule()
    check_changes(changes, listed - offered)
    for kind, lines in itertools.groupby(sorted(listed), kind_of):
        gone = [line for line in lines if line not in offered and not changelog.ends(changes, line)]
        tap.ok(not gone, f"every listed {kind} is still there, or the changelog says why not",
               "\n".join(gone))
    if offered - listed:
        tap.note(f"{len(offered - listed)} lines are not listed yet; `make interface` adds them")
    tap.done()


main()

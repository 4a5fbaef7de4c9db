# SPDX-License-Identifier: BSD-3-Clause
"""The changes of behaviour that CHANGELOG.md owns up to. README.md here has the form of one."""

import collections
import re

Change = collections.namedtuple("Change", "title has_upgrade_step quotes")
QUOTE = re.compile(r"<!-- ends: (.+?) -->")


def changes(text):
    """The entries under each heading "Changed"."""
    found = []
    for section in re.findall(r"^### Changed\n(.*?)(?=^#{2,3} |\Z)", text, re.M | re.S):
        for entry in re.split(r"^- ", section, flags=re.M)[1:]:
            entry = " ".join(entry.split())
            step = QUOTE.sub("", entry).partition("Upgrade:")[2]
            found.append(Change(entry[:60], bool(step.strip()), QUOTE.findall(entry)))
    return found


def covers(quote, line):
    return f"{line} ".startswith(f"{quote} ")


def ends(changes, line):
    return any(covers(quote, line)
               for change in changes if change.has_upgrade_step for quote in change.quotes)

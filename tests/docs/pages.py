# SPDX-License-Identifier: BSD-3-Clause
"""The manual against the program: its commands, options and paths exist, and its links hold."""
import functools
import os
import re
import subprocess
from pathlib import Path

import tap

SOURCE = Path(os.environ["REDOUBT_SOURCE"])
PAGES = sorted([*SOURCE.glob("*.md"), *SOURCE.glob("docs/*/*.md")])
CODE_BLOCK = re.compile(r"^ *```.*?^ *```|(?<=\n\n)(?: {4}[^\n]*\n)+", re.M | re.S)
TREE_PATH = re.compile(r"(?:(?<![\w./-])|(?<=\.\./))(?:admin|bench|build-aux|common|debian|docs"
                       r"|plugin|snapshotter|tests)/[\w./*@-]*")
PRINTED_PAGE_LINES = 60


def help_of(*command):
    return subprocess.run(["redoubt", *command, "--help"], check=True, text=True,
                          stdout=subprocess.PIPE).stdout


HELP = {name: help_of(*name.split())
        for name in re.findall(r"^  ([a-z]+(?: [a-z]+)?)  ", help_of(), re.M)}
OPTIONS = {name: {"--help", *re.findall(r"^  (--[a-z-]+)", text, re.M)}
           for name, text in HELP.items()}
FAMILIES = {name.split()[0] for name in HELP}


def code_in(text):
    """Each line of a code block, and each span of code in the prose."""
    for block in CODE_BLOCK.findall(text):
        yield from block.replace("\\\n", " ").splitlines()
    for span in re.findall(r"`([^`]+)`", CODE_BLOCK.sub("", text)):
        yield " ".join(span.split())


def command_lines(code):
    """The words after each `redoubt` that starts a command, less quoted ones and comments."""
    start = r'(?:^\s*|[$|;(] ?|&& |sudo |command="|release/)redoubt +'
    for found in re.finditer(start + r"""(?=((?:'[^']*'|[^|;#&"])*))""", code):
        yield re.sub(r"'[^']*'", "QUOTED", found[1]).split()


def faults_of(words):
    name = next((name for name in (" ".join(words[:2]), words[0]) if name in HELP), None)
    if name:
        used = re.findall(r"(?<![\w-])--[a-z][a-z-]*", " ".join(words).split(" -- ")[0])
        return [f"{name} {option}" for option in used if option not in OPTIONS[name]]
    is_general = not re.fullmatch("[a-z]+", words[0])
    is_family = words[0] in FAMILIES and not (words[1:] and re.fullmatch("[a-z]+", words[1]))
    return [] if is_general or is_family else [" ".join(words[:2])]


def unknown_commands(pieces):
    return [fault for code in pieces for words in command_lines(code) if words
            for fault in faults_of(words)]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", page.read_text()) if "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def is_in_tree(path):
    """A program goes by its source. Capitals stand for any name, and a log is made by its test."""
    pattern = re.sub(r"[A-Z]{3,}.*", "*", path).removesuffix(".log").rstrip("/")
    return any(any(SOURCE.glob(pattern + ending)) for ending in ("", ".c", ".sh"))


def missing_paths(text):
    return [path for code in code_in(text) for path in TREE_PATH.findall(code)
            if not is_in_tree(path)]


@functools.cache
def help_of_script(script):
    return subprocess.run([SOURCE / script, "--help"], check=True, text=True,
                          stdout=subprocess.PIPE).stdout


def unknown_script_options(text):
    return [f"{script} {option}" for code in code_in(text)
            for script, rest in re.findall(r"\b(bench/\w+\.py)( .*)", code)
            for option in re.findall(r"--[a-z-]+", rest)
            if not re.search(rf"^  {option}\s", help_of_script(script), re.M)]


def pages_named_in(man_page):
    """Each as a path from the top of the manual. Bare names are in the folder named last."""
    text = (Path(os.environ["REDOUBT_BUILD"]) / "docs/man" / man_page).read_text()
    text = text.replace("\\:", "").replace("\\-", "-")
    folder = re.findall(r"/(docs/\w+/)$", text, re.M)[-1]
    return [folder + name for name in re.findall(r"[\w./-]+\.md", text)]


tap.equal(missing_paths("`plugin/walk/`, `tests/sim/crashes`, `admin/NAME.c`, `/srv/tests/x`, "
                        "`../tests/none.sh`"), ["plugin/walk/", "tests/none.sh"],
          "wrong paths are noticed")
tap.equal(unknown_commands(code_in(
    "Run `redoubt revive v` or `redoubt key\npolish v`.\n\n    redoubt send v a | redoubt receive "
    "w --now\n\n```\nredoubt serve v \\\n  --tls --unix s  # --no\n```\n")),
    ["receive --now", "serve --tls", "revive v", "key polish"], "wrong command lines are noticed")

for page in PAGES:
    title = page.relative_to(SOURCE)
    if not page.name.startswith("format"):  # whose labels for hashes begin with "redoubt" too
        tap.equal(unknown_commands(code_in(page.read_text())), [], f"{title}: commands and options")
    tap.equal([link for link in links_of(page) if not leads_somewhere(page, link)], [],
              f"{title}: links")
    tap.equal(missing_paths(page.read_text()), [], f"{title}: paths in the tree")

tap.equal(unknown_script_options("`bench/peers.py --rounds 1 --round 2`"),
          ["bench/peers.py --round"], "a benchmark's wrong option is noticed")
tap.equal([fault for page in PAGES for fault in unknown_script_options(page.read_text())], [],
          "the benchmark scripts have the options that pages give them")

for man_page in "redoubt-policy.5", "nbdkit-redoubt-plugin.1":
    named = pages_named_in(man_page)
    tap.ok(named and all((SOURCE / path).is_file() for path in named),
           f"{man_page}: the pages that it names are where it says")

tap.equal(unknown_commands(code for text in HELP.values()
                           for code in [*text.partition("Example:")[2].splitlines(),
                                        *code_in(text)]), [], "--help: commands and options")

listed = {link.partition("#")[0] for link in links_of(SOURCE / "README.md")}
tap.equal({str(page.relative_to(SOURCE)) for page in PAGES} - listed, {"README.md"},
          "the README lists every page")
tap.ok(len((SOURCE / "docs/guide/recovery.md").read_text().splitlines())
       <= PRINTED_PAGE_LINES, "the recovery page fits one sheet")
tap.done()

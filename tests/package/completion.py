# SPDX-License-Identifier: BSD-3-Clause
"""Presses Tab in an interactive bash that has the completion, and looks at the line."""

import os
import pty
import re
import subprocess

import tap

# Ctrl-T reports the line and clears it. Alt-* inserts all the choices.
RC = r"""
source "$REDOUBT_BUILD/docs/man/redoubt"
bind -x '"\C-t": printf "%s\n" "$READLINE_LINE" >/dev/fd/$REPORT; READLINE_LINE='
"""

with open("rc", "w") as rc:
    rc.write(RC)
os.makedirs("work/mount")
for name in ("an office.rdbt", "monday.key"):
    open(f"work/{name}", "w").close()

terminal, line_end = pty.openpty()
lines, report = os.pipe()
shell = subprocess.Popen(
    ["setsid", "--ctty", "bash", "--rcfile", "../rc", "-i"], cwd="work", pass_fds=[report],
    stdin=line_end, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
    env=dict(os.environ, REPORT=str(report), HISTFILE="", INPUTRC="/dev/null", TERM="xterm"))
os.close(report)
lines = os.fdopen(lines)


def typed(keys):
    os.write(terminal, f"redoubt {keys}\x14".encode())
    return lines.readline().rstrip("\n").removeprefix("redoubt ")


def choices(keys):
    return set(typed(f"{keys}\x1b*").split()) - set(keys.split())


def output(*words):
    return subprocess.check_output(["redoubt", *words], text=True)


for keys, wanted, description in [
    ("stat\t", "status ", "a command"),
    ("--v\t", "--version ", "--version"),
    ("snapshot cr\t", "snapshot create ", "a command's second word"),
    ("status an\t", r"status an\ office.rdbt ", "a volume, quoted"),
    ("create v --key-file mon\t", "create v --key-file monday.key ", "a file for an option"),
    ("create v --key-file=mon\t", "create v --key-file=monday.key ", "also after ="),
    ("create v --size mon\t", "create v --size mon", "no file for a size"),
    ("create v --compress l\t", "create v --compress lz4 ", "one of an option's choices"),
    ("create v --cipher=aes-256-g\t", "create v --cipher=aes-256-gcm", "a cipher"),
    ("create --size=1G --json an\t", r"create --size=1G --json an\ office.rdbt ",
     "an operand after options"),
    ("rollback v mon\t", "rollback v mon", "no file for a snapshot's name"),
    ("attach nbd://u@h:1/v mo\t", "attach nbd://u@h:1/v mount/", "a directory after a URI"),
    ("nonsense --j\t", "nonsense --j", "nothing for an unknown command"),
]:
    tap.equal(typed(keys).rstrip(), wanted.rstrip(), f"completes {description}")

typed("status '$(touch ran)' \"`touch ran`\" --a[$(touch ran)] \t")
typed("'$(touch ran)' x \t")
tap.ok(not os.path.exists("work/ran"), "nothing on the line is run")

commands = re.findall(r"^  ([a-z-]+(?: [a-z-]+)?)(?=  |$)", output("--help"), re.M)
tap.equal(choices(""), {command.split()[0] for command in commands} | {"--help", "--version"},
          "offers every command")
differing = [command for command in commands if choices(f"{command} --") !=
             set(re.findall(r"^  (--[a-z0-9-]+)", output(*command.split(), "--help"), re.M))]
tap.equal(differing, [], "and exactly the options of each")

os.write(terminal, b"exit\n")
shell.wait()
tap.done()

# SPDX-License-Identifier: BSD-3-Clause
"""Policy files, as people save and mistype them."""

import os

import tap
from servers import ask, redoubt

CLEAN = """[schedule quick]
every = 30s
keep = 2h
[schedule weekly]
every = 1w
lock = 90d
[alarm]
read-only = yes
[events]
hook = logger "a ; b" # c
[replication]
to = /mnt/usb disk/{volume}.rdbt
"""

UNTIDY = """\ufeff# A comment\r
  [ Schedule  "Weekly" ]  ; the long one\r
\tLOCK="90 days"\r
\tEvery : 7D   # a week\r
[SCHEDULE quick]\r
keep\u00a0=\u00a0'2h'\r
   every=30s\r
\r
[Alarm]\r
Read_Only = TRUE\r
[events]\r
hook = logger "a ; b" # c\r
[replication]\r
to = "/mnt/usb disk/{volume}.rdbt"  ; quoted"""

FAULTS = [
    ("[alarm]\nread-only = maybe\n", 2, "yes or no"),
    ("\n\n[alarm]\nreadonly = yes\n", 4, "unknown key 'readonly'; [alarm] takes lock, read-only"),
    ("[alarms]\n", 1, "unknown section"),
    ("lock = 1d\n", 1, "before any [section]"),
    ("[alarm]\r\nlock = 30\r\n", 2, "'30'"),
    ("[alarm]\nlock = 1d\nlock = 2d\n", 3, "line 2 already"),
    ("[alarm]\njust words\n", 2, "key = value"),
    ("[alarm\n", 1, "header"),
    ("#\n[schedule a]\n[scrub]\n", 2, "needs 'every'"),
    ("[schedule]\n", 1, "needs a name"),
    ("[schedule a]\nevery = 1h\nkeep = 1m\n", 1, "at least as long"),
    ("[schedule a]\nevery = 0\n", 2, "least is 1s"),
    ("[schedule a]\nevery = 1s\nkeep = 30d\n", 1, "keep fewer"),
    ("[snapshots]\nlow-space = 110%\n", 2, "0% to 100%"),
    ("[events]\nfile = events.jsonl\n", 2, "absolute"),
    ("[events]\nhook = " + "x" * 9000, 2, "too long"),
    ("[alarm]\nlock = 6m\n", 2, "180d for six months"),
    ("[schedule a]\nevery = 10s\nlock = 12m\n", 3, "months or minutes"),
    ("[schedule Monthly]\nevery = 1m\nkeep = 12m\n", 2, "'1m' for every"),
    ("[scrub]\nevery = 1m\n", 2, "6min for six minutes"),
    ("[replication]\nlimit = 10Mb\n", 2, "bits"),
    ("[notify]\nmail = The Admin <admin@example.org>\n", 2, "only the address"),
    ("[notify]\nsmtp = mail.example.org:587\n", 2, "smtp://HOST:587"),
    ("[notify]\nsmtp = smtp://me:secret@example.org\n", 2, "'...' for smtp: give the login"),
    ("[notify]\nwebhook = file:///secret\n", 2, "'...' for webhook"),
    ("[alarm]\n= 1d\nlock = never\n", 2, "expected key = value"),
]


def save(text):
    with open("policy", "wb") as file:
        file.write(text if isinstance(text, bytes) else text.encode())
    return "snapshotter", "--check", "--policy", "policy"


shipped = os.path.join(os.environ["REDOUBT_SOURCE"], "snapshotter/policy/default.policy")
default = ask("snapshotter", "--check")
tap.equal(ask("snapshotter", "--check", "--policy", shipped), default,
          "the shipped policy is the built-in one")
tap.equal([(tier["every_ms"] // 1000, tier["keep_ms"] // 1000, tier["lock_ms"] // 3600000)
           for tier in default["schedules"]],
          [(5, 600, 0), (60, 3600, 0), (3600, 172800, 48), (86400, 2592000, 720)],
          "and has the promised schedules")
tap.equal(ask(*save("")), default, "as has an empty file")

clean = ask(*save(CLEAN))
tap.equal((len(clean["schedules"]), clean["alarm"]["read_only"], clean["events"]["hook"],
           clean["replication"]["to"]),
          (2, True, 'logger "a ; b" # c', "/mnt/usb disk/{volume}.rdbt"), "a clean file is read")
tap.equal(ask(*save(UNTIDY)), clean, "a BOM, CRLF, case, quotes, spaces and order change nothing")
tap.equal(ask(*save(CLEAN.replace("\n", "\r"))), clean, "nor do old Mac line ends")

hook = "echo" + " a ; b = c" * 200
tap.equal(ask(*save(f"#{'-' * 300}\n[events]\nhook = {hook}\n"))["events"]["hook"], hook,
          "a long line is read whole")
tap.equal(ask(*save("# Büro\n".encode("cp1252") + CLEAN.encode())), clean,
          "a comment may be in any code page")
result = redoubt(*save(CLEAN.encode("utf-16")), check=False)
tap.ok(result.returncode == 1 and "save it as UTF-8" in result.stderr, "UTF-16 is refused by name",
       result.stderr)

explained = redoubt(*save(CLEAN), check=False).stdout
tap.ok("240" in explained and "90d" in explained and "read-only" in explained,
       "--check explains what is kept", explained)

for text, line, words in FAULTS:
    result = redoubt(*save(text), check=False)
    tap.ok(result.returncode == 1 and f"policy, line {line}: " in result.stderr
           and words in result.stderr, f"a fault names its line: {words}", result.stderr)
tap.done()

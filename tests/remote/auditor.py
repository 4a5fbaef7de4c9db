# SPDX-License-Identifier: BSD-3-Clause
"""The report on a volume that is used for some days, first well and then badly."""

import atexit
import datetime
import html.parser
import os
import pathlib
import re
import shutil
import subprocess
import tempfile

DATE = pathlib.Path("date").absolute()
DATE.write_text("0d")
os.environ["CLOCK_SHIFT_FILE"] = str(DATE)
os.environ["ALSO_PRELOAD"] = f"{os.environ['REDOUBT_BUILD']}/.libs/shifted-clock.so"
os.environ["LD_PRELOAD"] = f"{os.environ['SANITIZER_RUNTIME']} {os.environ['ALSO_PRELOAD']}"

import tap  # noqa: E402
from rig import MIB, Primary, fails, keyless, overwrite, report  # noqa: E402
from servers import redoubt  # noqa: E402

VOL = "office.rdbt"
HOSTILE = "<script>alert(1)</script> & \"quoted\" Zo\u00eb"
disk = tempfile.mkdtemp(dir="/dev/shm")
atexit.register(shutil.rmtree, disk)
REPLICA = f"{disk}/<img src=x>.rdbt"


class Page(html.parser.HTMLParser):
    def __init__(self, volume=VOL, *options):
        super().__init__()
        self.tags, self.text = [], ""
        self.said = keyless("report", volume, "--output", "page.html", *options).stdout
        source = pathlib.Path("page.html").read_text(encoding="utf-8")
        self.feed(source)
        grades = re.findall(r'class="grade (\w+)"', source)
        self.faults = {topic: grade for topic, grade in zip(re.findall("<h2>(.*?)</h2>", source),
                                                            grades, strict=True) if grade != "good"}

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def date_of(day):
    return datetime.date.fromisoformat(report("status", VOL)["created"][:10]) + \
        datetime.timedelta(day)


def work_on(day):
    """Each day ends with a locked snapshot, a replication and a restore test."""
    DATE.write_text(f"{day}d")
    office.scramble(8 * MIB, 4096)
    office.snapshot(f"day-{day}", "--lock", "30d")
    redoubt("replicate", VOL, REPLICA, "--lock", "30d", "--keep", "90d", "--capacity", "100M")
    redoubt("test-restore", VOL, REPLICA)
    redoubt("replicate", VOL, REPLICA)


office = Primary(VOL, 9 * MIB)
page = Page()
tap.ok("Needs attention" in page.said and [
    page.faults.get(topic) for topic in ("Locked snapshots", "Replicas", "Restore tests")
] == ["bad"] * 3, "a new volume is not called protected", page.faults)

os.mkdir("tree")
pathlib.Path("tree/secret-letter").write_text("plain words\n" * 999)
subprocess.run(["mkfs.ext4", "-q", "-d", "tree", "image", "8M"], check=True,
               stdout=subprocess.DEVNULL, env={"PATH": os.environ["PATH"]})
office.write(0, pathlib.Path("image").read_bytes())
for day in range(3):
    work_on(day)
with subprocess.Popen(["redoubt", "snapshotter", VOL, "--policy", "/dev/stdin"], text=True,
                      stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as snapshotter:
    atexit.register(snapshotter.terminate)
    snapshotter.stdin.write("[events]\nhook = true\n[validation]\nevery = never\n")
    snapshotter.stdin.close()
    tap.wait_for(lambda: report("snapshot", "list", VOL)[-1]["verdict"] != "none")
    page = Page()
    snapshotter.terminate()
tap.ok(page.said.endswith("verdict: Protected.\n") and "Succeeded on 3 of 3 days" in page.text
       and "1 file read back" in page.text, "after three good days it is", page.faults)

work_on(6)
redoubt("alarm", "raise", VOL, HOSTILE)
page = Page()
gap = f"Gaps: {date_of(3):%-d %b %Y} to {date_of(5):%-d %b %Y} (3 days)."
tap.ok(page.text.count(gap) == 2 and page.faults["Replicas"] == "remark",
       "days without a copy or a test are named", page.text)
tap.ok(page.faults["Alarms"] == "bad" and "Still open" in page.text, "an open alarm is a problem")
tap.ok(HOSTILE in page.text and REPLICA in page.text and "secret" not in page.text and not [
    tag for tag, attributes in page.tags if tag in ("script", "img", "link") or "src" in attributes
    or not attributes.get("href", "#").startswith("#")], "text stays text, and nothing is fetched")

DATE.write_text("7d")
redoubt("alarm", "acknowledge", VOL)
work_on(7)
work_on(8)
tap.equal([Page(VOL, *period).faults.get("Alarms") for period in (
    (), ("--period", "2d"), ("--period", "1d"), ("--to", str(date_of(5))),
    ("--from", str(date_of(6)), "--to", str(date_of(6))))],
    ["remark", "remark", None, None, "remark"], "an alarm shows in each period in which it stood")
page = Page(REPLICA)
tap.ok(HOSTILE in page.text and gap in page.text and "bad" not in page.faults.values(),
       "the replica tells the same story, without the key", page.faults)
DATE.write_text("20d")
tap.equal(Page(REPLICA).faults["Replicas"], "bad", "and knows when it has gone stale")

redoubt("replicate", VOL, "--via", "TOKEN=hunter2 false", check=False)
redoubt("test-restore", VOL, "--via", "TOKEN=hunter2 false", check=False)
page = Page()
tap.ok("hunter2" not in page.text and "Could not run" in page.text,
       "a link's command is kept out, but its failure is not", page.text)
office.stop()
overwrite(VOL, b"alert(1)</script> & \\\"", b"all is well")
page = Page()
tap.ok(page.faults["The log"] == "bad" and "changed" in page.text, "an edited log is a problem")

for options, status, words in (
        (("--output", VOL), 1, "no earlier report"),
        (("--output", "missing/page.html"), 1, "No such file"),
        ((), 2, "--output FILE"),
        (("--output", "x", "--from", "5/4/2031"), 2, "year, month and day"),
        (("--output", "x", "--to", "2031-02-30"), 2, "year, month and day"),
        (("--output", "x", "--from", "2999-01-01"), 2, "after today"),
        (("--output", "x", "--to", "1999-01-01"), 1, "was made on")):
    fails(keyless("report", VOL, *options, check=False), status, words, f"refuses {options}")
tap.done()

# SPDX-License-Identifier: BSD-3-Clause
"""
The console through a whole attack and restore, on the machine that morning.sh makes.

With $PICTURES set to a folder, it leaves screenshots of each scene there: light, dark and narrow.
"""

import atexit
import contextlib
import fcntl
import glob
import json
import os
import pathlib
import re
import shutil
import subprocess
import tarfile
import urllib.request

from selenium.webdriver.common.keys import Keys

import tap
from browser import Browser, cockpit, until

MACHINE = pathlib.Path(os.environ["SCRATCH"])
HERE = pathlib.Path(tap.SCRATCH)
SHARE = pathlib.Path("/srv/office")
VOLUME = "/var/lib/redoubt/office.rdbt"
ZONE = "America/New_York"
MARKUP = "<img src=x onerror=alert(1)>"

# Each with the way that it must be shown. The last is what the one before would be if misread.
ODD_NAMES = {
    f"{MARKUP}.txt".encode(): f"{MARKUP}.txt",
    b"--yes": "--yes",
    b"it's $(touch pwned).txt": "it's $(touch pwned).txt",
    "invoice\u202efdp.exe".encode(): r"invoice\xe2\x80\xaefdp.exe",
    b"two\nlines": r"two\x0alines",
    b"caf\xe9.txt": r"caf\xe9.txt",
    rb"caf\xe9.txt": r"caf\x5cxe9.txt",
    rb"a\x41": r"a\x5cx41",
    b"aA": "aA",
}
DOCUMENTS = [f"{folder}/{name} {n:02}.txt" for folder, name, count in (
    ("Accounts/Invoices", "Invoice", 60), ("Letters", "Letter", 12), ("Rotas", "Week", 8))
    for n in range(count)]
HIT = DOCUMENTS[36:]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode not in (0, 3):
        raise RuntimeError(f"{command}: {done.stdout}{done.stderr}")
    return done.stdout


def ask(*words):
    return json.loads(run("redoubt", *words, "--json"))


def contents(name):
    return b"".join(b"Line %d of %r, in plain words.\n" % (n, name) for n in range(200))


def snapshot(name):
    run("sync", "--file-system", SHARE)
    run("redoubt", "snapshot", "create", VOLUME, name)


def damaged():
    return [name for name in DOCUMENTS if (SHARE / name).read_bytes() != contents(name)]


def alarm_stands():
    return ask("status", VOLUME)["notes"].get("alarm", {}).get("active", False)


def sees(description, *texts, within="body"):
    browser.wait(*texts, within=within)
    tap.ok(True, description)


def downloaded(name):
    path = browser.downloads / name
    until(lambda: path.exists() and not list(browser.downloads.glob("*.crdownload")),
          lambda: f"no {name} among {os.listdir(browser.downloads)}")
    return path.replace(HERE / "download")


UNNAMED = """return [...document.querySelectorAll("a, button, input, select, progress, nav")]
    .filter(it => !(it.getAttribute("aria-label") || it.labels?.length || it.textContent.trim()))
    .map(it => it.outerHTML)"""
OVERFLOW = """return [document.documentElement, ...document.querySelectorAll("dialog")]
    .some(it => it.scrollWidth > it.clientWidth)"""
faults = []


def picture(name):
    if "PICTURES" in os.environ:
        for style in "dark", "light":
            browser.tell("Emulation.setEmulatedMedia",
                         features=[{"name": "prefers-color-scheme", "value": style}])
            until(lambda: browser.run("return document.documentElement.matches('.dark')")
                  == (style == "dark"))
            browser.driver.save_screenshot(f"{os.environ['PICTURES']}/{name}-{style}.png")


def scene(name):
    """Every scene must fit a phone, and have a name for each control."""
    until(lambda: not browser.run("return document.querySelector('.spinner')"), browser.text)
    faults.extend(f"{name}: {control} has no name" for control in browser.run(UNNAMED))
    picture(f"{name}-wide")
    browser.resize(360, 1300)
    until(lambda: browser.run("return innerWidth") <= 360)
    if browser.run(OVERFLOW):
        faults.append(f"{name} is too wide for a phone")
    picture(f"{name}-narrow")
    browser.resize(1280, 1150)
    until(lambda: browser.run("return innerWidth") > 900)


def go(view, **details):
    browser.run("location.hash = `#/${arguments[0]}?` + new URLSearchParams(arguments[1])",
                view, {"volume": "office", **details})


def dismiss():
    browser.press("Dismiss")
    until(lambda: not browser.text("#jobs").strip())


def confirm(opener, label):
    """The snapshotter or the guard may add a report to the alarm while the dialog is open."""
    while True:
        browser.press(label)
        until(lambda: not browser.text("dialog") or browser.text("dialog [role=alert]"))
        if "alarm has changed" not in (browser.text("dialog") or ""):
            return
        browser.press("Cancel")
        until(lambda: not browser.text("dialog"))
        browser.press(opener)


def first_day(address):
    browser.open(address)
    sees("a machine without a volume says how to make one", "redoubt setup office")
    scene("empty")
    with urllib.request.urlopen(f"{address}/cockpit/@localhost/redoubt/index.html") as page:
        policy = page.headers["Content-Security-Policy"]
    tap.ok("default-src 'self'" in policy and "unsafe" not in policy, "its policy is strict",
           policy)

    run("redoubt", "setup", "office", "--size", "256M", "--group", "users")
    for name in DOCUMENTS:
        (SHARE / name).parent.mkdir(parents=True, exist_ok=True)
        (SHARE / name).write_bytes(contents(name))
    for name in ODD_NAMES:
        (SHARE / os.fsdecode(name)).write_bytes(contents(name))
    run("chmod", "-R", "g+w", SHARE / "Accounts", SHARE / "Letters", SHARE / "Rotas")
    snapshot("monday")
    sees("a new volume appears, with what it lacks", "an alarm would reach nobody", "--mail")
    scene("lacking")

    run("redoubt", "setup", "office", "--replica", "/mnt/usb", "--mail", "admin@example.org",
        "--smtp", f"127.0.0.1:{os.environ['MAIL_PORT']}", "--smtp-user", "redoubt@example.org",
        "--ca-file", MACHINE / "mail.pem", "--smtp-password-file", "-", input="PASSWORD\n")
    sees("then it is protected", "Your files are protected. There is nothing to do.", "Up to date",
         "/mnt/usb/office.rdbt", "admin@example.org")
    scene("overview")
    run("systemctl", "stop", "redoubt-guard@office")
    sees("but not without its guard", "nothing would cut off", "redoubt-guard@office")
    run("systemctl", "start", "redoubt-guard@office")
    browser.wait("There is nothing to do")


def chores():
    mails = (MACHINE / "mail.log").read_text().count("\n")
    browser.press("Send a test message")
    browser.wait("It was sent by")
    scene("test-message")
    tap.ok(tap.eventually(lambda: (MACHINE / "mail.log").read_text().count("\n") > mails),
           "a test message arrives")
    browser.type(Keys.ESCAPE)
    until(lambda: not browser.text("dialog"))
    tap.equal(browser.run("return document.activeElement.textContent"), "Send a test message",
              "Escape closes a dialog, and gives the focus back")

    browser.type(Keys.SHIFT, Keys.TAB)
    browser.type(Keys.ENTER)
    browser.wait("Lock it for")
    scene("take-snapshot")
    browser.type(Keys.TAB)
    browser.type(Keys.CONTROL, "a")
    browser.type("a/b", Keys.ENTER)
    until(lambda: browser.text("dialog [role=alert]"))
    tap.ok(True, "a name that cannot be is refused in the dialog")
    browser.find("dialog input").clear()
    browser.find("dialog input").send_keys("Before the audit", Keys.TAB, "30", Keys.TAB, Keys.ENTER)
    browser.wait("was taken", "locked until")
    taken = next(it for it in ask("snapshot", "list", VOLUME) if it["name"] == "Before the audit")
    tap.ok(29 < taken["lock_remaining_ms"] / 86400e3 <= 30, "the keyboard takes a locked snapshot")
    browser.press("Close")

    browser.press("Download the report")
    report = downloaded("office-report.html").read_text()
    tap.ok("Locked snapshots" in report, "the report downloads")


def odd_names():
    go("files", snapshot="monday")
    sees("odd names are shown as text", *ODD_NAMES.values())
    scene("files")
    for name in b"--yes", b"caf\xe9.txt", rb"a\x41":
        shown, path = ODD_NAMES[name], SHARE / os.fsdecode(name)
        path.write_bytes(contents(name) + b"A later line.\n")
        browser.press(shown)
        browser.press("Download", "this file")
        got = downloaded(shown.replace("\\", "_")).read_bytes()
        tap.equal(got, contents(name), f"{shown} downloads")
        browser.press("Restore…", "this file")
        browser.wait("1 file (", within="dialog")
        browser.press("Restore")
        browser.wait("1 file came back")
        tap.equal(path.read_bytes(), contents(name), f"{shown} is restored")
        dismiss()
        browser.press("office")

    browser.press("Accounts")
    browser.press("Invoices")
    tap.ok("Invoice 50" not in browser.wait("Invoice 49"), "a long folder comes in pages")
    browser.press("Next page")
    tap.ok("Invoice 49" not in browser.wait("Invoice 50", "Invoice 59"), "the next has the rest")
    browser.press("Download", "this folder")
    with tarfile.open(downloaded("Invoices.tar")) as archive:
        tap.equal(sum(member.isfile() for member in archive), 60, "a folder downloads as a tar")


def attack():
    (SHARE / "Rotas/Good work.txt").write_bytes(contents("good"))
    (HERE / "noise").write_bytes(os.urandom(12000))
    # The guard may cut it off before the end.
    subprocess.run(["smbclient", "-s", "/dev/null", "-p", os.environ["SMB_PORT"], "-t", "120", "-U",
                    "reception%secret", "//127.0.0.1/office", "-c",
                    "; ".join(f'put noise "{name}"' for name in HIT)], capture_output=True)
    snapshot("attacked")
    tap.wait_for(lambda: ask("guard", "status", SHARE)["bans"])
    go("overview")
    sees("the overview sounds the alarm", "Alarm: your files may be under attack")
    tap.ok("Alarm" in browser.find("#standing").get_attribute("textContent"), "also to the ear")
    scene("overview-alarm")
    browser.press("See what happened")
    sees("the alarm says what, who and which files", "Redoubt noticed", "Accounts/Invoices",
         "at 127.0.0.1 and the account reception", f"{len(damaged())} files damaged")
    scene("alarm")
    browser.press("Accounts/Invoices")
    browser.wait("Invoice 36.txt")
    run("redoubt", "alarm", "raise", VOLUME, "a ransom note at reception")
    sees("a later report leaves the open folder as it is", "note at reception", "Invoice 36.txt")
    scene("alarm-files")
    browser.press("Invoice 36.txt")
    sees("a file's versions are marked", "Damaged", "Good", within="table")
    scene("versions")
    browser.press("Download", "the good version")
    tap.equal(downloaded("Invoice 36.txt").read_bytes(), contents(HIT[0]), "the good one downloads")
    browser.run("document.querySelector('[type=datetime-local]').value = '2000-01-01T00:00'")
    browser.press("Show")
    oldest = ask("snapshot", "list", VOLUME)[0]["name"]
    until(lambda: f"snapshot={oldest}" in browser.run("return location.hash"))
    tap.ok(True, "a time before all snapshots leads to the oldest")
    go("files")
    browser.wait("Accounts", within="table")
    browser.find("input[type=search]").send_keys("good wo", Keys.ENTER)
    sees("a search finds a file", "Rotas/Good work.txt", within="table")
    scene("search")


def timeline():
    def chosen():
        return int(browser.find(".chart").get_attribute("aria-valuenow"))

    go("timeline", snapshot="monday")
    taken = next(it for it in ask("snapshot", "list", VOLUME) if it["name"] == "monday")["time"]
    local = run("date", "--date", taken, "+%-I:%M:%S.%p %Z", env={"TZ": ZONE}).strip()
    tap.ok(re.search(f"Snapshot of .*{local}", browser.wait("monday")), "times are local")
    browser.press("Lock…")
    browser.press("Lock it")
    browser.wait("The snapshot is locked")
    browser.press("Close")
    tap.ok(next(it for it in ask("snapshot", "list", VOLUME) if it["name"] == "monday")["locked"],
           "a snapshot is locked from the timeline")
    before, span = chosen(), browser.text(".chart + .marks")
    browser.find(".chart").send_keys(Keys.RIGHT, "+")
    tap.ok(chosen() == before + 1 and browser.text(".chart + .marks") != span,
           "keys move and zoom the chart")
    browser.press("All")
    until(lambda: not browser.find(".bar.danger").click())
    sees("a suspect bar shows its files", "Suspect: damaged", "Modified", ".txt")
    browser.press("All")
    tap.ok(browser.find(".bar .icon.lock") and browser.find(".chart path.alarm"),
           "locks and the alarm are drawn")
    scene("timeline")


def begin_restore(hold):
    """The restore waits for the attachment's lock, and so is still running when the page closes."""
    plan = ask("restore", SHARE, "--count", "2")
    tap.equal((len(plan["files"]), plan["totals"]["planned"]), (2, len(damaged())),
              "a plan that is cut short still counts every file")
    go("alarm")
    browser.press("Restore the files")
    sees("a restore shows its plan first", f"{len(damaged())} files (", "undo", within="dialog")
    scene("restore-plan")
    state = next(path for path in glob.glob("/run/redoubt-attach/mount-*")
                 if "kind=volume" in pathlib.Path(path, "identity").read_text())
    fcntl.flock(lock := os.open(state, os.O_RDONLY), fcntl.LOCK_EX)
    hold.callback(os.close, lock)
    browser.press("Restore")
    sees("and then that it is under way", "The restore of office is under way")
    # As the restore would write it, were it not held up.
    job = pathlib.Path(glob.glob("/run/redoubt-attach/job-*")[0])
    (job / "progress").write_text('{"what": "waiting", "step": 3, "total": 12}')
    sees("with its progress", "Waiting: 3 of 12")
    picture("restoring")
    browser.driver.get("about:blank")


def after_restore(address, hit):
    browser.open(address, "#/alarm?volume=office")
    sees("the restore outlives its page and Cockpit", f"{len(hit)} files came back")
    scene("restored")
    progress = pathlib.Path(glob.glob("/run/redoubt-attach/job-*/progress")[0]).read_text()
    tap.ok(json.loads(progress)["what"] != "waiting", "it has reported steps of its own", progress)
    tap.equal(damaged(), [], "every file is good again")
    tap.ok((SHARE / "Rotas/Good work.txt").exists(), "and good work is kept")
    browser.press("Undo")
    browser.press("Restore")
    tap.ok(tap.eventually(lambda: damaged() == hit), "it can be undone")
    tap.wait_for(lambda: not ask("job", "show", "office")["running"])
    dismiss()

    browser.press("Roll back…")
    sees("a rollback shows its plan first", "Every file will be as it was", "undo", within="dialog")
    scene("rollback-plan")
    confirm("Roll back…", "Roll back")
    browser.wait("The files of office are as they were", "There is no alarm")
    scene("rolled-back")
    tap.equal(damaged(), [], "it rolls back, and attaches the share again")
    browser.press("Undo")
    browser.press("Roll back")
    tap.wait_for(lambda: (job := ask("job", "show", "office"))["ended"]
                 and "before-rollback" in " ".join(job["command"]))
    tap.equal(damaged(), hit, "that too can be undone")
    sees("and then the alarm is back", "a rollback was undone", f"{len(hit)} files damaged")
    dismiss()


def false_alarm(hit):
    run("redoubt", "alarm", "raise", VOLUME, f"{MARKUP} \u202eevil")
    sees("a reason is shown as text", MARKUP, r"\xe2\x80\xaeevil")
    browser.press("Lift the ban")
    browser.wait("still infected")
    scene("lift-ban")
    browser.press("Lift the ban")
    tap.ok(tap.eventually(lambda: not ask("guard", "status", SHARE)["bans"]), "a ban is lifted")
    until(lambda: not browser.text("dialog"))

    run("systemctl", "stop", "redoubt-attach@office")
    browser.wait("redoubt guard status /srv/office")
    browser.press("Restore the files")
    sees("a file server elsewhere gets its command", "sudo redoubt restore /srv/office",
         within="dialog")
    scene("elsewhere")
    browser.press("Close")
    with open("/etc/redoubt/office.conf", "a") as settings:
        print("ISCSI_OPTIONS=--listen 127.0.0.1", file=settings)
    go("timeline", snapshot="monday")
    browser.press("Restore what was damaged since")
    browser.wait(f"{len(hit)} damaged files", within="dialog")
    browser.press("Download good.tar")
    with tarfile.open(downloaded("good.tar")) as archive:
        tap.equal({member.name for member in archive if member.isfile()}, set(hit),
                  "over iSCSI, it gives a tar of what is damaged")
    until(lambda: not browser.text("dialog"))

    go("alarm")
    browser.press("End the alarm…")
    browser.wait("newest snapshot", within="dialog")
    scene("end-alarm")
    run("redoubt", "alarm", "acknowledge", VOLUME)
    run("redoubt", "alarm", "raise", VOLUME, "a second attack")
    browser.press("End the alarm")
    browser.wait("The alarm has changed", within="dialog")
    tap.ok(alarm_stands(), "a dialog that was left open does not end a later alarm")
    confirm("End the alarm…", "End the alarm")
    browser.wait("There is no alarm")
    tap.ok(not alarm_stands(), "an alarm is called false")
    scene("no-alarm")
    browser.press("Raise the alarm…")
    browser.find("dialog input").send_keys("--a ransom note", Keys.ENTER)
    sees("and raised by hand", "An administrator reported: --a ransom note")
    browser.press("Log")
    sees("the log has it all", "Rolled back to", MARKUP, within="table")
    scene("log")


def bad_states():
    go("files")
    run("redoubt", "key", "unload", VOLUME)
    sees("without the key, it says how to load it", "waiting for its key", "redoubt key load")
    scene("no-key")
    run("systemctl", "stop", "redoubt-snapshotter@office", "redoubt@office")
    go("overview")
    sees("with the server down, it says what to start", "server is not running", "redoubt@office")
    scene("server-down")


def note_complaints():
    faults.extend(entry["message"] for entry in browser.driver.get_log("browser")
                  if entry["level"] == "SEVERE" and "/redoubt/" in entry["message"])


# Another account may not be able to reach the build tree.
packages = shutil.copytree(f"{os.environ['REDOUBT_BUILD']}/admin/console/share", HERE / "share")
run("chmod", "-R", "a+rX", HERE)
browser = Browser(HERE)
atexit.register(browser.close)
browser.tell("Emulation.setTimezoneOverride", timezoneId=ZONE)
with contextlib.ExitStack() as held:
    with cockpit(packages, 9090) as first:
        first_day(first)
        chores()
        odd_names()
        attack()
        timeline()
        begin_restore(held)
    lost = damaged()
with cockpit(packages, 9091) as second:
    after_restore(second, lost)
    false_alarm(lost)
    bad_states()
    note_complaints()
with cockpit(packages, 9092, ["runuser", "-u", "reception", "--"]) as limited:
    browser.open(limited)
    sees("an ordinary account is told what it needs", "needs administrative access")
    scene("no-permission")
tap.equal(faults, [], "every scene fits a phone, names its controls and logs no error")
tap.done()

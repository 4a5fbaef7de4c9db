# SPDX-License-Identifier: BSD-3-Clause
"""redoubt bench files and clients, with real Samba, clamd and dbench, at the smallest sizes."""

import atexit
import contextlib
import glob
import json
import math
import os
import pathlib
import shutil
import signal
import statistics
import subprocess
import xml.etree.ElementTree
import zipfile
import zlib

import harness
import tap
from servers import redoubt

HERE = pathlib.Path(tap.SCRATCH)
DISK = HERE / "a disk; with 'odd' %s name"
TINY = ("--directory", DISK, "--size", "8M")
ONE_SET = (*TINY, "--sets", "large", "--runs", "1", "--snapshot-every", "1s")
BARE = "bare-disk"

for name in (DISK, "t", "bin"):
    (HERE / name).mkdir()
os.environ.update(TMPDIR=str(HERE / "t"), REDOUBT_ATTACH_DIR=str(HERE / "run"))


def wrap(program, before="", after=""):
    """Shell commands around the real program. For smbclient, $share, $verb and $run are set.
    `on_host` leaves Samba's network, from which no server can be reached."""
    path = HERE / "bin" / program
    path.write_text(f"""#!/bin/bash
share=${{1##*/}}
[[ $* == *mput* ]] && verb=put || verb=get
[[ $* =~ --configfile\\ ([^ ]*)/samba/ ]] && run=${{BASH_REMATCH[1]}}
on_host() {{ nsenter --target {os.getpid()} --net "$@"; }}
{before}
{shutil.which(program)} "$@" || exit
{after}
exit 0
""")
    path.chmod(0o755)
    return {**os.environ, "PATH": f"{path.parent}:{os.environ['PATH']}"}


def bench(*arguments, **options):
    result = redoubt("bench", *arguments, "--json", **options)
    report = json.loads(result.stdout)
    return report, {table["name"]: table["rows"] for table in report["tables"]}


def refuses(description, status, words, *arguments, **options):
    result = redoubt("bench", *arguments, check=False, **options)
    tap.ok(result.returncode == status and words in result.stderr and not result.stdout,
           description, f"status {result.returncode}: {result.stderr}")


def processes():
    """The command lines that name our scratch directory, by process id."""
    found = {}
    for path in glob.glob("/proc/[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            line = pathlib.Path(path).read_text(errors="replace").replace("\0", " ")
            if tap.SCRATCH in line and not line.startswith("clamd"):
                found[int(path.split("/")[2])] = line
    return found


def still_running():
    loops = subprocess.run(["losetup", "--all"], capture_output=True, text=True).stdout
    return [*processes().values(), *glob.glob("run/mount-*"), *glob.glob("run/share-*"),
            *(line for line in loops.splitlines() if tap.SCRATCH in line)]


def check_clean(description):
    tap.wait_for(lambda: not still_running())
    tap.equal([*still_running(), *os.listdir(DISK), *os.listdir("t")], [], description)


def close(got, wanted):
    return all(math.isclose(a, b, rel_tol=1e-3, abs_tol=1e-6) for a, b in zip(got, wanted))


def check_arithmetic(tables, apart):
    """Works every figure out again from the times of the runs, for two subjects."""
    wrong, of_means, of_medians = [], [], []
    for reference, row, ratio in zip(tables["cells"][::2], tables["cells"][1::2], tables["ratios"],
                                     strict=True):
        ours, theirs = (side["seconds_by_run"][apart:] for side in (row, reference))
        by_run = [a / b for a, b in zip(ours, theirs)]
        of_means.append(statistics.mean(ours) / statistics.mean(theirs))
        of_medians.append(statistics.median(ours) / statistics.median(theirs))
        wanted = {"first_seconds": row["seconds_by_run"][0], "mean_seconds": statistics.mean(ours),
                  "min_seconds": min(ours), "max_seconds": max(ours),
                  "deviation_seconds": statistics.stdev(ours), "pr": of_means[-1],
                  "median_pr": of_medians[-1], "min_pr": min(by_run), "max_pr": max(by_run),
                  "cpu_seconds": statistics.median(row["cpu_seconds_by_run"][apart:])}
        if reference["pr"] != 1 or not close([(row | ratio)[key] for key in wanted],
                                             wanted.values()):
            wrong.append(row)
    tap.equal(wrong, [], f"each cell's figures follow from its runs, with {apart} apart")
    summary, = tables["summary"]
    tap.ok(close([summary[key] for key in ("pr", "worst_pr", "median_pr", "worst_median_pr")],
                 [statistics.geometric_mean(of_means), max(of_means),
                  statistics.geometric_mean(of_medians), max(of_medians)]),
           "and the summary from the cells", summary)


def test_usage():
    refuses("one directory", 2, "two directories", "files", "t")
    refuses("the same directory twice", 2, "different", "files", "t", "t")
    refuses("a variant with directories", 2, "--link is for", "files", "t", "bin", "--link=1gbit")
    refuses("a single run", 2, "--runs takes 2", "files", "t", "bin", "--runs", "1")
    refuses("an unknown reference", 2, "bare-disk or unencrypted", "files", "--reference", "zfs")
    refuses("TLS with the export", 2, "leave out", "clients", "--tls", "--reference=unencrypted")
    refuses("an unknown set", 2, 'not "tiny"', "files", "--sets", "huge,tiny")
    refuses("a rate without its unit", 2, "such as 1gbit", "files", "--link", "10")
    refuses("an unknown filesystem", 2, "ext4, xfs or f2fs", "clients", "--filesystem", "ext2")
    refuses("no clients", 2, "--clients takes 1", "clients", "--clients", "0,5")
    refuses("antivirus without clamd", 1, "no clamd listens", "files", "--antivirus",
            "--clamd-socket", HERE / "absent")


def test_directories():
    for name in ("old", "new"):
        (HERE / name / "files").mkdir(parents=True)
        (HERE / name / "files" / "000000.bin").write_text("the user's")
    _, tables = bench("files", "old", "new", *TINY, "--runs", "3", "--output", "files.json")
    tap.equal([(row["cell"], row["subject"]) for row in tables["cells"]],
              [(f"{verb} {files}", subject) for verb in ("write", "read")
               for files in ("1 x 8 MiB", "4 x 2 MiB", "2 x 4 MiB", "16 x 500 KiB")
               for subject in ("old", "new")], "two directories give eight cells each")
    check_arithmetic(tables, apart=1)
    svg = xml.etree.ElementTree.fromstring(
        harness.run(harness.program("draw_chart"), "files.json", "ratios"))
    tap.equal([bar[0].text.split(":")[0] for bar in svg.findall("{*}svg/{*}rect")],
              [row["cell"] for row in tables["ratios"]], "the README's chart has a bar for each")
    refuses("a directory that is missing", 1, '"absent"', "files", "old", "absent", *TINY)
    refuses("one with an empty name", 1, "cannot make a directory", "files", "old", "", *TINY)
    for name in ("old", "new"):
        tap.equal({str(path.relative_to(name)): path.is_file() and path.read_text()
                   for path in pathlib.Path(name).rglob("*")},
                  {"files": False, "files/000000.bin": "the user's"}, f"{name} is as it was")
    check_clean("directories leave nothing behind")


def start_clamd(name, *signatures):
    home = HERE / name
    home.mkdir()
    (home / "test.ndb").write_text("".join(f"Redoubt.Test:0:*:{s.hex()}\n" for s in signatures))
    (home / "conf").write_text(f"Foreground yes\nDatabaseDirectory {home}\n"
                               f"LocalSocket {home}/socket\nTemporaryDirectory {home}\n")
    clamd = subprocess.Popen(["clamd", "--config-file", home / "conf"], stdout=subprocess.DEVNULL)
    atexit.register(clamd.kill)
    tap.wait_for(lambda: (home / "socket").exists() or clamd.poll() is not None)
    return "--antivirus", "--clamd-socket", home / "socket"


def notes(name):
    return [line.split("|") for line in (HERE / name).read_text().splitlines()]


def check_archives(folder):
    files = sorted(folder.iterdir())
    tap.equal({(path.stat().st_size, zipfile.ZipFile(path).testzip()) for path in files},
              {(500 << 10, None)}, "the files are sound zip archives of the set's size")
    data = b"".join(path.read_bytes() for path in files[:2])
    tap.ok(len(zlib.compress(data)) > 0.99 * len(data), "which do not compress")


def test_method():
    """smbclient notes what it finds."""
    watch = wrap("smbclient", before=f"""
        cached() {{ fincore --bytes --noheadings --output RES "$@" | sort -n | tail -1; }}
        images=$(cd {HERE}/a*/* && echo *.raw *.rdbt | grep -o '\\w\\.\\w*' | cut -d. -f2)
        echo "$verb $share|$images|$(readlink /proc/self/ns/net)" >>{HERE}/calls
        [[ $verb == put ]] ||
            echo "$(cached $run/$share/files/*)|$(cached {HERE}/a*/*/*.r*)" >>{HERE}/cached
        read -r device options < <(findmnt --noheadings --output SOURCE,OPTIONS $run/$share)
        echo "$share|$options|$(losetup --noheadings --output DIO $device)" >>{HERE}/mounts
        if [[ $verb == get && $share != {BARE} ]]; then
            versions=$(testparm -s --section-name $share --parameter-name shadow:snapdir \\
                $run/samba/smb.conf 2>/dev/null)
            ls $versions/*/files | grep -c 000015.zip >>{HERE}/versions
            cp -rT {HERE}/a*/*/source {HERE}/sample
        fi""")
    report, tables = bench("files", *TINY, "--sets", "small", "--runs", "2", "--cipher",
                           "aes-128-gcm", "--snapshot-every", "1s", env=watch)
    calls, images, networks = zip(*notes("calls"))
    order = [BARE, "aes-128-gcm"]
    tap.equal(list(calls), [f"{verb} {share}" for share in order + order[::-1]
                            for verb in ("put", "get")], "subjects take turns, in rotating order")
    tap.equal(list(images), ["raw" if BARE in call else "rdbt" for call in calls],
              "only one of them exists at a time")
    tap.ok(os.readlink("/proc/self/ns/net") not in networks, "Samba is off the host's network")
    tap.ok(all(int(files) == 0 and int(image) < 1 << 20 for files, image in notes("cached")),
           "a read finds neither files nor image cached", notes("cached"))
    mounts = notes("mounts")
    tap.ok(len({options for _, options, _ in mounts}) == 1
           and {int(direct) for share, _, direct in mounts if share == BARE} == {1},
           "the bare disk has direct I/O, and the volume's mount options", mounts)
    tap.equal([int(count) > 0 for count, in notes("versions")], [True, True],
              "by then the files are in a Previous Version")
    tap.ok(tables["cells"][1]["verdicts"] >= 2 and report["settings"]["verdicts_by"] == "files",
           "which was judged by its files", report)
    check_archives(HERE / "sample")
    check_arithmetic(tables, apart=0)
    check_clean("Samba's run leaves nothing behind")


def test_defaults_over_tls():
    watch = wrap("smbclient", after=f"""
        if [[ $verb == get && $share != {BARE} ]]; then
            pgrep --list-full --full "serve {HERE}" >{HERE}/serve
            read -r server _ <{HERE}/serve
            nsenter --target $server --net ip -s -j link show far >{HERE}/link
        fi""")
    bench("files", *TINY, "--sets", "huge", "--runs", "1", "--tls", env=watch)
    link, = json.load(open("link"))
    tap.ok(min(link["stats64"][way]["bytes"] for way in ("rx", "tx")) > 8 << 20,
           "with --tls, the data crosses a veth pair both ways", link)
    serve = open("serve").read()
    tap.ok("--tls-psk" in serve and "--policy default" in serve, "to the default policy", serve)
    check_clean("TLS leaves nothing behind")


def test_variants():
    probe = subprocess.run(["unshare", "--net", "tc", "qdisc", "add", "dev", "lo", "root", "tbf",
                            "rate", "1gbit", "burst", "1m", "limit", "1m"], capture_output=True)
    if probe.returncode:
        tap.skip("a shaped link", "the kernel has no sch_tbf")
    else:
        watch = wrap("smbclient", after=f"tc -s -j qdisc show dev lo >{HERE}/qdisc")
        _, tables = bench("files", *ONE_SET, "--link", "10gbit", "--reference", "unencrypted",
                          env=watch)
        tap.equal(tables["cells"][0]["subject"], "unencrypted", "the export can be the reference")
        qdisc, = json.load(open("qdisc"))
        tap.equal((qdisc["kind"], qdisc["options"]["rate"] * 8, qdisc["drops"]), ("tbf", 10**10, 0),
                  "the link is shaped, and drops nothing")
        tap.ok(qdisc["bytes"] > 4 * (8 << 20), "all four copies went through it", qdisc)
    refuses("a link that cannot be shaped", 1, "without --link", "files", *ONE_SET, "--link=1gbit",
            env=wrap("tc", before="exit 2"))
    os.unlink("bin/tc")

    report, _ = bench("files", *ONE_SET, *start_clamd("calm", b"HARMLESS-TEST-MARKER"))
    tap.equal(report["settings"]["antivirus"], True, "antivirus passes the files")
    # Each of these occurs in 8 MiB of random data with a chance of 39%.
    jumpy = start_clamd("jumpy", *(b"%03d" % n for n in range(100)))
    refuses("and really scans them, on the volume alone", 1,
            "with none, smbclient failed: NT_STATUS_ACCESS_DENIED", "files", *ONE_SET,
            "--cipher", "none", *jumpy)
    check_clean("variants leave nothing behind")


@contextlib.contextmanager
def held_up(program, *arguments):
    """A benchmark whose workload has begun, and waits for the file `go`."""
    for name in ("began", "go"):
        (HERE / name).unlink(missing_ok=True)
    hold = wrap(program, before=f"touch {HERE}/began; until [[ -e {HERE}/go ]]; do sleep 0.1; done")
    with subprocess.Popen(["redoubt", "bench", *arguments], env=hold, text=True,
                          stderr=subprocess.PIPE, start_new_session=True) as process:
        tap.wait_for(lambda: os.path.exists("began") or process.poll() is not None)
        yield process


def check_ending(process, words, description):
    errors = process.communicate()[1]
    tap.ok(process.returncode == 1 and words in errors, description, errors)
    check_clean("and nothing is left behind")


def test_failures():
    spoil = wrap("smbclient", after="[[ $verb == put ]] || echo >>$run/samba/local/000003.zip")
    refuses("a file that comes back changed", 1, "came back different", "files", *ONE_SET,
            env=spoil)
    check_clean("and nothing is left behind")

    alarm = wrap("smbclient", after=f"""[[ $share == {BARE} || $verb == put ]] ||
        on_host redoubt alarm raise {HERE}/a*/*/*.rdbt""")
    refuses("an alarm", 1, "the alarm was raised", "files", *ONE_SET, env=alarm)

    with held_up("smbclient", "files", *ONE_SET) as process:
        os.killpg(process.pid, signal.SIGINT)
        check_ending(process, "interrupted", "Ctrl-C ends a copy")

    with held_up("smbclient", "files", *ONE_SET, "--reference", "unencrypted") as process:
        server, = (pid for pid, line in processes().items() if " file file=" in line)
        os.kill(server, signal.SIGKILL)
        (HERE / "go").touch()
        check_ending(process, "server for unencrypted failed", "a server that dies is named")

    for reference in (BARE, "unencrypted"):
        with held_up("smbclient", "files", *ONE_SET, "--reference", reference) as process:
            process.kill()
        tap.wait_for(lambda: not still_running())
        tap.equal(still_running(), [], f"after SIGKILL, no process or device of {reference} stays")
    for leftover in [*DISK.iterdir(), *(HERE / "t").iterdir()]:
        shutil.rmtree(leftover)


def test_clients():
    options = ("clients", "--directory", DISK, "--runs", "1", "--cipher", "none",
               "--snapshot-every", "1s")
    report, tables = bench(*options, "--clients", "3,1", "--time", "2s", "--filesystem", "xfs")
    rows = tables["loads"]
    tap.equal([(row["clients"], row["cipher"]) for row in rows],
              [(1, BARE), (1, "none"), (3, BARE), (3, "none")],
              "dbench runs for each count and cipher")
    tap.ok(all(close([1 + row["throughput_change"], 1 + row["response_change"]],
                     [row[key] / reference[key] for key in ("throughput", "response_seconds")])
               for reference, row in zip(rows[::2], rows[1::2])),
           "changes are from the reference with as many clients", rows)
    tap.equal(([row["verdicts"] > 0 for row in rows], report["settings"]["verdicts_by"]),
              ([False, True, False, True], "blocks"), "the volumes are judged, XFS by blocks")
    check_clean("clients leave nothing behind")

    with subprocess.Popen(["redoubt", "bench", *options, "--clients", "3", "--time", "1h"],
                          stderr=subprocess.PIPE, text=True) as process:
        tap.wait_for(lambda: process.poll() is not None
                     or sum(line.startswith("dbench") for line in processes().values()) > 3)
        process.terminate()
        check_ending(process, "interrupted", "SIGTERM ends dbench and its clients")


def missing_privilege():
    if os.geteuid() != 0:
        return "mounting needs root"
    if not os.path.exists("/dev/fuse"):
        return "the kernel offers no /dev/fuse"
    for command, what in ((["losetup", "--find"], "loop device"),
                          (["unshare", "--net", "--mount", "true"], "namespaces")):
        if subprocess.run(command, capture_output=True).returncode:
            return f"the kernel offers no {what}"
    return None


test_usage()
test_directories()
if reason := missing_privilege():
    tap.skip("scratch volumes", reason)
else:
    test_method()
    test_defaults_over_tls()
    test_variants()
    test_failures()
    test_clients()
tap.done()

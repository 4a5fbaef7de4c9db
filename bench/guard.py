#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""What the guard costs, and how soon it cuts off the one client among 20 that scrambles files"""

import contextlib
import json
import math
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from typing import IO

import harness
from harness import GIB, Bench, Path, Word
from results import COUNT, THROUGHPUT, TIME, Target

POLICY = harness.SOURCE / "snapshotter" / "policy" / "default.policy"
LOAD_FILE = "/usr/share/dbench/client.txt"
SAMPLES = Path("/usr/share/forensics-samples/original-files")
DOCUMENTS = sorted([*SAMPLES.glob("text[12]/?-text.*"), *SAMPLES.glob("pic1/debian_logo.*")])
ACCOUNTS = [f"user{number}" for number in range(20)]
LOAD_CLIENTS = 4
VICTIMS = 600  # enough for a minute
PATIENCE_SECONDS = 120
CUT = "until it is cut off"
CUT_SECONDS = 15

SETTINGS = """[global]
private dir = {0}
lock directory = {0}
state directory = {0}
cache directory = {0}
ncalrpc dir = {0}
pid directory = {0}
server role = standalone server
server min protocol = NT1
disable netbios = yes
load printers = no
rpc start on demand helpers = no
"""


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"waited in vain for {what}")
        time.sleep(0.02)


def address_of(account: str) -> str:
    return f"127.0.0.{2 + ACCOUNTS.index(account)}"


def populate_namespaces(directory: Path) -> None:
    """Here a client's address is the one that it calls, and the accounts are our own."""
    harness.run("ip", "link", "set", "lo", "up")
    for account in ACCOUNTS:
        harness.run("ip", "address", "add", f"{address_of(account)}/32", "dev", "lo")
    (directory / "passwd").write_text(Path("/etc/passwd").read_text() + "".join(
        f"{name}:x:{62000 + n}:100::/:/bin/false\n" for n, name in enumerate(ACCOUNTS)))
    harness.run("mount", "--bind", directory / "passwd", "/etc/passwd")
    directory.chmod(0o755)


class Office:
    """An attached volume, shared by Samba."""

    def __init__(self, bench: Bench, stack: contextlib.ExitStack, *serving: Word) -> None:
        self.volume = stack.enter_context(bench.volume(4 * GIB))
        folder = self.volume.parent
        folder.chmod(0o755)
        self.share, self.conf = folder / "office", folder / "smb.conf"
        os.environ["REDOUBT_ATTACH_DIR"] = str(folder / "run")
        server = stack.enter_context(harness.serve(self.volume, *serving))
        harness.redoubt("attach", server.uri(), self.share, "--mkfs", "ext4")
        stack.callback(harness.redoubt, "detach", "--force", self.share)
        os.chown(self.share, 0, 100)
        self.share.chmod(0o2770)
        (folder / "samba").mkdir()
        self.conf.write_text(SETTINGS.format(folder / "samba"))
        for account in ACCOUNTS:
            subprocess.run(["smbpasswd", "-c", self.conf, "-s", "-a", account], check=True,
                           input=b"secret\nsecret\n", stdout=subprocess.DEVNULL)
        harness.redoubt("share", self.share, "--name", "office", "--smb-conf", self.conf)
        stack.enter_context(harness.running(
            ["setsid", "smbd", "--foreground", "--no-process-group", "--debug-stdout", "-s",
             self.conf]))
        wait_until("Samba", lambda: not subprocess.run([*self.client(ACCOUNTS[0]), "-c", "ls"],
                                                       capture_output=True).returncode)

    def client(self, account: str) -> list[str]:
        return ["smbclient", "-s", str(self.conf), "-U", f"{account}%secret", "-I",
                address_of(account), "//server/office"]

    @contextlib.contextmanager
    def guard(self) -> Iterator[int]:
        path = self.conf.with_name("guard.log")
        with path.open("wb") as log, harness.running(
                [harness.find_redoubt(), "guard", "run", self.share, self.volume, "--smb-conf",
                 self.conf], log) as process:
            wait_until("the guard", lambda: "watching" in path.read_text())
            yield process.pid


def through_samba(office: Office, seconds: int) -> str:
    return harness.run("smbtorture", "-s", office.conf, "-U", f"{ACCOUNTS[0]}%secret",
                       "//127.0.0.1/office", f"--option=torture:timelimit={seconds}",
                       f"--option=torture:loadfile={LOAD_FILE}",
                       f"--option=torture:nprocs={LOAD_CLIENTS}", "bench.nbench",
                       directory=office.conf.parent)


def on_the_mount(office: Office, seconds: int) -> str:
    return harness.run("dbench", "-D", office.share, "-c", LOAD_FILE, "-t", seconds, LOAD_CLIENTS)


LOADS = {"nbench": ("dbench's load through Samba (smbtorture's nbench, SMB1)", through_samba),
         "dbench": ("dbench on the mount, without Samba", on_the_mount)}


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def spent_by_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def spent_by_samba(office: Office) -> float:
    """Of the connections that have ended."""
    pid = int((office.conf.parent / "samba" / "smbd.pid").read_text())
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure_cost(bench: Bench, title: str, load: Callable[[Office, int], str]) -> None:
    """Without a policy: the load's files are nonsense, and an alarm would get its client banned."""
    # dbench reports a throughput of 0 for a run of one second.
    seconds, effort = max(round(bench.options.seconds), 3), f"{title}: processor time for 1 GB"
    with contextlib.ExitStack() as stack:
        office = Office(bench, stack)
        for name in bench.interleaved(title, ["no guard", "guard"]):
            with office.guard() if name == "guard" else contextlib.nullcontext(0) as guard:
                def spent() -> tuple[float, float]:
                    return (spent_by_children() + spent_by_samba(office),
                            processor_seconds(guard) if guard else 0)
                before = spent()
                rate = 1e6 * float(re.findall(r"Throughput ([\d.]+)", load(office, seconds))[-1])
                time.sleep(1)  # for smbd to collect its children
                work, own = (now - then for now, then in zip(spent(), before))
            bench.record(title, name, THROUGHPUT, rate)
            bench.record(effort, name, TIME, (work + own) / (rate * seconds / 1e9))
            if guard:
                bench.record(effort, "the guard's own part", TIME, own / (rate * seconds / 1e9))
    bench.compare(title, "guard", "no guard", Target(at_least=0.95))
    bench.compare(effort, "guard", "no guard")


@contextlib.contextmanager
def typing(office: Office, account: str, lines: Iterator[str],
           pause: float) -> Iterator[subprocess.Popen[bytes]]:
    """A client that stays connected, and gets one of `lines` after each pause."""
    def feed(pipe: IO[bytes]) -> None:
        with contextlib.suppress(BrokenPipeError):
            for line in lines:
                os.write(pipe.fileno(), f"{line}\n".encode())
                if done.wait(pause):
                    return
    done = threading.Event()
    with subprocess.Popen(office.client(account), stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        feeder = threading.Thread(target=feed, args=(process.stdin,))
        feeder.start()
        try:
            yield process
        finally:
            done.set()
            process.kill()
            feeder.join()


def ordinary_work(account: str) -> Iterator[str]:
    """Saves as Word does, among the files that are attacked, and adds and deletes others."""
    for turn in range(sys.maxsize):
        document, folder = DOCUMENTS[turn % len(DOCUMENTS)], f"folder{turn % 3}"
        yield f"put {document} {folder}/~{account}.tmp"
        yield f"rename {folder}/~{account}.tmp {folder}/{account}{document.name} -f"
        yield f"put {document} {folder}/{account}-{turn}{document.suffix}"
        if turn % 2:
            yield f"del {folder}/{account}-{turn}{document.suffix}"


def fill(office: Office, count: int) -> list[Path]:
    paths = []
    for number in range(count):
        document = DOCUMENTS[number % len(DOCUMENTS)]
        path = office.share / f"folder{number // 50}" / f"{number}{document.suffix}"
        path.parent.mkdir(exist_ok=True)
        path.parent.chmod(0o2770)
        shutil.copyfile(document, path)
        path.chmod(0o660)
        paths.append(path)
    harness.run("sync", "--file-system", office.share)
    return paths


def sessions(office: Office) -> set[str]:
    status = json.loads(harness.run("smbstatus", "-s", office.conf, "--json", "--processes"))
    return {session["username"] for session in status["sessions"].values()}


def time_stages(office: Office, attacker: str) -> dict[str, float]:
    """Seconds from now to each stage of the answer."""
    def says(path: Path, words: str) -> Callable[[], bool]:
        return lambda: path.exists() and words in path.read_text()

    def all_reached() -> bool:
        for stage, is_reached in stages.items():
            if stage not in seconds and is_reached():
                seconds[stage] = time.monotonic() - began
        return len(seconds) == len(stages)
    log = office.conf.with_name("guard.log")
    banned = says(log, "is banned and cut off")
    stages: dict[str, Callable[[], bool]] = {
        "until the alarm": says(Path(f"{office.volume}.events.jsonl"), '"alarm"'),
        "until the guard learns of it": says(log, "has an alarm"),
        "until its first look ends": says(log, "look 1 took"),
        "until the ban": banned,
        CUT: lambda: banned() and attacker not in sessions(office)}
    seconds: dict[str, float] = {}
    began = time.monotonic()
    try:
        wait_until("the cut", all_reached)
    finally:
        if seconds.get(CUT, math.inf) > CUT_SECONDS:
            print(log.read_text(), file=sys.stderr)
    return seconds


def measure_attack(bench: Bench, attacker: str) -> None:
    title = f"Ten files a second are scrambled, of {bench.options.files}"
    noise = bench.directory / "noise"
    noise.write_bytes(os.urandom(20000))
    with contextlib.ExitStack() as stack:
        office = Office(bench, stack, "--policy", POLICY)
        victims = fill(office, bench.options.files)[:VICTIMS]
        stack.enter_context(office.guard())
        others = [account for account in ACCOUNTS if account != attacker]
        for account in others:
            stack.enter_context(typing(office, account, ordinary_work(account), 0.25))
        time.sleep(bench.options.seconds)
        harness.redoubt("alarm", "show", office.volume)  # which fails if there is one
        stack.enter_context(typing(office, attacker, (
            f"put {noise} {path.relative_to(office.share)}" for path in victims), 0.1))
        wait_until("the attack", lambda: victims[0].read_bytes() == noise.read_bytes())
        for stage, seconds in time_stages(office, attacker).items():
            bench.record(title, stage, TIME, seconds,
                         Target(at_most=CUT_SECONDS if stage == CUT else None))
        time.sleep(bench.options.seconds)  # for the guard to look again, and perhaps to err
        bans = json.loads(harness.redoubt("guard", "bans", office.share, "--smb-conf", office.conf,
                                          "--json"))
        right = sum((ban["account"], ban["address"]) == (attacker, address_of(attacker))
                    for ban in bans)
        bench.record("Clients", "rightly banned", COUNT, right, Target(at_least=1))
        bench.record("Clients", "wrongly banned", COUNT, len(bans) - right, Target(at_most=0))
        bench.record("Clients", "still at work", COUNT, len(sessions(office)),
                     Target(at_least=len(others)))


def measure_parts(bench: Bench) -> None:
    for part in bench.chosen(LOADS):
        measure_cost(bench, *LOADS[part])
    for part in bench.chosen(["attack"]):
        for turn, _ in enumerate(bench.rounds(part, [part])):
            measure_attack(bench, ACCOUNTS[(7 * turn + 3) % len(ACCOUNTS)])


def measure(bench: Bench) -> None:
    """Ordinary accounts must reach the share, whatever the folders above --directory allow."""
    with tempfile.TemporaryDirectory(dir="/tmp") as reachable, contextlib.ExitStack() as stack:
        populate_namespaces(bench.directory)
        harness.run("mount", "--bind", bench.directory, reachable)
        stack.callback(harness.run, "umount", "--lazy", reachable)
        bench.directory = Path(reachable)
        measure_parts(bench)


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, seconds=20, parts=[*LOADS, "attack"], spreads=False)
    parser.add_argument("--files", type=harness.positive, default=2000,
                        help="in the share that is attacked (default: %(default)s)")
    if "nbench" in (parser.parse_args().only or LOADS) and not shutil.which("smbtorture"):
        parser.error("the part nbench needs smbtorture: install samba-testsuite")
    if os.geteuid() != 0:
        parser.error("mounting needs root; run it with sudo")
    if not os.environ.get("OWN_NAMESPACES"):
        os.environ["OWN_NAMESPACES"] = "yes"
        os.execvp("unshare", ["unshare", "--net", "--mount", sys.executable, *sys.argv])
    harness.main(parser, measure)

#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Reading and judging the files in snapshots of an ext4 that has very many"""

import contextlib
import dataclasses
import json
import math
import os
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import harness
from harness import MIB, Bench, Path, Server, Word
from results import COUNT, SIZE, TIME, Target

POLICY = harness.SOURCE / "snapshotter" / "policy" / "default.policy"
SAMPLES = Path("/usr/share/forensics-samples/original-files")
SAVED = ["a-text.docx", "a-text.odt", "a-text.pdf", "IMG_1054.JPG", "debian.png"]
PROSE = Path("/usr/share/common-licenses/GPL-3")
FOLDER_FILES = 100
MODIFIED = 100
DOCUMENTS = 50
SAVES_A_SECOND = 3
STEPS = 40
HITS_A_STEP = 5
PATIENCE_SECONDS = 300
ANSWER_TARGET = Target(at_most=2)


def path_of(number: int) -> str:
    folder = number // FOLDER_FILES
    return f"Client {folder // 100:03}/Project {folder % 100:02}/Letter {number:07}.txt"


def fill(root: Path, files: int) -> None:
    """The first file of each folder has contents. The rest are holes, to keep the image small."""
    text = PROSE.read_bytes()[:8000]
    for number in range(files):
        path = f"{root}/{path_of(number)}"
        if number % FOLDER_FILES == 0:
            os.makedirs(os.path.dirname(path))
        file = os.open(path, os.O_WRONLY | os.O_CREAT)
        if number % FOLDER_FILES == 0:
            os.write(file, text)
        else:
            os.ftruncate(file, len(text))
        os.close(file)


def rename(path: str) -> None:
    os.rename(path, path + ".locked")


# What happens to one file in so many, between two snapshots.
MASSES: dict[str, tuple[Callable[[str], None], int]] = {
    "a tenth renamed": (rename, 10), "a tenth deleted": (os.unlink, 10),
    "all renamed": (rename, 1), "all deleted": (os.unlink, 1),
}


def volume_size(files: int) -> int:
    return 512 * MIB + files // 64 * MIB * 2


@contextlib.contextmanager
def editing(bench: Bench, image: Path) -> Iterator[Path]:
    """Mounts IMAGE.new, and gives it its name once it is complete."""
    print(f"Making {image}", file=sys.stderr)
    with bench.folder() as root:
        harness.run("mount", "-o", "loop,noinit_itable", f"{image}.new", root)
        try:
            yield root
        finally:
            harness.run("umount", root)
    os.rename(f"{image}.new", image)


def full_image(bench: Bench, files: int) -> Path:
    """Linux makes the files, so that inodes and folders lie as they do in use."""
    image = Path(bench.options.images or bench.directory, f"{files}.ext4")
    if not image.exists():
        image.parent.mkdir(exist_ok=True)
        harness.run("mke2fs", "-qF", "-t", "ext4", "-b", 4096, "-i", 16384, "-E",
                    "lazy_itable_init,lazy_journal_init", f"{image}.new",
                    f"{volume_size(files) // MIB}M")
        with editing(bench, image) as root:
            fill(root, files)
    return image


def changed_image(bench: Bench, files: int, mass: str) -> Path:
    full = full_image(bench, files)
    image = full.with_stem(f"{files}-{mass.replace(' ', '-')}")
    change, one_in = MASSES[mass]
    if not image.exists():
        harness.run("cp", "--sparse=always", full, f"{image}.new")
        with editing(bench, image) as root:
            for number in range(0, files, one_in):
                change(f"{root}/{path_of(number)}")
    return image


def processor_seconds(pid: int) -> float:
    times = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, times)) / os.sysconf("SC_CLK_TCK")


@dataclasses.dataclass
class Answer:
    output: bytes
    seconds: float
    processor_seconds: float
    peak_memory: int  # of the command or of its helper, whichever is more


def ask(server: Server, *arguments: Word) -> Answer:
    """Runs `redoubt files`. Its errors are shown, and its output tells whether it did its job."""
    with tempfile.TemporaryFile() as output:
        served, start = processor_seconds(server.process.pid), time.monotonic()
        with harness.running([harness.find_redoubt(), "files", *arguments], output,
                             sys.stderr.fileno()) as process:
            usage = os.wait4(process.pid, 0)[2]
            seconds = time.monotonic() - start
        served = processor_seconds(server.process.pid) - served
        output.seek(0)
        return Answer(output.read(), seconds, usage.ru_utime + usage.ru_stime + served,
                      usage.ru_maxrss * 1024)


@dataclasses.dataclass
class Share:
    """A volume that is served and attached."""
    files: int
    volume: Path
    server: Server
    root: Path
    judged: bool

    def snapshot(self, name: str) -> None:
        """Takes one, and waits until the snapshotter, if any, has caught up with it."""
        harness.run("sync", "--file-system", self.root)
        harness.redoubt("snapshot", "create", self.volume, name)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.judged and not any(
                entry["name"] == name and entry["verdict"] == "clean" for entry in
                json.loads(harness.redoubt("snapshot", "list", self.volume, "--json"))):
            if time.monotonic() > deadline:
                sys.exit(f"the snapshotter has not found the snapshot '{name}' clean")
            time.sleep(0.2)

    def detectors(self) -> dict[str, int]:
        server = self.server.process.pid
        snapshotter = int(harness.run("pgrep", "-P", server, "-f", " snapshotter "))
        return {"snapshotter": snapshotter,
                "helper": int(harness.run("pgrep", "-oP", snapshotter, "-f", "redoubt-files")),
                "server, with the saves themselves": server}


@contextlib.contextmanager
def share_of(bench: Bench, files: int, policy: Path | None = POLICY) -> Iterator[Share]:
    with bench.volume(volume_size(files)) as volume:
        with harness.serve(volume) as server:
            harness.run("nbdcopy", "--flush", full_image(bench, files), server.uri())
        with harness.serve(volume, *(["--policy", str(policy)] if policy else [])) as server:
            share = Share(files, volume, server, volume.parent / "share", policy is not None)
            harness.redoubt("attach", server.uri(), share.root, "--reconnect", "10s")
            try:
                share.snapshot("before")
                yield share
            finally:
                harness.redoubt("detach", share.root)


def modify_scattered(share: Share) -> None:
    firsts = range(0, share.files, FOLDER_FILES)
    for number in random.Random(1).sample(firsts, min(MODIFIED, len(firsts))):
        with open(share.root / path_of(number), "r+b") as file:
            file.write(b"Revised.")
    share.snapshot("after")


def time_commands(bench: Bench, share: Share) -> None:
    def count(output: bytes) -> int:
        return sum(entry.get("files", 1) for entry in json.loads(output or "[]"))

    path = path_of(share.files // 2 // FOLDER_FILES * FOLDER_FILES)
    commands: dict[str, tuple[list[str], Callable[[bytes], int], int, Target]] = {
        "list of the root": (["after", "--json"], count, share.files, ANSWER_TARGET),
        "list of a folder": (["after", os.path.dirname(path), "--json"], count, FOLDER_FILES,
                             ANSWER_TARGET),
        "get": (["after", path], len, (share.root / path).stat().st_size, ANSWER_TARGET),
        "changes": (["before", "after", "--json"], count,
                    min(MODIFIED, share.files // FOLDER_FILES), Target()),
    }
    for title, (arguments, amount, expected, target) in commands.items():
        answer = ask(share.server, title.split()[0], share.volume, *arguments)
        if amount(answer.output) != expected:
            sys.exit(f"files {title} gave {amount(answer.output)} in place of {expected}")
        subject = f"{share.files:,} files"
        bench.record(f"files {title}", subject, TIME, answer.seconds, target)
        bench.record(f"files {title}: processor", subject, TIME, answer.processor_seconds)


def save_document(share: Share, save: int) -> None:
    """A real one, by turns in place and through a temporary file."""
    dice = random.Random(save % DOCUMENTS)
    sample = next(SAMPLES.glob(f"*/{dice.choice(SAVED)}"))
    path = (share.root / path_of(dice.randrange(share.files))).with_name(sample.name)
    os.rename(shutil.copyfile(sample, path if save % 2 else path.with_name("~save.tmp")), path)


def measure_detection(bench: Bench, share: Share) -> None:
    title = f"Processor in each second, {SAVES_A_SECOND} saves among {share.files:,} files"
    for save in range(DOCUMENTS):
        save_document(share, save)
    share.snapshot("documents")
    detectors = share.detectors()
    before = {name: processor_seconds(pid) for name, pid in detectors.items()}
    start = time.monotonic()
    for save in range(math.ceil(bench.options.seconds * SAVES_A_SECOND)):
        save_document(share, save)
        time.sleep(max(0, start + (save + 1) / SAVES_A_SECOND - time.monotonic()))
    seconds = time.monotonic() - start
    shares = {name: (processor_seconds(pid) - before[name]) / seconds
              for name, pid in detectors.items()}
    for name, value in shares.items():
        bench.record(title, name, TIME, value)
    bench.record(title, "all three", TIME, sum(shares.values()), Target(at_most=0.1))
    share.snapshot("saved")
    bench.record("Peak memory of the snapshotter's helper", f"{share.files:,} files", SIZE,
                 harness.peak_memory(detectors["helper"]), harness.MEMORY_TARGET)


def measure_served(bench: Bench) -> None:
    many, few = bench.options.files, bench.options.files // 10
    with share_of(bench, many) as large, share_of(bench, few) as small:
        shares = {f"{share.files:,} files": share for share in (large, small)}
        for share in shares.values():
            modify_scattered(share)
        for name in bench.interleaved("Commands", shares):
            time_commands(bench, shares[name])
        bench.compare("files changes", f"{many:,} files", f"{few:,} files", Target(at_most=1.5))
        measure_detection(bench, large)


def measure_mass(bench: Bench, mass: str) -> None:
    """`files damaged` keeps the same ledger as the snapshotter, and examines more of each file."""
    files = bench.options.files
    with bench.volume(volume_size(files)) as volume, harness.serve(volume) as server:
        for name, image in (("before", full_image(bench, files)),
                            ("after", changed_image(bench, files, mass))):
            harness.run("nbdcopy", "--flush", image, server.uri())
            harness.redoubt("snapshot", "create", volume, name)
        answer = ask(server, "damaged", volume, "--since", "before", "--deleted", "--json")
    title = f"files damaged of {files:,} files"
    bench.record(f"{title}: named", mass, COUNT, answer.output.count(b'"last_good"'),
                 Target(at_least=files // MASSES[mass][1]))
    bench.record(f"{title}: peak memory", mass, SIZE, answer.peak_memory, harness.MEMORY_TARGET)
    bench.record(title, mass, TIME, answer.seconds)


def measure_masses(bench: Bench) -> None:
    for mass in bench.interleaved("Masses", MASSES, 1):
        measure_mass(bench, mass)


def measure_planning(bench: Bench) -> None:
    """A slow attack, which zeroes a few scattered files before each snapshot."""
    files = bench.options.files // 10
    firsts = range(0, files, FOLDER_FILES)
    victims = random.Random(1).sample(firsts, min(STEPS * HITS_A_STEP, len(firsts)))
    with share_of(bench, files, None) as share:
        for step in range(STEPS):
            for number in victims[step::STEPS]:
                path = share.root / path_of(number)
                path.write_bytes(bytes(path.stat().st_size))
            share.snapshot(f"step-{step}")
        for since, steps in (f"step-{STEPS - 2}", 1), ("before", STEPS):
            start = time.monotonic()
            plan = harness.redoubt("restore", share.root, "--since", since, "--json")
            seconds = time.monotonic() - start
            if len(json.loads(plan)["files"]) != sum(len(victims[step::STEPS])
                                                     for step in range(STEPS - steps, STEPS)):
                sys.exit(f"the plan since '{since}' does not name the files that were zeroed")
            bench.record(f"Planning a restore among {files:,} files",
                         f"snapshots since the good one: {steps}", TIME, seconds)


PARTS = {"served": measure_served, "planning": measure_planning, "masses": measure_masses}


def measure(bench: Bench) -> None:
    if bench.options.files % (10 * FOLDER_FILES):
        sys.exit(f"--files takes a multiple of {10 * FOLDER_FILES}")
    if os.geteuid() != 0:
        sys.exit("mounting needs root: use sudo")
    for name in bench.chosen(PARTS):
        PARTS[name](bench)


if __name__ == "__main__":
    parser = harness.argument_parser(__doc__, seconds=30, parts=PARTS, spreads=False)
    parser.add_argument("--files", type=harness.positive, default=1000000,
                        help="in one filesystem; the other has a tenth (default: %(default)s)")
    parser.add_argument("--images", type=Path, metavar="DIR",
                        help="keep the filesystems here, for later runs to use")
    parser.set_defaults(rounds=5)
    harness.main(parser, measure)

# SPDX-License-Identifier: BSD-3-Clause
"""What the benchmarks share: scratch space, servers, fio, medians, memory and tables."""

import argparse
import contextlib
import dataclasses
import json
import os
import pathlib
import platform
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

MIB = 1 << 20
GIB = 1 << 30
TIB = 1 << 40
MEMORY_LIMIT = 512 * MIB

Path = pathlib.Path
Word = str | int | Path
Contestant = TypeVar("Contestant")

SOURCE = Path(__file__).resolve().parent.parent


def find_redoubt() -> str:
    """$REDOUBT, else what `./bootstrap build` made, else the installed command."""
    built = SOURCE / "build" / "release" / "redoubt"
    found = os.environ.get("REDOUBT") or (str(built) if built.exists() else shutil.which("redoubt"))
    if not found:
        sys.exit("no redoubt to measure: run ./bootstrap build, or set REDOUBT to its path")
    return os.path.abspath(found)


def run(*command: Word) -> str:
    """The command's output. A failure ends the benchmark with the command's own message."""
    try:
        result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    except FileNotFoundError:
        sys.exit(f"{command[0]} is missing: run ./bootstrap packages")
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr}{result.stdout}")
    return result.stdout


def redoubt(*arguments: Word) -> str:
    return run(find_redoubt(), *arguments)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with the options that every benchmark takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--directory", type=Path, default=Path("/var/tmp"),
                        help="where scratch volumes go (default: %(default)s)")
    parser.add_argument("--rounds", type=positive, default=3,
                        help="how often to repeat each run (default: %(default)s)")
    return parser


@contextlib.contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A temporary directory with a file `key`, which $REDOUBT_KEY_FILE names from now on."""
    if not parent.is_dir():
        sys.exit(f"{parent} is not a directory: choose another with --directory")
    # Unwind on SIGTERM too, so that no server and no large image stays behind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with tempfile.TemporaryDirectory(prefix="redoubt-bench.", dir=parent.resolve()) as name:
        key = Path(name) / "key"
        key.touch(0o600)
        key.write_text("benchmark")
        os.environ["REDOUBT_KEY_FILE"] = str(key)
        yield Path(name)


def create_volume(path: Path, size: int, *options: Word) -> Path:
    """With a cheap key derivation, whose memory would otherwise count as the server's."""
    redoubt("create", path, "--size", size, "--kdf-memory", "8M", "--kdf-time", "0.01s", *options)
    return path


def _family(pid: int) -> list[int]:
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout
    return [pid] + [member for child in children.split() for member in _family(int(child))]


def peak_memory(pid: int) -> int:
    """The peak resident bytes of a running process, plus those of each descendant."""
    total = 0
    for member in _family(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for line in Path(f"/proc/{member}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    total += int(line.split()[1]) * 1024
    return total


@dataclasses.dataclass
class Server:
    process: subprocess.Popen[bytes]
    socket: Path

    def uri(self, export: str = "") -> str:
        return f"nbd+unix:///{export}?socket={self.socket}"

    def peak_memory(self) -> int:
        return peak_memory(self.process.pid)

    def greets(self) -> bool:
        with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(OSError):
            connection.connect(str(self.socket))
            return connection.recv(8) == b"NBDMAGIC"
        return False


@contextlib.contextmanager
def serving(command: Callable[[Path], Sequence[Word]]) -> Iterator[Server]:
    """Runs the NBD server `command(socket)` for the length of a `with` block."""
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as log:
        path = Path(directory) / "nbd.sock"
        words = [str(word) for word in command(path)]
        server = Server(subprocess.Popen(words, stdout=log, stderr=log), path)
        try:
            while not server.greets():
                if server.process.poll() is not None:
                    log.seek(0)
                    sys.exit(f"{words[0]} did not start:\n{log.read().decode(errors='replace')}")
                time.sleep(0.005)
            yield server
        finally:
            server.process.terminate()
            server.process.wait()


def serve(volume: Path, *options: Word) -> contextlib.AbstractContextManager[Server]:
    return serving(lambda path: [find_redoubt(), "serve", volume, "--unix", path, *options])


@dataclasses.dataclass(frozen=True)
class Rate:
    mib_per_second: float
    iops: float
    moved_bytes: int


def fio(uri: str, **options: Word) -> Rate:
    """One job of fio's nbd engine, such as fio(uri, rw="write", bs="1M", end_fsync=1)."""
    output = run("fio", "--name=job", "--ioengine=nbd", f"--uri={uri}", "--output-format=json",
                 "--group_reporting", *(f"--{name}={value}" for name, value in options.items()))
    # The engine prints a line of its own before the report.
    job = json.loads(output[output.index("{"):])["jobs"][0]
    read, write = job["read"], job["write"]
    return Rate((read["bw_bytes"] + write["bw_bytes"]) / MIB, read["iops"] + write["iops"],
                read["io_bytes"] + write["io_bytes"])


def settle(directory: Path) -> None:
    """Writes out dirty pages, so that one run does not pay for the one before."""
    run("sync", "--file-system", directory)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def rotated(contestants: Sequence[Contestant], turn: int) -> list[Contestant]:
    """The order for one round, so that nobody always goes first."""
    turn %= len(contestants)
    return [*contestants[turn:], *contestants[:turn]]


def interleaved(rounds: int, trials: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """Runs each trial once a round, and returns the median of each."""
    results: dict[str, list[float]] = {name: [] for name in trials}
    for turn in range(rounds):
        for name in rotated(list(trials), turn):
            results[name].append(trials[name]())
    return {name: statistics.median(values) for name, values in results.items()}


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """As Markdown that also reads well in a terminal."""
    widths = [max(len(row[i]) for row in [header, *rows]) for i in range(len(header))]
    for row in [header, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths)) + " |")
    print()


def describe_machine(directory: Path) -> str:
    models = [line.partition(":")[2].strip()
              for line in Path("/proc/cpuinfo").read_text().splitlines()
              if line.startswith("model name")]
    filesystem = run("findmnt", "--noheadings", "--output=FSTYPE", "--target", directory).split()
    return (f"{os.cpu_count()} cores of {models[0] if models else platform.machine()}, "
            f"Linux {platform.release()}, {filesystem[-1]}")

# SPDX-License-Identifier: BSD-3-Clause
"""What the benchmarks share: options, scratch space, servers, interleaved rounds and the report."""

import argparse
import contextlib
import dataclasses
import json
import mmap
import os
import pathlib
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import IO, NoReturn

from results import SIZE, Json, Results, Target

MIB = 1 << 20
GIB = 1 << 30
TIB = 1 << 40
HUGE_PAGE = 2 * MIB
MEMORY_TARGET = Target(at_most=512 * MIB)
CONNECTIONS = 8  # as many as an attachment has

Path = pathlib.Path
Word = str | int | Path

SOURCE = Path(__file__).resolve().parent.parent


def find_redoubt() -> Path:
    return Path(os.environ.get("REDOUBT") or SOURCE / "build" / "release" / "redoubt").absolute()


def program(name: str) -> Path:
    """One of the C programs in this folder, from the same build as the command."""
    return find_redoubt().parent / "bench" / name


@contextlib.contextmanager
def running(command: Sequence[Word], output: IO[bytes] | int = subprocess.DEVNULL,
            errors: IO[bytes] | int = subprocess.STDOUT,
            directory: Path | None = None) -> Iterator[subprocess.Popen[bytes]]:
    """A process that does not outlive the `with` block."""
    try:
        process = subprocess.Popen([str(word) for word in command], cwd=directory,
                                   stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
    except FileNotFoundError:
        sys.exit(f"{command[0]} is missing: run ./bootstrap packages && ./bootstrap build")
    try:
        yield process
    finally:
        with process:
            process.terminate()


def run(*command: Word, directory: Path | None = None) -> str:
    """The command's output. A failure ends the benchmark with the command's own message."""
    with running(command, subprocess.PIPE, subprocess.PIPE, directory) as process:
        output, errors = (text.decode(errors="replace") for text in process.communicate())
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{errors}{output}")
    return output


def redoubt(*arguments: Word) -> str:
    return run(find_redoubt(), *arguments)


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


def _free_memory() -> int:
    return os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE


def _feed(memory: mmap.mmap, done: threading.Event) -> None:
    level, fed = _free_memory() + 64 * MIB, 0
    while fed < len(memory) and not done.wait(0.01):
        lack = max(level - _free_memory(), 0) // HUGE_PAGE * HUGE_PAGE
        memory.madvise(mmap.MADV_DONTNEED, fed, lack)
        fed += lack


@contextlib.contextmanager
def warm_memory(size: int) -> Iterator[None]:
    """What the page cache takes meanwhile has been touched, as in command/warm_memory.h."""
    size = min(size, _free_memory() // 2)
    done = threading.Event()
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_DONTFORK)
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        memory[::mmap.PAGESIZE] = bytes(len(range(0, size, mmap.PAGESIZE)))
        feeder = threading.Thread(target=_feed, args=(memory, done))
        feeder.start()
        try:
            yield
        finally:
            done.set()
            feeder.join()


@dataclasses.dataclass
class Server:
    process: subprocess.Popen[bytes]
    address: Path | int  # a Unix socket, or a port on 127.0.0.1

    def uri(self, export: str = "") -> str:
        if isinstance(self.address, int):
            return f"nbd://127.0.0.1:{self.address}/{export}"
        return f"nbd+unix:///{export}?socket={self.address}"

    def peak_memory(self) -> int:
        return peak_memory(self.process.pid)

    def greets(self) -> bool:
        tcp = isinstance(self.address, int)
        with (socket.socket(socket.AF_INET if tcp else socket.AF_UNIX) as connection,
              contextlib.suppress(OSError)):
            connection.connect(("127.0.0.1", self.address) if tcp else str(self.address))
            return connection.recv(8) == b"NBDMAGIC"
        return False


Serving = contextlib.AbstractContextManager[Server]
Starter = Callable[["Bench", Path], Serving]  # makes an image at that path, and serves it


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def serving(command: Callable[[Word], Sequence[Word]], tcp: bool = False) -> Iterator[Server]:
    """Runs the NBD server `command(address)` for the length of a `with` block."""
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as log:
        address: Path | int = free_port() if tcp else Path(directory) / "nbd.sock"
        words = command(address)
        with running(words, log) as process:
            server = Server(process, address)
            while not server.greets():
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(f"{words[0]} did not start:\n{log.read().decode(errors='replace')}")
                time.sleep(0.005)
            yield server


def serve(volume: Path, *options: Word) -> Serving:
    return serving(lambda path: [find_redoubt(), "serve", volume, "--unix", path, *options])


def serve_with_qemu(disk: Json, *options: Word) -> Serving:
    return serving(lambda path: [
        "qemu-storage-daemon", *options, "--blockdev", json.dumps(disk | {"node-name": "disk"}),
        "--nbd-server", f"addr.type=unix,addr.path={path}",
        "--export", "type=nbd,id=disk,node-name=disk,name=,writable=on"])


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def _duration(text: str) -> float:
    if not 0.01 <= float(text) <= 86400:
        raise argparse.ArgumentTypeError("must be from 0.01 to 86400")
    return float(text)


def _output(text: str) -> str:
    """Checked now, so that a slip does not cost the samples of a long run."""
    if Path(text).suffix not in (".json", ".html", ".csv") or not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError("must end in .json, .html or .csv, in an existing folder")
    return text


def argument_parser(description: str | None, *, size: int = 0, seconds: float = 0,
                    parts: Collection[str] = (), spreads: bool = True) -> argparse.ArgumentParser:
    """The usual options. A benchmark gets --size, --seconds and --only by giving their defaults."""
    parser = argparse.ArgumentParser(description=description)
    add, default = parser.add_argument, " (default: %(default)s)"
    add("--directory", type=Path, default=Path("/var/tmp"), help="for scratch volumes" + default)
    add("--rounds", type=positive, default=3, help="how often to repeat each run" + default)
    add("--output", type=_output, action="append", default=[], metavar="FILE",
        help="also save the report as .json, .html or .csv; may be repeated")
    if size:
        add("--size", type=positive, default=size, metavar="MIB", help="of the data" + default)
    if seconds:
        add("--seconds", type=_duration, default=seconds, help="for each timed run" + default)
    if parts:
        add("--only", action="append", choices=parts, help="run only this part; may be repeated")
    if spreads:
        add("--connections", type=positive, default=CONNECTIONS,
            help="to spread a job's requests in flight over" + default)
    return parser


class Bench(Results):
    """One run of a benchmark."""

    def __init__(self, options: argparse.Namespace, directory: Path) -> None:
        super().__init__()
        self.options = options
        self.directory = directory
        self.key = directory / "key"
        self.reports: list[Json] = []  # that `redoubt bench` made for it

    @property
    def size(self) -> int:
        return int(self.options.size) * MIB

    def chosen(self, parts: Collection[str]) -> list[str]:
        return [part for part in parts if part in (self.options.only or parts)]

    @contextlib.contextmanager
    def folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.directory) as name:
            yield Path(name)

    @contextlib.contextmanager
    def volume(self, size: int, *options: Word) -> Iterator[Path]:
        with self.folder() as folder:
            yield create_volume(folder / "volume.rdbt", size, *options)

    def settle(self) -> None:
        """Writes out dirty pages, so that one run does not pay for the one before."""
        run("sync", "--file-system", self.directory)

    def rounds(self, what: str, subjects: Collection[str], count: int = 0) -> Iterator[list[str]]:
        """The order for each round, which changes so that nobody always goes first."""
        order, count = list(subjects), count or self.options.rounds
        for turn in range(count):
            print(f"{what}: round {turn + 1} of {count}", file=sys.stderr)
            yield order
            order = order[1:] + order[:1]

    def interleaved(self, what: str, subjects: Collection[str], count: int = 0) -> Iterator[str]:
        for order in self.rounds(what, subjects, count):
            yield from order

    def side_by_side(self, starters: Mapping[str, Starter],
                     jobs: Collection[str]) -> Iterator[tuple[str, str, Server]]:
        """Yields job, name and server. Each round starts every server on a new image, and all do
        one job before any does the next."""
        for order in self.rounds("All servers", starters):
            with self.folder() as folder, contextlib.ExitStack() as stack:
                servers = {name: stack.enter_context(starters[name](self, folder / name))
                           for name in order}
                yield from ((job, name, servers[name]) for job in jobs for name in order)
                for name, server in servers.items():
                    self.record("Peak memory", name, SIZE, server.peak_memory())


def _method(options: argparse.Namespace) -> list[str]:
    method = ["The subjects of a measure take turns, in a different order each round. A ratio is "
              "of their medians; its least and most are those of single rounds."]
    if "connections" in options:
        method.append(f"A job's requests in flight are spread over up to {options.connections} "
                      "connections, each with its own part of the data, alike for every server.")
    return method


def _settings(options: argparse.Namespace) -> Json:
    return {"size_bytes" if key == "size" else key: value * MIB if key == "size" else value
            for key, value in vars(options).items() if key != "output"}


def main(parser: argparse.ArgumentParser, measure: Callable[[Bench], None]) -> NoReturn:
    """Measures in a scratch directory, shows the report, and exits with 1 if a target is missed."""
    options = parser.parse_args()
    if not options.directory.is_dir():
        parser.error(f"{options.directory} is not a directory: choose another with --directory")
    report = {"format": 1, "benchmark": Path(parser.prog).stem, "title": parser.description,
              "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
              "machine": json.loads(run(program("describe_machine"), options.directory)),
              "settings": _settings(options), "method": _method(options)}
    # Unwind on SIGTERM too, so that no server and no large image stays behind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="redoubt-bench.", dir=options.directory) as name:
        bench = Bench(options, Path(name).resolve())
        bench.key.touch(0o600)
        bench.key.write_text("benchmark")
        os.environ["REDOUBT_KEY_FILE"] = str(bench.key)
        measure(bench)
    report.update(elapsed_seconds=time.monotonic() - start, tables=bench.tables(),
                  conclusions=bench.missed())
    shown = subprocess.run(
        [find_redoubt(), "bench", "report", "-", *(f"--output={path}" for path in options.output)],
        input=json.dumps(bench.reports or report, default=str), text=True)
    sys.exit(1 if shown.returncode or bench.missed() else 0)

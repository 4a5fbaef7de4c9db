# SPDX-License-Identifier: BSD-3-Clause
"""`redoubt bench files` on two directories of the tests' QEMU guest, which is emulated."""

import json
import platform
import re
import shutil
import sys
from collections.abc import Sequence

import harness
from harness import Bench, Path, Word
from results import Json

TESTS = harness.SOURCE / "tests" / "fileserver"
BASE_MIB = 1024


def files_options(bench: Bench, mib: int) -> list[str]:
    """One run more than the rounds, since the first is left out."""
    if mib < 8:
        sys.exit("a set of files takes at least 8 MiB")
    return ["--size", f"{mib}M", "--runs", str(bench.options.rounds + 1)]


def carry(program: str, directory: Path) -> None:
    """Adds one of this machine's programs to the guest, with its libraries."""
    path = shutil.which(program, path="/usr/sbin:/usr/bin:/sbin:/bin")
    if not path:
        sys.exit(f"{program} is missing: run ./bootstrap packages")
    harness.run("install", "-D", path, directory / "root" / "usr" / "bin" / program)
    harness.run("cp", "--parents", "-L", "-t", directory / "root",
                *re.findall(r"(?:=> |^\s+)(/\S+)", harness.run("ldd", path), re.MULTILINE))


def _booter(modules: Sequence[str], directory: Path) -> Path:
    """More modules make another guest, so that the tests do not pay for loading them."""
    for name in ("boot-guest", "fetch-guest", "guest-init"):
        shutil.copy(TESTS / name, directory)
    fetch = directory / "fetch-guest"
    fetch.write_text(fetch.read_text().replace("modules=(", f"modules=({' '.join(modules)} "))
    return directory / "boot-guest"


def measure(bench: Bench, directory: Path, name: str, mib: int, *options: Word,
            port: Word = "none", modules: Sequence[str] = ()) -> Json:
    """Runs the script `name` of this folder, which writes its report to the second serial port."""
    if platform.machine() != "x86_64":
        sys.exit("the guest runs this machine's programs, on x86-64 only")
    script = directory / "script"
    script.write_text((harness.SOURCE / "bench" / name).read_text().replace(
        "@OPTIONS@", " ".join(files_options(bench, mib))))
    # The guest keeps the originals and what it reads back in a tmpfs of half its memory.
    harness.run(_booter(modules, directory), harness.find_redoubt(), script, port,
                "-m", BASE_MIB + 4 * mib, "-serial", "file:report.json", *options,
                directory=directory)
    report = (directory / "report.json").read_text()
    if not report:
        sys.exit(f"the guest failed:\n{(directory / 'console.log').read_text(errors='replace')}")
    return dict(json.loads(report))

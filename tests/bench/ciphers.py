# SPDX-License-Identifier: BSD-3-Clause
"""`redoubt bench ciphers` and `keys`, at sizes too small to say anything about speed."""

import collections
import contextlib
import json
import math
import os
import pathlib
import pty
import re
import shutil
import signal
import statistics
import subprocess

import tap

MIB = 1 << 20
JOBS = ["read", "random-read", "write", "random-write"]
HERE = pathlib.Path.cwd()
# Too long for a socket's address, and awkward in every other way.
DISK = HERE / ("a disk's \"name\" $(x) é=" + "long" * 25)
DISK.mkdir()
(DISK / "scratch1.rdbt").write_text("somebody's volume")
TINY = ["--size", "4M", "--time", "0.005s", "--directory", DISK]
CIPHERS = json.loads(subprocess.check_output(["redoubt", "ciphers", "--json"]))
DEFAULT = next(cipher["name"] for cipher in CIPHERS if cipher["default"])


def bench(*arguments, **options):
    return subprocess.run(["redoubt", "bench", *arguments], capture_output=True, text=True,
                          **options)


def measure(*arguments, **options):
    result = bench(*arguments, "--json", **options)
    if not tap.equal((result.returncode, result.stderr), (0, ""), "it runs, and says no more"):
        tap.done()
    report = json.loads(result.stdout)
    return report, {table["name"]: table["rows"] for table in report["tables"]}


def servers():
    """The process ids of whatever was started on the scratch disk, with their arguments."""
    found = {}
    for path in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if os.fsencode(DISK / "redoubt-bench.") in (line := path.read_bytes()):
                found[int(path.parent.name)] = line
    return found


def check_clean(when):
    left = [*DISK.glob("redoubt-bench.*"), *HERE.parent.glob("redoubt-bench.*"), *servers()]
    tap.equal((left, (DISK / "scratch1.rdbt").read_text()), ([], "somebody's volume"),
              f"{when}, nothing is left and nothing else has changed")


def close(got, wanted):
    return math.isclose(got, wanted, rel_tol=1e-4, abs_tol=1e-4)


def is_summed_up(row, runs):
    speeds = row["throughput_by_run"]
    return (len(speeds) == runs and min(speeds) > 0
            and close(row["throughput"], statistics.median(speeds))
            and (row["throughput_min"], row["throughput_max"]) == (min(speeds), max(speeds)))


def overheads_hold(rows, key, **reference):
    """Each row is compared with the one that differs from it only as `reference` says."""
    def traits(row):
        return [row.get(name) for name in
                ("cipher", "request_bytes", "connections", "data", "compression")]

    def twin(row):
        return next(other for other in rows if traits(other) == traits(row | reference))
    return all(close(row[key], twin(row)["throughput"] / row["throughput"] - 1) for row in rows)


def unencrypted_becomes(*words):
    """An environment where the file plugin gets other words; {file} stands for its own."""
    wrapper = HERE / "bin" / "nbdkit"
    wrapper.parent.mkdir(exist_ok=True)
    replacement = " ".join(words).format(file='file "$5"')
    wrapper.write_text(f'#!/bin/sh\n[ "$4" = file ] && set -- "$1" "$2" "$3" {replacement}\n'
                       f'exec "{shutil.which("nbdkit")}" "$@"\n')
    wrapper.chmod(0o755)
    return os.environ | {"PATH": f"{wrapper.parent}:{os.environ['PATH']}"}


def test_every_cipher():
    report, tables = measure("ciphers", *TINY, "--runs", "2")
    available = sorted(cipher["name"] for cipher in CIPHERS if cipher["available"])
    tap.equal(list(tables), ["alone-seal", "alone-open", *JOBS, "overall"], "the tables")
    for name, rows in tables.items():
        served = not name.startswith("alone")
        tap.equal(sorted(row["cipher"] for row in rows),
                  sorted(available + ["unencrypted"] * served), f"{name} has every cipher")
        tap.ok(all(is_summed_up(row, 2) for row in rows)
               and overheads_hold(rows, "overhead_vs_none", cipher="none")
               and (not served
                    or overheads_hold(rows, "overhead_vs_unencrypted", cipher="unencrypted")),
               f"{name}: medians and overheads follow from the runs", rows)
    tap.ok(all(0 < row["latency_median_seconds"] <= row["latency_p99_seconds"]
               and row["cpu_seconds_per_gib"] > 0
               for name, rows in tables.items() if name != "overall" for row in rows),
           "every row has latencies and processor time")
    tap.ok(all(close(row["throughput_by_run"][1], statistics.geometric_mean(
               tables[job][place]["throughput_by_run"][1] for job in JOBS))
               for place, row in enumerate(tables["overall"])), "overall is a geometric mean")
    advice = report["recommendation"]
    tap.equal((advice["cipher"], advice["enough_runs"]), (DEFAULT, False),
              "two runs do not displace the default")
    facts = {"processors", "memory_bytes", "kernel", "filesystem", "nbdkit"}
    tap.ok(facts <= set(report["machine"]) and report["method"],
           "the report tells of the machine and the method", report["machine"])
    check_clean("after a run")


def test_sweeps():
    log = HERE / "requests.log"
    _, tables = measure("ciphers", *TINY, "--runs", "1", "--cipher", "AES-128-gcm", "--lz4",
                        "--request-size", "4M,512,4M", "--connections", "1,3",
                        env=unencrypted_becomes("--filter=log", "{file}", f"logfile={log}",
                                                "logappend=true"))
    names = ["unencrypted", "none", "aes-128-gcm"]
    tap.equal([row["cipher"] for row in tables["overall"]], names + [DEFAULT],
              "a chosen cipher is joined by the baselines and the default")
    for table, key, values in [("request-size-random-write", "request_bytes", [512, 4 * MIB]),
                               ("connections-read", "connections", [1, 3])]:
        tap.equal([(row[key], row["cipher"]) for row in tables[table]],
                  [(value, name) for value in values for name in names], f"the rows of {table}")
        tap.ok(overheads_hold(tables[table], "overhead_vs_unencrypted", cipher="unencrypted"),
               "each is compared with its like")
    stored = {(row["data"], row["compression"]): row["stored_ratio"] for row in tables["lz4-write"]}
    tap.ok(0.3 < stored.pop(("text", "lz4")) < 0.7 and list(stored.values()) == [1, 1, 1],
           "lz4 shrinks the text, and only that", tables["lz4-write"])
    tap.ok(overheads_hold(tables["lz4-read"], "overhead_vs_uncompressed", compression="none"),
           "lz4 is compared with the same data uncompressed")

    requests = re.findall(r" (Read|Write|Flush) id=\d+ (?:offset=(\w+) count=(\w+))?",
                          log.read_text())
    tap.equal({(verb, int(count, 16)) for verb, _, count in requests if count},
              {(verb, size) for verb in ("Read", "Write") for size in (512, 4096, MIB, 4 * MIB)},
              "the server saw requests of just those sizes")
    runs = [collections.Counter()]
    for verb, offset, _ in requests:
        if verb == "Flush":
            runs.append(collections.Counter())
        elif verb == "Write":
            runs[-1][offset] += 1
    # Three fills, and two, two and four jobs that write.
    tap.equal([max(run.values(), default=0) for run in runs], [1] * 11 + [0],
              "each run of writes covers no place twice, and ends with a flush")


def test_fips_mode():
    in_fips_mode = os.environ | {"LIBGCRYPT_FORCE_FIPS_MODE": "1"}
    ciphers = json.loads(subprocess.check_output(["redoubt", "ciphers", "--json"],
                                                 env=in_fips_mode))
    usable = {cipher["name"]: cipher for cipher in ciphers if cipher["available"]}
    report, tables = measure("ciphers", *TINY, "--runs", "1", env=in_fips_mode)
    tap.equal({row["cipher"]: row["overhead_vs_none"] is not None for row in tables["overall"]},
              dict.fromkeys([*usable, "unencrypted"], "none" in usable),
              "FIPS mode measures what it can, which may leave out none")
    tap.ok(usable[report["recommendation"]["cipher"]]["fips_approved"],
           "and recommends an approved cipher")


def test_against_known_delay():
    """A loaded machine can only add to a delay, so these bounds hold on any."""
    _, tables = measure("ciphers", *TINY, "--runs", "1", "--cipher", "none",
                        env=unencrypted_becomes("--filter=delay", "{file}", "rdelay=200ms"))
    row = tables["read"][0]
    tap.ok(row["latency_median_seconds"] > 0.198 and row["throughput"] <= 8 * MIB / 0.2,
           "a server that takes 200 ms a request is reported no faster", row)


def test_failing_servers():
    for words, wanted, description in [
            (["--filter=error", "{file}", "error-pread-rate=1"], "output error", "fails reads"),
            (["null", "4M"], "does not hold what was written", "loses data"),
            (["{file}", "nonsense=1"], "nonsense", "does not start")]:
        result = bench("ciphers", *TINY, "--cipher", "none", "--output", "failed.json",
                       env=unencrypted_becomes(*words))
        tap.ok(result.returncode == 1 and wanted in result.stderr and not result.stdout
               and not list(HERE.glob("failed.*")),
               f"a server that {description} gives a message and no figures", result)
        check_clean("then")


def start_long_run():
    """Returns once its servers are filled, with a minute of work still to come."""
    terminal, other_end = pty.openpty()
    process = subprocess.Popen(
        ["redoubt", "bench", "ciphers", "--cipher", "none", "--size", "4M", "--runs", "1",
         "--time", "1s", "--connections", "all", "--directory", DISK],
        stdout=subprocess.PIPE, stderr=other_end, start_new_session=True)
    os.close(other_end)
    shown = b""
    while b"Ciphers: read" not in shown:
        shown += os.read(terminal, 4096)
    return process, terminal, shown


def finish(process, terminal):
    said = b""
    with contextlib.suppress(OSError):
        while text := os.read(terminal, 4096):
            said += text
    os.close(terminal)
    return process.communicate()[0], process.returncode, said


def test_endings():
    process, terminal, shown = start_long_run()
    tap.ok(re.search(rb"filling, unencrypted \(1 of 15\)", shown), "progress is shown", shown)
    os.killpg(process.pid, signal.SIGINT)
    output, status, said = finish(process, terminal)
    tap.ok((output, status) == (b"", 1) and b"interrupted" in said, "Ctrl-C ends it", said)
    check_clean("then")

    process, terminal, _ = start_long_run()
    os.kill(next(pid for pid, line in servers().items() if b".raw" in line), signal.SIGKILL)
    output, status, said = finish(process, terminal)
    tap.ok((output, status) == (b"", 1) and b"server for unencrypted failed" in said,
           "so does the death of a server", said)
    check_clean("then")


def test_refusals():
    too_many = ",".join(f"{n}K" for n in range(1, 34))
    for arguments, status, wanted in [
            (["ciphers", "--cipher", "aes-256-obc"], 2, "did you mean aes-256"),
            (["ciphers", "--cipher", "none,"], 2, "unknown cipher"),
            (["ciphers", "--request-size", "8M"], 2, "512 B to 4 MiB"),
            (["ciphers", "--request-size", "1000"], 2, "multiples of 512"),
            (["ciphers", "--request-size", too_many], 2, "at most 32"),
            (["ciphers", "--connections", "0"], 2, "1 to 16"),
            (["ciphers", "--connections", "many"], 2, '"many"'),
            (["ciphers", "--runs", "101"], 2, "1 to 100"),
            (["ciphers", "--time", "0"], 2, "--time takes"),
            (["ciphers", "--size", "1M"], 2, "4 MiB to 1 TiB"),
            (["ciphers", "office.rdbt"], 2, "unexpected argument"),
            (["ciphers", "--size", "1T", "--directory", DISK], 1, "free; choose another"),
            (["ciphers", "--directory", DISK / "scratch1.rdbt"], 1, "Not a directory"),
            (["ciphers", "--output", DISK / "scratch1.rdbt"], 2, "must end in"),
            (["keys", "--directory", "missing"], 1, "name another with --directory"),
            (["keys", "--output", "missing/keys.html"], 1, "cannot write"),
            (["keys", "--kdf-memory", "3G"], 2, "64 KiB to 2 GiB")]:
        result = bench(*arguments)
        tap.ok(result.returncode == status and wanted in result.stderr and not result.stdout,
               f"refused: {wanted}", result)
    check_clean("after refusals")


def test_keys():
    report, tables = measure("keys", "--runs", "3", "--kdf-memory", "1M", "--kdf-time", "0.01s",
                             "--directory", DISK, "--output", "keys.json", "--output", "keys.html")
    rows = tables["keys"]
    tap.equal([row["step"] for row in rows],
              ["load", "load-cheapest-slot", "unload", "unload-after-writes"], "the steps of keys")
    tap.ok(all([row["min_seconds"], row["median_seconds"], row["max_seconds"]]
               == sorted(row["seconds_by_run"]) and row["min_seconds"] > 0 for row in rows),
           "their figures follow from the runs", rows)
    tap.equal(report["settings"]["kdf_memory_bytes"], MIB, "the slot costs what was asked")
    tap.ok(json.loads((HERE / "keys.json").read_text()) == report
           and (HERE / "keys.html").read_text().count("<rect") == 4, "it gives several formats")
    check_clean("after keys")


test_every_cipher()
test_sweeps()
test_fips_mode()
test_against_known_delay()
test_failing_servers()
test_endings()
test_refusals()
test_keys()
tap.done()

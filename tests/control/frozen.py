# SPDX-License-Identifier: BSD-3-Clause
"""Commands answer while a server is frozen or a disk is stuck. All of them wait side by side."""

import atexit
import contextlib
import json
import os
import signal
import socket
import subprocess

import nbd

import tap
from servers import Server, gain_right_to_inspect, make_volume, redoubt

BLOCK = 4096


def start(*arguments):
    process = subprocess.Popen(["redoubt", *arguments], text=True, stdout=subprocess.PIPE,
                               stderr=subprocess.STDOUT)
    atexit.register(process.kill)
    return process


def ends(process, status, text, description):
    try:
        output = process.communicate(timeout=60)[0]
    except subprocess.TimeoutExpired:
        output = "it still waits"
    tap.ok(process.returncode == status and text in output, description,
           f"{process.returncode}: {output}")
    return output


def in_time(process):
    """A command that got ahead of the job which holds up its volume is run again."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        if "many/stuck.rdbt" in process.args and process.wait(60) == 0:
            return start(*process.args[1:])
    return process


def server_of(volume):
    return json.loads(redoubt("status", volume, "--json").stdout)["pid"]


def control_sockets(pid):
    inodes = set()
    for fd in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            inodes.add(os.readlink(f"/proc/{pid}/fd/{fd}"))
    with open("/proc/net/unix") as table:
        return ["\0" + row[7][1:] for row in map(str.split, table)
                if "@redoubt-control" in row[-1] and f"socket:[{row[6]}]" in inodes]


def control_address(pid):
    """The kernel's table may skip a row while other sockets come and go."""
    return tap.wait_for(lambda: control_sockets(pid))[0]


def dial(address):
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    connection.connect(address)
    return connection


def freeze(name, fill_queue=False):
    Server(make_volume(f"{name}.rdbt", "4M"), name=name)
    pid = server_of(f"{name}.rdbt")
    address = control_address(pid)
    os.kill(pid, signal.SIGSTOP)
    atexit.register(os.kill, pid, signal.SIGCONT)
    with contextlib.suppress(BlockingIOError):
        while fill_queue:
            dial(address).close()
    return pid


def use_disks_that_stick():
    shim = os.environ["REDOUBT_BUILD"] + "/.libs/slow-disk.so"
    os.environ.update(LD_PRELOAD=f"{os.environ['SANITIZER_RUNTIME']} {shim}", ALSO_PRELOAD=shim,
                      STUCK_WHILE=os.path.abspath("stuck"))


def stick_one_of_many():
    """A read that never returns, and behind it a job that wants the volume to itself."""
    client = Server("many", name="many").connect("stuck")
    client.pwrite(os.urandom(BLOCK), 0, nbd.CMD_FLAG_FUA)
    open("stuck", "w").close()
    atexit.register(lambda: os.path.exists("stuck") and os.remove("stuck"))
    client.aio_pread(nbd.Buffer(BLOCK), 0)
    tap.ok(tap.eventually(lambda: os.path.getsize("stuck")), "a read gets stuck")
    job = start("key", "unload", "many/stuck.rdbt")
    tap.ok(tap.eventually(is_held_up), "and holds up its volume")
    return client, job


def is_held_up():
    try:
        redoubt("status", "many/stuck.rdbt", timeout=2, check=False)
    except subprocess.TimeoutExpired:
        return True
    return False


def test_out_of_connections():
    Server(make_volume("used-up.rdbt", "4M"), name="used-up")
    address = control_address(pid := server_of("used-up.rdbt"))
    tap.wait_for(lambda: len(control_sockets(pid)) == 1)  # or a place would come free later
    held = [dial(address) for _ in range(70)]
    ends(start("status", "--check", "used-up.rdbt"), 2, "REDOUBT CRITICAL - the server has its",
         "a server whose control connections are used up is critical")
    for connection in held:
        connection.close()


gain_right_to_inspect()
os.mkdir("many")
for path in "many/stuck.rdbt", "many/sound.rdbt", "stopped.rdbt":
    make_volume(path, "4M")
test_out_of_connections()
frozen = freeze("frozen")
freeze("queued", fill_queue=True)
use_disks_that_stick()
reader, long_job = stick_one_of_many()

CASES = {"frozen.rdbt": "a frozen server", "queued.rdbt": "one with a full queue",
         "many/stuck.rdbt": "a server on a stuck disk"}
checks = {what: start("status", "--check", path)
          for path, what in {**CASES, "stopped.rdbt": "a stopped volume on a stuck disk"}.items()}
others = {f"{command} on {what}": start(command, path)
          for path, what in CASES.items() for command in ("status", "metrics")}
others["any command on a frozen server"] = start("snapshot", "list", "frozen.rdbt")
others["or on one with a full queue"] = start("snapshot", "list", "queued.rdbt")
as_json = start("status", "--check", "--json", "many/stuck.rdbt")
ends(start("status", "--check", "many/sound.rdbt"), 0, "REDOUBT OK", "its neighbour is in order")

for what, process in checks.items():
    output = ends(in_time(process), 2, "did not answer within 2",
                  f"status --check gives up on {what}")
    tap.ok(output.startswith("REDOUBT CRITICAL - ") and output.count("\n") == 1, "in one line")
for what, process in others.items():
    ends(in_time(process), 1, "did not answer within 2", f"{what} fails with the cause")
ends(in_time(as_json), 2, '"CRITICAL"', "--json has the same")

tap.ok(long_job.poll() is None, "a job that the server has taken up waits on")
os.remove("stuck")
ends(long_job, 0, "", "and finishes once the disk does")
os.kill(frozen, signal.SIGCONT)
tap.ok(tap.eventually(lambda: start("status", "--check", "frozen.rdbt").wait() == 0),
       "a server that thaws is in order again")
tap.done()

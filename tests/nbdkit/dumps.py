# SPDX-License-Identifier: BSD-3-Clause
"""A process that holds a key leaves no core dump, and its own user cannot read its memory."""

import glob
import os
import resource
import shutil
import signal
import subprocess

import tap
from servers import KEY_FILE, free_port, make_volume

NOBODY = 65534
AS_USER = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


def is_dumpable(pid):
    """The kernel gives the files of any other to root."""
    return os.stat(f"/proc/{pid}/mem").st_uid != 0


def nbdkit(*options, **how):
    if os.path.exists("home/nbd"):
        os.remove("home/nbd")
    return subprocess.Popen(
        ["nbdkit", "--foreground", "--unix", "nbd", ".libs/nbdkit-redoubt-plugin.so", "v.rdbt",
         "ready-fd=%d" % READY[1], *options], cwd="home", pass_fds=[READY[1]], **how)


def test_server(description, *options, **how):
    server = nbdkit(*options, **how)
    os.read(READY[0], 1)
    tap.ok(not is_dumpable(server.pid), f"{description} is not dumpable")
    server.send_signal(signal.SIGXCPU)  # dumps core by default, and no sanitizer handles it
    status = os.waitpid(server.pid, 0)[1]
    tap.ok(os.WIFSIGNALED(status) and not os.WCOREDUMP(status), "and leaves no core when it dies")


def test_command():
    """It has the old key by the time that it asks for the new one."""
    command = subprocess.Popen(
        ["./redoubt", "key", "add", "v.rdbt", "--key-file", "key", "--new-key-command",
         "echo >asked; read line; exit 1"], cwd="home", stdin=subprocess.PIPE, **AS_USER)
    tap.ok(tap.eventually(lambda: os.path.exists("home/asked")) and not is_dumpable(command.pid),
           "nor is a command that holds a key")
    command.communicate()


def test_pre_shared_key():
    port = free_port()
    uri = f"nbds://redoubt@127.0.0.1:{port}/v?tls-psk-file=psk"
    serve = subprocess.Popen(
        ["./redoubt", "serve", "v.rdbt", "--key-file", "key", "--listen", f"127.0.0.1:{port}",
         "--tls-psk", "psk", "--generate-psk"], cwd="home", stdout=subprocess.PIPE, **AS_USER)
    tap.ok(serve.stdout.readline() and not is_dumpable(serve.pid), "nor `serve` with a TLS key")
    relay = subprocess.Popen(
        ["nbdkit", "--foreground", "--unix", "relay", "--pidfile", "relay.pid",
         ".libs/nbdkit-redoubt-relay-plugin.so", f"uri={uri}", "board=board"], cwd="home",
        **AS_USER)
    tap.ok(tap.eventually(lambda: os.path.exists("home/relay.pid")) and not is_dumpable(relay.pid),
           "nor an attachment's relay, which still connects with it")
    for process in relay, serve:
        process.terminate()
        process.communicate()


# The ordinary user may not be able to reach the build tree, so it gets a copy.
os.makedirs("home/.libs")
BUILD = os.environ["REDOUBT_BUILD"]
for path in KEY_FILE, f"{BUILD}/redoubt":
    shutil.copy(path, "home")
for path in glob.glob(f"{BUILD}/.libs/*.so"):
    shutil.copy(path, "home/.libs")
if os.environ["SANITIZER"] == "address":
    shutil.copytree(os.environ["REDOUBT_SOURCE"] + "/tests/lib/sanitized", "home/bin")
    os.environ.update(PATH=f"{tap.SCRATCH}/home/bin:{os.environ['PATH']}",
                      REDOUBT_BUILD=f"{tap.SCRATCH}/home")
make_volume("home/v.rdbt", "4M")
if AS_USER:
    os.chmod(".", 0o755)
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", "home"], check=True)
resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)
READY = os.pipe()

test_server("a server", "key-file=key", **AS_USER)
test_server("one that has only its clients' TLS keys to guard", "no-key=true", **AS_USER)
test_command()
test_pre_shared_key()
tap.done()

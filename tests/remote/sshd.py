# SPDX-License-Identifier: BSD-3-Clause
"""OpenSSH on loopback, with forced commands."""

import atexit
import contextlib
import getpass
import os
import secrets
import shlex
import shutil
import signal
import socket
import subprocess

import tap
from rig import KEYLESS

HERE = os.getcwd()
REDOUBT = shutil.which("redoubt")


def start(*command, **options):
    process = subprocess.Popen(command, start_new_session=True, env=KEYLESS, **options)
    atexit.register(kill, process)
    return process


def kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def make_key(name):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", name], check=True)
    with open(f"{name}.pub") as public:
        return public.read()


def forced(*arguments):
    return f'restrict,command="{shlex.join([REDOUBT, "remote", *arguments])}" '


def free_port():
    """From below the range that the kernel hands to clients; None if the pick is taken."""
    port = 11000 + secrets.randbelow(21000)
    with socket.socket() as probe, contextlib.suppress(OSError):
        probe.bind(("127.0.0.1", port))
        return port
    return None


def start_sshd(**commands):
    """Each keyword names a key, and gives what stands before it in authorized_keys."""
    port = tap.wait_for(free_port)
    with open("known_hosts", "w") as known:
        known.write(f"[127.0.0.1]:{port} {make_key('host')}")
    with open("authorized_keys", "w") as keys:
        keys.writelines(command + make_key(name) for name, command in commands.items())
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    settings = [f"ListenAddress=127.0.0.1:{port}", f'HostKey="{HERE}/host"', "PidFile=none",
                f'AuthorizedKeysFile="{HERE}/authorized_keys"', "StrictModes=no",
                f"UsePAM={'yes' if os.getuid() == 0 else 'no'}", "PasswordAuthentication=no",
                "KbdInteractiveAuthentication=no",
                f'SetEnv="PATH={os.path.dirname(REDOUBT)}:/usr/bin:/bin"']
    with open("sshd.log", "w") as log:
        start("/usr/sbin/sshd", "-D", "-e", "-f", "/dev/null", *(f"-o{s}" for s in settings),
              stderr=log)
    assert tap.eventually(lambda: "listening" in open("sshd.log").read()), open("sshd.log").read()
    return f"ssh://{getpass.getuser()}@127.0.0.1:{port}"


def login(key):
    return [f"--ssh-option={option}" for option in (
        f"IdentityFile={key}", "IdentitiesOnly=yes", "IdentityAgent=none", "BatchMode=yes",
        "UserKnownHostsFile=known_hosts", "KexAlgorithms=curve25519-sha256")]

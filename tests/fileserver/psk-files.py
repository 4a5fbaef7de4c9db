# SPDX-License-Identifier: BSD-3-Clause
"""Files of pre-shared keys as people save them: each works, or is refused with its cause."""

import os
import subprocess

import tap
from servers import free_port, make_volume, redoubt

KEY, OTHER = "0a1b2c3d" * 8, "f9e8d7c6" * 4
CLEAN = f"redoubt:{KEY}\n"

SERVED = {
    "upper-case digits": f"redoubt:{KEY.upper()}\n",
    "no final newline": CLEAN.strip(),
    "blank lines and comments": f"\n# made by: me\n \n# old:{OTHER}\n{CLEAN}\n; spare\n",
    "a second user": f"redoubt:{KEY}\nlab@school:{OTHER}\n",
}
TIDIED = {
    "CRLF": (f"redoubt:{KEY}\r\n", "line ends"),
    "CR": (f"a:{OTHER}\rredoubt:{KEY}\r", "line ends"),
    "a byte order mark": ("\ufeff" + CLEAN, "byte order mark"),
    "a trailing space": (f"redoubt:{KEY} \n", "line 1: nbdkit would take the spaces"),
    "spaces in a later line": (f"a:{OTHER}\n\tredoubt :\u00a0{KEY}\n", "line 2: nbdkit would"),
    "a comment after the key": (f"redoubt:{KEY} # office\n", "the comment"),
    "a key behind a semicolon": (f"{CLEAN};old:{OTHER}\n", "this comment for a key"),
    "a key behind # and a hexadecimal name": (f"{CLEAN}#db:{OTHER}\n", "this comment for a key"),
    "a user named twice": (f"{CLEAN}redoubt:{OTHER}\n", "line 2: this user has a key already"),
    "a short second key": (f"{CLEAN}b:abcd\n", "line 2: the KEY of USER:KEY needs at least 32"),
}
BROKEN = {
    "UTF-16": (CLEAN.encode("utf-16"), "save it as UTF-8"),
    "a lost digit": (CLEAN[:-2], "line 1: the KEY of USER:KEY lacks a digit"),
    "a letter O for a zero": (CLEAN.replace("0", "O"), "only the digits"),
    "no user": (KEY, "line 1: expected USER:KEY"),
    "no key": ("\n", "no line USER:KEY"),
}


def save(name, text):
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(text if isinstance(text, bytes) else text.encode())
    return name


class Server:
    def __init__(self, keys):
        address = f"127.0.0.1:{free_port()}"
        self.uri = f"nbds://redoubt@{address}/office?tls-psk-file="
        save("server.psk", keys)
        self.process = subprocess.Popen(
            ["redoubt", "serve", VOLUME, "--listen", address, "--tls-psk", "server.psk"],
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.said = self.process.stdout.readline()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.said.startswith("Serving"):
            self.process.terminate()
        self.process.communicate()


def keeps_secret(said):
    return KEY[8:24] not in said and OTHER[:16] not in said


def test_server():
    for form, keys in SERVED.items():
        with Server(keys) as server:
            client = subprocess.run(["nbdinfo", "--size", server.uri + save("client.psk", CLEAN)],
                                    capture_output=True, text=True)
        tap.ok(client.stdout == f"{64 << 20}\n" and "nbds://redoubt@" in server.said,
               f"the server takes {form}", server.said + client.stderr)
    for form, (keys, cause) in {**TIDIED, **BROKEN}.items():
        with Server(keys) as server:
            pass
        tap.ok(server.process.returncode == 1 and cause in server.said
               and keeps_secret(server.said), f"the server refuses {form}", server.said)


def test_client():
    """The volume is blank, which attach sees only through the relay's own connection."""
    os.environ["REDOUBT_ATTACH_DIR"] = os.path.join(tap.SCRATCH, "run")

    def attach(keys):
        save("my key&.psk", keys)
        return redoubt("attach", server.uri + "my key%26.psk", "mount", check=False).stderr

    with Server(CLEAN) as server:
        everything = "\ufeff# ours\r\n\r\n" + f" redoubt : {KEY.upper()} \r\n"
        for form, keys in [*((form, keys) for form, (keys, _) in TIDIED.items()),
                           ("several of those at once", everything)]:
            said = attach(keys)
            tap.ok("no filesystem" in said, f"the client takes {form}", said)
        for form, (keys, cause) in BROKEN.items():
            said = attach(keys)
            tap.ok(cause in said and keeps_secret(said), f"the client refuses {form}", said)


VOLUME = make_volume("office.rdbt", "64M")
test_server()
if os.geteuid() == 0 and os.path.exists("/dev/fuse") and os.path.exists("/dev/loop-control"):
    test_client()
else:
    tap.skip("the client's copy", "attach needs root, /dev/fuse and loop devices")
tap.done()

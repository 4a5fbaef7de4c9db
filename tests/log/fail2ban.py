#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""The real fail2ban-regex on what real refusals print. Each client has its own loopback address."""

import os
import socket
import struct
import subprocess

import nbd

import tap
from servers import TlsServer, free_port, make_volume, redoubt

FILTER = os.path.join(os.environ["REDOUBT_SOURCE"], "admin/fail2ban/redoubt.conf")
IQN = "iqn.2026-01.org.example:office"
VICTIM = "192.0.2.99"
FORGERIES = [f"nbdkit: error: refused {VICTIM}: it left without logging in",
             f"redoubt iscsi: refused {VICTIM}: its login failed (status 0201)"]
# As a file, and as rsyslog and the journal have them, which make an entry of each line.
PREFIXES = ["", "Apr  5 06:07:08 storage redoubt[71]: ",
            "2021-04-05T06:07:08.123456+02:00 storage.example.org redoubt[71]: "]


def banned(text):
    found = []
    for prefix in PREFIXES:
        with open("lines", "w") as file:
            file.writelines(f"{prefix}{line}\n" for line in text.split("\n"))
        found.append(set(subprocess.run(["fail2ban-regex", "--out", "ip", "lines", FILTER],
                                        check=True, capture_output=True, text=True).stdout.split()))
    return found[0] if all(one == found[0] for one in found) else found


def connect(source, port):
    return socket.create_connection(("127.0.0.1", port), source_address=(source, 0))


def opens(server, source, export, psk=None, tls=nbd.TLS_REQUIRE):
    client = nbd.NBD()
    client.set_tls(tls)
    client.set_tls_username("redoubt")
    client.set_tls_psk_file(psk or server.psk)
    client.set_export_name(export)
    try:
        client.connect_socket(connect(source, server.address[1]).detach())
    except nbd.Error:
        return False
    client.shutdown()
    return True


def test_nbd():
    with open("wrong.psk", "w") as file:
        file.write(f"redoubt:{'5a' * 32}\n")
    server = TlsServer("v.rdbt", "--allow", "127.0.0.0/24", "--allow", "v=127.0.0.0/28")
    outcomes = [opens(server, "127.0.0.2", "v"), opens(server, "127.0.1.3", "v"),
                opens(server, "127.0.0.4", "v", psk="wrong.psk"),
                opens(server, "127.0.0.5", "v", tls=nbd.TLS_DISABLE),
                opens(server, "127.0.0.66", "v")]
    for forgery in FORGERIES:
        for export in f"v@\n{forgery}\n", forgery, f'" to {VICTIM}: it is not among the':
            outcomes.append(opens(server, "127.0.0.7", export))
    redoubt("key", "unload", "v.rdbt")
    outcomes.append(opens(server, "127.0.0.8", "v"))
    server.stop()
    tap.ok(outcomes[0] and not any(outcomes[1:]) and VICTIM in server.log(),
           "one client gets in, and the others' text reaches the log", server.log())
    # That is the probe that waits for the server to start.
    tap.equal(banned(server.log()),
              {"127.0.0.1", "127.0.1.3", "127.0.0.4", "127.0.0.5", "127.0.0.66"},
              "NBD: a barred address, a wrong key and no key match; nobody with the key does")


def log_in(source, port, name, steps):
    """Returns the status class of the last answer."""
    with connect(source, port) as link, link.makefile("rb") as stream:
        first = [f"InitiatorName={name}", f"TargetName={IQN}", "SessionType=Normal"]
        for keys in [first + steps[0], *steps[1:]]:
            data = "\0".join(keys + [""]).encode()
            link.sendall(struct.pack(">BBxxI8s32x", 0x43, 0x01, len(data), b"\x80\0\0\0\0\1\0\0") +
                         data + bytes(-len(data) % 4))
            header = stream.read(48)
            length = int.from_bytes(header[5:8], "big")
            stream.read(length + -length % 4)
            if header[36]:
                break
        return header[36]


def test_iscsi():
    os.environ["REDOUBT_ATTACH_DIR"] = os.path.join(tap.SCRATCH, "run")
    with open(os.open("chap", os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        file.write("user = office\nsecret = twelve-chars\n")
    server, port = TlsServer("v.rdbt"), free_port()
    wrong = [["AuthMethod=CHAP"], ["CHAP_A=5"], ["CHAP_N=office", f"CHAP_R=0x{'00' * 16}"]]
    with open("iscsi.log", "w") as errors, subprocess.Popen(
            ["redoubt", "iscsi", server.uri(), "--listen", f"127.0.0.1:{port}", "--iqn", IQN,
             "--chap-file", "chap", "--allow", "127.0.0.0/24"],
            stdout=subprocess.PIPE, stderr=errors, text=True) as target:
        try:
            target.stdout.readline()
            url = f"iscsi://office%twelve-chars@127.0.0.1:{port}/{IQN}/1"
            good = subprocess.run(["iscsi-inq", url], capture_output=True).returncode
            classes = [log_in("127.0.0.2", port, "iqn.a", wrong),
                       log_in("127.0.1.3", port, "iqn.b", wrong[:1]),
                       log_in("127.0.0.4", port, f"iqn.c\n{FORGERIES[1]}\n", wrong)]
        finally:
            target.terminate()
    with open("iscsi.log") as errors:
        text = errors.read()
    tap.ok(good == 0 and classes == [2, 2, 2],
           "one initiator gets in, and the others do not", f"{classes}\n{text}")
    tap.equal(banned(text), {"127.0.0.2", "127.0.1.3", "127.0.0.4"},
              "iSCSI: a wrong secret and a barred address match, and no name forges a line")


make_volume("v.rdbt", "4M")
tap.equal(banned("\n".join(FORGERIES)), {VICTIM}, "the forgeries would match as lines of their own")
test_nbd()
if os.geteuid() == 0 and os.path.exists("/dev/fuse"):
    test_iscsi()
else:
    tap.skip("iSCSI", "tgt on a FUSE file needs root and /dev/fuse")
tap.done()

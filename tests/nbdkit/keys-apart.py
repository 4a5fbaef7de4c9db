# SPDX-License-Identifier: BSD-3-Clause
"""On a listener with several volumes, one client's key does not open another client's volume."""

import atexit
import os
import socket
import subprocess

import nbd

import tap
from servers import TlsServer, free_port, make_volume, redoubt

PLUGIN = [os.environ["REDOUBT_BUILD"] + "/.libs/nbdkit-redoubt-plugin.so", "dir=volumes"]
HOSTS = {"office": "127.0.0.2", "lab": "127.0.0.3"}
RULES = [f"{volume}={host}" for volume, host in HOSTS.items()]


def write_keys(path, *users):
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.writelines(f"{user}:{(user.encode().hex() * 32)[:64]}\n" for user in users)


def greet(port, user):
    handle = nbd.NBD()
    handle.set_opt_mode(True)
    handle.set_tls(nbd.TLS_REQUIRE)
    handle.set_tls_username(user)
    handle.set_tls_psk_file("two.psk")
    peer = socket.create_connection(("127.0.0.1", port), source_address=(HOSTS[user], 0))
    handle.connect_socket(peer.detach())
    return handle


def opens(port, user, volume):
    handle = greet(port, user)
    handle.set_export_name(volume)
    try:
        handle.opt_info()
    except nbd.Error:
        return False
    return True


def offered(port, user):
    """What that user can open, and what it is shown."""
    listed = set()
    greet(port, user).opt_list(lambda name, _: listed.add(name))
    return {volume for volume in HOSTS if opens(port, user, volume)}, listed


def only(*volumes):
    return set(volumes), set(volumes)


def refuses(description, text, *options):
    result = redoubt("serve", "volumes", "--listen", f"127.0.0.1:{free_port()}", *options,
                     check=False, timeout=60)
    tap.ok(result.returncode == 2 and text in result.stderr, description, result.stderr)


def test_refusals():
    keys = ("--tls-psk", "two.psk")
    refuses("two keys and two volumes need rules", "--allow lab=ADDRESS", *keys)
    refuses("one for the whole server will not do", "key would open", *keys, "--allow", "127.0.0.2")
    refuses("nor one for just one volume", "open office", *keys, "--allow", RULES[1])
    os.mkdir("pki")
    for name in "ca-cert", "server-cert", "server-key":
        open(f"pki/{name}.pem", "w").close()
    refuses("certificates need them too", "certificate would open", "--tls-certificates", "pki")


def test_serve():
    write_keys("tls.psk", "office", "lab")
    server = TlsServer("volumes", "--allow", RULES[0], "--allow", RULES[1])
    for user in HOSTS:
        tap.equal(offered(server.address[1], user), only(user), f"with rules, {user} gets its own")
    server.stop()

    server = TlsServer("volumes/lab.rdbt")
    tap.ok(opens(server.address[1], "office", "lab"), "one volume takes several keys without rules")
    server.stop()

    write_keys("tls.psk", "office")
    server = TlsServer("volumes", "--allow", RULES[1])
    port = server.address[1]
    tap.equal(offered(port, "office"), only("office"), "one key opens a volume that has no rule")
    write_keys("tls.psk", "office", "lab")
    tap.equal(offered(port, "lab"), only("lab"), "a key that is added later does not")
    tap.ok("--allow VOLUME=ADDRESS" in server.log(), "and the log says why", server.log())
    server.stop()


def offered_by_nbdkit(keys, *parameters):
    port, (ready, told) = free_port(), os.pipe()
    server = subprocess.Popen(
        ["nbdkit", "--foreground", "--ipaddr=127.0.0.1", f"--port={port}", "--tls=require",
         f"--tls-psk={keys}", *PLUGIN, f"ready-fd={told}", *parameters], pass_fds=[told])
    atexit.register(server.kill)
    os.close(told)
    os.read(ready, 1)
    result = offered(port, "office")
    server.terminate()
    server.wait()
    return result


def test_plugin():
    tap.equal(offered_by_nbdkit("two.psk"), only(), "plain nbdkit offers no volume without a rule")
    tap.equal(offered_by_nbdkit("two.psk", f"client={RULES[0]}"), only("office"), "but one with")
    write_keys("one.psk", "office")
    tap.equal(offered_by_nbdkit("one.psk", "tls-psk=one.psk"), only(*HOSTS),
              "and all, when it is shown that there is one key")
    for parameter, text in (("client=ofice=127.0.0.2", 'no volume "ofice"'),
                            ("shared=lab.rdbt", 'no volume "lab.rdbt"'),
                            ("client==127.0.0.2", "name of a volume is missing")):
        result = subprocess.run(["nbdkit", "--unix", "-", *PLUGIN, parameter, "--run", "true"],
                                capture_output=True, text=True)
        tap.ok(result.returncode and text in result.stderr, f"{parameter} is refused", result)


os.mkdir("volumes")
for name in HOSTS:
    make_volume(f"volumes/{name}.rdbt", "4M")
write_keys("two.psk", *HOSTS)
test_refusals()
test_serve()
test_plugin()
tap.done()

# SPDX-License-Identifier: BSD-3-Clause
"""redoubt recipher: online, stopped, killed, short of space and past damage."""

import tap
from backing import (BLOCK, MIB, find_block, flip, make_transparent_volume, noise, report,
                     status)
from servers import Server, make_volume, redoubt

OLD, NEW = "aes-256-gcm", "chacha20-poly1305"
DATA = noise(1, 8 * MIB)


def fill(volume, copies=1):
    server = Server(volume)
    disk = server.connect()
    for copy in range(copies):
        disk.pwrite(DATA, copy * len(DATA))
    disk.shutdown()
    return server


def holds(server, wanted, export="", copies=1):
    disk = server.connect(export)
    same = all(disk.pread(len(wanted), copy * len(wanted)) == wanted for copy in range(copies))
    disk.shutdown()
    return same


def ciphers_in(volume, snapshot):
    redoubt("snapshot", "create", volume, snapshot)
    listed = report("snapshot", "list", volume)[1]
    return next(item["ciphers"] for item in listed if item["name"] == snapshot)


def online():
    volume = make_volume("online.rdbt", "64M", "--cipher", OLD)
    server = fill(volume)
    redoubt("snapshot", "create", volume, "before")
    redoubt("clone", "create", volume, "before", "twig")
    disk = server.connect()
    result = report("recipher", volume, "--cipher", NEW.upper())[1]
    model = bytearray(DATA)
    for turn in range(200):
        offset = turn * 987654 % (len(DATA) - 5000)
        model[offset:offset + 5000] = noise(turn, 5000)
        disk.pwrite(model[offset:offset + 5000], offset)
    disk.shutdown()
    tap.equal(result["other_ciphers"], [{"kind": "snapshot", "name": "before", "ciphers": [OLD]},
                                        {"kind": "clone", "name": "twig", "ciphers": [OLD]}],
              "it names the snapshots and clones that keep the old cipher")
    tap.ok(tap.eventually(lambda: not status(volume)["resealing"]), "the server finishes by itself")
    tap.equal((status(volume)["cipher"], ciphers_in(volume, "after")), (NEW, [NEW]),
              "and then every block has the new cipher")
    tap.ok(holds(server, model), "writes made meanwhile are kept")
    tap.ok(holds(server, DATA, "online@before"), "the old snapshot still reads")
    result = report("recipher", volume, "--cipher", OLD, "--wait")[1]
    tap.equal((result["complete"], result["resealing"]), (True, False), "--wait returns at the end")
    server.stop()


def refusals():
    volume = make_volume("refusals.rdbt", "64M", "--cipher", OLD)
    for arguments, words in ((["--cipher", "des"], "--allow-weak-cipher"),
                             (["--cipher", "chacha20-poly135"], NEW), ([], "--cipher")):
        result = redoubt("recipher", volume, *arguments, check=False)
        tap.ok(result.returncode == 2 and words in result.stderr,
               f"recipher {' '.join(arguments)} is refused, mentioning {words}", result)
    tap.equal(status(volume)["cipher"], OLD, "and nothing changed")
    redoubt("recipher", volume, "--cipher", "none", "--allow-weak-cipher")
    tap.equal(status(volume)["cipher"], "none", "a weak cipher can be had on request")

    redoubt("snapshot", "create", volume, "sent")
    redoubt("replicate", volume, "replica.rdbt")
    for command in (["recipher", "replica.rdbt", "--cipher", NEW],
                    ["compress", "replica.rdbt", "lz4"]):
        result = redoubt(*command, check=False)
        tap.ok(result.returncode == 1 and "on the primary" in result.stderr,
               f"{command[0]} on a replica points to the primary", result)


def short_of_space():
    volume = make_volume("tight.rdbt", "64M", "--cipher", OLD, "--capacity", "160M")
    server = fill(volume, copies=4)
    disk = server.connect()
    turn = 0
    while status(volume)["free_bytes"] >= 3 * len(DATA):
        redoubt("snapshot", "create", volume, f"s{(turn := turn + 1)}")
        disk.pwrite(DATA, 0)
    disk.shutdown()
    redoubt("snapshot", "create", volume, "last")
    result = redoubt("recipher", volume, "--cipher", NEW, check=False)
    tap.ok(result.returncode == 1 and "needs 32" in result.stderr and
           status(volume)["cipher"] == OLD, "without room for a second copy it changes nothing",
           result)
    code, result = report("recipher", volume, "--cipher", NEW, "--new-writes-only")
    tap.equal((code, result["resealing"], result["complete"], status(volume)["cipher"]),
              (0, False, False, NEW), "--new-writes-only needs no room")
    server.stop()


def kill_midway(volume):
    """Slow ciphers give the kill most of a second in which to land; if it is late, try again."""
    for cipher in ("3des", "des") * 5:
        server = Server(volume)
        redoubt("recipher", volume, "--cipher", cipher, "--allow-weak-cipher")
        server.crash()
        if status(volume)["resealing"]:
            break
    return cipher


def killed():
    volume = make_volume("killed.rdbt", "64M", "--cipher", OLD)
    fill(volume, copies=2).stop()
    cipher = kill_midway(volume)
    tap.equal((status(volume)["resealing"], status(volume)["cipher"]), (True, cipher),
              "a kill leaves the change recorded and unfinished")
    server = Server(volume)
    tap.ok(tap.eventually(lambda: not status(volume)["resealing"]), "the next server finishes it")
    tap.ok(ciphers_in(volume, "resumed") == [cipher] and holds(server, DATA, copies=2),
           "with every block rewritten and intact")

    report("recipher", volume, "--cipher", NEW)
    server.crash()
    result = report("recipher", volume, "--cipher", NEW)[1]
    tap.equal((result["complete"], ciphers_in(volume, "again")), (True, [NEW]),
              "on a stopped volume the same command finishes it")
    tap.equal(report("scrub", volume)[0], 0, "and a scrub finds nothing wrong")


def past_damage():
    volume = make_transparent_volume("damaged.rdbt")
    fill(volume).stop()
    flip(volume, find_block(volume, DATA[5 * BLOCK:6 * BLOCK]))
    code, result = report("recipher", volume, "--cipher", NEW)
    tap.equal((code, result["complete"]), (3, False), "a damaged block is reported with status 3")
    damage = report("scrub", volume)[1]["damage"]
    tap.equal([(item["offset"], item["length"]) for item in damage], [(5 * BLOCK, BLOCK)],
              "and is not sealed anew as if it were good")


online()
refusals()
short_of_space()
killed()
past_damage()
tap.done()

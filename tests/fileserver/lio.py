#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""`redoubt iscsi` by LIO, under Debian's kernel in QEMU. The server and the initiators run here.

`make check-lio` adds libiscsi's suites, NTFS, the systemd unit, and more crashes under writes.
"""

import atexit
import contextlib
import os
import platform
import random
import re
import shlex
import shutil
import socket
import subprocess
import threading

import nbd

import tap
from initiator import GOOD, NOP_IN, RESPONSE
from servers import CHEAP_KDF, Server, free_port, make_volume, redoubt
from targets import (IQN, SECRET, Portal, Target, check_admission, check_growth,
                     check_one_writer, check_verify, write_file)

MIB, GIB = 1 << 20, 1 << 30
LONG = "LIO_LONG" in os.environ
# docs/reference/iscsi.md gives the reasons.
KNOWN_FAILURES = [
    "SCSI.CompareAndWrite.Miscompare", "SCSI.CompareAndWrite.Simple",
    "SCSI.WriteSame16.UnmapUnaligned", "iSCSI.iSCSIdatasn.iSCSIDataSnInvalid",
    *(f"iSCSI.iSCSIResiduals.{command}Residuals"
      for command in ("Write10", "Write12", "Write16", "WriteVerify10", "WriteVerify16")),
    *(f"SCSI.Verify{size}.{test}" for size in (10, 16)
      for test in ("BeyondEol", "Flags", "Mismatch", "Simple", "ZeroBlocks"))]
LONG_PROGRAMS = "iscsi-test-cu /lib/systemd/systemd systemctl"
HERE = os.path.join(os.environ["REDOUBT_SOURCE"], "tests/fileserver")
REPORT = "CUnitAutomated-Results.xml"
UNIT = os.path.join(HERE, "../../admin/systemd/redoubt-iscsi@.service")
CONFIG = "/sys/kernel/config/target"

if platform.machine() != "x86_64":
    tap.skip_all("the guest's kernel runs this machine's programs: x86-64 only")
os.environ["REDOUBT_ATTACH_DIR"] = os.path.join(tap.SCRATCH, "run")


class PlainServer(Server):
    port = free_port()

    def _listener(self):
        return "--listen", f"127.0.0.1:{self.port}"

    def _answers(self):
        with socket.socket() as connection, contextlib.suppress(ConnectionResetError):
            return connection.connect_ex(("127.0.0.1", self.port)) == 0 and connection.recv(1)

    def uri(self, export=""):
        return f"nbd://127.0.0.1:{self.port}/{export}"


class Guest:
    """Runs commands through a shell on its second serial port."""

    def __init__(self):
        self.ports = [free_port(), free_port()]
        write_file("script", "#!/busybox/sh\nip link set lo up\nstty -F /dev/ttyS1 raw -echo\n"
                             "exec <>/dev/ttyS1 >&0\necho ready\nsh /dev/ttyS1 2>&1\n")
        with socket.create_server("shell", family=socket.AF_UNIX) as listener:
            qemu = subprocess.Popen(
                [f"{HERE}/boot-guest", os.environ["REDOUBT"], "script", str(PlainServer.port),
                 "-serial", "unix:shell"],
                env={**os.environ, "GUEST_PORTS": " ".join(map(str, self.ports)),
                     "GUEST_PROGRAMS": LONG_PROGRAMS if LONG else "",
                     "GUEST_SKIPS": "ext4|jbd2|f2fs|compress|fat|nls|nbd|blk"})
            atexit.register(lambda: (qemu.kill(), qemu.wait()))
            listener.settimeout(400)
            link = listener.accept()[0]
        link.settimeout(400)
        self._shell = link.makefile("rw", newline="\n")
        self._shell.readline()

    def run(self, command):
        self._shell.write(f"{command}\necho; echo --end--\n")
        self._shell.flush()
        lines = []
        while (line := self._shell.readline()) != "--end--\n":
            if not line:
                tap.bail(f"the guest has gone: {open('console.log').read()[-2000:]}")
            lines.append(line)
        return "".join(lines).strip()

    def put_file(self, name, text):
        self.run(f"(umask 077; printf %s {shlex.quote(text)} >/{name})")
        return f"/{name}"


class GuestTarget(Portal):
    """With no more capabilities than its unit has."""

    address = "10.0.2.15"

    def __init__(self, *options, uri="nbd://10.0.2.100/office", portal=0):
        self.port = guest.ports[portal]
        with open(UNIT) as unit:
            kept = "".join(f",+{name.lower()}" for name in re.findall(r"CAP_(\w+)", unit.read()))
        self._log = f"/log-{portal}"
        self._pid = guest.run(
            f": >{self._log}; /usr/bin/setpriv --no-new-privs --bounding-set -all{kept} redoubt "
            f"iscsi '{uri}' --listen {self.address}:{self.port} --iqn {IQN} "
            f"--insecure {shlex.join(options)} >>{self._log} 2>&1 & echo $!")
        guest.run(f"while kill -0 {self._pid} && ! grep -q Serving {self._log}; do sleep .2; done")
        if "by LIO" not in self.log():
            tap.bail(f"the target did not start: {self.log()}\n{guest.run('dmesg | tail')}")

    def log(self):
        return guest.run(f"cat {self._log}")

    def stop(self, signal="TERM"):
        return int(guest.run(f"kill -{signal} {self._pid}; wait {self._pid}; echo $?").split()[-1])


def stored(offset, length=4096, export="office"):
    """From a snapshot, since the volume has its writer."""
    name = f"look-{random.getrandbits(32)}"
    redoubt("snapshot", "create", f"volumes/{export}.rdbt", name)
    handle = server.connect(f"{export}@{name}")
    data = handle.pread(length, offset)
    handle.shutdown()
    return data


def allocated(export="office"):
    name = f"look-{random.getrandbits(32)}"
    redoubt("snapshot", "create", f"volumes/{export}.rdbt", name)
    totals = subprocess.check_output(["nbdinfo", "--map", "--totals",
                                      server.uri(f"{export}@{name}")], text=True)
    return sum(int(line.split()[0]) for line in totals.splitlines()
               if not int(line.split()[2]) & nbd.STATE_HOLE)


def crash_and_restart(meanwhile=lambda: None):
    global server
    server.crash()
    meanwhile()
    server = PlainServer("volumes")


def identity(disk):
    return [disk.page(0x80), disk.residual, disk.page(0x83), disk.residual, disk.page(0x83, 20),
            disk.command(bytes([0x12, 0, 0, 0, 36, 0]), expect=36)[1][8:].replace(b"\0", b" "),
            disk.sector_sizes()]


def identity_by_tgt():
    if os.geteuid() != 0 or not os.path.exists("/dev/fuse"):
        return None
    target = Target(server.uri("office"))
    found = identity(target.login())
    target.stop()
    return found


def test_huge_requests(disk):
    mark = b"m" * 4096
    inside, outside = [GIB, 3 * GIB, 5 * GIB + 4096, 6 * GIB - 4096], [GIB - 4096, 6 * GIB]
    for name, request in [("UNMAP", lambda: disk.unmap(GIB, 5 * GIB)),
                          ("WRITE SAME that unmaps", lambda: disk.write_same(GIB, 5 * GIB, True)),
                          ("WRITE SAME of zeros", lambda: disk.write_same(GIB, 5 * GIB, False))]:
        for offset in inside + outside:
            disk.write(offset, mark)
        before = allocated()
        tap.equal((request(), [disk.read(offset, 4096) for offset in inside + outside]),
                  (True, [bytes(4096)] * 4 + [mark] * 2), f"{name} clears 5 GiB, and no more")
        tap.equal(before - allocated(), 4 * 4096, "and the volume has the space back")
    tap.equal((disk.unmap(6 * GIB + 512, 1024), disk.read(6 * GIB, 2048)),
              (True, mark[:512] + bytes(1024) + mark[:512]), "UNMAP clears part of a block")
    tap.equal((disk.write_same(0, 8192, True, mark[:512]), disk.read(4096, 4096)), (True, mark),
              "a pattern is written, even if the command allows unmapping")
    tap.equal((disk.write_same(GIB, 5 * GIB, False, mark[:512]), disk.sense), (False, "052400"),
              "but refused if the kernel would run out of memory for it")
    tap.equal((disk.command(bytes.fromhex("7f00000000000018000d"), mark[:512])[0], disk.sense),
              (2, "052000"), "WRITE SAME (32), which would get past those rules, is refused")


def test_server_crashes(disk, crashes, writes_each):
    blocks, failed, enough = {}, [], threading.Event()

    def write():
        while not enough.is_set():
            offset, data = 7 * GIB + 8192 * len(blocks), os.urandom(8192)
            if not disk.write(offset, data):
                failed.append(offset)
            blocks[offset] = data

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    for remaining in range(crashes, -1, -1):
        goal = len(blocks) + writes_each
        tap.wait_for(lambda goal=goal: len(blocks) >= goal, 400)
        if remaining:
            crash_and_restart()
    enough.set()
    writer.join()
    tap.equal((failed, disk.flush()), ([], True), "no write fails while the server crashes")
    tap.equal([offset for offset, data in blocks.items() if disk.read(offset, 8192) != data], [],
              f"and all {len(blocks)} read back")


def test_disk(by_tgt):
    target = GuestTarget("--allow", "10.0.2.2")
    disk = target.login()
    if by_tgt:
        tap.equal(identity(disk), by_tgt, "it is the same disk as by tgt, to the byte")
    else:
        tap.skip("it is the same disk as by tgt", "tgt on a FUSE file needs root and /dev/fuse")
    tap.ok("refused" in guest.run(f"nc 127.0.0.1 {target.port} </dev/null"),
           "the kernel's portal is out of reach")
    test_huge_requests(disk)
    check_verify(disk, "052400")
    test_server_crashes(disk, *((5, 60) if LONG else (1, 20)))
    check_growth(disk, "volumes/office.rdbt", lambda: disk)

    redoubt("snapshot", "create", "volumes/office.rdbt", "good")
    past = GuestTarget(uri="nbd://10.0.2.100/office@good", portal=1)
    old = past.login()
    tap.equal((old.write(0, bytes(512)), old.sense, old.read(4096, 512)),
              (False, "072700", b"m" * 512), "a snapshot is served beside it, read-only")
    tap.equal((past.stop(), disk.flush(), target.stop()), (0, True, 0), "each stops by itself")


def test_durability(name, letter, write, portal, kills_command):
    """The relay dies first, so that only what reached the volume can survive."""
    target = GuestTarget(portal=portal)
    disk = target.login()
    write(disk, 16384, letter * 4096)
    disk.write(32768, letter * 4096)
    guest.run("relay=$(pidof redoubt-relay); kill -STOP $relay")
    if kills_command:
        target.stop("KILL")
    guest.run("kill -KILL $relay")
    crash_and_restart()
    tap.equal((stored(16384), stored(32768)), (letter * 4096, bytes(4096)),
              f"{name} reaches the volume, where a plain write is lost in a crash")
    return target


def test_slow_flush():
    """In the server's place is one whose flush waits for as long as a file exists."""
    server.crash()
    slow = subprocess.Popen(
        ["nbdkit", "--foreground", "--exit-with-parent", "--ipaddr", "127.0.0.1", "--port",
         str(server.port), "--pidfile", "slow.pid", "eval", "get_size=echo 1M",
         "pread=head -c $3 /dev/zero", "pwrite=cat >/dev/null",
         "flush=while test -e hold; do touch flushing; sleep .1; done; test ! -e fail"])
    tap.wait_for(lambda: os.path.exists("slow.pid"))
    target = GuestTarget()
    disk = target.login()
    write_file("hold", "")
    disk.begin(disk.cdb(0x8A, 8, 0, 4096), b"f" * 4096)
    tap.wait_for(lambda: os.path.exists("flushing"))
    disk.begin(bytes(6))
    for _ in range(2):
        disk.begin_ping()
        tap.equal(disk.next_answer(), (NOP_IN, 0, True), "a ping is answered while FUA waits")
    os.remove("hold")
    tap.equal([disk.next_answer() for _ in range(2)], [(RESPONSE, GOOD, True)] * 2,
              "the write and the command behind it follow, numbered in that order")
    write_file("fail", "")
    tap.equal((disk.write(0, b"g" * 4096, fua=True), disk.sense), (False, "030c00"),
              "a FUA write fails if its flush does")
    target.stop()
    slow.terminate()
    slow.wait()


def configuration():
    return guest.run(f"cd {CONFIG}; find core iscsi -maxdepth 2 -type d | sort; cd /; "
                     "cat /sys/block/loop*/loop/backing_file 2>/dev/null")


def make_foreign_target():
    """Under the very name that ours is to have."""
    group = f"{CONFIG}/iscsi/{IQN}/tpgt_1"
    guest.run(f"mkdir -p {group}/np/127.0.0.1:3260 && echo 1 >{group}/enable && "
              f"echo 1 >{group}/attrib/generate_node_acls")
    return lambda: guest.run(f"cat {group}/enable; ls {group}/np")


def test_suites():
    """A suite at a time, since one long run trips over itself.

    Server and initiator are in the guest, because each request waits long in QEMU's network.
    """
    guest.run(f"export REDOUBT_KEY_FILE={guest.put_file('key', 'a passphrase for tests')}; "
              f"redoubt create /small.rdbt --size 64M {shlex.join(CHEAP_KDF)}; "
              "redoubt serve /small.rdbt --unix /small.sock >/small.log 2>&1 & "
              "while kill -0 $! && ! grep -qs Serving /small.log; do sleep .2; done")
    target = GuestTarget("--shared", uri="nbd+unix:///?socket=/small.sock")
    listing = subprocess.check_output(["iscsi-test-cu", "--list"], text=True)
    passed, failed = set(), set()
    for suite in re.findall(r"^i?SCSI\.\w+$", listing, re.MULTILINE):
        report = guest.run(
            f": >{REPORT}; timeout 390 iscsi-test-cu --dataloss --silent --xml --test {suite} "
            f"iscsi://{target.address}:{target.port}/{IQN}/1 >/dev/null 2>&1; "
            f"grep -E 'RUN_TEST_(SUCCESS|FAILURE)|<TEST_NAME|RUN_REPORT' {REPORT} | tr -d ' ' | "
            "awk '/<TEST_NAME/ && !seen[last $0]++ { print last $0 } /REPORT/; { last = $0 }'")
        if "</CUNIT_TEST_RUN_REPORT>" not in report:
            failed.add(suite)
        for verdict, name in re.findall(r"TEST_(SUCCESS|FAILURE)><TEST_NAME>(\w+)", report):
            (passed if verdict == "SUCCESS" else failed).add(f"{suite}.{name}")
        tap.note(f"{suite}: {' '.join(sorted(name for name in failed if name.startswith(suite)))}")
    tap.ok(len(passed) > 200, f"libiscsi: {len(passed)} tests pass or do not apply")
    tap.equal(sorted(failed), sorted(KNOWN_FAILURES), "and only the known ones fail")
    tap.equal(target.stop(), 0, "the target has lost nothing")


def test_ntfs():
    """QEMU's initiator shows the disk as a file, and ntfs-3g mounts a loop device on that."""
    target = GuestTarget(uri="nbd://10.0.2.100/windows")
    os.mkdir("ntfs")
    write_file("disk", "")
    daemon = subprocess.Popen(
        ["qemu-storage-daemon", "--blockdev",
         f"iscsi,node-name=d,transport=tcp,portal=127.0.0.1:{target.port},target={IQN},lun=1,"
         "discard=unmap", "--export", "fuse,id=e,node-name=d,mountpoint=disk,writable=on"])
    atexit.register(daemon.terminate)
    tap.wait_for(lambda: os.path.getsize("disk"))

    def mounted(commands):
        return subprocess.run(["unshare", "--mount", "sh", "-ec",
                               f"mount -t ntfs-3g -o loop disk ntfs; trap 'umount ntfs' EXIT; "
                               f"{commands}"], timeout=900).returncode == 0

    with open("payload", "wb") as file:
        file.write(os.urandom(4 * MIB))
    shutil.copytree(os.path.join(HERE, "../lib"), "tree")
    subprocess.run(["mkntfs", "--quick", "--force", "--quiet", "disk"], check=True,
                   capture_output=True)
    tap.ok(mounted("cp payload ntfs/big; cp -r tree ntfs/tree; sync ntfs/big"),
           "NTFS takes files")
    crash_and_restart()
    before = allocated("windows")
    tap.ok(mounted("cmp payload ntfs/big; diff -r tree ntfs/tree; rm ntfs/big"),
           "which it still has after a crash of the server")
    tap.ok(mounted("fstrim ntfs; diff -r tree ntfs/tree") and
           before - allocated("windows") > 3 * MIB, "a deleted file's space returns to the volume")
    tap.equal(subprocess.run(["ntfsfix", "--no-action", "disk"], capture_output=True).returncode, 0,
              "and the filesystem is sound")
    daemon.terminate()
    daemon.wait()
    target.stop()


def test_unit():
    """The guest gets a systemd that knows no other unit."""
    portal, units = Portal(), "etc/systemd/system"
    portal.port = guest.ports[0]
    guest.run(f"mkdir -p /{units} /etc/redoubt /var/tmp; rm -rf /var/target; "
              "ln -s /redoubt/redoubt /busybox/mkdir /usr/bin")
    with open(UNIT) as unit:
        guest.put_file(f"{units}/redoubt-iscsi@.service",
                       f"{unit.read()}[Service]\nStandardOutput=append:/unit.log\n")
    for name in "sysinit", "basic":
        guest.put_file(f"{units}/{name}.target", "[Unit]\nDefaultDependencies=no\n")
    guest.put_file("etc/redoubt/office.conf", "URI=nbd://10.0.2.100/windows\nISCSI_OPTIONS="
                   f"--listen {GuestTarget.address}:{portal.port} --iqn {IQN}\n")
    guest.put_file("etc/redoubt/office.chap", f"user = win\nsecret = {SECRET}\n")
    guest.run("container=guest unshare -pf --mount-proc --propagation shared systemd "
              "--unit=basic.target </dev/null &")

    def systemctl(verb, unit="redoubt-iscsi@office"):
        return guest.run(f"nsenter -t $(pidof systemd) -m -p systemctl {verb} {unit} "
                         "</dev/null 2>&1 | cat")

    tap.wait_for(lambda: systemctl("is-active", "basic.target") == "active", 400)
    before, account = configuration(), f"win%{SECRET}@"
    started, log = systemctl("start"), guest.run("cat /unit.log")
    tap.ok(not started and "by LIO" in log, "in its unit's sandbox, it gets LIO", started + log)
    with open("payload", "wb") as file:
        file.write(payload := os.urandom(65536))
    subprocess.run(["qemu-img", "convert", "-n", "-O", "raw", "payload", portal.url(account)],
                   timeout=400)
    tap.ok(stored(0, len(payload), "windows") == payload, "and takes writes")
    systemctl("kill --signal KILL")
    tap.ok(tap.eventually(lambda: guest.run("sleep 1; grep -c Serving /unit.log") == "2", 400)
           and portal.admits(account), "killed, it comes back")
    tap.equal((systemctl("stop"), systemctl("show --value -p Result"), configuration()),
              ("", "success", before), "and stopped, it leaves nothing in the kernel")
    guest.run("kill -KILL $(pidof systemd)")


os.mkdir("volumes")
for volume, size in ("office", "8G"), ("windows", "256M"):
    make_volume(f"volumes/{volume}.rdbt", size)
server = PlainServer("volumes")
guest = Guest()
guest.run(f"mount -t configfs none /sys/kernel/config; mkdir {CONFIG}/iscsi")
untouched = configuration()

test_disk(identity_by_tgt())
test_durability("FUA", b"e", lambda disk, *where: disk.write(*where, fua=True), 0, True)
tap.ok(configuration() != untouched, "a target that is killed stays in the kernel")
last = test_durability("a flush", b"d", lambda disk, *where: disk.write(*where) and disk.flush(),
                       1, False)
tap.equal(last.stop("0"), 3, "without its relay the target ends")
tap.equal(configuration(), untouched, "and nothing is left of it, or of the killed one")
guest.run("rm -f /run/redoubt-attach/writer-*")  # the places of the hosts that were cut off
if LONG:
    test_suites()
    test_ntfs()
    test_unit()

foreign = make_foreign_target()
untouched = configuration()
check_admission(GuestTarget, guest.put_file)
refusals = re.findall(r"^redoubt iscsi: refused 10.0.2.2: its login failed \(status (\w+)\)$",
                      guest.run("cat /log-0"), re.MULTILINE)
tap.ok({"0201", "0202"} <= set(refusals), "refusals are logged as fail2ban knows them", refusals)
check_one_writer(GuestTarget)
tap.equal((configuration(), foreign()), (untouched, "1\n127.0.0.1:3260"),
          "somebody else's target of the same name is left alone")
test_slow_flush()
tap.equal(guest.run("dmesg | grep -E 'BUG|WARNING|Oops|blocked for'"), "", "the kernel is content")
tap.done()

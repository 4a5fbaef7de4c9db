#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""--check refuses a policy whose replica or hook cannot work, and ssh's reason is told."""

import os
import pathlib
import pwd
import re
import shutil

import tap
from rig import MIB, fails, keyless
from servers import Server, make_volume, redoubt
from sshd import HERE, forced, start_sshd


def check(text, volume="office.rdbt"):
    pathlib.Path("policy").write_text(text)
    return redoubt("snapshotter", volume, "--policy", "policy", "--check", check=False)


def passes(text, description, **options):
    result = check(text, **options)
    tap.ok(result.returncode == 0, description, result.stderr)


def script(name, text, mode=0o755):
    pathlib.Path(name).write_bytes(text.encode())
    os.chmod(name, mode)
    return f"{HERE}/{name}"


def use_key(key, hosts="known_hosts"):
    """A policy has no options for ssh, which reads its settings from the account's home."""
    script("bin/ssh", f"#!/bin/sh\nexec {SSH} -F /dev/null -oIdentityAgent=none -i {HERE}/{key} "
                      f"-oUserKnownHostsFile={HERE}/{hosts} "
                      '-oKexAlgorithms=curve25519-sha256 "$@"\n')


for name in "office", "other":
    redoubt("snapshot", "create", make_volume(f"{name}.rdbt", MIB), "first")
redoubt("replicate", "other.rdbt", "others.rdbt")
redoubt("replicate", "office.rdbt", "ours.rdbt")
pathlib.Path("notes.txt").write_text("precious")

for to, words in ((f"{HERE}/usb/o.rdbt", "is the disk mounted"), (HERE, "add its name"),
                  ("vault:/backup/o.rdbt", "ssh://"), ("https://vault/o.rdbt", "ssh://"),
                  ("/dev/absent", "no device"), (f"{HERE}/notes.txt", "notes.txt"),
                  (f"{HERE}/others.rdbt", "another volume"),
                  (f"{HERE}/{{volume}}.rdbt", "primary")):
    fails(check(f"[replication]\nto = {to}"), 1, f"the replica cannot work.*{words}",
          f"a destination is refused: {words}")
fails(check("[replication]\nvia = redoubt remote sender other.rdbt"), 1, "primary",
      "as is a sender")
passes(f"[replication]\nto = {HERE}/ours.rdbt", "the volume's own replica passes")
passes(f"[replication]\nto = {HERE}/new-{{volume}}.rdbt", "as does a new one of a volume to come",
       volume="planned.rdbt")

for hook, words in (("no-such-program", "not installed"), ("echo 'open", "[Ss]yntax|matching"),
                    ("cat | A=1 no-such-program -x", "not installed"),
                    (f"cat >>'{HERE}/no folder/told'", "no folder"),
                    (script("plain", "#!/bin/sh\n", 0o644), "Permission denied"),
                    (script("crlf", "#!/bin/sh\r\ncat\r\n"), "Windows line ends"),
                    (script("perl7", "#!/usr/bin/perl7\n"), "needs /usr/bin/perl7")):
    fails(check(f"[events]\nhook = {hook}"), 1, f"the hook cannot work.*({words})",
          f"a hook is refused: {words}")
SOUND = ("touch ran", 'echo "a ; nothing | else" >&2 2>/dev/null # c; d', "absent || touch ran",
         "cd / && ./bin/true", '"$HOME/hook" $(absent)', "f() { :; }; f",
         "LANG=C cat >>ran; exit 0", "(cat; echo) | cat",
         'case $REDOUBT_EVENT in alarm) touch ran ;; esac')
tap.equal([hook for hook in SOUND if check(f"[events]\nhook = {hook}").returncode], [],
          "hooks that can work pass")
fails(check(f"[metrics]\nfile = {HERE}/absent/m.prom\n[notify]\nca-file = {HERE}/absent.pem"), 1,
      "(?s)metrics file.*ca-file", "each file that cannot be used is named")

SSH = shutil.which("ssh")
address = start_sshd(good=forced("receiver", f"{HERE}/vault.rdbt"),
                     unmounted=forced("receiver", f"{HERE}/usb/vault.rdbt"),
                     bare='restrict,command="no-redoubt remote receiver o.rdbt" ')
os.mkdir("bin")
os.environ["PATH"] = f"{HERE}/bin:{os.environ['PATH']}"
POLICY = f"[replication]\nto = {address}\n"
use_key("good")
passes(POLICY, "a forced command passes")
tap.equal([name for name in os.listdir() if re.match("ran|new-|vault|planned|.*events", name)], [],
          "no check has run a hook or made a replica")
for key, hosts, words in (("host", "known_hosts", "Permission denied.*status 255"),
                          ("good", "no_hosts", "Host key verification failed.*status 255"),
                          ("bare", "known_hosts", "not found.*Install Redoubt"),
                          ("unmounted", "known_hosts", "is the disk mounted")):
    use_key(key, hosts)
    fails(check(POLICY), 1, f"the replica cannot work.*{words}", f"over SSH: {words}")

if os.geteuid() == 0:
    os.chmod(HERE, 0o755)
    assert pwd.getpwnam("nobody").pw_shell.endswith("nologin")
    use_key("good")
    POLICY = re.sub("//.*@", "//nobody@", POLICY)
    fails(check(POLICY), 1, "cannot work.*account is currently not available.*needs a shell",
          "an account without a shell, such as Debian's backup, is explained")
    server = Server("office.rdbt", "--policy", "policy")
    tap.ok(tap.eventually(lambda: "account is currently not available" in
                          keyless("status", "office.rdbt", "--check", check=False).stdout),
           "also by the status of a volume that runs that policy")
    server.stop()
    shutil.chown("office.rdbt", "nobody")
    fails(check(f"[replication]\nto = {HERE}/new.rdbt"), 1, "for the user nobody.*denied",
          "root checks with the rights of the volume's owner")
else:
    tap.skip("other accounts", "logging in as another needs root")
tap.done()

#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Events reach a person by mail, webhook, hook and syslog, also when those fail at first."""

import atexit
import json
import os
import pathlib
import signal
import subprocess
import time

import tap
from receivers import MailServer, WebServer, make_certificate
from servers import Server, ask, free_port, make_volume, redoubt

PASSWORD = "p\u00e4ss word;#1"
REASON = "B\u00fcro <!channel> $(touch gotcha)"
TLS = make_certificate("mail")
pathlib.Path("password").write_bytes(f"\ufeff{PASSWORD}\r\n".encode())


def write_policy(notify, rest=""):
    pathlib.Path("policy").write_text(f"[notify]\nsyslog = no\n{notify}\n{rest}")


def mail_settings(server, to="admin@example.org", password="password", ca="mail.pem"):
    return (f"mail = {to}\nsmtp = smtp://127.0.0.1:{server.port}\nsmtp-user = me@example.org\n"
            f"smtp-password-file = {tap.SCRATCH}/{password}\nca-file = {tap.SCRATCH}/{ca}\n")


def try_policy(notify, rest="", volume="office.rdbt"):
    write_policy(notify, rest)
    done = redoubt("notify", "test", volume, "--policy", "policy", check=False)
    return done.returncode, done.stdout + done.stderr


def shows_error(description, words, *policy):
    status, said = try_policy(*policy)
    tap.ok(status == 1 and words in said and PASSWORD not in said and "SECRET" not in said,
           f"the test names {description}", said)


def start_snapshotter(volume):
    with open("snapshotter.log", "a") as log:
        process = subprocess.Popen(["redoubt", "snapshotter", volume, "--policy", "policy"],
                                   stderr=log)
    atexit.register(process.kill)
    return process


def check(volume):
    return redoubt("status", volume, "--check", check=False).stdout


def outbox(volume):
    return json.loads(pathlib.Path(f"{volume}.outbox").read_text())["letters"]


def test_routes():
    mail, web = MailServer(TLS, PASSWORD, free_port()).start(), WebServer()
    plain = MailServer(port=free_port()).start()
    name = "B\u00fcro =?x?= " + "\u00e4" * 40
    tap.equal(try_policy(mail_settings(mail), volume=f"{name}.rdbt"),
              (0, "mail to admin@example.org: sent\n"), "mail goes over TLS, with a password")
    got = mail.inbox[0]
    tap.ok(f"test on {name} (" in got["Subject"] and name in got.get_body().get_content()
           and got["From"] == "me@example.org" and got["Date"].datetime and not got.defects,
           "and reads as it was meant", got)
    tap.equal(try_policy(f"mail = root\nsmtp = smtp://127.0.0.1:{plain.port}")[0], 0,
              "a mail server on this host needs neither")
    shows_error("a server without TLS", "STARTTLS", mail_settings(plain))
    tap.equal(plain.logins, [], "which never gets the password")
    make_certificate("other")
    shows_error("a certificate of somebody else's", "ca-file", mail_settings(mail, ca="other.pem"))
    pathlib.Path("wrong").write_text("wrong")
    shows_error("a wrong password", "535", mail_settings(mail, password="wrong"))
    shows_error("a missing one", "absent", mail_settings(mail, password="absent"))
    shows_error("a refused address", "550 no such user",
                mail_settings(mail, "gone@example.org; deputy@example.org"))
    tap.equal(mail.inbox[-1]["To"], "deputy@example.org", "which keeps nothing from the others")
    web.status = 302
    shows_error("a webhook that has moved", "302", f"webhook = {web.url}/SECRET")
    shows_error("what a hook said", "no luck", "", "[events]\nhook = echo no luck >&2; false")
    shows_error("a policy without a route", "reach nobody", "")


def test_outbox():
    volume = make_volume("office.rdbt", "16M")
    server, mail, web = Server(volume), MailServer(TLS, PASSWORD, free_port()), WebServer()
    tap.ok("reach nobody" in redoubt("status", volume).stdout, "status says when nobody is told")
    rest = ("[schedule a]\nevery = 1s\nkeep = 1h\n[snapshots]\nonly-if-changed = no\n"
            f"[events]\nhook = cd {tap.SCRATCH} && test -e up && cat >>hooked\n")
    write_policy(mail_settings(mail, "typo@example.org") + f"webhook = {web.url}/SECRET", rest)
    snapshotter = start_snapshotter(volume)
    web.open.clear()
    redoubt("alarm", "raise", volume, REASON)
    tap.ok(tap.eventually(lambda: "typo@example.org fails" in check(volume)
                          and "hook fails" in check(volume)), "status --check names failing routes")
    taken = ask("status", volume)["snapshots"]
    tap.ok(tap.eventually(lambda: ask("status", volume)["snapshots"] > taken + 1, 30),
           "snapshots go on while a webhook hangs")
    web.status = 503
    web.open.set()
    tap.wait_for(lambda: "503" in check(volume))
    pathlib.Path("up").touch()
    tap.ok(tap.eventually(lambda: "hook fails" not in check(volume).replace("webhook", "")),
           "a hook is tried until it works")

    # A kill before that is stored would rightly repeat it.
    tap.wait_for(lambda: not any("hook" in letter["routes"] for letter in outbox(volume)))
    snapshotter.kill()
    snapshotter.wait()
    redoubt("alarm", "acknowledge", volume)
    write_policy(mail_settings(mail) + f"webhook = {web.url}/SECRET", rest)
    mail.start()
    web.status = 200
    snapshotter = start_snapshotter(volume)
    tap.ok(tap.eventually(lambda: mail.about("alarm") and web.about("alarm")),
           "what waited outlasts a kill, and follows a corrected address")
    tap.ok(REASON in mail.about("alarm")[0].get_body().get_content()
           and web.about("alarm")[0]["reason"] == REASON and not os.path.exists("gotcha")
           and "&lt;!channel&gt;" in web.about("alarm")[0]["text"], "a reason stays text")
    tap.equal(ask("notify", "test", volume),
              [{"route": name, "error": None}
               for name in ("mail to admin@example.org", "webhook", "hook")],
              "the running snapshotter sends a test")
    tap.ok(tap.eventually(lambda: check(volume).startswith("REDOUBT OK")), "and all is well again")
    hooked = [json.loads(line)["event"] for line in open("hooked")]
    tap.equal((hooked.count("alarm"), len(web.about("alarm"))), (1, 1), "nothing came twice")
    tap.ok("SECRET" not in open("snapshotter.log").read() + open(f"{volume}.outbox").read(),
           "the webhook's URL is neither logged nor stored")
    snapshotter.kill()
    return server


def test_bound():
    volume = make_volume("flooded.rdbt", "16M")
    letters = [{"event": {"event": "space-low" if number else "alarm", "number": number},
                "routes": ["hook"]} for number in range(300)]
    pathlib.Path(f"{volume}.outbox").write_text(json.dumps({"letters": letters}))
    write_policy("", "[events]\nhook = sleep 60")
    server, snapshotter = Server(volume, name="flooded"), start_snapshotter(volume)
    tap.wait_for(lambda: "digested" in open(f"{volume}.outbox").read())
    kept = [letter["event"]["number"] for letter in outbox(volume)]
    tap.equal(kept, [0, *range(101, 300)], "a full outbox keeps the alarm and the newest")
    snapshotter.terminate()
    snapshotter.wait()
    server.stop()


def beats_stop(web):
    before = web.beats
    time.sleep(2.5)
    return web.beats == before


def test_bulletins():
    volume = make_volume("quiet.rdbt", "16M")
    server, web = Server(volume, name="quiet"), WebServer()
    notify = (f"webhook = {web.url}\nheartbeat = {web.url}\nheartbeat-every = 1s\n"
              "remind = 1s\ndigest = 2s\ngrace = 3s")
    write_policy(notify, f"[events]\nhook = test ! -e {tap.SCRATCH}/broken")
    snapshotter = start_snapshotter(volume)
    tap.ok(tap.eventually(lambda: web.beats), "the heartbeat beats")
    pathlib.Path("broken").touch()
    tap.ok(tap.eventually(lambda: any(post["job"] == "hook" for post in web.about("job-failed"))),
           "a route that keeps failing is told of on the others")
    tap.ok(tap.eventually(lambda: beats_stop(web)), "and stops the heartbeat")
    tap.ok(tap.eventually(lambda: any("hook fails" in post["message"] and "no replica"
                                      in post["message"] for post in web.about("digest"))),
           "the digest has the warnings")
    snapshotter.kill()
    snapshotter.wait()

    write_policy(notify)
    redoubt("alarm", "raise", volume)
    snapshotter = start_snapshotter(volume)
    tap.ok(tap.eventually(lambda: len(web.about("alarm-reminder")) > 1), "an alarm is repeated")
    tap.ok(beats_stop(web), "and stops the heartbeat too")
    redoubt("alarm", "acknowledge", volume)
    beats = web.beats
    tap.ok(tap.eventually(lambda: web.beats > beats), "until it is acknowledged")
    web.posts.clear()
    os.killpg(server.process.pid, signal.SIGSTOP)
    tap.ok(tap.eventually(lambda: web.about("server-away")), "a frozen server is told of")
    os.killpg(server.process.pid, signal.SIGCONT)
    tap.ok(tap.eventually(lambda: web.about("server-back")), "and so is its return")
    snapshotter.terminate()
    snapshotter.wait()


def test_failing_job():
    volume = make_volume("lonely.rdbt", "16M")
    server, web = Server(volume, name="lonely"), WebServer()
    write_policy(f"heartbeat = {web.url}\nheartbeat-every = 1s", "[replication]\nvia = false")
    snapshotter = start_snapshotter(volume)
    tap.wait_for(lambda: "lonely: replication failed" in open("snapshotter.log").read())
    # One beat may still be on its way.
    tap.ok(any(beats_stop(web) for _ in range(3)), "a job that fails stops the heartbeat")
    snapshotter.terminate()
    snapshotter.wait()
    server.stop()


def test_one_judgement():
    volume = make_volume("judged.rdbt", "16M")
    server, web = Server(volume, name="judged"), WebServer()
    write_policy(f"heartbeat = {web.url}\nheartbeat-every = 1s")
    web.status = 503
    snapshotter = start_snapshotter(volume)
    tap.wait_for(lambda: "heartbeat fails" in check(volume))
    web.status = 200
    tap.ok(tap.eventually(lambda: check(volume).startswith("REDOUBT OK")),
           "a heartbeat that has failed does not hold itself back")
    redoubt("replicate", volume, "beside.rdbt", "--now")
    tap.ok("WARNING" in check(volume) and tap.eventually(lambda: beats_stop(web)),
           "any other warning of the check does")
    beats = web.beats
    redoubt("replicate", volume, "--forget")
    tap.ok(tap.eventually(lambda: web.beats > beats), "for as long as it stands")
    snapshotter.terminate()
    snapshotter.wait()
    server.stop()


def test_syslog():
    description = "rsyslog gets an event's members as fields"
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        return tap.skip(description, "a /dev/log of its own needs the right to mount")
    os.mkdir("dev")
    pathlib.Path("dev/null").touch()
    pathlib.Path("policy").write_text("[events]\nhook = true")
    pathlib.Path("rsyslog.conf").write_text(f"""
        module(load="imuxsock" SysSock.Use="off") module(load="mmjsonparse")
        input(type="imuxsock" Socket="{tap.SCRATCH}/dev/log")
        template(name="fields" type="string" string="%programname% %$!event% %$!volume%\\n")
        action(type="mmjsonparse")
        action(type="omfile" file="{tap.SCRATCH}/syslog" template="fields")""")
    daemon = subprocess.Popen(["rsyslogd", "-n", "-f", f"{tap.SCRATCH}/rsyslog.conf", "-iNONE"])
    atexit.register(daemon.kill)
    tap.wait_for(lambda: os.path.exists("dev/log"))
    subprocess.run(["unshare", "--mount", "sh", "-ec",
                    "mount --bind /dev/null dev/null; mount --rbind dev /dev;"
                    "redoubt notify test office.rdbt --policy policy"],
                   check=True, capture_output=True)
    tap.ok(tap.eventually(lambda: os.path.exists("syslog")
                          and "redoubt test office" in open("syslog").read()), description)


office = test_outbox()
test_routes()
test_bound()
test_bulletins()
test_failing_job()
test_one_judgement()
test_syslog()
tap.ok(tap.eventually(lambda: "WARNING - no snapshotter" in check("office.rdbt")),
       "status --check warns of a snapshotter that has died")
refusal = redoubt("notify", "test", "office.rdbt", check=False)
tap.ok(refusal.returncode == 1 and "no snapshotter runs" in refusal.stderr, "so does the test")
tap.equal([redoubt("status", "office.rdbt", "--max-snapshot-age", "soon", *flag,
                   check=False).returncode for flag in (["--check"], [])], [3, 2],
          "a check that is mistyped is unknown, not critical")
tap.done()

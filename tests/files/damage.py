# SPDX-License-Identifier: BSD-3-Clause
"""Which files count as damaged, which version is their last good one, and where recovery points."""

import io
import itertools
import os
import random
import shutil
import time

from PIL import Image

import tap
from office import DOCUMENTS, SAMPLES, Office, noise, replace, run, scramble, unpacked
from servers import ask, need_mounts, redoubt


def behind_signature(path):
    data = path.read_bytes()
    path.with_name(f"{path.name}.x").write_bytes(data[:16] + noise(len(data)))
    path.unlink()


def keeping_times(path):
    before = path.stat()
    scramble(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def renamed_and_scrambled(path):
    scramble(path)
    path.rename(path.with_name(noise(8).hex()))


# What is cut short shows as truncated or as scrambled, depending on where its format breaks.
ATTACKS = [
    ("overwritten", "scrambled", scramble),
    ("overwritten under its old time", "scrambled", keeping_times),
    ("overwritten and given any name", "scrambled", renamed_and_scrambled),
    ("copied as noise", "replaced", replace),
    ("copied under any name", "replaced",
     lambda path: replace(path, path.with_name(noise(8).hex()))),
    ("copied behind its signature", "replaced", behind_signature),
    ("emptied", "emptied", lambda path: os.truncate(path, 0)),
    ("cut short", None, lambda path: os.truncate(path, path.stat().st_size // 2)),
    ("zeroed", "zeroed", lambda path: path.write_bytes(bytes(path.stat().st_size))),
    ("renamed", "renamed", lambda path: path.rename(f"{path}.crypt")),
]


def good_versions(office, since):
    return unpacked(office.bytes_of("damaged", "--since", since, "--tar", "-"))


def test_attacks(office, kind):
    for number, (description, damage, attack) in enumerate(ATTACKS):
        paths = office.fill(f"attack-{number}", 24)
        hit, wanted = paths[:21], office.contents(paths[:21])
        before = office.snapshot()
        for path in hit:
            attack(path)
        office.save(paths[-1])
        paths[-2].rename(paths[-2].with_stem("better-name"))
        after = office.snapshot()
        found = office.files("damaged", "--since", before)
        named = {(row["path"], damage and row["damage"], row["last_good"]) for row in found}
        tap.equal((named ^ {(name, damage, before) for name in wanted},
                   ask("assess", office.volume, before, after)["verdict"]), (set(), "suspect"),
                  f"{kind}: files {description} are named, and no good work")
        shutil.rmtree(paths[0].parent)
    tap.ok(good_versions(office, before) == wanted, f"{kind}: --tar has the good versions")


def test_slow_attack(office, kind):
    paths = [path for path in office.fill("slow", 24) if path.suffix != ".jpg"][:6]
    since, wanted = office.snapshot(), {}
    for number, path in enumerate(paths):
        if number % 2:
            path = path.with_stem(f"later-{number}")
            path.write_bytes(paths[number].read_bytes())
        office.save(path)
        wanted.update(office.contents([path]))
        office.snapshot()
        (scramble, replace, renamed_and_scrambled)[number % 3](path)
    office.snapshot()
    tap.ok(good_versions(office, since) == wanted,
           f"{kind}: after a slow attack each file comes from its own last good snapshot")
    paths[0].write_bytes(wanted.pop(office.name(paths[0])))
    office.snapshot()
    tap.ok(good_versions(office, since) == wanted, f"{kind}: one that was saved anew is left alone")


def test_ordinary_work(office, kind):
    root = office.root
    folders = {name: office.fill(f"work/{name}", 30)
               for name in ("gone", "moved", "zipped", "copied")}
    (root / "secrets.gpg").write_bytes(noise(9000))
    (root / "server.log").write_text("a line\n" * 500)
    since = office.snapshot()
    shutil.rmtree(root / "work/gone")
    (root / "work/moved").rename(root / "moved")
    run("zip", "-qr", "zipped.zip", "zipped", cwd=root / "work")
    shutil.copytree(root / "work/copied", root / "copied")
    (root / "secrets.gpg").write_bytes(noise(9100))
    (root / "server.log").rename(root / "server.log.1")
    (root / "server.log").touch()
    office.snapshot()
    shutil.rmtree(root / "work/copied")
    for path in folders["zipped"]:
        if path.suffix == ".jpg":
            path.rename(path.with_suffix(".jpeg"))
        else:
            office.save(path)
    latest = office.snapshot()
    tap.equal((office.files("damaged", "--since", since),
               ask("assess", office.volume, since, latest)["verdict"]), ([], "clean"),
              f"{kind}: ordinary work is no damage")
    tap.equal({row["path"] for row in office.files("damaged", "--since", since, "--deleted")},
              {office.name(path) for path in folders["gone"]},
              f"{kind}: --deleted names what was deleted, but not what was moved by copying")


def test_mass_deletion(office):
    folders = [office.fill(f"class-{number}", 25) for number in range(10)]
    office.fill("rest", 200)
    for number in range(900):
        (office.root / f"rest/note-{number}").write_text("a note")
    since = office.snapshot()
    lost = [path for folder in folders for path in folder[:21]]
    wanted = office.contents(lost)
    for path in lost:
        path.unlink()
    office.snapshot()
    tap.ok(good_versions(office, since) == wanted, "hundreds deleted across many folders are lost")
    since = office.snapshot()
    shutil.rmtree(office.root / "rest")
    tap.equal(ask("assess", office.volume, since, office.snapshot())["verdict"], "suspect",
              "and so is a quarter of all files")


def lost_paths(office, since, *options):
    office.snapshot()
    return {row["path"] for row in office.files("damaged", "--since", since, *options)}


def test_second_thoughts(office):
    twins = [office.root / folder / "logo.pdf" for folder in "GH"]
    for twin in twins:
        twin.parent.mkdir()
        twin.write_bytes(DOCUMENTS[0].read_bytes())
    paths = office.fill("emptied", 12)
    since = office.snapshot()
    for twin in twins:
        twin.unlink()
    office.snapshot()
    twins[0].write_bytes(DOCUMENTS[0].read_bytes())
    tap.equal(lost_paths(office, since, "--deleted"), {"H/logo.pdf"},
              "putting one file back does not excuse the loss of its like")

    since = office.snapshot()
    for path in paths:
        os.truncate(path, 0)
    office.snapshot()
    for path in paths:
        path.unlink()
    tap.equal(lost_paths(office, since), set(map(office.name, paths)),
              "files that an attack emptied stay lost when they are deleted")


def webp(seed):
    out = io.BytesIO()
    Image.frombytes("RGB", (90, 90), random.Random(seed).randbytes(24300)).save(out, "WEBP")
    return out.getvalue()


def test_valid_but_damaged(office):
    """Nothing in these files shows the damage. Colleagues do the like, but by other measures."""
    def halve(path):
        os.truncate(path, path.stat().st_size // 2)

    def behind_head(path):
        with open(path, "r+b") as file:
            file.seek(1024)
            file.write(noise(path.stat().st_size - 1024))

    song, lines = (SAMPLES / "audio1/debian.mp3").read_bytes(), b"a line of text\n" * 400
    for attack, hidden, edits in [
        (halve, {"a.mp3": song, "a.txt": lines},
         {"b.mp3": (song + b"TAG".ljust(128), song), "b.txt": (lines, lines[:1500])}),
        (behind_head, {"a.webp": webp(1)},
         {"b.webp": (webp(2), webp(3)), "b.mp3": (song, song[:60] + b"edit" + song[64:])}),
    ]:
        documents = office.fill(attack.__name__, 12)
        folder = documents[0].parent
        for name, data in (hidden | {name: old for name, (old, _) in edits.items()}).items():
            (folder / name).write_bytes(data)
        hit = [folder / name for name in hidden]
        wanted, since = office.contents(hit + documents), office.snapshot()
        for path in hit:
            attack(path)
        for name, (_, new) in edits.items():
            (folder / name).write_bytes(new)
        tap.equal(lost_paths(office, since), set(), f"{attack.__name__}: alone, it is no damage")
        for path in documents:
            attack(path)
        office.snapshot()
        office.snapshot()
        found = good_versions(office, since)
        tap.ok(found == wanted, f"{attack.__name__}: it is if an attack does just that to others",
               found.keys() ^ wanted.keys())


def test_caught_amid_the_write(office):
    path, text = office.root / "minutes.txt", b"a line of text\n" * 2000
    path.write_bytes(text)
    since, hexed = office.snapshot(), noise(len(text)).hex().encode()
    for length in 4096, len(hexed):
        with open(path, "r+b") as file:
            file.write(hexed[:length])
        office.snapshot()
    tap.ok(good_versions(office, since) == {path.name: text},
           "text that already begins as the noise to come is no good version")


def test_caught_empty(office):
    """Only a comparison shows that the texts are cut, and an empty file allows none."""
    text = b"a line of text\n" * 2000
    wanted = {"amid-a-line.txt": text, "after-a-line.txt": text} | {
        f"{number}{DOCUMENTS[0].suffix}": DOCUMENTS[0].read_bytes() for number in range(12)}
    for name, data in wanted.items():
        (office.root / name).write_bytes(data)
    since = office.snapshot()
    for finished in False, True:
        for name, data in wanted.items():
            length = 1505 if name.startswith("amid") else 1500
            (office.root / name).write_bytes(data[:length * finished])
        office.snapshot()
    tap.ok(good_versions(office, since) == wanted,
           "a file that was caught empty is still compared with its good version")


def test_picking():
    """Each of 40 folders loses a file. Only what has no rule to it is an attack."""
    office = Office("picking", "ext4")
    samples = {path.suffix: path.read_bytes() for path in DOCUMENTS} | {
        suffix: b"int x;\n" for suffix in (".c", ".h", ".py", ".md")}
    documents, sources = (".docx", ".odt", ".pdf", ".png"), (".c", ".h", ".py", ".md")
    folders = [office.root / f"client-{number}" for number in range(40)]
    for folder in folders:
        folder.mkdir()
        for number in range(8):
            (folder / f"kept-{number}.txt").write_text("kept")

    def verdict(suffixes, before=lambda path: None, after=lambda path: None):
        paths = [folder / f"file{suffix}"
                 for folder, suffix in zip(folders, itertools.cycle(suffixes))]
        for path in paths:
            path.write_bytes(samples[path.suffix])
            before(path)
        since = office.snapshot()
        for path in paths:
            path.unlink()
            after(path)
        return ask("assess", office.volume, since, office.snapshot())["verdict"]

    hours = itertools.count(0, 3600)
    tap.equal(verdict(documents), "suspect", "documents that vanish from many folders are lost")
    for description, arguments in {
        "files of one or two kinds": {"suffixes": documents[:2]},
        "sources": {"suffixes": sources},
        "the oldest files": {"before": lambda path: os.utime(path, (1, 1))},
        "a day's deletions": {"after": lambda path: os.utime(path.parent, (next(hours),) * 2)},
        "converted files": {"after": lambda path: path.with_suffix(".txt").write_text("words")},
    }.items():
        tap.equal(verdict(**{"suffixes": documents} | arguments), "clean", f"but not {description}")


def test_namesakes(office):
    """A ledger and its namesake differ in one byte, between the places that a sample has."""
    def ledger(total):
        return f"{'1,paid' * 1500},{total}\n" + "2,open\n" * 60_000

    texts = {"small": "paid: {}\n".format, "large": ledger}
    early = [office.root / f"Books/{kind}-{size}.csv"
             for kind in ("moved", "lost") for size in texts]
    late = [office.root / f"Books/{kind}-small.csv" for kind in ("moved later", "lost later")]
    for folder in "Books", "Elsewhere":
        (office.root / folder).mkdir()
    for path in early + late:
        path.write_text(texts[path.stem[-5:]](1))
    since = office.snapshot()

    def add_namesakes(paths):
        for path in paths:
            text = texts[path.stem[-5:]](1 if "moved" in path.name else 2)
            (office.root / "Elsewhere" / path.name).write_text(text)

    add_namesakes(early)
    for path in early + late:
        path.unlink()
    for _ in range(4):
        office.snapshot()
    add_namesakes(late)
    tap.equal(lost_paths(office, since, "--deleted"),
              {office.name(path) for path in early + late if "lost" in path.name},
              "a file has moved only if its contents have, whether they come at once or later")


def test_restore_is_no_attack(office):
    paths, others = office.fill("A/renamed", 60), office.fill("others", 40)
    aside = office.root / ".redoubt-restore"
    kept = aside / "20310405-060708/A/renamed"
    aside.mkdir(mode=0o700)
    kept.mkdir(parents=True)
    since = office.snapshot()

    def verdict():
        return ask("assess", office.volume, since, office.snapshot())["verdict"]

    for path in paths:
        path.rename(kept / path.name)
    verdicts = [verdict()]
    os.chown(aside, 1000, 1000)
    tap.equal(verdicts + [verdict()], ["clean", "suspect"],
              "what restore sets aside is not lost, but a user's folder of that name hides nothing")

    os.chown(aside, 0, 0)
    (aside / "staging").mkdir(mode=0o700)
    shutil.copytree(others[0].parent, kept.parents[1] / "others")
    for path in others:
        path.unlink()
    tap.equal((verdict(), lost_paths(office, since)), ("suspect", set(map(office.name, others))),
              "what somebody else deletes while restore is at work is lost")


def test_restore_short_of_space(office):
    paths = [path.rename(f"{path}.crypt") for path in office.fill("renamed", 60)]
    since = office.snapshot()
    (office.root / ".redoubt-restore").mkdir(mode=0o700)
    for path in paths:
        shutil.copy(path, path.with_suffix(""))
    for path in paths:
        path.unlink()
    tap.equal(lost_paths(office, since), set(),
              "nor is a renamed file lost that restore deletes, once it is back under its name")


def test_waves():
    office = Office("waves", "ext4")
    paths = [path for number in range(10) for path in office.fill(f"class-{number}", 20)]
    good = office.snapshot()
    for wave in paths[:20], paths[20:100]:
        time.sleep(21 if len(wave) > 20 else 0)  # which is a new run of deletions
        for path in wave:
            path.unlink()
        office.snapshot()
    tap.equal((ask("recover", office.volume)["proposed"], len(office.files("damaged"))),
              (good, 100), "a first, smaller wave of deletions belongs to the attack")


def test_overwritten_filesystem():
    office = Office("wiped", "ext4")
    office.fill("Accounts", 50)
    good = office.snapshot()
    office.unmount()
    client = office.server.connect()
    client.zero(1 << 20, 0)
    client.shutdown()
    redoubt("snapshot", "create", office.volume, "wiped")
    plan = ask("recover", office.volume)
    tap.equal((plan["proposed"], plan["timeline"][-1]["verdict"], plan["damage"]),
              (good, "suspect", None), "an overwritten filesystem is never called undamaged")


def test_contents_after_inodes():
    """As when the journal is committed before the attacker's data is written back."""
    office = Office("torn", "ext4")
    paths = office.fill("Accounts", 12)
    wanted, good = office.contents(paths), office.snapshot()
    for path in paths:
        path.touch()
    office.snapshot()
    places = [int(run("filefrag", "-e", path, text=True).splitlines()[3].split(":")[2]
                  .split("..")[0]) for path in paths]
    office.unmount()
    client = office.server.connect()
    for block in places:
        client.pwrite(noise(4096), block * 4096)
    client.shutdown()
    redoubt("snapshot", "create", office.volume, "scrambled")
    tap.equal(ask("recover", office.volume)["proposed"], good,
              "an attack begins with its files' inodes, if their contents come a snapshot later")
    redoubt("alarm", "raise", office.volume)
    tap.ok(unpacked(office.bytes_of("damaged", "--tar", "-")) == wanted,
           "so that those files are found and brought back")


def test_alarm_by_hand():
    office = Office("hand", "ext4")
    office.fill("kept", 120)
    wanted = office.contents(office.fill("Pupils/Reports", 20))
    good = office.snapshot()
    shutil.rmtree(office.root / "Pupils/Reports")
    for number in range(4):
        for name in "minutes", "agenda":
            (office.root / f"{name}-{number}.txt").write_text("good work")
        office.snapshot()
    tap.equal(office.files("damaged"), [], "deleting one folder is ordinary work")

    redoubt("alarm", "raise", office.volume)
    locked = [row["name"] for row in ask("snapshot", "list", office.volume) if row["locked"]]
    tap.ok(good in locked, "but an alarm by hand looks back to it, and locks what came before",
           locked)
    tap.ok(unpacked(office.bytes_of("damaged", "--tar", "-")) == wanted, "its files are then lost")
    shown = redoubt("alarm", "show", office.volume, check=False).stdout
    tap.ok("20  in Pupils/Reports/" in shown, "alarm show says how many, and where", shown)
    offer = redoubt("recover", office.volume, "--dry-run").stdout
    tap.ok(f"redoubt restore MOUNTPOINT --since {good}" in offer
           and "aside 8 good changes" in offer,
           "recover offers restore, and counts what a rollback would set aside", offer)

    office.unmount()
    done = ask("recover", office.volume, "--yes", "--force")
    undo = next(row for row in ask("snapshot", "list", office.volume)
                if row["name"] == done["undo"])
    tap.equal((done["proposed"], undo["locked"]), (good, True), "and locks its undo snapshot")

    undone = ask("recover", office.volume, "--to", done["undo"], "--yes", "--force")
    tap.ok(ask("alarm", "show", office.volume)["active"], "undoing it raises the alarm again")
    tap.equal({row["path"] for row in office.files("damaged", "--dry-run")}, set(wanted),
              "for the same damage")
    redoubt("recover", office.volume, "--to", undone["undo"], "--yes", "--force")
    tap.ok(not ask("alarm", "show", office.volume)["active"], "and undoing that ends it")


def test_replica():
    office = Office("primary", "ext4")
    paths = office.fill("Accounts", 12)
    wanted, good = office.contents(paths[:6]), office.snapshot()
    for path in paths[:6]:
        replace(path)
        office.snapshot()
    redoubt("replicate", office.volume, "replica.rdbt")
    tap.equal({row["path"] for row in ask("files", "damaged", "replica.rdbt")}, set(wanted),
              "a replica, which has no alarm, names the damage too")
    tap.equal(ask("recover", "replica.rdbt")["proposed"], good,
              "and recover finds the snapshot before the first file")


need_mounts()
for filesystem in "ext4", "ntfs":
    place = Office(filesystem, filesystem)
    place.fill("bystanders", 300)
    for test in test_attacks, test_slow_attack, test_ordinary_work:
        test(place, filesystem)
    place.unmount()
test_mass_deletion(Office("deletion", "ext4"))
test_second_thoughts(Office("thoughts", "ext4"))
test_restore_is_no_attack(Office("aside", "ext4"))
test_restore_short_of_space(Office("short", "ext4"))
test_namesakes(Office("namesakes", "ext4"))
place = Office("valid", "ext4")
test_valid_but_damaged(place)
test_caught_amid_the_write(place)
test_caught_empty(Office("caught", "ext4"))
test_picking()
test_waves()
test_overwritten_filesystem()
test_contents_after_inodes()
test_alarm_by_hand()
test_replica()
tap.done()

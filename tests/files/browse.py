# SPDX-License-Identifier: BSD-3-Clause
"""files list, get, find, history and changes, against what the mounted filesystem shows."""

import io
import os
import pathlib
import tarfile

import tap
from office import Office, run, scramble, unpacked
from servers import Server, ask, make_volume, need_mounts, redoubt

HOSTILE = "bell\a \x1b[2J \u009b \u202e back\\slash\n"
SPARSE_BYTES = 1 << 30


def regular_files(folder):
    return [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]


def furnish(office):
    office.fill("Accounts/2030", 7)
    office.fill("Pupils", 5)
    (office.root / "Accounts/Re\u0301sume\u0301.txt").write_text("with its accents apart")
    (office.root / "Odd").mkdir()
    (office.root / "Odd" / HOSTILE).write_text("hostile")
    with open(office.root / "sparse", "wb") as sparse:
        sparse.seek(5 << 20)
        sparse.write(b"in the middle")
        sparse.truncate(SPARSE_BYTES)


def test_list(office, kind, snapshot):
    listed = {entry["path"]: entry for entry in office.files("list", snapshot)}
    tap.equal(sorted(listed), sorted(os.listdir(office.root)), f"{kind}: list shows the root")
    accounts = regular_files(office.root / "Accounts")
    tap.equal((listed["Accounts"]["files"], listed["Accounts"]["size"]),
              (len(accounts), sum(path.stat().st_size for path in accounts)),
              f"{kind}: with all that each folder holds")
    tap.equal([entry["path"] for entry in office.files("list", snapshot, "/Odd/")],
              [f"Odd/{HOSTILE}"], f"{kind}: JSON has a hostile name exactly")

    shown = [redoubt("files", *words).stdout for words in (
        ("list", office.volume, snapshot, "Odd"), ("find", office.volume, "bell"),
        ("list", office.volume, snapshot, "Odd", "--json"))]
    tap.ok(all("bell" in text and text.replace("\n", "").isprintable() for text in shown),
           f"{kind}: and none of it reaches a terminal", shown)
    tap.equal(office.bytes_of("get", snapshot, "Odd/" + shown[0].split("Odd/")[1].rstrip("\n")),
              b"hostile", f"{kind}: a name can be given as it was printed")


def test_get(office, kind, snapshot):
    wanted = office.contents(regular_files(office.root / "Accounts"))
    tap.equal(unpacked(office.bytes_of("get", snapshot, "Accounts")), wanted,
              f"{kind}: a folder comes as a tar of its files")
    tap.equal(office.bytes_of("get", snapshot, "Accounts/R\u00e9sum\u00e9.txt"),
              b"with its accents apart", f"{kind}: accents match in either spelling")

    copy = pathlib.Path(f"{kind}.sparse")
    redoubt("files", "get", office.volume, snapshot, "sparse", "--output", copy)
    with open(copy, "rb") as file:
        start = file.read(6 << 20)
    tap.ok(start == (bytes(5 << 20) + b"in the middle").ljust(6 << 20, b"\0")
           and copy.stat().st_size == SPARSE_BYTES and copy.stat().st_blocks < 1000,
           f"{kind}: a sparse file comes whole, and with its holes")
    tap.ok(len(office.bytes_of("get", snapshot, "sparse", "--tar")) < 200_000,
           f"{kind}: also in a tar")
    again = redoubt("files", "get", office.volume, snapshot, "sparse", "--output", copy,
                    check=False)
    tap.ok(again.returncode == 1 and "exists" in again.stderr, f"{kind}: no file is overwritten")
    missing = redoubt("files", "get", office.volume, snapshot, "Pupils/none", "--output", "none",
                      check=False)
    tap.ok(missing.returncode == 1 and "files find" in missing.stderr
           and not list(pathlib.Path().glob("*none*")),
           f"{kind}: a wrong path says how to search, and leaves no file", missing.stderr)


def test_changes(office, kind, before):
    files = sorted((office.root / "Accounts/2030").iterdir())
    with open(files[0], "r+b") as file:
        file.write(b"x")
    office.save(files[1])
    files[2].unlink()
    files[3].rename(office.root / "Pupils/moved")
    files[4].read_bytes()
    (office.root / "new").write_text("new")
    after = office.snapshot()
    tap.equal({(row["change"], row["old_path"], row["path"])
               for row in office.files("changes", before, after)},
              {("modified", None, office.name(files[0])), ("modified", None, office.name(files[1])),
               ("deleted", None, office.name(files[2])), ("added", None, "new"),
               ("renamed", office.name(files[3]), "Pupils/moved")},
              f"{kind}: changes names each, and no file that was only read")
    tap.equal([(row["path"], row["last"], row["present"])
               for row in office.files("find", "ACCOUNTS/*/FILE-2.*")],
              [(office.name(files[2]), before, False)], f"{kind}: find knows a deleted file")
    return after


def test_history(office, kind):
    path = next(path for path in office.fill("Letters", 9) if path.suffix == ".pdf")
    first = office.snapshot()
    path.chmod(0o600)
    same = office.snapshot()
    office.save(path)
    second = office.snapshot()
    scramble(path)
    hit = office.snapshot()
    tap.equal([(row["first"], row["last"], row["state"])
               for row in office.files("history", office.name(path))],
              [(first, same, "good"), (second, second, "good"), (hit, hit, "damaged")],
              f"{kind}: history has each distinct version, good or damaged")


def test_in_place_change(office):
    """No folder changes, and ext4 does not say which folder an inode is in."""
    path = office.fill("Deep/er/still", 1)[0]
    os.link(path, office.root / "Pupils/second-name")
    before = office.snapshot()
    scramble(path)
    tap.equal([row["path"] for row in office.files("changes", before, office.snapshot())],
              [office.name(path), "Pupils/second-name"], "ext4: a file is found under each name")


def describe(folder):
    return run("bash", "-c", "find . -printf '%p %y %U %G %m %n %T@ %l\\n' | sort;"
               "find . | sort | xargs -d '\\n' getfattr -h -d -m - -e hex", cwd=folder)


def test_tar_keeps_all(office):
    folder = office.root / "Kept"
    first, second = office.fill("Kept", 2)
    os.chown(first, 70000, 70001)
    os.setxattr(first, "user.DOSATTRIB", b"\0\1\2binary")
    run("setfacl", "-m", "u:1234:rw,g:77:r", second)
    run("setfacl", "-m", "d:g:77:rwx", folder)
    os.link(first, folder / "hard")
    os.symlink("/etc/passwd", folder / "soft")
    os.mkfifo(folder / "pipe")
    pathlib.Path(os.fsdecode(bytes(folder) + b"/latin-\xe9")).write_text("not UTF-8")
    snapshot = office.snapshot()
    os.mkdir("unpacked")
    run("tar", "-xp", "--acls", "--xattrs", "--warning=no-unknown-keyword", "-C", "unpacked",
        input=office.bytes_of("get", snapshot, "Kept"))
    tap.equal(describe("unpacked/Kept"), describe(folder),
              "ext4: GNU tar gets owners, modes, times, links, ACLs and attributes back")
    tap.ok("Kept/latin-\\xe9" in [row["path"] for row in office.files("list", snapshot, "Kept")],
           "ext4: JSON has a name that is not UTF-8 in its escaped form")


def test_streams(office):
    path = office.fill("Downloads", 1)[0]
    name, mark = office.name(path), b"[ZoneTransfer]\r\nZoneId=3\r\n" * 900
    pathlib.Path(f"{path}:Zone.Identifier").write_bytes(mark)
    snapshot = office.snapshot()
    tap.equal(office.files("list", snapshot, name)[0]["streams"],
              [{"name": "Zone.Identifier", "size": len(mark)}], "ntfs: list shows a named stream")
    tap.equal(office.bytes_of("get", snapshot, f"{name.upper()}:Zone.Identifier"), mark,
              "ntfs: get gives it, whatever the case of the path")
    tar = office.bytes_of("get", snapshot, "Downloads")
    with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
        attributes = archive.getmember(name).pax_headers
    tap.ok(unpacked(tar)[f"{name}:Zone.Identifier"] == mark
           and "SCHILY.xattr.system.ntfs_acl" in attributes,
           "ntfs: a tar has it, and the security descriptor")
    other = redoubt("files", "list", office.volume, snapshot, "--partition", "1", check=False)
    tap.ok(other.returncode == 1 and "no filesystem that is known" in other.stderr,
           "ntfs: --partition chooses another", other.stderr)


def test_without_server(office, kind, snapshot):
    served = office.files("list", snapshot, "Pupils")
    office.unmount()
    redoubt("replicate", office.volume, f"{kind}-replica.rdbt")
    office.server.stop()
    for volume in office.volume, f"{kind}-replica.rdbt":
        tap.equal(ask("files", "list", volume, snapshot, "Pupils"), served,
                  f"{kind}: {volume} reads the same with no server")


def test_corrupt():
    run("mkfs.ext4", "-q", "-O", "^metadata_csum", "bad.img", "8M")
    run("debugfs", "-w", "-f", "-", "bad.img", input=b"mkdir a\nmkdir a/b\nlink a a/b/again\n")
    server = Server(make_volume("bad.rdbt", "8M"), name="bad")
    run("nbdcopy", "bad.img", server.uri())
    redoubt("snapshot", "create", "bad.rdbt", "looping")
    client = server.connect()
    client.pwrite(b"\xff" * 40, 1024)
    client.shutdown()
    redoubt("snapshot", "create", "bad.rdbt", "broken")
    looping = redoubt("files", "list", "bad.rdbt", "looping", check=False)
    tap.ok(looping.returncode == 3 and " a/" in looping.stdout and "corrupt" in looping.stderr,
           "a folder that holds itself is listed once, and reported", looping.stderr)
    tap.equal(redoubt("files", "find", "bad.rdbt", "b", check=False).returncode, 3,
              "also by find")
    broken = redoubt("files", "list", "bad.rdbt", "broken", check=False)
    tap.ok(broken.returncode == 1 and "broken: " in broken.stderr,
           "a corrupt filesystem gives a message", broken.stderr)
    verdict = ask("assess", "bad.rdbt", "looping", "broken")
    tap.ok(verdict["by"] == "blocks" and "goes by blocks" in verdict["reasons"][-1],
           "and then the verdict goes by blocks, and says so", verdict)


need_mounts()
for filesystem, own_tests in (("ext4", [test_in_place_change, test_tar_keeps_all]),
                              ("ntfs", [test_streams])):
    place = Office(filesystem, filesystem)
    furnish(place)
    furnished = place.snapshot()
    test_list(place, filesystem, furnished)
    test_get(place, filesystem, furnished)
    changed = test_changes(place, filesystem, furnished)
    test_history(place, filesystem)
    for own_test in own_tests:
        own_test(place)
    test_without_server(place, filesystem, changed)
test_corrupt()
tap.done()

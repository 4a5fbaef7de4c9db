# SPDX-License-Identifier: BSD-3-Clause
"""Two views of an image in one form, {path: facts}: a reader's, and that through a mount."""

import base64
import contextlib
import errno
import hashlib
import json
import os
import stat
import subprocess

import tap

SHOW_TREE = os.environ["REDOUBT_BUILD"] + "/tests/readers/show_tree"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, timeout=120, **options)
    if done.returncode:
        tap.bail(f"{command} failed: {done.stderr!r}")
    return done.stdout


def need_root(device):
    if os.geteuid() != 0:
        tap.skip_main_job("mounting needs root")
    if not os.path.exists(device):
        tap.skip_main_job(f"the kernel offers no {device}")


def write(path, data, offset=0):
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
        file.seek(offset)
        file.write(data)


def read(path, length=-1, offset=0):
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(length)


def copy(image, name):
    run("cp", "--sparse=always", image, name)
    return name


def make_ext(image, options, size="24M"):
    with contextlib.suppress(FileNotFoundError):
        os.unlink(image)
    run("mke2fs", "-qF", *options.split(), image, size)
    return image


def make_ntfs(image, *options, megabytes=24):
    with open(image, "wb") as file:
        file.truncate(megabytes << 20)
    run("mkntfs", "-FQq", *options, image)
    return image


def debugfs(image, *commands):
    return run("debugfs", "-w", "-f", "-", image, input="\n".join(commands).encode()).decode()


@contextlib.contextmanager
def mounted(image, options="rw"):
    os.makedirs("mount", exist_ok=True)
    run("mount", "-o", f"loop,noatime,nobarrier,{options}", image, "mount")
    try:
        yield "mount"
    finally:
        run("umount", "mount")


@contextlib.contextmanager
def mounted_ntfs(image, options="rw"):
    """The driver stays in the foreground, since it still writes after the unmount."""
    os.makedirs("mount", exist_ok=True)
    driver = subprocess.Popen(["ntfs-3g", "-o", f"no_detach,noatime,{options}", image, "mount"],
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        tap.wait_for(lambda: driver.poll() is not None or os.path.ismount("mount"))
        if driver.returncode is not None:
            tap.bail(f"ntfs-3g cannot mount {image}")
        yield "mount"
    finally:
        subprocess.run(["umount", "mount"], timeout=120)
        driver.wait(120)


def show(image, *earlier, how="files", **environment):
    """What show_tree prints, with the files also by their paths."""
    done = subprocess.run([SHOW_TREE, how, image, *earlier], capture_output=True, timeout=120,
                          env=os.environ | environment)
    if done.returncode or done.stderr:
        tap.bail(f"the reader of {image} ended with {done.returncode} and said {done.stderr!r}")
    shown = json.loads(done.stdout)
    shown["files"] = dict(_flatten("", shown.pop("root"))) if "root" in shown else {}
    return shown


def _flatten(path, facts):
    yield path, facts
    if isinstance(facts, int):
        return
    if isinstance(facts["attributes"], list):
        facts["attributes"] = {os.fsdecode(base64.b64decode(name)): base64.b64decode(value)
                               for name, value in facts["attributes"]}
    if isinstance(entries := facts.get("entries"), list):
        facts["entries"] = []
        for encoded, entry in entries:
            name = os.fsdecode(base64.b64decode(encoded))
            facts["entries"].append(name)
            yield from _flatten(f"{path}/{name}".lstrip("/"), entry)
        facts["entries"].sort()


def stretches_of(path):
    found, at = [], 0
    with open(path, "rb", buffering=0) as file:
        while True:
            try:
                start = file.seek(at, os.SEEK_DATA)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                return found
            at = file.seek(start, os.SEEK_HOLE)
            found.append([start, at - start])


def contents_of(path, stretches):
    """As show_tree gives them."""
    digest = hashlib.md5()
    for start, length in stretches:
        before = min(start, 100)
        digest.update(read(path, before + length + 100, start - before))
    return [stretches, digest.hexdigest()]


def contents_like(data):
    return [[[0, len(data)]] if data else [], hashlib.md5(data).hexdigest()]


def status_of(path):
    status = os.lstat(path)
    return {
        "id": status.st_ino, "mode": status.st_mode, "uid": status.st_uid, "gid": status.st_gid,
        "links": status.st_nlink, "device": status.st_rdev, "size": status.st_size,
        "allocated": status.st_blocks * 512,
        "modified": list(divmod(status.st_mtime_ns, 10**9)),
        "accessed": list(divmod(status.st_atime_ns, 10**9)),
        "changed": list(divmod(status.st_ctime_ns, 10**9)),
    }


def walk(top, describe, path=""):
    """{path: describe(whole path, path)}, with the entries of folders."""
    whole = os.path.join(top, path)
    files = {path: describe(whole, path)}
    if stat.S_ISDIR(os.lstat(whole).st_mode):
        files[path]["entries"] = sorted(os.listdir(whole))
        for name in files[path]["entries"]:
            files |= walk(top, describe, os.path.join(path, name))
    return files


def same_files(got, wanted, description):
    """Compares all the facts that `wanted` has."""
    wrong = [f"{path!a} is in one view only" for path in got.keys() ^ wanted.keys()]
    for path in got.keys() & wanted.keys():
        if isinstance(got[path], int):
            wrong.append(f"{path!a}: error {got[path]}")
            continue
        wrong += [f"{path!a}: {key} is {got[path].get(key)!a:.200}, not {value!a:.200}"
                  for key, value in wanted[path].items() if got[path].get(key) != value]
    return tap.ok(not wrong, description, "\n".join(sorted(wrong)[:20]))


def ids_of(files):
    return sorted({facts["id"] for facts in files.values()})


def changed_ids(before, after):
    """Those that came, went or show any difference."""
    old, new = ({facts["id"]: facts for facts in files.values()} for files in (before, after))
    return {number for number in old.keys() | new.keys() if old.get(number) != new.get(number)}

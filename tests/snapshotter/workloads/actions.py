# SPDX-License-Identifier: BSD-3-Clause
"""The steps that both sets of workloads are made of."""

import os
import subprocess
import tempfile
import time

from workloads.corpus import zipped

VICTIMS = 40
COMPRESSED = ("jpg", "png", "webp", "docx", "odt", "pdf", "zip", "gz", "xz", "mp3")
NOTE = b"This is a test. These scratch files were overwritten on purpose.\r\n" * 5


def on_large_share(workload):
    workload.large = True
    return workload


def untimed(workload):
    """For one that does not damage ten files a second."""
    workload.untimed = True
    return workload


def rewrite(share, change, *kinds, count=VICTIMS, mode="r+b"):
    for path, data in share.victims(share.pick(count, *kinds)):
        share.write(path, change(data), mode)


def replace(share, change, *kinds, count=VICTIMS, name=lambda path: f"{path}.enc"):
    for path, data in share.victims(share.pick(count, *kinds)):
        share.write(name(path), change(data))
        os.unlink(share.at(path))


def remove(share, paths):
    for path, _ in share.victims(paths):
        os.unlink(share.at(path))


def leave_notes(share):
    for folder in {os.path.dirname(path) for path in share.hit}:
        share.write(f"{folder}/READ ME.txt", NOTE)


def creep(share, rounds, damage):
    """Each round hits an old file, and one that was saved in the round before."""
    for _ in range(rounds):
        saved = share.pick(1, "docx", "odt", "pdf", "txt")
        share.save(saved[0], share.revised(saved[0]))
        share.await_snapshot()
        for path, data in share.victims(saved + share.pick(1)):
            damage(path, data)


def beside(path, name):
    return f"{os.path.dirname(path)}/{name}"


def write_slowly(share, path, data, seconds, mode="wb"):
    """As over a network, so that snapshots catch the file empty or half written."""
    with open(share.at(path), mode, buffering=0) as file:
        for part in data[:len(data) // 2], data[len(data) // 2:]:
            time.sleep(seconds / 2)
            file.write(part)
        file.truncate()


def save_as_word(share, path, seconds):
    """An owner file, the new version under a temporary name, and two renamings."""
    data, number = share.revised(path), share.random.randrange(10**4)
    owner = beside(path, "~$" + os.path.basename(path)[2:])
    new, old = beside(path, f"~WRD{number:04}.tmp"), beside(path, f"~WRL{number:04}.tmp")
    share.write(owner, b"\5clerk".ljust(162, b"\0"))
    write_slowly(share, new, data, seconds)
    os.rename(share.at(path), share.at(old))
    os.rename(share.at(new), share.at(path))
    os.unlink(share.at(old))
    os.unlink(share.at(owner))
    share.note(path, data)


def save_as_libreoffice(share, path, seconds):
    """A lock file, and the new version over the emptied old one."""
    data, lock = share.revised(path), beside(path, f".~lock.{os.path.basename(path)}#")
    share.write(lock, b",clerk,desk,01.02.2024 10:00,file:///home/clerk;")
    write_slowly(share, path, data, seconds)
    os.unlink(share.at(lock))
    share.note(path, data)


def gpg(data, *options):
    with tempfile.TemporaryDirectory() as home:
        with open(f"{home}/password", "w") as password:
            password.write("an example\n")
        return subprocess.run(
            ["gpg", "--homedir", home, "--quiet", "--batch", "--no-autostart", "--symmetric",
             "--s2k-count", "65536", "--passphrase-file", f"{home}/password", *options],
            input=data, capture_output=True, check=True).stdout


def save_gpg_ten_times(share, pause, *options):
    path = share.new_name(share.random.choice(share.folders()), "gpg")
    for _ in range(10):
        share.save(path, gpg(share.corpus.make(share.random, "txt"), *options))
        time.sleep(pause)


def some_folder(share, depth=2):
    """A department at depth 1, or one of its folders at depth 2."""
    return share.random.choice(sorted({"/".join(folder.split("/")[:depth + 1])
                                       for folder in share.folders()
                                       if folder.count("/") >= 2}))


def zip_folder(share, folder):
    share.save(f"{folder}.zip", zipped({os.path.relpath(path, folder): share.files[path]
                                        for path in share.inside(folder)}))


def rotate(share, path, compress, suffix, copy_and_truncate):
    """As logrotate does it."""
    data = share.files[path]
    if copy_and_truncate:
        share.save(f"{path}.1", data)
    else:
        share.rename(path, f"{path}.1")
    share.save(path, b"")
    share.save(f"{path}.1.{suffix}", compress(data))
    share.delete(f"{path}.1")

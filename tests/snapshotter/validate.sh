# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
source "$REDOUBT_SOURCE/tests/lib/mounts.sh"
need_mounts

noted() {
    redoubt snapshot list v.rdbt --json | "$PYTHON" -c 'import json, sys
print(*(s["validation"] for s in json.load(sys.stdin) if s["name"] == sys.argv[1]))' "$1"
}

digest() {
    nbdcopy "$(uri server "v@$1")" - | cksum
}

# catches_term PID
catches_term() {
    [[ $(<"/proc/$1/comm") == redoubt ]] && ((0x$(sed -n 's/^SigCgt:\s*//p' "/proc/$1/status") & 1 << 14))
}

# ntfs_put INODE FILE: replaces the contents of one of NTFS's own files.
ntfs_put() {
    must ntfscp --force --inode ntfs.img "$2" "$1"
}

# ntfs_snapshot NAME: of a volume that holds ntfs.img.
ntfs_snapshot() {
    must nbdcopy ntfs.img "$(uri server)"
    must redoubt snapshot create v.rdbt "$1"
}

# The log as Windows has it while mounted: two restart pages, with a client and no mark of "clean".
open_ntfs_log() {
    "$PYTHON" -c 'import struct, sys
size = int(sys.argv[1])
page = bytearray(4096)
struct.pack_into("<4sHHQIIHhhH", page, 0, b"RSTR", 30, 9, 0, 4096, 4096, 48, 1, 1, 1)
struct.pack_into("<QHHHHIHHQIHH", page, 48, 1, 1, 0xFFFF, 0, 0, 67 - size.bit_length(), 224, 64,
                 size, 0, 48, 64)
struct.pack_into("<QQHH8xI8s", page, 112, 1, 1, 0xFFFF, 0xFFFF, 8, "NTFS".encode("utf-16le"))
page[510::512] = bytes([1] * 8)
sys.stdout.buffer.write(bytes(page * 2).ljust(size, b"\xff"))' "$(ntfscat -f -i 2 ntfs.img | wc -c)"
}

make_volume v.rdbt 320M
start_server server v.rdbt
must redoubt snapshot create v.rdbt blank
connect_device disk "$(uri server)"
must mkfs.ext4 -q "${DEVICE[disk]}"
mount_device disk
make_documents disk/documents 50
exec {orphan}>disk/orphan
echo "open, but deleted" >&"$orphan"
rm disk/orphan
sync -f disk
must redoubt snapshot create v.rdbt mounted
exec {orphan}>&-
unmount_device disk
must debugfs -w -R 'clri /documents' "${DEVICE[disk]}"
must redoubt snapshot create v.rdbt broken

must mkfs.xfs -q -f "${DEVICE[disk]}"
must redoubt snapshot create v.rdbt xfs
mount_device disk
make_documents disk/documents 50
sync -f disk
must redoubt snapshot create v.rdbt xfs-mounted
unmount_device disk
must xfs_db -x -c 'agi 0' -c 'write -d count 7' "${DEVICE[disk]}"
must redoubt snapshot create v.rdbt xfs-broken

must blkdiscard --force "${DEVICE[disk]}"
must sfdisk --quiet --no-reread "${DEVICE[disk]}" <<<$'label: gpt\nstart=256, size=8192'
must mkfs.ext4 -q -F -E offset=1048576 "${DEVICE[disk]}" 32M
must redoubt snapshot create v.rdbt partitioned
disconnect_device disk

# Only the journal has the root folder.
must mkfs.ext4 -q -b 4096 ext.img 16M
block=$(debugfs -R 'bmap / 0' ext.img 2>/dev/null)
must dd if=ext.img of=root bs=4096 skip="$block" count=1
printf '%s\n' journal_open "journal_write -b $block root" journal_close "zap_block $block" >commands
must debugfs -w -f commands ext.img
must nbdcopy ext.img "$(uri server)"
must redoubt snapshot create v.rdbt journalled

truncate -s 16M ntfs.img
must mkntfs --quiet --fast --force ntfs.img
ntfs_snapshot ntfs
open_ntfs_log >open-log
cp ntfs.img whole.img
ntfs_put 2 open-log
ntfs_snapshot ntfs-mounted
cp whole.img ntfs.img
for size in 4M 1M 256K 64K 16K 4K; do
    truncate -s $size piece
    for n in 1 2 3 4; do
        ntfscp ntfs.img piece "$size-$n" &>/dev/null
    done
done
ntfs_snapshot ntfs-full
cp whole.img ntfs.img
# The log sequence number of the file table's first record.
must dd if=key of=ntfs.img bs=1 seek=$((4 * 4096 + 8)) count=1 conv=notrunc
ntfs_snapshot ntfs-unmirrored
cp whole.img ntfs.img
ntfscat -i 6 ntfs.img | tr '\377' '\376' >bitmap
ntfs_put 6 bitmap
ntfs_snapshot ntfs-broken
ntfs_put 2 open-log
ntfs_snapshot ntfs-midway

before=$(digest mounted)
fails "a snapshot of a mounted ext4 passes" 0 'passed' redoubt validate v.rdbt mounted
is "which is noted" "$(noted mounted)" passed
is "and the journal was not replayed on the snapshot itself" "$(digest mounted)" "$before"
fails "a damaged ext4 fails" 3 'failed' redoubt validate v.rdbt broken
is "which is noted" "$(noted broken)" failed
fails "one that only its journal makes whole" 12 'corrupted' e2fsck -f -n ext.img
fails "passes" 0 'passed' redoubt validate v.rdbt journalled
fails "an ext4 in a partition is found" 0 'passed' redoubt validate v.rdbt partitioned
fails "a clean XFS passes" 0 'passed' redoubt validate v.rdbt xfs
fails "a damaged XFS fails" 3 'failed' redoubt validate v.rdbt xfs-broken
fails "a mounted XFS cannot be judged" 0 'inconclusive.*log' redoubt validate v.rdbt xfs-mounted
fails "a clean NTFS passes" 0 'passed' redoubt validate v.rdbt ntfs
fails "so does a full one" 0 'passed' redoubt validate v.rdbt ntfs-full
fails "and a whole one that Windows has mounted" 0 'passed' redoubt validate v.rdbt ntfs-mounted
fails "a damaged NTFS fails" 3 'failed' redoubt validate v.rdbt ntfs-broken
fails "unless its log may explain that" 0 'inconclusive.*log' redoubt validate v.rdbt ntfs-midway
fails "or only the mirror is behind" 0 'inconclusive.*mirror' redoubt validate v.rdbt ntfs-unmirrored
fails "a blank volume cannot be judged" 0 'inconclusive' redoubt validate v.rdbt blank
fails "a missing snapshot is named" 1 'nope' redoubt validate v.rdbt nope

# With its server stopped, it is still at work when the signal comes.
must redoubt snapshot create v.rdbt unjudged
kill -STOP "$(family "${PID[server]}" | tail -n 1)"
spawn validation redoubt validate v.rdbt unjudged
wait_for catches_term "${PID[validation]}"
kill -TERM "${PID[validation]}"
kill -CONT "$(family "${PID[server]}" | tail -n 1)"
reap validation
is "a validation can be interrupted" "$? $(grep -c interrupted validation.log)" "1 1"
is "which leaves no false result" "$(noted unjudged)" none

stop server
fails "it works on a stopped volume" 0 'passed' redoubt validate v.rdbt journalled
must redoubt replicate v.rdbt replica.rdbt
fails "and on a replica" 0 'passed' redoubt validate replica.rdbt journalled

# The ordinary user may not be able to reach the build tree, so it gets a copy.
mkdir home
cp -p "$REDOUBT" key replica.rdbt home
chown -R nobody home
chmod 755 "$SCRATCH" "$SCRATCH/.."
ordinary() {
    setpriv --reuid nobody --regid nogroup --clear-groups --no-new-privs --bounding-set -all \
        home/redoubt validate --key-file home/key home/replica.rdbt "$1"
}
fails "and for an ordinary user" 0 'passed' ordinary journalled
fails "who also finds damage" 3 'failed' ordinary broken

# unit_filter CALLS COMMAND...: as under SystemCallFilter=CALLS, less those marked with ~.
unit_filter() {
    "$PYTHON" -c 'import ctypes, errno, os, subprocess, sys
def expand(words):
    for word in words:
        if word[0] == "@":
            lines = subprocess.check_output(["systemd-analyze", "syscall-filter", word], text=True)
            yield from expand(line.strip() for line in lines.splitlines()[1:] if line.strip())
        elif word[0] != "#":
            yield word.encode()
library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(library.seccomp_init(0x50000 | errno.EPERM))
words = sys.argv[1].split()
for call in set(expand(words)) - {word[1:].encode() for word in words if word[0] == "~"}:
    library.seccomp_rule_add(rules, 0x7FFF0000, library.seccomp_syscall_resolve_name(call), 0)
assert library.seccomp_load(rules) == 0
os.execvp(sys.argv[2], sys.argv[2:])' "$@"
}
calls=$(sed -n 's/^SystemCallFilter=//p' "$REDOUBT_SOURCE/admin/systemd/redoubt-snapshotter@.service")
# The search for leaks needs ptrace.
ASAN_OPTIONS+=:detect_leaks=0 fails "the snapshotter's unit allows what it needs" 0 'passed' \
    unit_filter "$calls" redoubt validate v.rdbt journalled
ASAN_OPTIONS+=:detect_leaks=0 fails "without Landlock no checker runs" 1 'cannot restrict.*Landlock' \
    unit_filter "$calls ~landlock_create_ruleset" redoubt validate v.rdbt journalled

make_volume full.rdbt 320M --capacity 64M
start_server full full.rdbt
must nbdcopy ext.img "$(uri full)"
must redoubt snapshot create full.rdbt journalled
fails "a volume is filled" 1 'No space' nbdcopy <(head -c 300M /dev/urandom) "$(uri full)"
fails "and its journal is replayed all the same" 0 'passed' redoubt validate full.rdbt journalled
done_testing

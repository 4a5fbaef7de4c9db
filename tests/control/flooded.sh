#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# A client fills the volume with garbage that gets locked; the admin still gets the files back.
source "$REDOUBT_SOURCE/tests/lib/mounts.sh"
need_mounts

status() {
    redoubt status office.rdbt --json | jq -r "$1"
}

# flood BYTES: overwrites the disk in requests of that size, until one is refused for space.
flood() {
    nbd_python -u "$(uri server)" -c "
import errno, os
try:
    for offset in range(0, h.get_size(), $1):
        h.pwrite(os.urandom($1), offset, nbd.CMD_FLAG_FUA)
except nbd.Error as error:
    print(errno.errorcode[error.errnum])"
}

make_volume office.rdbt 64M --capacity 128M
start_server server office.rdbt
connect_device disk "$(uri server)"
must mkfs.ext4 -q "${DEVICE[disk]}"
mount_device disk
make_documents documents 200
must cp -r documents disk/
must sync --file-system disk
# Taken while mounted, so that mounting it later has to write: it replays ext4's journal.
must redoubt snapshot create office.rdbt clean --lock 30d
unmount_device disk
disconnect_device disk

round=0
for bytes in $((1 << 20)) 4096; do
    outcome=
    while [[ $outcome != ENOSPC ]] && ((++round < 10)); do
        outcome=$(flood "$bytes")
        # Once it is full, this may be refused too.
        redoubt snapshot create office.rdbt "garbage$round" --lock 30d >/dev/null 2>&1
    done
done
is "not even one more block fits" "$(flood 4096)" ENOSPC
is "locks hold the space" "$(status '.full and .locked_bytes > .used_bytes / 4')" true
fails "the garbage cannot be deleted" 1 locked redoubt snapshot delete office.rdbt garbage1
crash server

ok "the admin rolls back" redoubt rollback office.rdbt clean
start_server server office.rdbt
connect_device disk "$(uri server)"
like "ext4 has a journal to replay" "$(dumpe2fs -h "${DEVICE[disk]}" 2>&1)" needs_recovery
mount_device disk
ok "it mounts, and every file is intact" diff -r documents disk/documents
unmount_device disk
ok "the filesystem is clean" e2fsck -fn "${DEVICE[disk]}"
disconnect_device disk
done_testing

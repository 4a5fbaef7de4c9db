# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# The main job, end to end: Samba on ext4 on a volume, a snapshot, an overwrite and a kill.
source "$REDOUBT_SOURCE/tests/lib/mounts.sh"
need_mounts

mkdir old
must cp -R "$REDOUBT_SOURCE"/{admin,plugin} old
must cp -R old new
must find new -type f -exec sed -i 's/^/overwritten: /' {} +

put_tree() {
    smb "lcd $1; recurse; prompt; mput *"
}

# Replays the journal as a mount would, then insists that a full check finds nothing.
fsck_is_clean() {
    e2fsck -p -E journal_only "$1" && e2fsck -f -n "$1"
}

make_volume office.rdbt 128M
start_server server office.rdbt
connect_device disk "$(uri server office)"
must mkfs.ext4 -q "${DEVICE[disk]}"
mount_device disk
mkdir disk/share
start_smbd "$SCRATCH/disk/share"

ok "smbclient puts a source tree" put_tree old
must sync -f disk
ok "a snapshot is taken while it is mounted" redoubt snapshot create office.rdbt before
ok "smbclient overwrites every file" put_tree new
must sync -f disk

# Leave unflushed writes under way for the kill to cut.
spawn writer dd if=/dev/urandom of=disk/unflushed bs=16k count=4096 oflag=direct
wait_for test -s disk/unflushed
crash server
stop writer
stop smbd
must unmount_device disk
must disconnect_device disk

start_server server office.rdbt
connect_device disk "$(uri server office)"
ok "after SIGKILL and a restart, fsck is clean" fsck_is_clean "${DEVICE[disk]}"
mount_device disk
start_smbd "$SCRATCH/disk/share"
mkdir fetched
must smb "lcd fetched; recurse; prompt; mget *"
ok "smbclient gets every flushed file back" diff -r new fetched
stop smbd
must unmount_device disk
must disconnect_device disk

ok "the snapshot can be copied out" nbdcopy "$(uri server office@before)" before.img
ok "its filesystem is clean" fsck_is_clean before.img
must debugfs -R 'rdump /share .' before.img
ok "it has the old files" diff -r old share
ok "the server stops cleanly" stop server

plaintext=(grep -aqF -e SPDX-License-Identifier -e 'overwritten: ' -e lost+found -e keyslots.h)
ok "the search for plaintext finds it in the copy" "${plaintext[@]}" before.img
fails "and finds none in the backing file" 1 '' "${plaintext[@]}" office.rdbt
done_testing

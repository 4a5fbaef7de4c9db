# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# The main job, end to end: Samba on ext4 on a volume, a snapshot, an overwrite and a kill.
source "$REDOUBT_SOURCE/tests/lib/mounts.sh"
need_mounts

for folder in letters letters/drafts accounts; do
    make_documents old/$folder 100
done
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

ok "smbclient puts a tree of documents" put_tree old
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
unmount_device disk
disconnect_device disk

start_server server office.rdbt
connect_device disk "$(uri server office)"
ok "after SIGKILL and a restart, fsck is clean" fsck_is_clean "${DEVICE[disk]}"
mount_device disk
start_smbd "$SCRATCH/disk/share"
mkdir fetched
must smb "lcd fetched; recurse; prompt; mget *"
ok "smbclient gets every flushed file back" diff -r new fetched
stop smbd
unmount_device disk
disconnect_device disk

ok "the snapshot can be copied out" nbdcopy "$(uri server office@before)" before.img
ok "its filesystem is clean" fsck_is_clean before.img
must debugfs -R 'rdump /share .' before.img
ok "it has the old files" diff -r old share
ok "the server stops cleanly" stop server

for text in 'in plain words' 'overwritten: ' lost+found doc-100; do
    not_ok "the backing file does not show '$text'" grep -aqF "$text" office.rdbt
    ok "though the search finds it in plaintext" grep -raqF "$text" before.img new
done
done_testing

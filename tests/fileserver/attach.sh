#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# attach and detach through FUSE and a loop device. guest.sh tries the kernel's driver.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

mkdir volumes
for name in office odd; do make_volume volumes/$name.rdbt 64M; done
make_volume volumes/big.rdbt 400M
start_server s volumes
office=$(uri s office)
head -c 3000000 /dev/urandom >payload

fails "a path is not a URI" 2 'not an NBD URI' redoubt attach volumes/office.rdbt m
fails "an unknown filesystem is refused" 2 'ext4, xfs or f2fs' redoubt attach "$office" m --mkfs ntfs
fails "no server" 1 'cannot connect' redoubt attach "$(uri absent)" m
fails "no such export" 1 'refused the export' redoubt attach "$(uri s nothing)" m
fails "a blank volume needs --mkfs" 1 'add --mkfs' attach "$office" m
fails "a mount point with files is refused" 1 'holds files' attach "$office" volumes --mkfs ext4
fails "a failed mount is reported" 1 'mount failed' attach "$office" m --mkfs ext4 --options nonsense
is "failures leave nothing behind" "$(leftovers)" ""
not_ok "not even the directory" test -e m

nbd_python -u "$(uri s odd)" -c 'h.pwrite(b"x", 50_000_001)'
fails "one byte of data prevents formatting" 1 'holds data' attach "$(uri s odd)" m --mkfs ext4
ok "and is still there" nbd_python -u "$(uri s odd)" -c 'assert h.pread(1, 50_000_001) == b"x"'

mount='büro; 100% mine'
ok "formats after the failed attempt, with a relative socket and an odd mount point" \
    attach 'nbd+unix:///office?socket=s.sock' "$mount" --mkfs ext4
is "as ext4" "$(findmnt -no FSTYPE "$mount")" ext4
fails "attaching there again" 1 'already attached' redoubt attach "$office" "$mount"
fails "attaching the volume twice on one host" 1 'two writers' attach "$office" twice

# Synced, so it is in the journal, but neither frozen nor unmounted.
cp payload "$mount/kept"
sync "$mount/kept" "$mount"
must redoubt snapshot create volumes/office.rdbt live
before=$(nbdcopy "$(uri s office@live)" - | sha256sum)
nbdcopy "$(uri s office@live)" live.img
like "the snapshot's journal needs replaying" "$(dumpe2fs -h live.img 2>&1)" needs_recovery
ok "it attaches" attach "$(uri s office@live)" past --options rw
ok "with the file that was only in the journal" cmp payload past/kept
fails "read-only" 1 'Read-only' touch past/new
ok "and detaches" redoubt detach past/
is "unchanged" "$(nbdcopy "$(uri s office@live)" - | sha256sum)" "$before"

head -c 20M /dev/urandom >large
cached=$(fincore -bno RES volumes/office.rdbt)
must dd if=large of="$mount/large" bs=1M conv=fsync
ok "a large file reads back" cmp large <(dd if="$mount/large" bs=1M iflag=direct status=none)
if [[ $(stat -fc %T .) == tmpfs ]]; then
    skip "and is not cached a second time" "tmpfs cannot be bypassed"
else
    ok "and is not cached a second time" \
        test "$(fincore -bno RES volumes/office.rdbt)" -lt $((cached + (8 << 20)))
fi
rm "$mount/large"

file=$(echo "$REDOUBT_ATTACH_DIR"/mount-*/fuse/disk)
fails "the lease sector is out of the relay's file" 1 'Invalid argument' \
    dd if=payload of="$file" bs=512 seek=$((64 << 11)) count=1 conv=notrunc

exec {held}<"$mount/kept"
fails "a busy filesystem stays attached" 1 'in use' redoubt detach "$mount"
exec {held}<&-

dd if=payload of="$mount/unflushed" bs=4096 count=700 oflag=direct status=none
dd if=payload of="$mount/unflushed-large" bs=1M count=2 oflag=direct status=none
crash s
(cp payload "$mount/during" && sync "$mount/during") &
writer=$!
start_server s volumes
ok "a program waits through a crash of the server" wait $writer

mkdir bound
must mount --bind "$mount" bound
defer umount "$SCRATCH/bound"
fails "a second mount keeps the device" 1 'still in use' redoubt detach "$mount"
ok "and working" dd if=payload of=bound/late conv=fsync
must umount bound
ok "until it is gone" redoubt detach "$mount"
is "detaching leaves nothing behind" "$(leftovers)" ""
fails "detaching twice" 1 'not a mount point' redoubt detach "$mount"

fails "a filesystem is never formatted" 1 'holds ext4' attach "$office" m --mkfs xfs
ok "it attaches again" attach "$office" m --json
like "and reports as JSON" "$OUTPUT" '"filesystem": *"ext4"'
ok "with the write that the crash caught unflushed" cmp -n $((700 * 4096)) payload m/unflushed
ok "also a large one" cmp -n $((2 << 20)) payload m/unflushed-large
ok "and the one made meanwhile" cmp payload m/during

# The overlay has larger blocks than this filesystem.
must mkfs.ext4 -q -b 1024 small.img 64M
must nbdcopy small.img "$(uri s odd)"
must attach "$(uri s odd)" small
cp payload small/kept && sync small/kept
must redoubt snapshot create volumes/odd.rdbt live
must redoubt detach small
must attach "$(uri s odd@live)" small
ok "a journal of small blocks is replayed too" cmp payload small/kept
must redoubt detach small

if grep -qw xfs /proc/filesystems || modprobe -q xfs; then
    ok "XFS attaches" attach "$(uri s big)" x --mkfs xfs
    cp payload x/kept && sync x/kept x
    must redoubt snapshot create volumes/big.rdbt live
    ok "its snapshot attaches beside it" attach "$(uri s big@live)" x-past
    ok "with its log replayed" cmp payload x-past/kept
    kill_part syncer # or it might be in time to save these
    echo doomed | tee m/doomed >x/doomed
    crash s
    fails "XFS detaches after the server has died, and tells of the loss" 3 'may have been lost' \
        redoubt detach x
    ok "so does its snapshot" redoubt detach x-past
else
    skip XFS "the kernel has no XFS"
    kill_part syncer
    echo doomed >m/doomed
    crash s
fi
fails "so does ext4" 3 'may have been lost: .*gave up waiting' redoubt detach m
is "leaving nothing behind" "$(leftovers)" ""

start_server s volumes
nbdcopy "$office" office.img
debugfs -R 'dump kept kept' office.img 2>/dev/null
ok "flushed data survived it all" cmp payload kept
e2fsck -p -E journal_only office.img >/dev/null
ok "on a sound filesystem" e2fsck -fn office.img

stop s
port=$(free_port)
spawn s redoubt serve volumes --listen "127.0.0.1:$port" --tls-psk keys.psk --generate-psk
await s port_is_open "$port"
fails "a server that wants TLS" 1 'use an nbds' attach "nbd://127.0.0.1:$port/office" m
printf 'redoubt:%064d\n' 1 >wrong.psk
tls="nbds://redoubt@127.0.0.1:$port/office?tls-psk-file"
fails "refuses a wrong key" 1 'cannot connect' attach "$tls=wrong.psk" m
ok "and takes the right one" attach "$tls=keys.psk" m
ok "to read through" cmp payload m/kept
must redoubt detach m

# Not under the sanitizer, since nbdkit leaks what it says about a session.
spawn other "${STOCK_NBDKIT:-nbdkit}" --foreground --unix other.sock --tls=on --tls-psk=keys.psk \
    --verbose -D nbdkit.tls.session=1 memory 16M
await other test -S other.sock
ok "another program's export attaches too" \
    attach "nbds+unix://redoubt@/?socket=other.sock&tls-psk-file=keys.psk" m --mkfs ext4
ok "with the cipher that the processor is fast at" grep 'TLS session.*AES-128-GCM' other.log
must redoubt detach m

done_testing

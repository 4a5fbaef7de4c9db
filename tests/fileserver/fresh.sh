#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# An attachment gets saves to the volume by itself, and leaves an idle one unwritten.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

head -c 300K /dev/urandom >letter
SNAPSHOTS=0

a_new_snapshot_holds() {
    local status=0
    redoubt snapshot create "$VOLUME" "s$((++SNAPSHOTS))" || return
    attach "$(uri s "${VOLUME%.*}@s$SNAPSHOTS")" past || return
    cmp letter "past/$1" || status=$?
    redoubt detach past
    return "$status"
}

sectors_written() {
    awk '{ print $7 }' "/sys/dev/block/$(mountpoint -d office)/stat"
}

# XFS writes a little of its own every half minute.
stays_unwritten() {
    local before
    before=$(sectors_written)
    await_sync_round
    await_sync_round
    [[ $(sectors_written) == "$before" ]]
}

is_syncing() {
    ! flock --nonblock "$REDOUBT_ATTACH_DIR"/mount-*/syncing true
}

test_freshness() {
    VOLUME=$1.rdbt
    make_volume "$VOLUME" 320M
    start_server s "$VOLUME"
    must attach "$(uri s)" office --mkfs "$1"
    must cp letter office/unsynced
    await_sync_round
    ok "$1: a save that nobody synced is in the next snapshot" a_new_snapshot_holds unsynced
    ok "$1: an idle filesystem is not written to" eventually stays_unwritten
}

if grep -qw xfs /proc/filesystems || modprobe -q xfs; then
    test_freshness xfs
    must redoubt detach office
    stop s
else
    skip XFS "the kernel has no XFS"
fi
test_freshness ext4

server=$(json_of redoubt status "$VOLUME" 'it["pid"]')
hold_syncer
must cp letter office/waiting
kill -STOP "$server"
defer kill -CONT "$server"
release_syncer
wait_for is_syncing
fails "a sync that waits does not keep the mount busy" 0 'Resource temporarily unavailable' \
    "$PYTHON" -c 'import ctypes, os
MNT_EXPIRE = 4
libc = ctypes.CDLL(None, use_errno=True)
for attempt in range(20):
    libc.umount2(b"office", MNT_EXPIRE)
    os.access("office", os.F_OK)
    print(os.strerror(ctypes.get_errno()))'
spawn detach redoubt detach office
kill -CONT "$server"
ok "detach waits for it, with nothing lost" reap detach
is "and leaves nothing behind" "$(leftovers)" ""

# The filesystem fails by itself, so the relay sees nothing wrong.
must attach "$(uri s)" office
ok "what waited is whole" cmp letter office/waiting
must "$PYTHON" -c 'import fcntl, os, struct
SHUTDOWN, NO_LOG_FLUSH = 0x8004587D, 2
fcntl.ioctl(os.open("office", os.O_RDONLY), SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))'
ok "a sync that fails is told of at once" \
    eventually grep -q 'may have been lost' "$REDOUBT_ATTACH_DIR"/mount-*/log
fails "and by detach" 3 'may have been lost' redoubt detach office

done_testing

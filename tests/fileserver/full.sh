#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# A Samba share on a volume that runs out of room, in its capacity or on its host. No save is lost.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

start_samba "guest account = nobody"
head -c 6M /dev/urandom >letter
head -c 24M /dev/urandom >ledger

open_office() {
    must attach "$(uri s)" office "$@"
    share_with_nobody office
}

save() {
    smb_on office "put letter $1"
}

keep_history() {
    sync -f office && redoubt snapshot create "$VOLUME" "kept-$((++SNAPSHOTS))" --lock 1d
}

# Saves into a nearly empty filesystem, whose history keeps growing, until a save fails.
save_until_refused() {
    local round
    SAVED=()
    for round in $(seq 100); do
        save "file-$round" || return
        SAVED=("${SAVED[@]: -1}" "file-$round")
        ((round < 3)) || rm "office/file-$((round - 2))"
        keep_history >/dev/null || return 0
    done
}

all_saves_are_whole() {
    local name
    ((${#SAVED[@]})) || return
    for name in "${SAVED[@]}"; do cmp letter "office/$name" || return; done
}

times_waited() {
    cat "$REDOUBT_ATTACH_DIR"/mount-*/log | grep -c 'writes wait'
}

writes_wait() {
    (($(times_waited) > WAITED))
}

# Overwriting needs no free space in the filesystem. Leaves the process `overwriter` waiting for room.
overwrite_until_stuck() {
    WAITED=$(times_waited)
    rm -f enough
    # shellcheck disable=SC2016 # expanded by that shell
    spawn overwriter bash -c 'for n in $(seq 100); do
        head -c 24M /dev/urandom >scrambled
        dd if=scrambled of=office/ledger bs=1M conv=notrunc,fsync || exit
        [[ ! -e enough ]] || exit 0
        redoubt snapshot create "$0" "over-$$-$n" --lock 1d
    done' "$VOLUME"
    await overwriter writes_wait
    touch enough
}

# run_short NAME MAKE-ROOM: the function adds a little room each time.
run_short() {
    must cp ledger office/ledger
    fails "$1: saving ends as disk full" 1 NT_STATUS_DISK_FULL save_until_refused
    is "$1: before any write has had to wait" "$(times_waited)" 0
    ok "$1: what was accepted gets written" sync -f office
    "$2"
    ok "$1: with room, saving works again by itself" eventually save after

    overwrite_until_stuck
    fails "$1: detach does not give up writes that wait" 1 'waiting for room' redoubt detach office
    "$2"
    ok "$1: with room, they go on by themselves" reap overwriter
    ok "$1: the share is still there" smb_on office ls
    ok "$1: it detaches with nothing lost" redoubt detach office
    open_office
    SAVED+=(after)
    ok "$1: every save that succeeded is whole" all_saves_are_whole
    ok "$1: and so is the overwrite that waited" cmp scrambled office/ledger
}

# fill_to_the_brim URI OFFSET
fill_to_the_brim() {
    nbd_python -u "$1" -c "
at = $2
for size in 2 ** 20, 4096:
    try:
        while True:
            h.pwrite(b'x' * size, at)
            at += size
    except nbd.Error as error:
        assert error.errno == 'ENOSPC'"
}

synced_or_waiting() {
    has_ended "${PID[sync]}" || writes_wait
}

is_written_without_waiting() {
    WAITED=0
    spawn sync sync -f office
    wait_for synced_or_waiting
    ! writes_wait && reap sync
}

# It refuses until the relay's next report has told of the alarm.
detach_once_told() {
    local status
    for _ in {1..20}; do
        sleep 0.5
        redoubt detach office
        status=$?
        ((status == 1)) || break
    done
    return "$status"
}

raise_capacity() {
    must redoubt resize "$VOLUME" --capacity $((CAPACITY += 64))M
}

free_the_host() {
    must truncate -s -80M host/other
}

VOLUME=office.rdbt CAPACITY=200 SNAPSHOTS=0
make_volume $VOLUME 256M --capacity ${CAPACITY}M
start_server s $VOLUME
open_office --mkfs ext4
run_short capacity raise_capacity

cp scrambled good
must keep_history
must redoubt snapshot create $VOLUME clean
overwrite_until_stuck
must redoubt alarm raise $VOLUME
fails "during an alarm, detach gives up the attacker's writes" 3 'volume was full' detach_once_told
not_ok "whose program is told" reap overwriter
must fill_to_the_brim "$(uri s)" $((200 << 20))
fails "a full volume does not attach, and says why" 1 'volume is full' attach "$(uri s)" office
ok "it recovers" redoubt recover $VOLUME --to clean --yes
open_office
ok "with its files" cmp good office/ledger
head -c 1500 letter >note
ok "and takes a small save" smb_on office "put note note"

overwrite_until_stuck
fails "--force gives up writes that wait" 3 'volume was full' redoubt detach office --force
not_ok "whose program is told" reap overwriter
is "leaving nothing behind" "$(leftovers)" ""
stop s

truncate -s 450M host.img
must mkfs.ext4 -q -m 0 host.img
make_loop host host.img
mount_device host
must fallocate -l 160M host/other
VOLUME=host/office.rdbt
make_volume $VOLUME 256M
start_server s $VOLUME
open_office --mkfs ext4
run_short host free_the_host
must redoubt detach office
stop s

# A clone takes the room at once, so that nothing can warn the filesystem in time.
test_sudden_shortage() {
    VOLUME=$1.rdbt
    make_volume "$VOLUME" 400M --capacity 300M
    start_server s "$VOLUME"
    open_office --mkfs "$1"
    must save first
    must keep_history
    must redoubt clone create "$VOLUME" "kept-$SNAPSHOTS" trial
    must fill_to_the_brim "$(uri s "$1+trial")" 0
    ok "$1: when a clone has taken all that it can, deleting works" smb_on office 'del first'
    ok "$1: and the journal still has room" is_written_without_waiting || bail "it would hang"
    ok "$1: the filesystem learns that it is full" eventually has_no_free_space
    fails "$1: even for root" 1 'No space left' cp letter office/refused
    must redoubt clone delete "$VOLUME" trial --wait
    ok "$1: and that it is not any more" eventually save second
    ok "$1: it detaches with nothing lost" redoubt detach office
    stop s
}

has_no_free_space() {
    (($(stat -f -c %a office) == 0))
}

test_sudden_shortage ext4
if grep -qw xfs /proc/filesystems || modprobe -q xfs; then
    test_sudden_shortage xfs
else
    skip XFS "the kernel has no XFS"
fi

done_testing

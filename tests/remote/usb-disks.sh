#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# A replica's whole life on exFAT and NTFS through FUSE, which lack much of what ext4 has.
source "$REDOUBT_SOURCE/tests/lib/mounts.sh"
need_mounts

# plug_in NAME MOUNT-PROGRAM
plug_in() {
    must "$2" "${DEVICE[$1]}" "$1"
    defer umount --lazy "$SCRATCH/$1"
}

# serves_as VOLUME EXPORT FILE
serves_as() {
    start_server reader "$1"
    nbdcopy "$(uri reader "$2")" read-back
    stop reader && cmp read-back "$3"
}

files_in() {
    find "$1" -type f -printf '%P\n' | sort | xargs
}

# race DIRECTORY: two volumes ask for one new path at once. Whichever is told yes must be there.
race() {
    local name winners=()
    for name in office other; do spawn "$name" redoubt replicate "$name.rdbt" "$1/raced.rdbt"; done
    for name in office other; do ! reap "$name" || winners+=("$name"); done
    ((${#winners[@]} == 1)) && redoubt replicate "${winners[0]}.rdbt" "$1/raced.rdbt" | grep -v sent
}

# exercise NAME MOUNT-PROGRAM MKFS...
exercise() {
    local disk=$1 replica=$1/office.rdbt
    truncate -s 400M "$disk.img"
    must "${@:3}" "$disk.img"
    make_loop "$disk" "$disk.img"
    mkdir "$disk"
    plug_in "$disk" "$2"

    ok "$disk: a new replica" redoubt replicate office.rdbt "$replica" --snapshot monday --lock 0
    ok "$disk: brought up to date" redoubt replicate office.rdbt "$replica" --lock 30d --verify
    ok "$disk: a key backup" redoubt key backup office.rdbt "$disk/office.keys"
    is "$disk: and nothing else" "$(files_in "$disk")" "office.keys office.rdbt"
    echo precious >"$disk/notes.txt"
    fails "$disk: a file is not taken for a replica" 1 'left alone' \
        redoubt replicate office.rdbt "$disk/notes.txt"
    fails "$disk: nor for a key backup" 1 'already exists' \
        redoubt key backup office.rdbt "$disk/notes.txt"
    is "$disk: and stays as it was" "$(<"$disk/notes.txt")" precious
    ok "$disk: a replica from a stream" redoubt receive "$disk/received.rdbt" <monday.stream
    ok "$disk: one of two volumes gets a new path" race "$disk"
    rm "$disk"/{received,raced}.rdbt

    must unmount_device "$disk"
    plug_in "$disk" "$2"
    ok "$disk: pruned" redoubt prune "$replica" --keep 0.001s
    is "$disk: of what is not locked" "$(redoubt snapshot list "$replica" | grep -c day)" 1
    ok "$disk: scrubbed" redoubt scrub "$replica"
    start_server held "$replica"
    fails "$disk: one server has it to itself" 1 'in use|already' \
        redoubt serve "$replica" --unix "$SCRATCH/second.sock"
    like "$disk: and commands reach that" "$(redoubt status "$replica" --json)" '"served": ?true'
    stop held
    ok "$disk: copied back" redoubt replicate "$replica" "from-$disk.rdbt"
    must redoubt promote "from-$disk.rdbt" tuesday
    ok "$disk: with the data" serves_as "from-$disk.rdbt" "" tuesday
    ok "$disk: promoted in place" redoubt promote "$replica" tuesday
    ok "$disk: its keys restored" redoubt key restore "$replica" "$disk/office.keys"
    ok "$disk: and served" serves_as "$replica" "" tuesday

    make_volume "$disk/new.rdbt" 4M
    start_server new "$disk/new.rdbt"
    must nbdcopy --flush monday "$(uri new)"
    crash new
    ok "$disk: a volume made there outlives a kill" serves_as "$disk/new.rdbt" "" monday
    must unmount_device "$disk"
}

make_volume other.rdbt 4M
must redoubt snapshot create other.rdbt only
make_volume office.rdbt 4M
start_server office office.rdbt
for day in monday tuesday; do
    head -c 4M /dev/urandom >$day
    must nbdcopy --flush $day "$(uri office)"
    must redoubt snapshot create office.rdbt $day
done
stop office
redoubt send office.rdbt monday >monday.stream

exercise exfat mount.exfat-fuse mkfs.exfat
exercise ntfs ntfs-3g mkfs.ntfs --fast --force

done_testing

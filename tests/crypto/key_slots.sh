#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# `redoubt key add|remove|change|list|backup|restore`, on a stopped volume and on a served one.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

umask 077
for name in second third fourth wrong; do
    echo "the $name passphrase" >"$name"
done
echo >empty

kinds() {
    redoubt key list "$1" --json |
        "$PYTHON" -c 'import json, sys; print(*(slot["kind"] for slot in json.load(sys.stdin)))'
}

# opens VOLUME KEY-FILE: whether a copy of the volume, as it is on disk, opens with the key.
opens() {
    cp --sparse=always "$1" copy.rdbt && redoubt snapshot create copy.rdbt proof --key-file "$2"
}

# new add|change VOLUME NEW-KEY-FILE [OPTION...]
new() {
    redoubt key "$1" "$2" --new-key-file "$3" --kdf-memory 64K --kdf-time 0.001s "${@:4}"
}

# Without rotations, so that the backup can bring a removed key back. rotation.py has the other case.
edit_slots() {
    local state=$1 volume=$1.rdbt
    fails "$state: the last key stays" 1 'last key' redoubt key remove "$volume"
    fails "$state: an unused slot is refused" 1 'no key in slot 7' redoubt key remove "$volume" --slot 7
    fails "$state: an empty key is refused" 1 empty new change "$volume" empty
    fails "$state: a wrong key adds nothing" 1 'wrong key' new add "$volume" second --key-file wrong
    is "$state: refusals change nothing" "$(kinds "$volume")" passphrase
    ok "$state: backup" redoubt key backup "$volume" "$state.keys"

    ok "$state: add" new add "$volume" second
    ok "$state: the added key opens the volume" opens "$volume" second
    redoubt key add "$volume" --recovery >recovery 2>/dev/null
    like "$state: a recovery key is all that is printed" "$(<recovery)" '^([b-v]{8}-){7}[b-v]{8}$'
    is "$state: list" "$(kinds "$volume")" 'passphrase passphrase recovery'

    ok "$state: change" new change "$volume" third --key-file second --no-rotate
    ok "$state: the new key opens the volume" opens "$volume" third
    fails "$state: the old one does not" 1 'wrong key' opens "$volume" second
    ok "$state: remove" redoubt key remove "$volume" --no-rotate
    fails "$state: the removed key does not" 1 'wrong key' opens "$volume" key

    ok "$state: the recovery key replaces a lost passphrase" \
        new change "$volume" fourth --key-file recovery --no-rotate
    ok "$state: which opens the volume" opens "$volume" fourth
    is "$state: and the recovery key stays" "$(kinds "$volume")" 'passphrase recovery'

    fails "$state: restore takes a key of the backup" 1 'nothing was restored' \
        redoubt key restore "$volume" "$state.keys" --key-file fourth
    fails "$state: restore names the keys it drops" 0 'slot 2 is not in the backup' \
        redoubt key restore "$volume" "$state.keys"
    ok "$state: the first key is back" opens "$volume" key
}

make_volume stopped.rdbt 1M
edit_slots stopped
make_volume served.rdbt 1M
start_server server served.rdbt
edit_slots served

for name in second third; do
    spawn $name new add served.rdbt $name
done
added=0
for name in second third; do
    if reap $name; then
        added=$((added + 1))
        ok "of two edits at once, the $name key's succeeded and holds" opens served.rdbt $name
    else
        like "of two edits at once, the $name key's is told to try again" "$(<$name.log)" 'again'
    fi
done
ok 'at least one succeeded' test $added -ge 1
is 'and no other slot was filled' "$(kinds served.rdbt | wc -w)" $((1 + added))
stop server

volume=stopped.rdbt
for _ in {1..7}; do
    must new add $volume second
done
fails 'a ninth key is refused' 1 'all 8 key slots' new add $volume third
ok 'a key can be changed while all slots are in use' new change $volume third --slot 7
fails 'a slot past the end is refused' 1 'no key in slot 8' redoubt key remove $volume --slot 8
must redoubt key remove $volume --key-file second
is 'removing a key clears every slot that it opens' "$(kinds $volume)" 'passphrase passphrase'
fails 'both keys cannot be on standard input' 2 'standard input' new add $volume - --key-file -
fails 'a recovery key cannot be chosen' 2 random new add $volume second --recovery

fails 'a backup overwrites nothing' 1 'already exists' redoubt key backup $volume $volume
umask 022
must redoubt key backup $volume new.keys
is 'a backup is private' "$(stat -c %a new.keys)" 600
ok 'a backup can go to standard output' cmp new.keys <(redoubt key backup $volume -)
fails "another volume's backup is refused" 1 'another volume' redoubt key restore $volume served.keys
fails 'so is any other file' 1 'not a key backup' redoubt key restore $volume second
head -c 1000 new.keys >short.keys
fails 'and a backup that is cut short' 1 damaged redoubt key restore $volume short.keys
{ head -c 100 new.keys && printf garbled && tail -c +108 new.keys; } >garbled.keys
fails 'or garbled' 1 damaged redoubt key restore $volume garbled.keys

# Finds the slots in the volume by their bytes in the backup, and overwrites every copy.
must "$PYTHON" - $volume new.keys <<'END'
import mmap, sys
slots = open(sys.argv[2], "rb").read()[32:1056]
with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as volume:
    while (at := volume.find(slots, 0)) >= 0:
        volume[at:at + len(slots)] = b"\xff" * len(slots)
END
fails 'lost slots point to restore' 3 'key restore' redoubt key list $volume
ok 'restore replaces slots that are lost in both copies' redoubt key restore $volume new.keys
ok 'and the volume opens again' opens $volume third

done_testing

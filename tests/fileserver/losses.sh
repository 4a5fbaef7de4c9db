#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Under a Samba share: whenever writes may have been lost, detach, status and an event say so.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

make_volume office.rdbt 128M
printf '[schedule hourly]\nevery = 1h\nkeep = 1d\n' >policy
start_server s office.rdbt --policy policy
start_samba "guest account = nobody"
head -c 1M /dev/urandom >letter

open_office() {
    must attach "$(uri s)" office "$@"
    share_with_nobody office
}

# Whichever of Samba and sync is the first to meet the failed filesystem.
REFUSED='NT_STATUS_|Input/output error|Read-only file system'

save() {
    smb_on office "put letter $1" && sync -f office
}

loss_is() {
    [[ $(json_of redoubt status office.rdbt 'it["write_loss"] and it["write_loss"]["cause"]') == "$1" ]]
}

was_announced() {
    grep '"writes-lost"' office.rdbt.events.jsonl | tail -n 1 | grep -q "\"$1\""
}

# The snapshotter takes a moment to hand its policy to the server.
refuses_during_alarm() {
    redoubt alarm acknowledge office.rdbt && redoubt alarm raise office.rdbt && ! save refused
}

# everyone_hears CAUSE REGEX: of a loss under the attachment, which it then detaches.
everyone_hears() {
    ok "$1: the server knows before anyone detaches" eventually loss_is "$1"
    ok "$1: there is an event" eventually was_announced "$1"
    fails "$1: status --check warns" 1 "may have been lost.*$2" redoubt status office.rdbt --check
    must redoubt alarm acknowledge office.rdbt
    fails "$1: detach says so" 3 "may have been lost: .*$2" redoubt detach office
    is "$1: and leaves nothing behind" "$(leftovers)" ""
    open_office
    ok "$1: once acknowledged, it does not come back" redoubt status office.rdbt --check
    ok "$1: what was flushed is whole" cmp letter office/monday
}

open_office --mkfs ext4
must save monday
ok "an ordinary detach succeeds" redoubt detach office
is "without a word" "$OUTPUT" ""
open_office
ok "and the server has noted no loss" loss_is None

must smb_on office "put letter unsynced"
kill_part relay
everyone_hears process-ended "a process of the attachment ended"

rm office.rdbt.events.jsonl
stop s
start_server s office.rdbt --policy policy
kill_part monitor
nbd_python -u "$(uri s)" -c 'h.pwrite(h.pread(512, 0), 0)'
fails "after another client's write, saving fails" 1 "$REFUSED" save refused
fails "and detach names the cause, even without its monitor" 3 'another client' redoubt detach office
ok "to the server too" loss_is other-writer
must redoubt alarm acknowledge office.rdbt
open_office

# An attachment outlives a failed request, and what befalls it later is news again.
printf '[alarm]\nread-only = yes\n' >>policy
stop s
start_server s office.rdbt --policy policy
must save reconnected # or the relay would wait to repeat its writes, as in an outage
wait_for refuses_during_alarm
ok "a write that the server refuses is a loss" eventually loss_is request-failed
fails "so restore does not begin" 1 'refuses writes until its alarm ends' redoubt restore office --yes
must redoubt alarm acknowledge office.rdbt
kill_part relay
everyone_hears process-ended "a process of the attachment ended"

for letter in {A..P}; do
    head -c 1M /dev/zero | tr '\0' "$letter" >"new-$letter"
    head -c 1M /dev/zero >"office/$letter"
done
must sync -f office
kill_part syncer # so that the next writes are still in memory when the server freezes
for letter in {A..P}; do dd if="new-$letter" of="office/$letter" bs=1M conv=notrunc status=none; done
server=$(json_of redoubt status office.rdbt 'it["pid"]')
exec {saved}<office/A
kill -STOP "$server"
spawn saver sync -f "/dev/fd/$saved"
exec {saved}<&-
explains_wait() { [[ $(redoubt detach office 2>&1) == *"does not answer"*--force* ]]; }
ok "detach says why a frozen server keeps it from leaving" eventually explains_wait
fails "--force detaches from a frozen server, for which a program waits" 3 'gave up waiting' \
    redoubt detach office --force
kill -CONT "$server"
open_office
is "the writes that it finds on waking have only their own bytes" \
    "$(for letter in {A..P}; do tr -d "\0$letter" <"office/$letter"; done | wc -c)" 0
must redoubt alarm acknowledge office.rdbt

must save monday
stop s
cp --sparse=always office.rdbt older.rdbt
start_server s office.rdbt --policy policy
must save tuesday
stop s
mv older.rdbt office.rdbt
start_server s office.rdbt --policy policy
fails "with an older copy under it, saving fails" 1 "$REFUSED" save wednesday
everyone_hears older-copy "an older copy"
is "the copy has nothing of the later days" "$(ls office/*day)" office/monday

for part in monitor relay; do kill_part $part; done
stop s
fails "after a crash of the file server, as it were" 3 'may have been lost' redoubt detach office
start_server s office.rdbt --policy policy
open_office
ok "the next attachment brings it to light" loss_is not-detached
must redoubt alarm acknowledge office.rdbt

must save thursday
must sync -f office # the first leaves metadata behind its flush
stop s
ok "with all saved, detaching from an absent server is no loss" redoubt detach office
start_server s office.rdbt
open_office
ok "and indeed" cmp letter office/thursday

must redoubt alarm acknowledge office.rdbt
must redoubt snapshot create office.rdbt good
must redoubt rollback office.rdbt good --force
fails "after a forced rollback, saving fails" 1 "$REFUSED" save friday
fails "detach says why" 3 'rolled back' redoubt detach office
open_office
ok "and the server does not warn of what its admin chose" redoubt status office.rdbt --check

done_testing

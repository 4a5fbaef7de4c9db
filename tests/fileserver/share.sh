#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Previous Versions and antivirus, as a client of a real Samba sees them.
source "$REDOUBT_SOURCE/tests/fileserver/colleagues.sh"

export TZ=Asia/Kathmandu
is "the servers are not on UTC" "$(date +%z)" +0545

listed() {
    smb_on office 'allinfo report.txt' | grep -o '^@GMT[-0-9.]*' | sort | xargs
}

lists() {
    [[ $(listed) == "$*" ]]
}

has_snapshot_clients() {
    (($(json_of redoubt status office.rdbt 'sum("@" in c["export"] for c in it["clients"])') == $1))
}

# has_replaced PID: not even a zombie is left of it.
has_replaced() {
    [[ ! -e /proc/$1 ]] && has_snapshot_clients 2
}

# The choice of versions goes by days, so all snapshots must fall on one.
while ((EPOCHSECONDS % 86400 > 86400 - 120)); do sleep 1; done

make_volume office.rdbt 64M
snapshot unformatted
start_server s office.rdbt
must attach "$(uri s)" office --mkfs ext4
give_to_office office
# shellcheck disable=SC2119
start_office_samba

echo 'first draft' >office/report.txt
mkdir -p office/a/b
chmod g+w office/a
echo 'do not lose me' >office/a/b/gone.txt
echo 'a HARMLESS-TEST-MARKER once' >office/cured.txt
echo 'clean once' >office/marked.txt
snapshot one
one=$(token one)
echo 'second draft' >office/report.txt
rm office/a/b/gone.txt
echo 'clean now' >office/cured.txt
echo 'a HARMLESS-TEST-MARKER now' >office/marked.txt

ok "shares" redoubt share office --smb-conf smb.conf --versions 2 --interval 0.2s
like "passing over a snapshot without a filesystem" "$OUTPUT" 'unformatted is left out.*1 previous'
is "the present file" "$(fetch report.txt)" 'second draft'
is "its earlier version is listed in UTC" "$(listed)" "$one"
is "and can be fetched" "$(fetch "$one/report.txt")" 'first draft'
is "so can a deleted file" "$(fetch "$one/a/b/gone.txt")" 'do not lose me'
fails "the past cannot be written" 1 'WRITE_PROTECTED|ACCESS_DENIED' \
    smb_on office "put key $one/report.txt"
ok "the present can" smb_on office "put key uploaded"

snapshot two
two=$(token two)
ok "a new snapshot appears" eventually lists "$one" "$two"
snapshot three
three=$(token three)
ok "the set is bounded, and keeps the day's first" eventually lists "$one" "$three"
must redoubt snapshot delete office.rdbt three
ok "a pruned one makes room for another" eventually lists "$one" "$two"
crash s
start_server s office.rdbt
ok "versions outlast a crash of the server" eventually smb_on office "get $two/report.txt fetched"
is "intact" "$(<fetched)" 'second draft'
is "one process serves them all" "$(pgrep -cf "$REDOUBT_ATTACH_DIR/snapshots-")" 1
ok "which has let go of the others" eventually has_snapshot_clients 2
read -r relay _ < <(cat "$REDOUBT_ATTACH_DIR"/snapshots-*/relay.process)
must kill -KILL "$relay"
ok "if it is killed, another takes its place" eventually has_replaced "$relay"
ok "and serves them again" eventually smb_on office "get $one/a/b/gone.txt fetched"

mkdir signatures
echo "Redoubt.Test:0:*:$(printf HARMLESS-TEST-MARKER | od -An -tx1 -v | tr -d ' \n')" \
    >signatures/test.ndb
printf '%s\n' 'Foreground yes' "DatabaseDirectory $SCRATCH/signatures" \
    "LocalSocket $SCRATCH/clamd.sock" "TemporaryDirectory $SCRATCH" >clamd.conf
spawn clamd clamd --config-file clamd.conf
await clamd test -S clamd.sock

ok "shares again, with antivirus" \
    redoubt share office --antivirus --clamd-socket "$SCRATCH/clamd.sock"
is "a clean file opens" "$(fetch report.txt)" 'second draft'
like "a marked file does not" "$(fetch marked.txt)" NT_STATUS_
ok "and stays where it was" test -s office/marked.txt
is "Previous Versions still list" "$(listed)" "$one $two"
is "and fetch" "$(fetch "$one/report.txt")" 'first draft'
is "a deleted file too" "$(fetch "$one/a/b/gone.txt")" 'do not lose me'
is "and the clean past of a marked file" "$(fetch "$one/marked.txt")" 'clean once'
like "but not the marked past of a clean one" "$(fetch "$one/cured.txt")" NT_STATUS_
is "the history share is scanned too" "$(fetch "$(dated one)/marked.txt" office-history)" 'clean once'
like "and refuses the same" "$(fetch "$(dated one)/cured.txt" office-history)" NT_STATUS_ACCESS_DENIED
ok "a stream can be saved beside the antivirus" smb_on office 'put key uploaded:Zone.Identifier'
ok "and read" cmp key <(fetch uploaded:Zone.Identifier)
ok "an upload is taken" smb_on office 'put office/marked.txt a/upload'
like "and scanned when it is opened" "$(fetch a/upload)" NT_STATUS_ACCESS_DENIED
stop clamd
like "without clamd, no file opens" "$(fetch report.txt)" NT_STATUS_ACCESS_DENIED

mkfifo commands
exec {commands}<>commands
spawn client bash -c "exec smbclient -s smb.conf -U bob%secret //127.0.0.1/office <commands"
echo 'mkdir connected' >&$commands
wait_for test -d office/connected
ok "detaches under a connected client" redoubt detach office
is "leaving nothing behind" "$(leftovers)" ""
fails "the bare mount point is not shared" 1 BAD_NETWORK_NAME smb_on office ls

done_testing

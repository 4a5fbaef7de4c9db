#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# libiscsi's conformance suite fails nothing on a volume that it passes on stock tgt over a file.
source "$REDOUBT_SOURCE/tests/attach/attaching.sh"

iqn=iqn.2026-01.org.example:office
declare -A PORT

start_ours() {
    make_volume office.rdbt 64M
    start_server s office.rdbt
    PORT[ours]=$(free_port)
    spawn ours redoubt iscsi "$(uri s)" --listen "127.0.0.1:${PORT[ours]}" --iqn $iqn
    await ours grep -q Serving ours.log
}

peer_admin() {
    tgtadm --lld iscsi --tid 1 --mode "$1" --op "$2" "${@:3}"
}

start_peer() {
    export TGT_IPC_SOCKET=$SCRATCH/peer
    truncate -s 64M peer.img
    PORT[peer]=$(free_port)
    spawn peer tgtd --foreground --iscsi "portal=127.0.0.1:${PORT[peer]}"
    defer stop peer KILL
    await peer tgtadm --mode system --op show
    must peer_admin target new --targetname $iqn
    must peer_admin logicalunit new --lun 1 --bsoflags direct --backing-store "$SCRATCH/peer.img"
    must peer_admin logicalunit update --lun 1 --params lbppbe=3,optimal_xfer_gran=8
    must peer_admin target bind --initiator-address 127.0.0.1
}

# examine ours|peer: lists the tests that pass. One run of all the suites would trip over itself.
examine() {
    local suite
    mkdir "$1" && cd "$1" || return
    for suite in $(iscsi-test-cu --list | grep -xE '(SCSI|iSCSI)\.\w+'); do
        timeout 120 iscsi-test-cu --dataloss --silent --xml --test "$suite" \
            "iscsi://127.0.0.1:${PORT[$1]}/$iqn/1" >>output 2>&1
        grep -sA1 '<CUNIT_RUN_TEST_SUCCESS>' CUnitAutomated-Results.xml |
            sed -nE "s|.*<TEST_NAME> (\S+) .*|$suite.\1|p"
        rm -f CUnitAutomated-Results.xml
    done | sort >passed
}

start_ours
start_peer
examine peer &
peer=$!
(examine ours)
wait $peer

note "tests passed: $(wc -l <ours/passed) on a volume, $(wc -l <peer/passed) on a file"
ok "the suite ran" test "$(wc -l <peer/passed)" -gt 150
is "everything that passes on a file passes on a volume" "$(comm -13 {ours,peer}/passed)" ""
not_ok "and tgtd never died" grep 'tgtd ended' ours.log

done_testing

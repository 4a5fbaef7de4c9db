#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# libiscsi's conformance suite fails nothing on a volume that it passes on stock tgt over a file.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

iqn=iqn.2026-01.org.example:office
declare -A PORT

start_ours() {
    make_volume office.rdbt 64M
    start_server s office.rdbt
    PORT[ours]=$(free_port)
    spawn ours redoubt iscsi "$(uri s)" --listen "127.0.0.1:${PORT[ours]}" --iqn $iqn \
        --driver tgt --shared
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

# examine ours|peer SUITE...: notes the tests that pass and fail. A suite at a time, since one long
# run trips over itself. A suite that leaves no report fails as a whole.
examine() {
    local suite report=CUnitAutomated-Results.xml
    touch "$1".{SUCCESS,FAILURE}
    for suite in "${@:2}"; do
        rm -f $report
        timeout 200 iscsi-test-cu --dataloss --silent --xml --test "$suite" \
            "iscsi://127.0.0.1:${PORT[$1]}/$iqn/1" >/dev/null 2>&1
        grep -qs '</CUNIT_TEST_RUN_REPORT>' $report || echo "$suite" >>"$1.FAILURE"
        awk -v side="$1" -v suite="$suite" '
            match($1, /SUCCESS|FAILURE/) { verdict = substr($1, RSTART, RLENGTH) }
            $1 == "<TEST_NAME>" { print suite "." $2 >>(side "." verdict) }' $report
    done
    sort -uo "$1.FAILURE" "$1.FAILURE"
}

start_ours
mapfile -t suites < <(iscsi-test-cu --list | grep -xE '(SCSI|iSCSI)\.\w+')
examine ours "${suites[@]}"
note "$(wc -l <ours.SUCCESS) passed or did not apply; failed: $(xargs <ours.FAILURE)"
ok "the suite ran" test "$(wc -l <ours.SUCCESS)" -gt 150

start_peer
mapfile -t suites < <(cut -d. -f1,2 ours.FAILURE | uniq)
examine peer "${suites[@]}"
is "whatever fails on a volume fails on a file too" "$(comm -23 {ours,peer}.FAILURE)" ""
not_ok "and tgtd never died" grep 'tgtd ended' ours.log

done_testing

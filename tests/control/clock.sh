#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# No setting of the wall clock ends a lock, and time that passes does.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

# Only the date is faked, as when somebody sets it; each process reads it from this file.
# shellcheck disable=SC2016
library=$(faketime -m -f +0 sh -c 'echo "${LD_PRELOAD##*:}"') || bail "faketime is not installed"
faked=(env LD_PRELOAD="$SANITIZER_RUNTIME $library" FAKETIME_TIMESTAMP_FILE="$SCRATCH/date"
    FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1 FAKETIME_FORCE_MONOTONIC_FIX=0)

redoubt() {
    "${faked[@]}" "$REDOUBT" "$@"
}

set_date() {
    echo "$1" >date.new && mv date.new date
}

# check_lock STATE YEARS
check_lock() {
    set_date "$2y"
    local year
    year=$(redoubt snapshot create v.rdbt "$1${2/+/}" --json | jq -r '.time[:4]')
    ok "$1: the date has moved by $2 years" test $(((year - $(date +%Y) - $2) ** 2)) -le 1
    fails "the snapshot is still locked" 1 locked redoubt snapshot delete v.rdbt kept
    is "for as long as before" "$(redoubt snapshot list v.rdbt --json |
        jq '.[0].lock_remaining_ms / 86400000 | round')" 30
}

set_date +0
make_volume v.rdbt 16M
must redoubt snapshot create v.rdbt kept --lock 30d
check_lock stopped +20
check_lock stopped -20

set_date +0
spawn server "${faked[@]}" "${STOCK_NBDKIT:-nbdkit}" -f -U server.sock "$PLUGIN" v.rdbt
await server nbd_answers "$(uri server)"
check_lock served +20
check_lock served -20

must redoubt snapshot create v.rdbt brief --lock 0.2s
ok "the server stops cleanly" stop server
ok "a lock does end when its time has passed" wait_for redoubt snapshot delete v.rdbt brief
done_testing

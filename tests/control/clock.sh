#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# No setting of the wall clock ends a lock, and time that passes does.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

faked=(env LD_PRELOAD="$SANITIZER_RUNTIME $REDOUBT_BUILD/.libs/shifted-clock.so"
    CLOCK_SHIFT_FILE="$SCRATCH/date")

redoubt() {
    "${faked[@]}" "$REDOUBT" "$@"
}

set_date() {
    echo "$1" >date.new && mv date.new date
}

# check_lock STATE YEARS
check_lock() {
    set_date "$2"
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

year_on=(unshare --time --fork --boottime $((365 * 86400)))
if "${year_on[@]}" true 2>/dev/null; then
    fails "a time namespace ends no lock" 1 "locked for another (29|30)d" \
        "${year_on[@]}" "$REDOUBT" snapshot delete v.rdbt kept
else
    skip "a time namespace ends no lock" "needs CAP_SYS_ADMIN and time namespaces"
fi

set_date +0
spawn server "${faked[@]}" "${STOCK_NBDKIT:-nbdkit}" -f -U server.sock "$PLUGIN" v.rdbt
await server nbd_answers "$(uri server)"
check_lock served +20
check_lock served -20

must redoubt snapshot create v.rdbt brief --lock 0.2s
ok "the server stops cleanly" stop server
ok "a lock does end when its time has passed" eventually redoubt snapshot delete v.rdbt brief
done_testing

#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# `redoubt job`: a command that runs on its own, and what is kept of it.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"
export REDOUBT_ATTACH_DIR=$SCRATCH/run

job() {
    redoubt job show work --json | jq -c "$1"
}

has_ended() {
    [[ $(job .running) == false ]]
}

is "there is no job at first" "$(job .)" null
ok "which is no reason not to forget it" redoubt job forget work

# It waits for its key until the test lets go of the pipe.
mkfifo gate
ok "a job starts" redoubt job start work -- create work.rdbt --size 1M --kdf-memory 8M --kdf-time 0.01s \
    --key-command 'cat gate' --json
is "and runs on after that command" "$(job '[.running, .command[0], .result]')" '[true,"create",null]'
fails "a second of that name is refused" 1 'still running' redoubt job start work -- ciphers
fails "and it cannot be forgotten" 1 'still running' redoubt job forget work
is "others cannot read what it prints" "$(stat -c %a run/job-*)" 700
echo 'a passphrase for tests' >gate
wait_for has_ended
is "its status and result are kept" "$(job '[.ended.status, .result.size]')" '[0,1048576]'

must redoubt job start work -- status --json -- -missing.rdbt
wait_for has_ended
is "the next replaces it" "$(job '[.ended.status, .result]')" '[1,null]'
like "and keeps its message" "$(job .errors)" 'missing.rdbt'

rm run/job-*/ended
like "one whose supervisor was killed is told apart" "$(redoubt job show work)" 'cut short'
must redoubt job forget work
is "a forgotten one leaves nothing" "$(ls run)" ""
done_testing

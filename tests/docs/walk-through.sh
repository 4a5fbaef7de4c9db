#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# A new admin's first days, by the command lines of the README and the recovery page themselves:
# set up, be attacked through Samba, recover a file, recover all, lose the host, use the replica.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

ROOT="$SCRATCH/St Mary's school"
SNAPSHOT=
mkdir -p "$ROOT"/{srv,mnt/usb,old\ host,new\ host} original scrambled
defer redoubt detach "$ROOT/srv/office"
defer redoubt detach "$ROOT/mnt/look"

# The manual's command lines that have not been run yet.
mapfile -t script < <(
    sed -n '/the whole job is/,/^```$/p' "$REDOUBT_SOURCE/README.md" | grep -E '^(redoubt|chgrp) '
    sed -n 's/^    //p' "$REDOUBT_SOURCE/docs/guide/recovery.md"
)

# next_line START: sets LINE to the manual's next, moved into the scratch directory and made small.
# shellcheck disable=SC2016 # expanded when the line is run
next_line() {
    LINE=${script[0]}
    script=("${script[@]:1}")
    [[ $LINE == "$1"* ]] || bail "the manual's next step is not '$1' but: $LINE"
    LINE=$(sed -E -e 's/ +# .*//' -e 's, /(srv|mnt)/, "$ROOT"/\1/,g' -e "s,/run/,$SCRATCH/," \
        -e "s/SNAPSHOT/$SNAPSHOT/" -e "s/--size 100G/--size 256M ${CHEAP_KDF[*]}/" \
        -e '/^redoubt share/s/$/ --smb-conf "$SMB_CONF" --interval 1s/' <<<"$LINE")
}

step() {
    next_line "$1"
    ok "$1" eval "$LINE" || bail "the manual cannot be followed"
}

serve_step() {
    next_line 'redoubt serve'
    spawn office eval "exec $LINE"
    await office nbd_answers "$(uri office)"
}

# upload DIRECTORY: as a client of the share, and between two snapshots however slow the machine.
upload() {
    local snapshotter
    snapshotter=$(pgrep -P "${PID[office]}" -f snapshotter) || bail "no snapshotter runs"
    kill -STOP "$snapshotter"
    ok "a client writes the $1 files" smb_on office "lcd $SCRATCH/$1; prompt; mput *"
    sync -f "$ROOT/srv/office"
    kill -CONT "$snapshotter"
}

share_holds() {
    rm -rf "$SCRATCH/fetched" && mkdir "$SCRATCH/fetched" &&
        smb_on office "lcd $SCRATCH/fetched; prompt; mget *.csv" &&
        diff -r "$SCRATCH/$1" "$SCRATCH/fetched"
}

alarm_is_active() {
    redoubt alarm show office.rdbt
    (($? == 3))
}

all_is_judged() {
    redoubt status office.rdbt --json | grep -q '"changed_bytes": 0,' &&
        ! redoubt snapshot list office.rdbt --json | grep '"verdict": "none"'
}

read_proposal() {
    SNAPSHOT=$(awk '$1 == "=>" { print $NF }' <<<"$OUTPUT")
}

previous_version_holds_marks() {
    local token
    for token in $(smb_on office 'allinfo marks.csv' | grep -o '^@GMT[-0-9.]*'); do
        smb_on office "get $token/marks.csv $SCRATCH/previous" &&
            cmp "$SCRATCH/previous" "$SCRATCH/original/marks.csv" && return
    done
    return 1
}

for name in marks class-{1..40}; do
    seq -f "$name,pupil %g,present,B" 1500 >"original/$name.csv"
    head -c "$(stat -c %s "original/$name.csv")" /dev/urandom >"scrambled/$name.csv"
done
# shellcheck disable=SC2119
start_samba
cd "$ROOT/old host" || exit

note "Setting up"
step 'redoubt create'
step 'redoubt key add'
recovery_key=$(tail -n 1 <<<"$OUTPUT")
serve_step
step 'redoubt attach'
step 'chgrp'
step 'redoubt share'
upload original
must wait_for all_is_judged
step 'redoubt replicate'
replicate=$LINE

note "An attack"
upload scrambled
ok "the alarm goes off by itself" wait_for alarm_is_active
step 'redoubt alarm raise'
step 'redoubt recover'
read_proposal

note "One file"
ok "a user finds it in Previous Versions" wait_for previous_version_holds_marks
step 'redoubt attach'
step 'cp'
step 'redoubt detach'
ok "the file is back" cmp "$SCRATCH/original/marks.csv" "$ROOT/srv/office/marks.csv"
not_ok "and the others are not" share_holds original
step 'redoubt alarm acknowledge'

# The replica's newest snapshot now differs harmlessly from the one before, yet holds the damage.
sync -f "$ROOT/srv/office"
must eval "$replicate"

note "Everything"
fails "recovering under the file server is refused" 1 'detach it first' \
    redoubt recover office.rdbt --yes
step 'redoubt detach'
step 'redoubt recover' <<<y
like "it rolls back to the same snapshot" "$OUTPUT" "Rolled back to $SNAPSHOT\\."
step 'redoubt attach'
attach_again=$LINE
step 'redoubt share'
share_again=$LINE
ok "every file is back" share_holds original

note "The host is lost, and the passphrase with it"
crash office
cd "$ROOT/new host" && rm -r "$ROOT/old host" || exit
redoubt detach "$ROOT/srv/office" 2>detach.log
like "the file server detaches, whether or not it had all flushed" $? '^[03]$'
printf '\xef\xbb\xbf%s\r\n' "${recovery_key^^}" >"$REDOUBT_KEY_FILE"
step 'redoubt replicate'
step 'redoubt recover'
read_proposal
like "it warns of later snapshots that look clean" "$OUTPUT" 'say clean still hold the damage'
fails "a replica is not rolled back" 1 'redoubt promote' redoubt recover office.rdbt --yes
step 'redoubt promote'
serve_step
must eval "$attach_again"
must eval "$share_again"
ok "every file is back" share_holds original
ok "no alarm is left over" redoubt alarm show office.rdbt
ok "the old replica takes up from the new host" eval "$replicate"

is "no step of the manual is left" "${script[*]}" ""
done_testing

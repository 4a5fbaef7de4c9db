#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# restore beside users who keep working, Samba and the guard, and after it has been killed.
source "$REDOUBT_SOURCE/tests/restore/office.sh"

# Leaves it waiting for the answer, which goes to the descriptor $ANSWER.
start_asking() {
    rm -f answer restore.log
    mkfifo answer
    exec {ANSWER}<>answer
    spawn restore bash -c 'exec redoubt restore office --since good <answer'
    await restore grep -q 'Restore them' restore.log
}

open_office ext4 64M
start_samba "veto files = /*.secret/"
must redoubt share office --name office --smb-conf "$SMB_CONF" --versions 0
for folder in a b c; do add_folder alice $folder; done
inventory >before
snapshot good
harm alice overwrite office/a
harm alice replace office/b
snapshot attacked

start_asking
fails "only one runs at a time" 1 'another restore' redoubt restore office --since good
must as bob cp "$SAMPLES/text2/d-text.pdf" office/a/a-text.pdf
must as bob cp "$SAMPLES/text2/d-text.pdf" office/b/a-text.pdf
exec {writer}>>office/a/GPL-3
echo y >&"$ANSWER"
not_ok "it fails for a file that is open for writing" reap restore
like "and says so" "$(<restore.log)" 'a/GPL-3: a program has it open'
exec {writer}>&-
ok "a file that was saved after the plan is left alone" cmp "$SAMPLES/text2/d-text.pdf" office/a/a-text.pdf
ok "also under a name that was free" cmp "$SAMPLES/text2/d-text.pdf" office/b/a-text.pdf
ok "the others are back" cmp "$SAMPLES/text1/a-text.odt" office/b/a-text.odt
touch office/x.secret
ok "Samba lists the share" smb_on office ls
not_ok "without what was set aside, or what its admin vetoes" grep -E 'redoubt-restore|secret' <<<"$OUTPUT"
must rm office/x.secret office/b/*.locked
must redoubt restore office a b --from good --yes

# killed_at CALL NUMBER: as it enters that system call for that time.
killed_at() {
    strace -o /dev/null -e "trace=$1" -e "inject=$1:signal=KILL:when=$2" \
        redoubt restore office --since "$SINCE" --yes
    (($? == 137))
}

has_good_file_or_leftover() {
    local name
    for name in office/c/*; do
        name=office/b/${name##*/}
        cmp -s "$name" "office/c/${name##*/}" || [[ -s $name.locked ]] || return
    done
}

# Amid copying, amid an exchange, and between a file and its leftover.
for point in pwrite64:5 renameat2:4 renameat2:28; do
    SINCE=before-${point/:/-}
    snapshot "$SINCE"
    harm alice overwrite office/a
    harm alice replace office/b
    snapshot "after-${point/:/-}"
    ok "$point: it is killed" killed_at "${point%:*}" "${point#*:}"
    ok "$point: no leftover has gone before its file came" has_good_file_or_leftover
    ok "$point: it runs again" redoubt restore office --since "$SINCE" --yes
    ok "$point: and all is as it was" is_as before
done

logged() {
    grep -q "$1" guard.log
}

spawn guard redoubt guard run office "$VOLUME" --no-ban
wait_for ended_or "${PID[guard]}" logged watching
if logged 'Function not implemented'; then
    skip "restoring decoys" "the kernel offers no fanotify"
else
    decoy=$(find office -maxdepth 1 -type f -printf '%f' -quit)
    snapshot guarded
    must touch "office/$decoy"
    ok "a decoy is restored" redoubt restore office "$decoy" --from guarded --yes
    harm root overwrite "office/$decoy"
    ok "and still watched" eventually logged 'overwrote the decoy'
    not_ok "restore itself does not trip the guard" logged '(redoubt)'
fi
stop guard

harm alice overwrite office/a
start_asking
stop restore KILL
close_office # which unmounts its snapshots

done_testing

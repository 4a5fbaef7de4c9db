#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# A slow attack with good work in between: every hit file comes back, and no good one is touched.
source "$REDOUBT_SOURCE/tests/restore/office.sh"

ODD=$'bell\a\e[31m\xff.pdf'

# Nothing in the attack syncs.
snapshot_later() {
    await_sync_round
    must redoubt snapshot create "$VOLUME" "$1"
}

# expect PATH...: they are to end up as they are now.
expect() {
    must cp -a --parents --remove-destination "$@" wanted
    # Some versions of cp leave a copy the ACL that it has inherited.
    getfacl --recursive --physical "$@" | env --chdir=wanted setfacl --restore=-
}

good_work() {
    stat -c '%n %i %z' office/bob/{a-text.pdf,new.odt} office/bob/keep/*
}

fill_office() {
    add_folder alice alice
    add_folder alice alice/2031
    add_folder alice shared
    add_folder bob bob
    add_folder bob bob/keep
    must as alice cp office/alice/a-text.pdf "office/alice/$ODD"
    must as alice cp office/alice/a-text.pdf office/alice/Prüfung.pdf
    must as alice ln office/alice/d-text.odt office/shared/linked.odt
    must setfacl -m user:1002:r office/alice/a-text.docx
    must setfattr -n user.DOSATTRIB -v 0x20 office/alice/a-text.docx
    must setfattr -n security.NTACL -v 0x0400 office/alice/a-text.docx
    mkdir wanted
    expect office
}

attack_slowly() {
    harm alice overwrite office/alice/*.*
    must as bob cp "$SAMPLES/text2/d-text.pdf" office/bob/a-text.pdf
    must as bob cp "$SAMPLES/text2/d-text.docx" office/shared/a-text.docx
    must as bob rm office/bob/GPL-3 wanted/office/bob/GPL-3
    expect office/bob/a-text.pdf office/shared/a-text.docx
    snapshot_later first
    harm alice replace office/alice/2031 office/shared/a-text.docx
    must as bob cp "$SAMPLES/text1/a-text.odt" office/bob/new.odt
    must as bob cp "$SAMPLES/text1/a-text.odt" office/shared/new.odt
    must chmod g+w office/shared/new.odt
    expect office/{bob,shared}/new.odt
    snapshot_later second
    harm alice overwrite office/shared/new.odt
    must as alice truncate -s 0 office/shared/debian.png
    echo "Pay us." | as alice tee office/{alice,alice/2031,shared}/README.txt >/dev/null
}

test_attack() {
    open_office "$1" 320M
    rm -rf wanted
    fill_office
    snapshot good
    fails "$1: with no alarm it asks for --since" 1 'no alarm.*--since' redoubt restore office
    attack_slowly
    inventory >attacked
    good_work >untouched

    ok "$1: it shows its plan" redoubt restore office --since good --dry-run
    like "$1: with each file's own last good snapshot" "$OUTPUT" \
        'good +alice/a-text.docx.*first +shared/a-text.docx.*second +shared/new.odt'
    like "$1: and the deletion that it leaves alone" "$OUTPUT" '1 other deletion.*--deleted'
    like "$1: a name cannot reach the terminal" "$OUTPUT" 'bell\\x07\\x1b\[31m\\xff.pdf'
    if [[ $1 == ext4 ]]; then
        is "a PATH limits it, and JSON has a valid name as it is" \
            "$(plan_has '[f["path"] for f in it["files"]], it["other_deletions"]' \
                --since good "$SCRATCH/office/alice/Prüfung.pdf")" "['alice/Prüfung.pdf'] 0"
        is "--deleted adds ordinary deletions" \
            "$(plan_has '[f["path"] for f in it["files"]]' --since good --deleted bob/)" "['bob/GPL-3']"
        fails "it asks" 1 'nothing was restored' redoubt restore office --since good <<<n
        ok "and none of that changes anything" is_as attacked
    fi

    ok "$1: it restores" redoubt restore office --since good <<<y
    local run=${OUTPUT##*--undo }
    inventory wanted/office >expected
    ok "$1: every file is as it was last saved, with all its properties" is_as expected
    is "$1: good work is untouched" "$(good_work)" "$(<untouched)"
    ok "$1: leftovers are set aside" test -s "office/.redoubt-restore/$run/alice/2031/GPL-3.locked"
    fails "$1: where users cannot look" 2 denied as alice ls office/.redoubt-restore
    is "$1: a second run finds nothing to do" "$(plan_has 'it["files"]' --since good)" '[]'

    ok "$1: it can be undone" redoubt restore office --undo "$run" --yes
    is "$1: which puts back all that it had moved" "$(grep -avxFf <(inventory) attacked)" ""
    close_office
}

for_each_filesystem test_attack

open_office ext4 64M
for folder in a b c d e f g h; do add_folder alice $folder; done
snapshot old
must rm office/a/GPL-3
snapshot abandoned
must redoubt detach office
must redoubt rollback "$VOLUME" old
must attach "$(uri s)" office
fails "a snapshot that was rolled away is no starting point" 1 'did not grow from' \
    redoubt restore office --since abandoned
inventory >before
snapshot clean
must as alice rm office/{a,b,c}/*.{pdf,odt}
is "without an alarm, a few deletions are ordinary" \
    "$(plan_has 'len(it["files"]), it["other_deletions"]' --since clean)" "0 12"
must redoubt alarm raise "$VOLUME"
is "with one, they come back from its last clean snapshot" \
    "$(json_of redoubt restore office --yes 'it["since"], it["restored"]')" "clean 12"
ok "whole" is_as before

# The alarm still stands. Neither a folder that its owner deleted nor the notes are to come back.
snapshot again
must as alice rm -r office/h
inventory >before
harm alice overwrite office/{a,b,c}
for folder in office/{a,b,c}; do
    for note in README.txt HELP.html HELP.hta HELP.url; do echo "Pay us." >"$folder/$note"; done
done
snapshot noted
mkdir -m 777 outside
must as alice ln -sf "$SCRATCH/outside/file" office/a/a-text.pdf
must redoubt restore office --since again --yes
ok "ransom notes go, and a deleted folder stays so" is_as before
is "a link in place of a damaged file is not followed" "$(ls outside)" ""
is "nothing is left for a second run" \
    "$(plan_has 'it["files"], it["other_deletions"]' --since again)" '[] 12'

# Planning skips what is the same at both ends of a stretch. None of this may count as such.
must mkdir -p office/deep/er office/brief
must mv office/g office/deep/er
snapshot s0
must cp "$SAMPLES/text2/d-text.pdf" office/deep/er/g/a-text.pdf
snapshot s1
must cp "$SAMPLES/text1/a-text.odt" office/brief/come-and-gone.odt
snapshot s2
must mv office/e office/moved
snapshot s3
must rm office/brief/come-and-gone.odt
must cp "$SAMPLES/text2/d-text.odt" office/moved/a-text.odt
snapshot s4
must mv office/moved office/e
snapshot s5
harm root overwrite office/deep/er/g/a-text.pdf
snapshot s6
harm root overwrite office/e/a-text.odt
snapshot s7
harm root overwrite office/f/a-text.docx
is "over many snapshots, each change is seen in its own" \
    "$(plan_has '*(f["path"] + "@" + f["from"] for f in it["files"])' --since s0 --deleted)" \
    "brief/come-and-gone.odt@s3 deep/er/g/a-text.pdf@s5 e/a-text.odt@s6 f/a-text.docx@s7"
close_office

done_testing

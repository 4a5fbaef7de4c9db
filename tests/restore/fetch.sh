#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# restore --from: files of every type come back exactly, and no link of an attacker's is followed.
source "$REDOUBT_SOURCE/tests/restore/office.sh"

add_oddities() {
    local odd=office/projects/2031/odd
    must as bob mkdir -p "$odd/empty"
    must as bob ln -s ../nowhere "$odd/dangling"
    must as bob mkfifo "$odd/pipe"
    must mknod "$odd/null" c 1 3
    must as bob dd if="$SAMPLES/text1/a-text.pdf" of="$odd/sparse" bs=1M seek=5
    must truncate -s 9M "$odd/sparse"
    must as bob cp "$SAMPLES/text2/test.sh" "$odd/program"
    must chmod 6750 "$odd/program"
    must setfacl -b "$odd/program"
    must ln "$odd/program" "$odd/twin"
    must ln office/alice/GPL-3 "$odd/licence"
    must setfattr -h -n trusted.mark -v 1 "$odd/dangling"
    must setfattr -n user.note -v private office/projects
    must setfacl -m user:1001:-,default:user:1002:r office/projects
}

times_and_holes() {
    stat -c '%n %y' office/projects/2031{,/odd,/odd/empty}
    stat -c '%x %b' office/projects/2031/odd/sparse
}

test_fetch() {
    open_office "$1" 320M
    add_folder alice alice
    add_folder bob projects/2031
    add_oddities
    inventory >before
    times_and_holes >stamps
    snapshot monday

    must rm -r office/projects
    ok "$1: a deleted folder is fetched" redoubt restore office projects/2031 --from monday --yes
    ok "$1: with its parent, owners, ACLs, attributes and links" is_as before
    is "$1: the log has the restore" "$(redoubt log "$VOLUME" --json |
        jq -c 'last | [.event, .ok, .snapshot, .files > 9, .caller.role]')" \
        '["restore",true,"monday",true,"fileserver"]'
    is "$1: and times and holes" "$(times_and_holes)" "$(<stamps)"
    is "$1: what is there already is not fetched again" \
        "$(plan_has 'it["files"]' / --from monday)" '[]'

    rm -rf outside
    mkdir outside
    echo secret >outside/GPL-3
    inventory outside >outside.before
    must rm -r office/projects office/alice/a-text.pdf
    must as alice ln -s "$SCRATCH/outside" office/projects
    must as alice ln -s "$SCRATCH/outside" office/.redoubt-restore
    must as alice ln -s "$SCRATCH/outside/GPL-3" office/alice/a-text.pdf
    fails "$1: a link in place of its own folder is put away" 0 'not a folder of root' \
        redoubt restore office alice projects/2031 --from monday --yes
    ok "$1: no link was followed" is_as outside.before outside
    must rm office/not-redoubt-restore-*
    ok "$1: and the files have their names back" is_as before
    is "$1: its folder is root's alone" "$(stat -c '%u %A' office/.redoubt-restore | tr S -)" \
        '0 drwx------'
    test_flags "$1"
    [[ $1 != ext4 ]] || test_which_files
    [[ $1 != ext4 ]] || test_refusals
    close_office
}

flags() {
    lsattr -dp office/kept{,/*}
}

test_flags() {
    must mkdir office/kept
    [[ $1 != xfs ]] || must chattr -p 7 +P office/kept
    must cp /usr/share/common-licenses/{GPL-2,GPL-3,BSD} office/kept
    must ln office/kept/GPL-3 office/kept/twin
    must chattr +dAS office/kept/BSD
    if chattr +i office/kept/GPL-3 2>/dev/null; then
        must chattr +a office/kept office/kept/GPL-2
    else
        skip "$1: the flags i and a" "they need CAP_LINUX_IMMUTABLE"
    fi
    flags >flags.before
    snapshot flagged
    must chattr -R -ia office/kept
    must rm -r office/kept
    must chattr +d office
    must redoubt restore office kept --from flagged --yes
    is "$1: flags and projects come back, and none is inherited" "$(flags)" "$(<flags.before)"

    [[ $1 == xfs ]] || return 0
    must chattr -a -p 8 office/kept
    must truncate -s 0 office/kept/BSD
    must redoubt restore office kept/BSD --from flagged --yes
    like "$1: a file joins the project that its folder has now" "$(lsattr -p office/kept/BSD)" '^ *8 '
}

test_which_files() {
    local latin=office/names/$'caf\xe9' mimic='office/names/caf\xe9' digest
    must mkdir office/names
    echo old | tee "$latin" >"$mimic"
    snapshot named
    echo newer >"$latin"
    digest=$(redoubt restore office names --from named --json | jq -r .digest)
    echo newer >"$mimic"
    fails "a plan that has grown is refused" 1 'has changed since' \
        redoubt restore office names --from named --expect "$digest" --yes
    ok "the one that was shown is not" \
        redoubt restore office 'names/caf\xe9' --from named --expect "$digest" --yes
    is "and a file that is named as another is shown does not stand in for it" \
        "$(<"$latin") $(<"$mimic")" "old newer"
}

test_refusals() {
    must mv office/.redoubt-restore office/old
    must as alice mkdir -m 700 office/.redoubt-restore
    must rm -r office/alice/a-text.{pdf,odt} office/projects
    must as alice mkdir office/alice/a-text.pdf
    must as alice touch office/projects
    fails "what may be good work is not pushed out of the way" 1 \
        'folder has its name.*file has the name of its folder.*Restored 1 file' \
        redoubt restore office alice projects/2031/GPL-3 --from monday --yes
    like "nor is a user's folder used for setting aside" "$OUTPUT" 'not a folder of root'

    fails "a path that the snapshot lacks" 1 "holds no 'bob'" redoubt restore office bob --from monday
    fails "a path that leads out" 1 'without \.\.' redoubt restore office ../x --from monday
    fails "an unknown snapshot" 1 'no snapshot named' redoubt restore office --since sunday
    fails "an unknown run" 1 'nothing is set aside' redoubt restore office --undo ../alice
    fails "--from without paths" 2 'needs the PATHs' redoubt restore office --from monday
    fails "--from with --since" 2 'only one' redoubt restore office / --from monday --since monday
    fails "no attachment" 1 'not a mount point' redoubt restore outside
}

for_each_filesystem test_fetch
done_testing

#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The history share, which versions are offered, and to whom.
source "$REDOUBT_SOURCE/tests/fileserver/colleagues.sh"

export TZ=Asia/Kathmandu

share() {
    must redoubt share office --smb-conf smb.conf --interval 0.2s "$@"
}

# gets USER PATH: in how many of the two ways they get it from the snapshot "open".
gets() {
    rm -f by-token by-date
    WHO=$1 smb_on office "get $TOKEN/$2 by-token" >/dev/null 2>&1
    WHO=$1 smb_on office-history "get \"$DATED/$2\" by-date" >/dev/null 2>&1
    cat by-token by-date 2>/dev/null | grep -c '^Dear all$'
}

is_shut_out() {
    [[ $(gets "$@") == 0 ]]
}

is_remembered() {
    grep -q "^$1\..*$2" smb.conf.redoubt/rights/*
}

has_no_zombie() {
    ! pgrep --runstates Z --parent "$1"
}

offered() {
    smb_on office-history ls | grep -oP '\d{4}-\d\d-\d\d \d\d\.\d\d\.\d\d' | sort
}

offers() {
    [[ $(offered) == "$(for name; do dated "$name"; done)" ]]
}

furnish_office
echo 'Dear all' >letter

must install -d -o alice -g office -m 2770 office/{mode,group,renamed,deleted,unseen,opened}{,/sub} \
    office/{teams,teams/hr,teams/moved,vault}
share
must smb_on office "$(printf 'mkdir %s; ' {user,interns,owner,reports}{,/sub})"
must smb_on office "$(printf 'put letter %s/f; ' teams/{hr,moved} . \
    {mode,group,renamed,deleted,unseen,opened,user,interns,owner,reports}/sub) put letter reports/pay"
set_acl reports/pay deny:@$INTERNS_GID allow:@$OFFICE_GID
must smb_on office 'mkdir denied; put letter denied/f'
set_acl denied deny:@$INTERNS_GID allow:@$OFFICE_GID
must chmod 700 office/opened office/vault
snapshot open
TOKEN=$(token open) DATED=$(dated open)
ok "the history has a folder for a version, by local time" eventually offers open
is "which has the files" "$(gets bob mode/sub/f)" 2
fails "and is read-only" 1 'ACCESS_DENIED|WRITE_PROTECTED' smb_on office-history "put letter \"$DATED/new\""
is "and is no way in for outsiders" "$(gets mallory f)" 0

must rm -r office/reports
is "a deleted folder is there" "$(WHO=bob fetch "$DATED/reports/sub/f" office-history)" 'Dear all'
mkdir copied
WHO=bob must smb_on office-history "lcd copied; cd \"$DATED\"; recurse; prompt; mget reports"
ok "and can be copied whole" cmp letter copied/reports/sub/f
is "but not a file that was denied" "$(gets carol reports/pay)" 0

must chmod 700 office/mode office/teams/hr
must chgrp managers office/group
must chmod 2770 office/opened
set_acl user deny:bob allow:@$OFFICE_GID
set_acl interns deny:@$INTERNS_GID allow:@$OFFICE_GID
set_acl owner allow:bob
while read -r path shut_out allowed how; do
    is "$how closes old versions" "$(gets "$shut_out" "$path")" 0
    is "but not for those who keep their access" "$(gets "$allowed" "$path")" 2
done <<EOF
mode/sub/f bob alice chmod
teams/hr/f bob alice chmod on the second level
group/sub/f bob alice chgrp
user/sub/f bob carol a Deny entry
interns/sub/f carol bob a Deny entry for a group
owner/sub/f alice bob an ACL without the folder's owner
EOF
is "giving access does not open what was closed" "$(gets bob opened/sub/f)" 0
WHO=bob fails "a closed folder cannot be listed" 1 ACCESS_DENIED \
    smb_on office-history "ls \"$DATED/mode/*\""
fails "nor can a local user get in" 1 'Permission denied' \
    runuser -u bob -- cat "$REDOUBT_ATTACH_DIR"/history-*/gmt/"$TOKEN"/mode/sub/f
fails "or go round by the mounts" 1 'Permission denied' \
    runuser -u bob -- cat "$REDOUBT_ATTACH_DIR"/versions-*/"$TOKEN"/mode/sub/f
must chmod 700 office/denied
fails "nor one whom only a Deny entry kept out then" 1 'Permission denied' \
    runuser -u carol -- cat "$REDOUBT_ATTACH_DIR"/history-*/gmt/"$TOKEN"/denied/f
must chmod 2770 office/mode
is "access that is given back counts at once" "$(gets bob mode/sub/f)" 2

must mv office/renamed office/new-name
must chmod 700 office/new-name office/deleted
must mv office/teams/moved office/vault
ok "a renamed folder is closed under its old name" eventually is_shut_out bob renamed/sub/f
ok "so is one that was moved into a closed folder" eventually is_shut_out bob teams/moved/f
wait_for is_remembered "$(printf %x "$(stat -c %i office/deleted)")" "g$OFFICE_GID:0"
must rm -r office/deleted
is "and one that was closed and deleted" "$(gets bob deleted/sub/f)" 0

must redoubt share office --remove
must chmod 700 office/unseen
snapshot closed
must rm -r office/unseen
share
is "even after a restart" "$(gets bob deleted/sub/f)" 0
is "or if that happened while nothing was shared" "$(gets bob unseen/sub/f)" 0
for folder in renamed deleted unseen; do
    is "the owner still gets the $folder one" "$(fetch "$DATED/$folder/sub/f" office-history)" 'Dear all'
done

# flood OPTION...: shares again, as after thousands of folders were made, changed and deleted.
flood() {
    must redoubt share office --remove
    printf 'f%x.1 - 1 o0:5,\n' {1..6000} >>"$(echo smb.conf.redoubt/rights/*)"
    share "$@"
}
is_small() {
    (($(cat smb.conf.redoubt/rights/* | wc -l) < 100))
}
flood
ok "a flood of vanished folders is forgotten" eventually is_small
is "but not a closed one that a version holds" "$(gets bob deleted/sub/f)" 0
is "which its owner still gets" "$(fetch "$DATED/deleted/sub/f" office-history)" 'Dear all'
flood --versions 1
wait_for is_small
share
is "a closed folder that was forgotten stays closed" "$(gets bob deleted/sub/f)" 0
is "and present folders open" "$(gets bob mode/sub/f)" 2

read -r watch _ < <(cat "$REDOUBT_ATTACH_DIR"/*/folders.process)
must kill -KILL "$watch"
ok "the view comes back if its process is killed" eventually smb_on office "get $TOKEN/f fetched"

read -r watch _ < <(cat "$REDOUBT_ATTACH_DIR"/*/folders.process)
exec {held}<office/f
fails "an open file keeps the volume attached" 1 'in use' redoubt detach office
exec {held}<&-
ok "the folder watcher was stopped for the attempt" test ! -e "/proc/$watch/fd/0"
ok "and the history comes back" eventually smb_on office-history "get \"$DATED/f\" fetched"
is "with Previous Versions" "$(gets bob f)" 2

must sharesec -s smb.conf office --add S-1-22-2-$INTERNS_GID:DENIED/0/FULL
touch smb.conf # brings the review forward
ok "Share Permissions hold for the history too" eventually is_shut_out carol f
is "and leave others their access" "$(gets bob f)" 2
must sharesec -s smb.conf office --delete
mkdir broken
must ln -s /bin/false broken/sharesec
PATH=$PWD/broken:$PATH share
fails "there is no history if they cannot be copied" 1 BAD_NETWORK_NAME smb_on office-history ls
share

echo 'invalid users = bob' >>smb.conf
ok "whom the admin bars from the share is barred from its history" eventually is_shut_out bob f
is "and nobody else" "$(gets carol f)" 2

snapshot clean
must redoubt alarm raise office.rdbt test
snapshot attacked
snapshot attacked-more
share --versions 2
ok "the last clean snapshot is offered during an alarm" offers clean attacked-more
must redoubt alarm acknowledge office.rdbt
snapshot mended
ok "and after it" eventually offers clean mended

must redoubt detach office
must redoubt rollback office.rdbt clean
must attach "$(uri s)" office
snapshot afresh
share
ok "after a rollback, only the present line of history is offered" offers open closed clean afresh

read -r follower _ < <(cat "$REDOUBT_ATTACH_DIR"/*/follower.process)
for name in 1 2 3; do
    snapshot brief-$name
    wait_for offers open closed clean afresh brief-$name
    must redoubt snapshot delete office.rdbt brief-$name
done
wait_for offers open closed clean afresh
ok "versions that are let go leave no zombie" eventually has_no_zombie "$follower"

must redoubt detach office
fails "the history goes with the share" 1 BAD_NETWORK_NAME smb_on office-history ls
is "and nothing is left behind" "$(leftovers)" ""
done_testing

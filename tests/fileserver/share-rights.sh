#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Rights and streams on a share with the default settings, as ordinary accounts meet them.
source "$REDOUBT_SOURCE/tests/fileserver/colleagues.sh"

saves() {
    WHO=$1 smb_on office "put letter \"$2\""
}

attributes() {
    (cd "$1" && getfattr --dump --match - --encoding hex "$2" | sort)
}

furnish_office
echo 'Dear all' >letter
head -c 10240 /dev/urandom >large

# What a share of an earlier release holds.
must install -d -o alice -g office -m 2770 office/old{,/a{,/b{,/c}}}
must install -d -o alice -g office -m 2750 office/notices
must install -d -o alice -g office -m 700 office/private
must install -o alice -g office -m 660 letter office/old/a/b/c/shared
must install -o alice -g office -m 644 letter office/private/diary
must install -o alice -g office -m 660 letter office/._picture
rights=$(getfacl --access --recursive office)
must redoubt share office --smb-conf smb.conf
is "sharing changes nobody's rights" "$(getfacl --access --recursive office)" "$rights"
ok "an old file can be saved over" saves bob old/a/b/c/shared
like "a private folder stays so" "$(WHO=bob fetch private/diary)" NT_STATUS_ACCESS_DENIED
is "what a Mac has left can be read" "$(fetch ._picture)" 'Dear all'
like "an outsider gets nothing" "$(WHO=mallory fetch old/a/b/c/shared)" NT_STATUS_ACCESS_DENIED

must smb_on office 'mkdir plans; mkdir plans/2031'
for file in rota plans/2031/new old/new old/a/new old/a/b/new old/a/b/c/new; do
    must saves alice $file
    ok "a colleague saves over $file" saves bob $file
done
ok "and into another's folder" saves bob plans/2031/bobs
ok "and renames and deletes there" smb_on office 'rename plans/2031/bobs plans/b; del plans/b'
is "outsiders inherit nothing" "$(stat -c %A office/rota | cut -c 8-)" ---
must saves alice notices/holidays
is "where the group only reads, it reads new files" "$(WHO=bob fetch notices/holidays)" 'Dear all'
fails "and cannot change them" 1 ACCESS_DENIED saves bob notices/holidays

must install -d -g managers -m 2770 office/board
ok "a folder that root makes later is for its group" eventually saves alice board/minutes
like "and no other" "$(WHO=bob fetch board/minutes)" NT_STATUS_ACCESS_DENIED
must chgrp office office/board
ok "until chgrp says otherwise" eventually saves bob board/agenda
must mkdir -p -m 2770 office/old/a/later
wait_for getfattr -n system.posix_acl_default office/old/a/later
must saves alice old/a/later/new
ok "a deep one is shared too" saves bob old/a/later/new

must saves alice pay
set_acl pay deny:bob allow:@$OFFICE_GID
like "a Deny entry keeps a user from reading" "$(WHO=bob fetch pay)" NT_STATUS_ACCESS_DENIED
fails "and from writing" 1 ACCESS_DENIED saves bob pay
is "but nobody else" "$(WHO=carol fetch pay)" 'Dear all'
set_acl plans deny:@$INTERNS_GID allow:@$OFFICE_GID
must saves bob plans/secret
like "a group's Deny is inherited" "$(WHO=carol fetch plans/secret)" NT_STATUS_ACCESS_DENIED
is "beside what is allowed" "$(fetch plans/secret)" 'Dear all'

ok "a download keeps its mark" saves bob rota:Zone.Identifier
ok "a stream of 10 KB fits" smb_on office 'put large pay:notes'
ok "and comes back" cmp large <(fetch pay:notes)
{ printf 'AFP\0\0\0\1\0\0\0\0\0\200\0\0\0TEXTttxt' && head -c 36 /dev/zero; } >finder
head -c 200K /dev/urandom >fork
ok "a Mac saves its metadata and a large resource fork" \
    smb_on office 'put finder rota:AFP_AfpInfo; put fork rota:AFP_Resource'
ok "and gets the one back" cmp finder <(fetch rota:AFP_AfpInfo)
ok "and the other" cmp fork <(fetch rota:AFP_Resource)

snapshot good
before=$(attributes office pay)
must redoubt share office
ok "a Previous Version has its streams" cmp large <(fetch "$(token good)/pay:notes")
ok "and so has the history" cmp large <(fetch "$(dated good)/pay:notes" office-history)
ok "with resource forks" cmp fork <(fetch "$(dated good)/rota:AFP_Resource" office-history)
ok "the storage host reads a stream" cmp large <(redoubt files get office.rdbt good pay:notes)
redoubt files get office.rdbt good pay --tar | tar -x --acls --xattrs --xattrs-include '*' -C office/private
is "and a tar has all streams and ACLs" "$(attributes office/private pay)" "$before"
must rm office/private/pay

must smb_on office 'del pay'
snapshot later
is "a stream's inode is no file" \
    "$(json_of redoubt files changes office.rdbt good later '[c["path"] for c in it]')" "['pay']"
must redoubt restore office pay --from good --yes
is "restore brings them back too" "$(attributes office pay)" "$before"
like "so the Deny entry holds" "$(WHO=bob fetch pay)" NT_STATUS_ACCESS_DENIED

must redoubt detach office
is "nothing is left behind" "$(leftovers)" ""
done_testing

#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The guard says who changed a file, and at detection's alarm bans the client that did the damage.
source "$REDOUBT_SOURCE/tests/fileserver/guarded.sh"

sit_down ann ann 127.0.0.2
start_guard
fails "a second guard is refused" 1 'another guard' guard run office v.rdbt
must still_works ann
ok "a client that came before the guard is known" \
    eventually who_says "ann-$SAVES.txt" 'written ann 127.0.0.2'

kill -STOP "${PID[guard]}"
ok "saves go on while the guard is stuck" as bob ::1 'mkdir plans; put documents/GPL-3 plans/salaries'
wait_for has_no_session bob
kill -CONT "${PID[guard]}"
ok "and are put down to a client that has long left" \
    eventually who_says plans/salaries 'written bob ::1'
must as eve 127.0.0.4 'rename plans drafts; rename drafts/salaries drafts/wages'
ok "a rename is recorded" eventually who_says drafts/wages 'moved-here eve 127.0.0.4'
ok "also under the old name" who_says drafts/salaries 'moved-away eve 127.0.0.4'
fails "and the writer is still known" 0 'written +SMB user bob at ::1' guard who office/drafts/wages
must as bob 127.0.0.3 'deltree drafts'
ok "a file of a deleted folder is answered for" \
    eventually who_says drafts/wages 'deleted bob 127.0.0.3'

forged=$'x\n1 127.0.0.2 ann\nann|127.0.0.2|pwrite|ok|\e[2J\xff'
must as bob 127.0.0.3 'put documents/GPL-3 plain'
must mv office/plain "office/$forged"
ok "no name passes for a client" eventually who_says "$forged" 'moved-here .* None'
: >"office/$forged"
ok "truncation is a write" eventually who_says "$forged" 'written root None'
rm "office/$forged"
fails "a path outside the share is refused" 1 'no share' guard who documents/GPL-3
ok "the record is beside Samba's state" grep -qa 127.0.0.4 samba/state/redoubt-*
not_ok "no file's name is there, or in a log" \
    grep -ra -D skip 'salaries\|wages' samba/state smbd.log guard.log smb.conf.redoubt

for folder in a b c d e f g h i v w x y z; do
    must as ann 127.0.0.2 "mkdir $folder; $(for_each_document "put documents/NAME $folder/NAME")"
done
wait_for who_says z/GPL-3 'written ann 127.0.0.2'
wait_for is_judged_clean
stop guard KILL
fails "status tells of a guard that is down" 0 'NOT running' guard status office
ok "saves go on without it" as eve 127.0.0.4 "$(for_each_document 'put noise/NAME a/NAME')"
start_guard
ok "the record outlasts it" who_says a/GPL-3 'written ann 127.0.0.2'
wait_for has_alarm
ok "damage that it missed points at nobody, and it says so" eventually has_found 'bans nobody'
is "so the last writer on record is not banned" "$(bans)" ""
must redoubt restore office --yes
wait_for sh -c 'sync -f office; redoubt metrics v.rdbt | grep -q "^redoubt_unsaved_changes.* 0$"'
must redoubt alarm acknowledge v.rdbt
must as ann 127.0.0.2 "mkdir j; $(for_each_document 'put documents/NAME j/NAME')"
must still_works ann
wait_for is_judged_clean

sit_down bob bob 127.0.0.3
must as bob 127.0.0.3 "$(for_each_document 'del e/NAME')"
kill -STOP "${PID[guard]}"
must as eve 127.0.0.4 "$(for_each_document 'put noise/NAME b/NAME')"
must as bob 127.0.0.3 'rename b looks-odd'
kill -CONT "${PID[guard]}"
ok "detection's alarm gets the writer banned" \
    eventually has_found 'SMB user eve at 127.0.0.4 damaged [5-9] files; address and account'
is "and nobody else" "$(bans)" eve@127.0.0.4
ok "the volume's log says who it was" \
    eventually sh -c 'redoubt log v.rdbt | grep -q "report from fileserver: SMB user eve at"'
ok "and so does an event" eventually grep -q '"alarm-report".*SMB user eve at' v.rdbt.events.jsonl
fails "its address is refused" 1 ACCESS_DENIED as bob 127.0.0.4 ls
fails "its account is refused from elsewhere" 1 ACCESS_DENIED as EVE 127.0.0.5 ls
fails "and over IPv6" 1 ACCESS_DENIED as eve ::1 ls
fails "also by the share of old versions" 1 ACCESS_DENIED as eve ::1 ls office-history
ok "which others can still use" as bob ::1 ls office-history
ok "one colleague works on" still_works ann
ok "and so does the one who deleted files and moved the damaged ones" still_works bob

ok "the account alone can be let back" guard unban office eve
ok "to work from a clean machine" as eve 127.0.0.5 ls
is "while the address stays banned" "$(bans)" None@127.0.0.4
ok "until that is lifted too" guard unban office 127.0.0.4
is "the old damage gets nobody banned again" "$(to_blame)" ""
fails "though it is still counted" 0 '9 +0 +SMB user eve' guard suspects office

sit_down reception desk 127.0.0.6
sit_down infected desk 127.0.0.7
kill -STOP "${PID[guard]}"
must as desk 127.0.0.7 "$(for_each_document 'put noise/NAME c/NAME.locked; del c/NAME')"
kill -CONT "${PID[guard]}"
ok "a second client is caught in the same alarm" eventually has_found 'desk at 127.0.0.7 damaged'
is "an account that another machine uses stays open" "$(bans)" None@127.0.0.7
ok "and that machine works on" still_works reception
ok "while the infected one is cut off" eventually has_no_session 127.0.0.7

kill -STOP "${PID[guard]}"
# A quarter of the share, as detection asks.
must as eve 127.0.0.5 'del v/*; del w/*; del x/*; del y/*; del z/*'
must as bob 127.0.0.3 'rmdir x; rmdir y; rmdir z'
kill -CONT "${PID[guard]}"
ok "so is one that only deletes" eventually has_found 'eve at 127.0.0.5 damaged 45 files'
is "but not whoever tidies up after it" "$(bans)" "None@127.0.0.7 eve@127.0.0.5"

# Files that look encrypted, and that somebody else then puts in the place of documents.
must as ann 127.0.0.2 "mkdir vault; $(for_each_document 'put noise/NAME vault/NAME.bin')"
must as bob 127.0.0.3 "$(for_each_document 'rename vault/NAME.bin d/NAME -f')"
wait_for who_says d/d-text.pdf 'moved-here bob 127.0.0.3'
is "a writer is not blamed for where another puts its files" "$(to_blame)" ""

must as desk 127.0.0.6 "$(for_each_document 'put noise/NAME vault/NAME.bin')"
must as desk 127.0.0.9 "$(for_each_document 'rename vault/NAME.bin f/NAME -f')"
wait_for who_says f/d-text.pdf 'moved-here desk 127.0.0.9'
is "nor if the two share an account" "$(to_blame)$(bans)" "None@127.0.0.7 eve@127.0.0.5"

kill -STOP "${PID[guard]}"
must as desk 127.0.0.6 "$(for_each_document 'put noise/NAME j/NAME')"
is "a record that lags does not blame the writer before" "$(to_blame)" ""
kill -CONT "${PID[guard]}"
ok "and once it has caught up, finds the right one" eventually is_banned 127.0.0.6

before=$(removed_by bob)
kill -STOP "${PID[guard]}"
must as ann 127.0.0.2 "$(for_each_document 'put noise/NAME g/NAME.locked')"
must as bob 127.0.0.3 "$(for_each_document 'del g/NAME')"
kill -CONT "${PID[guard]}"
wait_for who_says g/d-text.pdf 'deleted bob 127.0.0.3'
ok "another's noise does not make a deletion count" test "$(removed_by bob)" -le "$before"

must guard unban office 127.0.0.5
kill -STOP "${PID[guard]}"
must as eve 127.0.0.4 "$(for_each_document 'put noise/NAME vault/NAME.bin')"
must as eve ::1 "$(for_each_document 'rename vault/NAME.bin h/NAME -f')"
kill -CONT "${PID[guard]}"
ok "one account over IPv4 and IPv6 is one client" eventually is_banned 127.0.0.4

kill -STOP "${PID[guard]}"
must as stranger 127.0.0.5 "$(for_each_document 'put noise/NAME NAME.bin')"
must as ann 127.0.0.5 "$(for_each_document 'rename NAME.bin i/NAME -f')"
kill -CONT "${PID[guard]}"
ok "and so are two accounts at one address" eventually is_banned None@127.0.0.5

decoy=$(find office -maxdepth 1 -type f -mtime +20 -printf '%f\n' | head -n 1)
as stranger 127.0.0.8 "del \"$decoy\"" >/dev/null
wait_for grep -q '127.0.0.8 is banned' guard.log
ok "the guest account is never banned" as stranger 127.0.0.9 ls

stop bob
wait_for has_no_session bob
sit_down laptop bob ::1
decoy=$(find office -maxdepth 1 -type f -mtime +20 -printf '%f\n' | head -n 1)
as bob ::1 "del \"$decoy\"" >/dev/null
wait_for grep -q '::1 is banned' guard.log
ok "a decoy bans a client at an IPv6 address" eventually has_no_session bob
ok "the guard stops cleanly" stop guard
fails "its bans hold without it" 1 ACCESS_DENIED as bob 127.0.0.3 ls
ok "lifting the address" guard unban office 0:0::1
ok "frees the account as well" as bob 127.0.0.3 ls
not_ok "no snapshot stays mounted for it" grep /aside- /proc/self/mounts

printf '[global]\nroot preexec = /usr/bin/touch %s/hooked\n' "$SCRATCH" >>"$SMB_CONF"
start_guard
sit_down late bob 127.0.0.9
ok "an admin's own hook still runs" test -e hooked
ok "and the client is known all the same" \
    eventually who_says "late-$SAVES.txt" 'written bob 127.0.0.9'
stop guard
must guard remove office
fails "remove takes the record away" 1 'no share' guard who office/a
done_testing

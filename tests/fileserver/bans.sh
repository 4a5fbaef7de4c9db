#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Bans hold on a busy share, after a flood, with a shared account, and under the admin's settings.
source "$REDOUBT_SOURCE/tests/fileserver/guarded.sh"

# trips ACCOUNT ADDRESS: deletes a decoy.
trips() {
    local decoy
    decoy=$(find office -maxdepth 1 -type f -mtime +20 -printf '%f\n' | head -n 1)
    as "$1" "$2" "del \"$decoy\"" >/dev/null 2>&1
    wait_for grep -qE "$2 is banned|cannot cut off $2" guard.log
}

# empties FOLDER
empties() {
    must as desk 127.0.0.6 "$(for_each_document "put empty $1/NAME")"
    wait_for who_says "$1/$(find documents -type f -printf '%f\n' | sort | tail -n 1)" 'written desk .*'
}

# Moves all times in the record an hour back, but for that up to which the guard has read.
age_record() {
    "$PYTHON" - samba/state/redoubt-* <<'END'
import mmap, struct, sys
with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as record:
    for at in 0, *range(4096 + 16, len(record), 152):
        if time := struct.unpack_from("q", record, at)[0]:
            struct.pack_into("q", record, at, time - 3600 * 10**9)
END
}

# Sets LOCK: a folder that is there while a look runs, and for which the next one waits.
find_lock_of_looks() {
    spawn look guard suspects office
    until LOCK=$(compgen -G 'run/aside-*') || has_ended "${PID[look]}"; do :; done
    reap look
    [[ $LOCK ]]
}

# Sets LOOK.
is_looking() {
    LOOK=$(pgrep --parent "${PID[guard]}" --full 'guard suspects')
}

# With a file open, each attempt fails.
detach_ends_look() {
    spawn detach redoubt detach office
    wait_for ended_or "${PID[detach]}" test ! -e "/proc/$LOOK"
    stop detach
    test ! -e "/proc/$LOOK"
}

mkdir tools
printf '#!/bin/sh\ntest ! -e "%s" && exec %s "$@"\n' "$SCRATCH/broken" "$(type -P smbcontrol)" \
    >tools/smbcontrol
chmod +x tools/smbcontrol
: >empty
printf '%s\n' 'hosts allow = 127.0.0.0/8 ::1' 'hosts deny = 192.0.2.1' "include = $SCRATCH/empty" \
    >>"$SMB_CONF"
PATH=$SCRATCH/tools:$PATH start_guard
for folder in a b c; do
    must as ann 127.0.0.2 "mkdir $folder; $(for_each_document "put documents/NAME $folder/NAME")"
done
wait_for is_judged_clean

# More changes than the kernel queues by default, and then never a quiet moment.
kill -STOP "${PID[guard]}"
must as eve 127.0.0.4 "$(for_each_document 'put noise/NAME a/NAME')"
must "$PYTHON" -c '
import os
os.mkdir("office/0.tmp")
for n in range(20000):
    os.rename(f"office/{n}.tmp", f"office/{n + 1}.tmp")'
spawn busy "$PYTHON" -c '
import os, time
while not time.sleep(0.005):
    os.rename("office/20000.tmp", "office/0.tmp")
    os.rename("office/0.tmp", "office/20000.tmp")'
kill -CONT "${PID[guard]}"
ok "a flood of changes does not hide the attacker" eventually has_found 'eve at 127.0.0.4'
stop busy
fails "its address is refused, though hosts allow follows END" 1 ACCESS_DENIED as bob 127.0.0.4 ls
fails "also by the share of old versions" 1 ACCESS_DENIED as bob 127.0.0.4 ls office-history

empties b
kill -STOP "${PID[guard]}"
must age_record
kill -CONT "${PID[guard]}"
empties c
is "files that are emptied an hour apart do not add up" "$(to_blame)$(bans)" eve@127.0.0.4
fails "though they are counted" 0 '18 +0 +SMB user desk' guard suspects office
as desk 127.0.0.6 "$(for_each_document 'put empty b/NAME')" >/dev/null 2>&1
ok "within ten minutes they do" eventually has_found 'desk at 127.0.0.6'
must guard unban office 127.0.0.6

# 127.0.0.6 is on record, but has left, and is new to this guard.
stop guard
PATH=$SCRATCH/tools:$PATH start_guard
sit_down reception desk 127.0.0.3
sit_down spare desk 127.0.0.8
trips desk 127.0.0.7
ok "after one ban, a shared account is open to a new machine" as desk 127.0.0.5 ls
touch broken
trips desk 127.0.0.8
fails "after a second, it is not" 1 ACCESS_DENIED as desk ::1 ls
ok "a machine that was connected works on" still_works reception
ok "and can come again" as desk 127.0.0.3 ls
ok "as can one that has saved before" as desk 127.0.0.6 ls
must has_session 127.0.0.8
rm broken
ok "a cut that failed is repeated" eventually has_no_session 127.0.0.8
trips desk 127.0.0.5
fails "having been refused does not make a machine known" 1 ACCESS_DENIED as desk ::1 ls
must guard unban office desk
ok "the admin can open the account again" as desk ::1 ls

stop guard
wait_for find_lock_of_looks
must mkdir -p "$LOCK"
exec {lock}<"$LOCK"
must flock "$lock"
start_guard
wait_for is_looking
exec {held}<office/a/GPL-3
ok "a detach ends a look" eventually detach_ends_look
exec {held}<&-
must flock --unlock "$lock"

echo 'root preexec close = no' >>"$SMB_CONF"
fails "status tells of settings that override bans" 0 'no ban holds' guard status office
trips ann 127.0.0.2
ok "and so does the guard, by its next ban" grep -q 'no ban holds' guard.log
stop guard
fails "it does not start with them" 1 'no ban holds' guard run office v.rdbt
done_testing

# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# The whole story through Samba: files, snapshots, a client that scrambles them, a decoy, recovery.
source "$REDOUBT_SOURCE/tests/lib/mounts.sh"
need_mounts

saved() {
    redoubt metrics v.rdbt | grep -q '^redoubt_unsaved_changes.* 0$' &&
        redoubt snapshot list v.rdbt --json | grep '"verdict"' | tail -n 1 | grep -q clean
}

logged() {
    (($(grep -c "$2" guard.log) >= $1))
}

is_thawed() {
    fsfreeze --freeze disk && fsfreeze --unfreeze disk
}

# as_alice COMMANDS
as_alice() {
    smbclient -s "$SMB_CONF" -p "$SMB_PORT" -U alice%secret -t 120 //127.0.0.1/files -c "$1"
}

printf '[schedule fast]\nevery = 1s\nkeep = 1h\n[validation]\nevery = never\n' >policy
make_volume v.rdbt 64M
start_server server v.rdbt --policy policy
connect_device disk "$(uri server)"
must mkfs.ext4 -q "${DEVICE[disk]}"
mount_device disk
defer fsfreeze --unfreeze "$SCRATCH/disk"
mkdir -m 777 disk/share
chmod 755 "$SCRATCH/.."
: >office.bans
echo "daemon = alice" >users
start_smbd "$SCRATCH/disk/share" "hosts allow = 127.0.0.1" "include = $SCRATCH/office.bans" \
    "[global]" "username map = $SCRATCH/users"
must smbpasswd -c "$SMB_CONF" -s -a daemon <<<$'secret\nsecret'
samba=(--smb-conf "$SMB_CONF")

make_documents originals 30
mkdir scrambled
for file in originals/*; do
    head -c "$(stat -c %s "$file")" /dev/urandom >"scrambled/${file##*/}"
done
must as_alice 'prompt; lcd originals; mput *'

spawn guard redoubt guard run disk/share --via "redoubt remote fileserver v.rdbt" "${samba[@]}"
wait_for ended_or "${PID[guard]}" logged 1 watching
grep -q 'Function not implemented' guard.log && skip_main_job "the kernel offers no fanotify"
mapfile -t decoys < <(find disk/share -maxdepth 1 -type f ! -name 'doc-*' -printf '%f\n')
is "decoys are planted" "$(find disk/share -type f ! -name 'doc-*' -mtime +20 | wc -l)" 8

mkdir backup
ok "a backup reads them over SMB" as_alice 'prompt; recurse; lcd backup; mget *'
ok "and locally" tar -cf backup.tar disk/share
must as_alice "setmode \"${decoys[0]}\" -a"
touch -m "disk/share/${decoys[0]}"
must as_alice 'put policy mine; rename mine yours; del yours'
ok "the file server gets a frozen snapshot" redoubt guard snapshot disk/share v.rdbt
ok "and is thawed afterwards" is_thawed
wait_for saved
not_ok "none of that trips the guard" grep -q 'the decoy' guard.log

# A client that stays connected, as a workstation does.
mkfifo commands
spawn client bash -c 'exec smbclient "$@" <commands' - -s "$SMB_CONF" -p "$SMB_PORT" \
    -U alice%secret //127.0.0.1/files
exec {client}>commands
echo "put scrambled/doc-1 \"${decoys[0]}\"" >&"$client"
ok "overwriting a decoy gets the client banned" eventually logged 1 'is banned'
fails "the alarm names user and address" 3 "fileserver: SMB user daemon at 127.0.0.1 overwrote" \
    redoubt alarm show v.rdbt
echo "put policy after-the-ban" >&"$client"
exec {client}>&-
reap client
not_ok "its connection was cut" test -e disk/share/after-the-ban
fails "it cannot come back, though hosts allow names it" 1 ACCESS_DENIED as_alice ls
fails "the ban is listed" 0 '127.0.0.1.*overwrote' redoubt guard bans disk/share "${samba[@]}"
ok "an admin lifts it" redoubt guard unban disk/share 127.0.0.1 "${samba[@]}"
ok "and the client, still infected, scrambles the files" as_alice 'prompt; lcd scrambled; mput *'

rm "disk/share/${decoys[1]}"
ok "deleting a decoy trips it" eventually logged 1 'process .* deleted the decoy'
mv "disk/share/${decoys[2]}" disk/share/renamed
ok "as does renaming one" eventually logged 1 'renamed the decoy'
is "a local process gets nobody banned" "$(redoubt guard bans disk/share "${samba[@]}" --json)" "[]"
ok "the guard stops cleanly" stop guard
fails "a directory that Samba does not share is refused" 1 'redoubt share' \
    redoubt guard run originals v.rdbt "${samba[@]}"
fails "and so is a volume out of reach" 1 'cannot reach' \
    redoubt guard run disk/share missing.rdbt "${samba[@]}"

# A link that passes the greeting and then stalls, so that the command waits while frozen.
stalling='{ dd bs=64k count=1 status=none; cat >unanswered; } | redoubt remote fileserver v.rdbt'
spawn freezer redoubt guard snapshot disk/share --via "$stalling" --freeze-limit 1h
wait_for grep -qa snapshot.request unanswered
fails "a snapshot freezes the filesystem" 1 busy is_thawed
stop freezer KILL
ok "which is thawed when the command is killed" eventually is_thawed
rm unanswered
spawn freezer redoubt guard snapshot disk/share --via "$stalling" --freeze-limit 0.2s
wait_for grep -qa snapshot.request unanswered
WAIT_SECONDS=15 ok "or when it takes too long" eventually is_thawed
stop freezer KILL

stop smbd
unmount_device disk
disconnect_device disk
ok "recover rolls back" redoubt recover v.rdbt --yes --force
ok "and ends the alarm" redoubt alarm show v.rdbt
connect_device disk "$(uri server)"
mount_device disk
ok "the decoys are whole, and can be removed" redoubt guard remove disk/share
ok "which leaves exactly the files as they were" diff -r originals disk/share
done_testing

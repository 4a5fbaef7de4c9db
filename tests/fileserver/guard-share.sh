# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# The guard on what `attach` and `share` set up, with the storage host away when it matters.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

make_volume office.rdbt 320M
start_server s office.rdbt
must attach "$(uri s)" office --mkfs xfs
# shellcheck disable=SC2119
start_samba
must redoubt share office --name office --smb-conf "$SMB_CONF"

spawn guard redoubt guard run office --smb-conf "$SMB_CONF" \
    --via "test ! -e away && exec redoubt remote fileserver office.rdbt" --snapshot-every 1s
wait_for ended_or "${PID[guard]}" grep -q watching guard.log
grep -q 'Function not implemented' guard.log && skip_main_job "the kernel offers no fanotify"
ok "the guard takes snapshots as it watches" \
    eventually sh -c 'redoubt snapshot list office.rdbt | grep -q fileserver-'
decoy=$(find office -maxdepth 1 -type f -printf '%f\n' | tail -n 1)

touch away
mkfifo commands
spawn client bash -c 'exec smbclient "$@" <commands' - -s "$SMB_CONF" -p "$SMB_PORT" -N \
    //127.0.0.1/office
exec {client}>commands
echo "rename \"$decoy\" taken" >&"$client"
ok "a client is banned while the storage host is out of reach" \
    eventually grep -q 'is banned' guard.log
exec {client}>&-
fails "from the share that redoubt made" 1 ACCESS_DENIED smb_on office ls
ok "the alarm has not got through" redoubt alarm show office.rdbt
rm away
wait_for grep -q 'alarm is raised' guard.log
fails "until the host is back" 3 '127.0.0.1 renamed the decoy' redoubt alarm show office.rdbt
ok "the guard stops cleanly" stop guard
done_testing

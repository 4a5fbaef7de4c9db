# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# The plugin under plain nbdkit: in the foreground, as a daemon, behind filters, with a directory.
source "$REDOUBT_SOURCE/tests/nbdkit/common.sh"

make_volume "$VOLUME" 4M
plugin=("$PLUGIN" file="$VOLUME" key-file=key)
URI=$(uri server)

must nbdkit "$PLUGIN" --dump-plugin
model=serialize_requests
[[ $(nbdkit --dump-config | sed -n 's/^version_minor=//p') -lt 34 ]] || model=parallel
like "the plugin takes a connection's requests in parallel from nbdkit 1.34 on" \
    "$OUTPUT" $'\n'"thread_model=$model"
is "it exports no symbol of its own" \
    "$(nm -D --defined-only --format=just-symbols "$PLUGIN" | grep -v '^_')" plugin_init

start_nbdkit server "${plugin[@]}"
ok "it serves in the foreground" round_trip "$URI"
must scatter "$URI"
ok "and stops cleanly" stop server

# A daemon forks and leaves its directory after the volume is open.
must nbdkit --unix daemon.sock --pidfile daemon.pid "${plugin[@]}"
wait_for test -s daemon.pid
PID[daemon]=$(<daemon.pid)
defer stop daemon
ok "a daemon given relative paths serves the same data" reads_as "$(uri daemon)" written
fails "it still holds the volume's lock" 1 'in use' nbdkit --unix - "${plugin[@]}" --run true
ok "it answers commands" redoubt snapshot create "$VOLUME" kept
cp written kept.img
ok "it takes writes" round_trip "$(uri daemon)"
ok "and serves the snapshot" reads_as "$(uri daemon disk@kept)" kept.img
stop daemon

# shellcheck disable=SC2016 # nbdkit sets $uri
must nbdkit --unix - "${plugin[@]}" --run 'nbdcopy "$uri" captive.img'
ok "--run reads what the daemon stored" cmp captive.img written

ok "--single serves its one client, and ends" timeout 60 "$PYTHON" -c '
import nbd, socket, subprocess, sys
ours, theirs = socket.socketpair()
server = subprocess.Popen(["nbdkit", "--single", *sys.argv[1:]], stdin=theirs, stdout=theirs)
client = nbd.NBD()
client.connect_socket(ours.detach())
client.pread(512, 0)
client.aio_disconnect(0)
sys.exit(server.wait())' "${plugin[@]}"

start_nbdkit server --readonly "${plugin[@]}"
ok "--readonly is honoured" nbdinfo --is read-only "$URI"
stop server

start_nbdkit server --filter=offset "${plugin[@]}" offset=1000 range=1M
ok "the offset filter shows an unaligned window" reads_as "$URI" <(tail -c +1001 written | head -c 1M)
stop server

cp written before.img
start_nbdkit server --filter=cow "${plugin[@]}"
ok "the cow filter takes writes" round_trip "$URI"
stop server

start_nbdkit server --filter=log --filter=blocksize --filter=cache "${plugin[@]}" \
    logfile=requests maxdata=64k cache=writeback
ok "which left the volume alone" reads_as "$URI" before.img
ok "the log, blocksize and cache filters stack" round_trip "$URI"
ok "the log has the flush" grep -q Flush requests
stop server

start_nbdkit server --filter=exportname "${plugin[@]}" default-export=disk@kept
ok "the exportname filter picks a snapshot" reads_as "$URI" kept.img
ok "the volume has what the cache filter flushed" reads_as "$(uri server disk)" written
stop server

ciphers=(aes-256-gcm aes-256-ocb chacha20-poly1305)
mkdir volumes
echo "not a volume" >volumes/notes.txt
for cipher in "${ciphers[@]}"; do
    make_volume "volumes/$cipher.rdbt" 2M --cipher "$cipher"
done
start_server server volumes
for cipher in "${ciphers[@]}"; do
    ok "a directory serves its $cipher volume" round_trip "$(uri server "$cipher")"
    mv written "$cipher.img"
done
must redoubt snapshot create volumes/aes-256-gcm.rdbt one
is "it lists volumes and snapshots" \
    "$(nbdinfo --list --json "$URI" | jq -r '[.exports[]."export-name"] | sort | join(" ")')" \
    "aes-256-gcm aes-256-gcm@one aes-256-ocb chacha20-poly1305"
fails "no name leads out of the directory" 1 'no export named' \
    nbd_python -u "$(uri server ..%2Fdisk)" -c pass
ok "the server stops cleanly" stop server

start_nbdkit server "$PLUGIN" dir=volumes key-file=key
for cipher in "${ciphers[@]}"; do
    ok "dir= finds the data of $cipher" reads_as "$(uri server "$cipher")" "$cipher.img"
done
done_testing

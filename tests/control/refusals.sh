#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Bad input: each kind has its own error, from the server and the commands, and changes nothing.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

fingerprint() {
    stat -c '%s %y' "$1" && cksum "$1"
}

# refused WHAT FILE REGEX COMMAND...
refused() {
    local before
    before=$(fingerprint "$2")
    fails "$1" 1 "$3" timeout 60 "${@:4}"
    is "... changes nothing" "$(fingerprint "$2")" "$before"
}

# refused_by_all WHAT FILE REGEX [KEY-FILE]
refused_by_all() {
    local key=${4:-$REDOUBT_KEY_FILE}
    refused "serve with $1" "$2" "$3" redoubt serve "$2" --unix s.sock --key-file "$key"
    refused "nbdkit with $1" "$2" "$3" nbdkit -f -U s.sock "$PLUGIN" "$2" key-file="$key"
    refused "a command with $1" "$2" "$3" redoubt snapshot create "$2" a --key-file "$key"
}

make_volume v.rdbt 16M
(umask 077 && echo 'another passphrase' >wrong)
refused_by_all "a wrong key" v.rdbt 'wrong key' wrong
(umask 077 && echo 'a passphrase for tests ' >spaced)
fails "a key with a stray space" 1 'ends with a space' redoubt rollback v.rdbt a --key-file spaced
refused_by_all "a missing key file" v.rdbt 'cannot read the key file' absent
refused "a failing key command" v.rdbt 'status 5' redoubt serve v.rdbt --unix s.sock \
    --key-command 'exit 5'

head -c 20M /dev/urandom >noise.rdbt
refused_by_all "a non-volume" noise.rdbt 'not a Redoubt volume'
: >empty.rdbt
refused "an empty file" empty.rdbt 'not a Redoubt volume' redoubt status empty.rdbt
fails "a missing file" 1 'does not exist' redoubt status absent.rdbt
fails "a directory" 1 'not a Redoubt volume' redoubt status .
mkfifo fifo
fails "a named pipe" 1 'not a Redoubt volume' timeout 60 redoubt status fifo
mkdir nothing
fails "a directory without volumes" 1 'holds no volume' redoubt serve nothing --unix s.sock

cp --sparse=always v.rdbt short.rdbt
truncate -s 1M short.rdbt
refused_by_all "a truncated volume" short.rdbt 'truncated'

cp --sparse=always v.rdbt newer.rdbt
# The version follows the magic number, in each copy of the superblock.
for at in $(head -c 16M newer.rdbt | grep -abo $'REDOUBT\x1a' | cut -d: -f1); do
    printf '\2' | dd of=newer.rdbt bs=1 seek=$((at + 8)) conv=notrunc status=none
done
refused_by_all "a newer format" newer.rdbt 'version 2'

refused "create over a volume" v.rdbt 'already exists' redoubt create v.rdbt --size 1G
refused "create over other data" noise.rdbt 'already exists' redoubt create noise.rdbt --size 1G
refused "a socket path that names a file" wrong 'not a socket' redoubt serve v.rdbt --unix wrong
fails "too long a socket path" 1 'longer than' redoubt serve v.rdbt --unix "$(printf %0120d 0)"
ok "no socket is left behind" test ! -e s.sock

start_server first v.rdbt
make_volume other.rdbt 16M
ln -s v.rdbt link.rdbt
spawn again redoubt serve v.rdbt --unix first.sock
spawn plain nbdkit -f -U s.sock "$PLUGIN" link.rdbt
spawn clash redoubt serve other.rdbt --unix first.sock
for rival in 'again:in use by another server' 'plain:in use by another server' \
    'clash:another server is listening'; do
    reap "${rival%%:*}"
    like "a second server is refused ($rival)" "$? $(<"${rival%%:*}.log")" "^1 .*${rival#*:}"
done
is "the first still serves" "$(nbdinfo --size "$(uri first)")" $((16 << 20))
ok "and still takes commands" redoubt snapshot create v.rdbt a
done_testing

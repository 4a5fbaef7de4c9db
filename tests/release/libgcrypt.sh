#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Usage: libgcrypt.sh OTHER-BUILD
# Volumes of every cipher move both ways between this build and one with another libgcrypt.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

other=$1

library_of() {
    realpath "$(ldd "$1" | grep -oP 'libgcrypt.* => \K\S+')"
}

# copy BUILD FROM TO: the volume, as that build serves it, is called $uri.
copy() {
    nbdkit -U - "$1/.libs/${PLUGIN##*/}" moved.rdbt --run "nbdcopy --flush $2 $3"
}

# reads BUILD FILE
reads() {
    copy "$1" "\$uri" back && cmp back "$2" && "$1/redoubt" scrub moved.rdbt
}

# moves CIPHER FIRST SECOND: each reads what the other wrote, and opens the other's key slot.
moves() {
    rm -f moved.rdbt
    "$2/redoubt" create moved.rdbt --size 1M --cipher "$1" --allow-weak-cipher --compress lz4 \
        "${CHEAP_KDF[@]}" &&
        copy "$2" first "\$uri" && reads "$3" first &&
        "$3/redoubt" key add moved.rdbt --new-key-file new.key "${CHEAP_KDF[@]}" &&
        copy "$3" second "\$uri" && REDOUBT_KEY_FILE=new.key reads "$2" second
}

for file in redoubt ".libs/${PLUGIN##*/}"; do
    ours=$(library_of "$REDOUBT_BUILD/$file") theirs=$(library_of "$other/$file")
    fails "the two builds of $file have different libraries" 1 differ cmp "$ours" "$theirs" ||
        bail "nothing to compare"
done

# Compressed blocks come in all lengths.
for file in first second; do
    { head -c 512K /dev/urandom && seq $SRANDOM inf | head -c 512K; } >$file
done
(umask 077 && echo 'another passphrase' >new.key)
for cipher in $(redoubt ciphers --json | jq -r '.[].name'); do
    ok "$cipher, made here" moves "$cipher" "$REDOUBT_BUILD" "$other"
    ok "$cipher, made there" moves "$cipher" "$other" "$REDOUBT_BUILD"
done
done_testing

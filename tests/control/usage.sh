#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Help, mistakes on the command line, and what create makes.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

# field VOLUME FILTER
field() {
    redoubt status "$1" --json | jq -r "$2"
}

like "--version" "$(redoubt --version)" '^redoubt [0-9]+\.[0-9]+'
mapfile -t commands < <(redoubt --help | grep -oP '^  \K[a-z-]+( [a-z-]+)?(?=  |$)')
like "--help lists the commands" "${commands[*]}" 'create.*serve.*snapshot lock'
lacking=
for command in "${commands[@]}"; do
    read -ra words <<<"$command"
    [[ $(redoubt "${words[@]}" --help) == *Example:*"redoubt $command"* ]] || lacking+="$command; "
done
is "every command's help has an example" "$lacking" ""

fails "no command" 2 'Usage:' redoubt
fails "a mistyped command" 2 'did you mean "status"' redoubt stauts v.rdbt
fails "a mistyped second word" 2 'did you mean "snapshot list"' redoubt snapshot lsit v.rdbt
fails "a mistyped first word" 2 'did you mean "snapshot list"' redoubt snapshots list v.rdbt
fails "another tool's word" 2 'did you mean "detach"' redoubt unmount /srv/office
fails "a word like no command" 2 'help. lists them' redoubt xyzzy
fails "half a command" 2 'snapshot delete' redoubt snapshot
fails "a mistyped option" 2 'did you mean --size' redoubt create v.rdbt --szie 1G
fails "a missing operand" 2 'SNAPSHOT is missing' redoubt rollback v.rdbt
fails "a surplus operand" 2 'unexpected argument "x"' redoubt status v.rdbt x
fails "a missing value" 2 'size needs a value' redoubt create v.rdbt --size --json
fails "a repeated option" 2 'given twice' redoubt create v.rdbt --size 1G --size 2G
fails "no size" 2 'size is missing' redoubt create v.rdbt
fails "a bad size" 2 'unit must be' redoubt create v.rdbt --size 1Q
fails "too large a size" 2 'at most 256 TiB' redoubt create v.rdbt --size 1P
fails "a lock without a unit" 2 'needs one of the units' redoubt snapshot lock v.rdbt a --for 30
fails "a name that is not UTF-8" 2 'UTF-8' redoubt snapshot create v.rdbt $'\xff'
fails "a name that exports cannot have" 2 '@ or \+' redoubt create a@b.rdbt --size 1G
fails "an unknown cipher" 2 'did you mean aes-256-gcm' \
    redoubt create v.rdbt --size 1G --cipher aes256-gcm
fails "a weak cipher" 2 'allow-weak-cipher' redoubt create v.rdbt --size 1G --cipher des
fails "an unknown compression" 2 'lz4 or none' redoubt create v.rdbt --size 1G --compress zip
fails "too costly a derivation" 2 'kdf-memory must' redoubt create v.rdbt --size 1G --kdf-memory 1T
fails "an empty key" 1 'empty' redoubt create v.rdbt --size 1G --key-file /dev/null
fails "no key and no terminal" 1 'give --key-file' \
    env -u REDOUBT_KEY_FILE setsid --wait redoubt create v.rdbt --size 1G
fails "too small a capacity" 1 'capacity' \
    redoubt create v.rdbt --size 1G --capacity 4K "${CHEAP_KDF[@]}"
fails "a missing directory" 1 'directory does not exist' \
    redoubt create no/v.rdbt --size 1G "${CHEAP_KDF[@]}"
is "none of that left a file behind" "$(ls)" key

make_volume v.rdbt 1.5T
like "create says which capacity it picked, and why" "$OUTPUT" \
    'capacity is [0-9.]+ TiB.*leaves room for a complete overwrite'
is "the size is as typed" "$(field v.rdbt .size)" $((3 << 39))
is "twice that is free" "$(field v.rdbt '.free_bytes >= 2 * .size')" true
is "it is healthy" "$(field v.rdbt '[.health, .warnings[]] | join(";")')" ok
is "only its owner can read it" "$(stat -c %a v.rdbt)" 600
make_volume small.rdbt 1G --capacity 1G --compress LZ4
like "create says when there is no room for an overwrite" "$OUTPUT" 'too little'
is "compression is as asked" "$(field small.rdbt .compression)" lz4
fails "a failure to write the report is one" 1 'cannot write' \
    bash -c 'redoubt status v.rdbt >/dev/full'

wanted='' got=''
for cipher in $(redoubt ciphers --json | jq -r '.[].name'); do
    rm -f c.rdbt
    make_volume c.rdbt 1M --cipher "${cipher^^}" --allow-weak-cipher
    case $cipher in
        none | *des* | blowfish* | rc4*) wanted+="$cipher:1 " ;;
        *) wanted+="$cipher:0 " ;;
    esac
    got+=$(field c.rdbt '"\(.cipher):\(.warnings | map(select(test("weak"))) | length) "')
done
is "every cipher can be chosen, and status warns of the weak ones" "$got" "$wanted"
done_testing

#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# `redoubt setup --unlock`: from each way of opening a volume at boot to the next.
source "$REDOUBT_SOURCE/tests/lib/machine.sh"

VOLUME=/var/lib/redoubt/office.rdbt
SETUP=(redoubt setup office --file-server 127.0.0.1 --listen "127.0.0.1:$(free_port)")

kinds() {
    json_of redoubt key list "${1:-$VOLUME}" '*sorted(slot["kind"] for slot in it)'
}

has_key() {
    [[ $(json_of redoubt status "${1:-$VOLUME}" 'it["key_loaded"]') == True ]]
}

keys_on_disk() {
    find /etc/redoubt -name '*.key*' -o -name '*.json' | sed 's/.*\.//' | xargs
}

reboot() {
    systemctl halt && must systemctl start "redoubt@${1:-office}"
}

note "A machine that was set up by hand, with a key file"
must systemd-sysusers redoubt.conf
install -d -m 700 -o redoubt /var/lib/redoubt
install -D -m 600 key /etc/redoubt/office.key
make_volume $VOLUME 64M --key-file key
redoubt key add $VOLUME --recovery --key-file key >recovery 2>/dev/null
chown redoubt $VOLUME
must systemctl enable --now redoubt@office
ok "its unit has the key" has_key
start_tpm chip
fails "setup leaves it so, and warns" 0 'a thief .* --unlock' "${SETUP[@]}"
is "even with a TPM" "$(kinds), $(keys_on_disk)" 'passphrase recovery, key'
fails "it takes no passphrase from nobody" 1 'must be typed' "${SETUP[@]}" --unlock passphrase

ok "told to, it binds to the TPM" "${SETUP[@]}" --unlock tpm2
like "and says what a thief can do" "$OUTPUT" 'disk cannot be read, but the whole machine can'
is "the key file and its slot are gone" "$(kinds), $(keys_on_disk)" 'recovery tpm2, json'
is "with a new master key" "$(json_of redoubt status $VOLUME 'bool(it["key_rotated"])')" True
reboot
ok "the TPM opens it at boot" has_key
stop tpm
start_tpm new-mainboard
reboot
fails "another chip does not" 1 'cannot use the TPM' redoubt status $VOLUME --check
ok "until setup is given the recovery key" "${SETUP[@]}" --unlock tpm2 --key-file recovery
reboot
ok "and has bound it anew" has_key
is "in place of the old" "$(kinds), $(keys_on_disk)" 'recovery tpm2, json'

note "Tang"
start_tang
fails "a script must know its thumbprint" 1 "thumbprint=$THUMBPRINT" "${SETUP[@]}" --unlock "$TANG"
ok "with it, setup binds" "${SETUP[@]}" --unlock "$TANG" --thumbprint="$THUMBPRINT"
is "and the TPM no longer serves a thief" "$(kinds), $(keys_on_disk)" 'recovery tang, json'
stop tang
reboot
ok "without tang, the snapshotter tells" eventually grep -qs 'key-needed.*tang' $VOLUME.events.jsonl
start_tang
ok "and the unit opens the volume once it is there" eventually has_key

note "A passphrase"
ok "it is typed twice" converse "${SETUP[@]}" --unlock passphrase -- 'by mail' '' replica '' 'Go ahead' y \
    'New passphrase' 'five words of my own' 'again' 'five words of my own'
is "then nothing on the machine opens the volume" "$(kinds), $(keys_on_disk)" 'passphrase recovery, '
reboot
not_ok "so the server waits" has_key
fails "and so would a script" 1 'left alone.*--key-file' "${SETUP[@]}"
ok "until it is typed" redoubt key load $VOLUME --key-file - <<<'five words of my own'
ok "a key file can be had again" "${SETUP[@]}" --unlock key-file --key-file recovery
reboot
ok "and works" has_key

note "No TPM and no terminal"
stop tpm
LAB=/var/lib/redoubt/lab.rdbt
fails "setup says that the share will wait" 0 'share WAITS for .redoubt key load' \
    redoubt setup lab --size 64M --file-server 127.0.0.1 --listen "127.0.0.1:$(free_port)"
grep -A 1 '^Recovery key' <<<"$OUTPUT" | tail -n 1 >recovery
ok "it runs for now" has_key $LAB
is "and has left no key" "$(kinds $LAB), $(find /etc/redoubt -name 'lab.key*')" 'recovery, '
reboot lab
ok "the key on the sheet opens it after a boot" redoubt key load $LAB --key-file - <recovery
done_testing

#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# `redoubt setup --unlock`: from each way of opening a volume at boot to the next.
source "$REDOUBT_SOURCE/tests/lib/machine.sh"

VOLUME=/var/lib/redoubt/office.rdbt
SETUP=(redoubt setup office --file-server 127.0.0.1 --listen "127.0.0.1:$(free_port)")

kinds() {
    json_of redoubt key list $VOLUME '*sorted(slot["kind"] for slot in it)'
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

echo 'what a killed run left' >/etc/redoubt/office.key-new
must redoubt key add $VOLUME --key-file key --new-key-file /etc/redoubt/office.key-new "${CHEAP_KDF[@]}"
fails "nor a key file that was on its way in for one" 1 'must be typed' \
    "${SETUP[@]}" --unlock passphrase --key-file /etc/redoubt/office.key-new

ok "told to, it binds to the TPM" "${SETUP[@]}" --unlock tpm2
like "and says what a thief can do" "$OUTPUT" 'disk cannot be read, but the whole machine can'
is "both key files and their slots are gone" "$(kinds), $(keys_on_disk)" 'recovery tpm2, json'
is "with a new master key" "$(json_of redoubt status $VOLUME 'bool(it["key_rotated"])')" True
reboot
ok "the TPM opens it at boot" has_key
stop tpm
start_tpm new-mainboard
reboot
fails "another chip does not" 1 'cannot use the TPM' redoubt status $VOLUME --check
must mkfs.ext4 -q disk.img 8M
must mount --mkdir -o loop disk.img /mnt/disk
defer umount --lazy /mnt/disk
cp recovery /mnt/disk
ok "until setup is given the recovery key" "${SETUP[@]}" --unlock tpm2 --key-file /mnt/disk/recovery
like "which a thief would find on that disk" "$OUTPUT" 'warning: a thief .*/mnt/disk/recovery'
not_ok "so nothing else is claimed" grep 'cannot be read' <<<"$OUTPUT"
reboot
ok "and has bound it anew" has_key
is "in place of the old" "$(kinds), $(keys_on_disk)" 'recovery tpm2, json'

note "Tang"
start_tang
fails "a script must know its thumbprint" 1 "thumbprint=$THUMBPRINT" "${SETUP[@]}" --unlock "$TANG"
ok "with it, setup binds" "${SETUP[@]}" --unlock "$TANG" --thumbprint="$THUMBPRINT"
is "and the TPM no longer serves a thief" "$(kinds), $(keys_on_disk)" 'recovery tang, json'
fails "a later sheet keeps to that way" 0 "--unlock $TANG " "${SETUP[@]}"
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

note "A passphrase that the admin does not know, or that is no secret"
TYPING=(converse "${SETUP[@]}" --unlock passphrase -- 'by mail' '' replica '' 'Go ahead' y 'you know')
filed=$(</etc/redoubt/office.key)
fails "a slot alone is no proof of one" 1 'must be typed' "${SETUP[@]}" --unlock passphrase --key-file recovery
fails "nor is a wrong guess" 1 'wrong key' "${TYPING[@]}" y 'That passphrase' 'some other words'
fails "what the key file holds is refused" 1 'Choose another' \
    "${TYPING[@]}" n 'New passphrase' "$filed" again "$filed"
is "and the file stays" "$(keys_on_disk)" key
ok "one that is presented will do" "${TYPING[@]}" y 'That passphrase' 'five words of my own'
like "as the sheet says" "$OUTPUT" '--unlock passphrase .*After a break-in.*key remove'
is "and it alone is left" "$(kinds), $(keys_on_disk)" 'passphrase recovery, '

note "No TPM and no terminal"
stop tpm
LAB=/var/lib/redoubt/lab.rdbt
SETUP=(redoubt setup lab --size 64M --file-server 127.0.0.1 --listen "127.0.0.1:$(free_port)")
fails "setup wants a choice" 2 'passphrase.*http://HOST.*key-file.*tpm2' "${SETUP[@]}"
fails "also with a key for a new volume" 2 'say what opens' "${SETUP[@]}" --key-file key
is "and has made nothing" "$(find /etc/redoubt /var/lib/redoubt -name '*lab*')" ''
make_volume $LAB 64M --key-file key
mount --mkdir -t tmpfs memory /mnt/memory && cp key /mnt/memory
fails "whoever brings a volume and its key is told that it will wait" 0 'share WAITS for .redoubt key load' \
    "${SETUP[@]}" --key-file /mnt/memory/key
grep -A 1 '^Recovery key' <<<"$OUTPUT" | tail -n 1 >recovery
not_ok "with no warning of a key in memory" grep thief <<<"$OUTPUT"
ok "it runs for now" has_key $LAB
is "and has left no key" "$(find /etc/redoubt -name 'lab.key*')" ''
reboot lab
ok "the key on the sheet opens it after a boot" redoubt key load $LAB --key-file - <recovery
done_testing

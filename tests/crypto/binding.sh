#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# `redoubt key bind`, with swtpm and tang.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"
source "$REDOUBT_SOURCE/tests/lib/unlockers.sh"

unset REDOUBT_KEY_FILE
umask 077

kinds() {
    redoubt key list "$1" --json |
        "$PYTHON" -c 'import json, sys; print(*(slot["kind"] for slot in json.load(sys.stdin)))'
}

bindings() {
    find "$REDOUBT_BINDING_DIR" -type f 2>/dev/null | wc -l
}

# opens VOLUME: with no key given, and no terminal to ask on.
opens() {
    setsid --wait redoubt snapshot create "$1" "proof-$SRANDOM"
}

status_says() {
    redoubt status "$1" | grep "$2"
}

make_volume v.rdbt 1M --key-file key
start_tpm chip
start_tang
fails "a recovery key comes first" 1 'key add v.rdbt --recovery' redoubt key bind v.rdbt --tpm2 --key-file key
redoubt key add v.rdbt --recovery --key-file key >recovery 2>/dev/null
cp v.rdbt t.rdbt

note "A TPM"
fails "one that is not there binds nothing" 1 'cannot use the TPM.*nothing was changed' \
    env SYSTEMD_TPM2_DEVICE=device:absent redoubt key bind v.rdbt --tpm2 --key-file key
mkdir broken
printf '%s\n' '#!/bin/sh' "[ \$1 != decrypt ] || exec echo other" \
    "exec $(command -v systemd-creds) \"\$@\"" >broken/systemd-creds
chmod +x broken/systemd-creds
fails "nor one that seals and does not give back" 1 'gave back another key' \
    env PATH="$SCRATCH/broken:$PATH" redoubt key bind v.rdbt --tpm2 --key-file key
is "and neither leaves anything" "$(kinds v.rdbt) $(bindings)" 'passphrase recovery 0'
if ((EUID == 0)); then
    ok "a slot is bound" redoubt key bind v.rdbt --tpm2 --key-file key
    is "and listed as such" "$(kinds v.rdbt)" 'passphrase recovery tpm2'
    stop tpm
    fails "without the TPM a command says why it needs a key" 1 'cannot use the TPM.*--key-file' opens v.rdbt
    start_tpm other-chip
    fails "the disk does not open in another machine" 1 'cannot use the TPM' opens v.rdbt
    stop tpm
    start_tpm chip
    must redoubt key bind t.rdbt --tpm2 --pcrs 7 --key-file key
    ok "it opens in its own, after a power cycle" opens v.rdbt
    for pcr in 0 4 7 8 9 11; do
        must tpm2_pcrextend --tcti "$SYSTEMD_TPM2_DEVICE" "$pcr:sha256=$(printf %064d 1)"
    done
    ok "and with other firmware, kernel and Secure Boot lists" opens v.rdbt
    fails "unless --pcrs forbids that" 1 'cannot use the TPM.*policy' opens t.rdbt
    must redoubt key remove t.rdbt --slot 2 --key-file key
    ok "a bound slot can remove itself" redoubt key remove v.rdbt --slot 2
    is "and its binding goes too" "$(kinds v.rdbt) $(bindings)" 'passphrase recovery 0'
else
    skip "binding to a TPM" "newer releases of systemd-creds leave it to root"
fi

note "A tang server"
fails "it is not trusted unseen" 1 "add --thumbprint=$THUMBPRINT\$" \
    redoubt key bind v.rdbt --tang "$TANG" --key-file key
fails "nor with another's thumbprint" 1 'cannot use the tang server' \
    redoubt key bind v.rdbt --tang "$TANG" --thumbprint "$(printf %043d 0)" --key-file key
fails "nor with clevis's word for any" 2 'tang-show-keys' \
    redoubt key bind v.rdbt --tang "$TANG" --thumbprint any --key-file key
fails "an address is no place for quotes" 2 'http://HOST' redoubt key bind v.rdbt --tang "$TANG\",\"thp\":\"any"
fails "a person may say no" 1 "$THUMBPRINT.*nothing was changed" \
    script -qec "redoubt key bind v.rdbt --tang $TANG --key-file key" /dev/null <<<n
ok "or yes" script -qec "redoubt key bind v.rdbt --tang $TANG/ --key-file key" /dev/null <<<y
is "only that has left a binding" "$(kinds v.rdbt) $(bindings)" 'passphrase recovery tang 1'
is "which others cannot read" "$(stat -c %a "$REDOUBT_BINDING_DIR"{,/*} | xargs)" '700 600'
ok "commands open the volume by themselves" opens v.rdbt
REDOUBT_BINDING_DIR=none fails "but not on another machine" 1 'a key is needed' opens v.rdbt
REDOUBT_BINDING_DIR=none ok "where the slot still shows as bound" grep 'tang.*elsewhere' \
    <(REDOUBT_BINDING_DIR=none redoubt key list v.rdbt)
fails "a wrong key is not made up for" 1 'wrong key' redoubt snapshot create v.rdbt no --key-file /etc/passwd
fails "key remove does not take the binding for the key that is meant" 1 'a key is needed' \
    setsid --wait redoubt key remove v.rdbt
echo 'a second passphrase' >second
ok "the recovery key replaces the lost passphrase" \
    redoubt key change v.rdbt --key-file recovery --new-key-file second "${CHEAP_KDF[@]}"
ok "and not the bound slot" opens v.rdbt

note "Copies"
cp v.rdbt copy.rdbt
must redoubt key remove copy.rdbt --slot 2
ok "one that loses the slot leaves the binding to its original" opens v.rdbt
must redoubt key bind copy.rdbt --tang "$TANG" --thumbprint="$THUMBPRINT" --key-file second
mv copy.rdbt moved.rdbt
ok "a volume that was moved opens" redoubt key remove moved.rdbt --slot 2
is "and takes its own binding with it" "$(bindings)" 1

note "A volume of release 1.0.0 leaves its key files"
mkdir released && tar --extract --directory released --file "$REDOUBT_SOURCE/tests/compat/fixtures/1/files.tar.xz"
must redoubt key bind released/office.rdbt --tang "$TANG" --thumbprint="$THUMBPRINT" --key-file released/binary.key
must redoubt key remove released/office.rdbt --key-file released/binary.key
must redoubt key remove released/office.rdbt --slot 0
ok "key rotate asks for the key that it lacks, although the binding opens the volume" \
    script -qec "redoubt key rotate released/office.rdbt" /dev/null <released/recovery.key
like "and rotates" "$OUTPUT" 'Passphrase for.*Rotated'
ok "the binding outlasts that" opens released/office.rdbt

note "A server"
start_server reader v.rdbt --read-only
ok "one that only reads has its key" nbdinfo "$(uri reader)"
stop reader
start_server s v.rdbt
wait_for grep -q '^Serving' s.log
ok "so has any other, by the time that it says so" nbdinfo "$(uri s)"
must redoubt key unload v.rdbt
fails "a waiter that starts after key unload ends" 0 'unloaded on purpose' redoubt key load v.rdbt --wait
not_ok "and has not undone it" nbdinfo "$(uri s)"
ok "key load needs no key either" setsid --wait redoubt key load v.rdbt
not_ok "and ends that state" grep key_unloaded <(redoubt status v.rdbt --json)
stop s
REDOUBT_BINDING_DIR=none start_server s v.rdbt
mkdir slow
printf '%s\n' '#!/bin/sh' 'redoubt key load v.rdbt --key-file second >&2 && redoubt key unload v.rdbt >&2' \
    "exec $(command -v clevis) \"\$@\"" >slow/clevis
chmod +x slow/clevis
fails "nor is it undone by one that was just asking tang" 0 'unloaded meanwhile.*on purpose' \
    env PATH="$SCRATCH/slow:$PATH" redoubt key load v.rdbt --wait
stop s
stop tang
start_server s v.rdbt --policy default
ok "without tang it starts, and status says why it waits" \
    eventually status_says v.rdbt "key is not loaded.*cannot use the tang server $TANG"
ok "so does its log" grep "waiting for its key: cannot use the tang server" s.log
fails "and the monitoring check" 1 'tang server' redoubt status v.rdbt --check
ok "and an event" eventually grep -qs 'key-needed.*tang server' v.rdbt.events.jsonl
start_tang
ok "when tang comes, the server needs nobody" eventually nbdinfo "$(uri s)"
ok "and says that too" eventually grep -q key-ok v.rdbt.events.jsonl
not_ok "the reason is gone" status_says v.rdbt tang
done_testing

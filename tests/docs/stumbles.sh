#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The mistakes that a new admin makes: each gets its cause and the next step, and does no harm.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

fails "a small size without a unit" 2 'needs a unit' redoubt create tiny.rdbt --size 500
fails "a larger one" 0 'without a unit is in bytes' \
    redoubt create tiny.rdbt --size 5000 "${CHEAP_KDF[@]}"
make_volume office.rdbt 64M
must redoubt snapshot create office.rdbt monday

for place in vault:office.rdbt backup@vault:/backup/office.rdbt '\\nas\backup\office.rdbt'; do
    fails "the replica $place" 2 'ssh://' redoubt replicate office.rdbt "$place"
    ok "is not made here instead" test ! -e "$place"
done
ok "a file may have such a name" redoubt replicate office.rdbt ./10:30.rdbt
like "one beside the volume draws a warning" "$OUTPUT" "volume's own filesystem"
fails "a directory as the replica" 2 'add its name' redoubt replicate office.rdbt .
fails "a disk that is not mounted" 1 'is the disk mounted' redoubt replicate office.rdbt usb/o.rdbt

fails "recover without a key" 0 'not be judged: .*key.*not known to be clean' \
    env -u REDOUBT_KEY_FILE redoubt recover office.rdbt --dry-run
fails "recover without an attack says so" 0 'No attack was detected' \
    redoubt recover office.rdbt --dry-run

fails "a policy that is not there" 1 '--policy default' \
    redoubt serve office.rdbt --policy snapshotter/policy/default.policy
is "the built-in policy is the one that is shipped" \
    "$(redoubt snapshotter --check --json --policy default)" \
    "$(redoubt snapshotter --check --json \
        --policy "$REDOUBT_SOURCE/snapshotter/policy/default.policy")"

fails "attach before serve" 1 'redoubt serve. running' redoubt attach "$(uri s office)" office
start_server s office.rdbt
ok "serve without a policy says what is missing" eventually grep 'nothing takes snapshots' s.log
fails "attach by the file's name" 1 'It offers office, and the snapshots' \
    redoubt attach "$(uri s office.rdbt)" office

must redoubt replicate office.rdbt copy.rdbt
start_server r copy.rdbt
ok "serving a replica shows a URI that can work" eventually grep 'attach .*/copy@SNAPSHOT' r.log
fails "attach a replica itself" 1 'only snapshots.*promote' redoubt attach "$(uri r copy)" office

fails "a port alone" 2 'needs an address' redoubt serve tiny.rdbt --listen 10809
make_volume far.rdbt 64M
spawn far redoubt serve far.rdbt --listen "127.0.0.1:$(free_port)" --tls-psk far.psk --generate-psk
await far grep 'redoubt attach' far.log
printed=$(grep -oP "redoubt attach '\K[^']+" far.log)
fails "a URI without its key" 1 'tls-psk-file=FILE' redoubt attach "${printed%\?*}" far
sed 's/$/\r/' far.psk >windows.psk
fails "a key that went through Windows" 1 'no filesystem' \
    redoubt attach "${printed/far.psk/windows.psk}" far
ok "the URI that serve prints for TLS works" attach "$printed" far --mkfs ext4

for number in {1..34}; do
    must redoubt snapshot create office.rdbt "later-$number"
done
unjudged() {
    redoubt recover office.rdbt --json "$@" | grep -c '"verdict": "none"'
}
is "recover judges the latest snapshots" "$(unjudged)" 2
is "and with --all the rest" "$(unjudged --all)" 0

must attach "$(uri s)" office --mkfs ext4
must redoubt snapshot create office.rdbt 'fin de journée'
ok "spaces and accents in a URI" attach "$(uri s 'office@fin de journée')" look
samba_globals "$SCRATCH/samba" "$(free_port)" >stopped.conf
fails "Samba is stopped, and nobody may write" 0 'only root can write.*smbd does not answer' \
    redoubt share office --smb-conf stopped.conf --versions 0
must redoubt share office --remove
# shellcheck disable=SC2119
start_samba
chmod 2770 office
must redoubt share office --smb-conf smb.conf --versions 0
like "neither is said once it is put right" "$OUTPUT" '^Sharing .* versions\.$'

done_testing

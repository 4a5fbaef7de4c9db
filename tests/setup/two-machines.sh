#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# `redoubt setup` on a terminal, which is told nothing, for a separate file server.
source "$REDOUBT_SOURCE/tests/lib/machine.sh"

VOLUME=/var/lib/redoubt/office.rdbt
LISTEN=127.0.0.1:$(free_port)
SETUP=(redoubt setup office --ca-file mail.pem --listen "$LISTEN")

start_mail_server
start_sshd
ANSWERS=('How large' lots 'How large' 256M 'Which group' clerks 'file server' 127.0.0.1
    'by mail' admin@example.org 'mail server' "127.0.0.1:$MAIL_PORT" 'logs in' a@example.org
    'password?' PASSWORD 'replica' '' 'Which is it' key-file)
fails "it asks, shows its plan, and takes no for an answer" 1 'would do.*nothing was changed' \
    converse "${SETUP[@]}" -- "${ANSWERS[@]}" 'Go ahead' n
ok "with nothing made" test ! -e /etc/redoubt
ok "or yes" converse "${SETUP[@]}" -- "${ANSWERS[@]}" 'Go ahead' y || bail "nothing to test"
like "it says what to carry over" "$OUTPUT" 'carry /etc/redoubt/office.fileserver to 127.0.0.1'
like "and what the key file means" "$OUTPUT" 'a thief of this machine or its disks can read'
not_ok "the password was not shown" grep PASSWORD <<<"$OUTPUT"
is "which only root may read" "$(stat -c '%U %a' /etc/redoubt/office.key)" 'root 600'
ok "the test is mailed" grep 'Redoubt: test on office' mail.log
ok "the storage host mounts nothing" test ! -e /srv/office
not_ok "the file lacks the volume's key" grep -f /etc/redoubt/office.{key,fileserver}
fails "and is not for this machine" 1 'is for the file server' \
    redoubt setup office --from /etc/redoubt/office.fileserver

{ printf '\xef\xbb\xbf' && sed 's/$/\r/' /etc/redoubt/office.fileserver; } >carried
head -c 200 carried >cut-short
sed -E 's/redoubt:[0-9a-f]{8}/redoubt:00000000/' carried >other-key
new_file_server
fails "a file that is cut short" 1 damaged on_file_server redoubt setup office --from cut-short
fails "one for another share" 1 'for the share office' on_file_server redoubt setup lab --from carried
fails "one whose key is refused" 1 'cannot reach the storage host.*(TLS|tls|handshake)' \
    on_file_server redoubt setup office --from other-key
ok "change nothing" on_file_server test ! -e /etc/redoubt
ok "one command finishes the job, from a file that passed through Windows" \
    on_file_server redoubt setup office --from carried || bail "nothing more to test"
ok "and can be run again without the file" on_file_server redoubt setup office
not_ok "with nothing to do" grep '^done' <<<"$OUTPUT"
fails "mail is not set up there" 2 'on its storage host' on_file_server redoubt setup office --mail a@b

must add_user ann clerks on_file_server
ok "a user saves a file" smb_as ann 'put mail.pem letter'
smb_as ann 'del "00 Archive/*"' >/dev/null
ok "a decoy raises the alarm on the storage host" eventually grep 'Redoubt: alarm on office' mail.log
fails "which is the guard's" 3 'from fileserver.*deleted the decoy' redoubt alarm show $VOLUME
fails "the guard's key gives no shell" 1 '' on_file_server sh -c "ssh -i /etc/redoubt/office.ssh \
    -o UserKnownHostsFile=/etc/redoubt/office.known_hosts redoubt@vault id </dev/null | grep -a uid="

must on_file_server systemctl halt
cp /etc/redoubt/office.ssh old.ssh && rm /etc/redoubt/office.{psk,ssh}
ok "the file server's keys can be replaced" redoubt setup office
fails "the old TLS key is then refused" 1 'cannot reach the storage host.*(TLS|tls|handshake)' \
    on_file_server redoubt setup office --from carried
fails "and so is the old SSH key" 255 'Permission denied' \
    ssh -i old.ssh -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null redoubt@vault
cp /etc/redoubt/office.fileserver carried
ok "the new ones work" on_file_server redoubt setup office --from carried

SECOND=(redoubt setup lab --size 64M --file-server 127.0.0.1 --listen "127.0.0.1:$(free_port)" --no-guard
    --unlock tpm2)
start_tpm chip
fails "no recovery key is made for /dev/null" 1 'none was made.*no key is taken away' eval "${SECOND[*]} >/dev/null"
fails "one that could not be shown" 1 'cannot write the recovery sheet' eval "${SECOND[*]} >/dev/full"
fails "is followed by another" 0 $'replicas:\n  [a-z]{8}-' "${SECOND[@]}"
done_testing

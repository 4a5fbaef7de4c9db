#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# `redoubt setup` on a fresh machine: what it refuses, what it makes, and running it again.
source "$REDOUBT_SOURCE/tests/lib/machine.sh"

VOLUME=/var/lib/redoubt/office.rdbt
DISK="/mnt/St Mary's #1 disk"
MAIL=(--mail admin@example.org --smtp "127.0.0.1:$MAIL_PORT" --smtp-user redoubt@example.org
    --ca-file mail.pem)

# Every file that setup could change, with its inode, which a rewrite replaces.
machine_state() {
    find /etc /srv /mnt /var/lib -not -type d -not -name 'office.rdbt*' -not -path '/srv/office/*' \
        -not -path '/etc/samba/smb.conf.redoubt/*' -printf '%p %i %T@\n' | sort
    grep -rs . /run/systemd/running
}

# refuses DESCRIPTION STATUS REGEX ARGUMENT...
refuses() {
    local before changes
    before=$(machine_state)
    fails "$1" "$2" "$3" redoubt setup "${@:4}"
    changes=$(diff <(echo "$before") <(machine_state)) || tap_fault "$1: the machine was changed: $changes"
}

start_mail_server
start_tpm chip
must plug_in_disk "$DISK"
printf '\xef\xbb\xbfPASSWORD\r\n' >password
echo wrong >wrong

note "Before anything is changed"
refuses "no size, and no terminal to ask on" 2 '--size is missing' office
refuses "a size without a unit" 2 '--size' office --size 100
refuses "a name that no unit can have" 2 'plain name' 'my office' --size 256M
refuses "a name that is Samba's" 2 'meaning of its own' homes --size 256M
refuses "more than the disk has" 1 'has only .* free' office --size 200T
refuses "an address with a header in it" 2 '--mail' office --size 256M --mail $'a@b\nhook = id'
refuses "a login without its password" 2 'smtp-password-file' office --size 256M "${MAIL[@]}"
refuses "a wrong password" 1 'cannot send mail.*535' office --size 256M "${MAIL[@]}" \
    --smtp-password-file wrong
refuses "a mail server that is not there" 1 'cannot send mail.*connect' office --size 256M \
    --mail a@example.org --smtp "127.0.0.1:$SSH_PORT"
refuses "a backup host that is not there" 1 'cannot reach the backup host.*refused' office \
    --size 256M --replica ssh://replica@vault
mkdir /mnt/usb
refuses "a disk that is not mounted" 1 'Is the backup disk mounted' office --size 256M --replica /mnt/usb
refuses "a folder that the units cannot see" 2 'cannot see' office --size 256M --replica /root
echo precious >"$DISK/old.rdbt"
refuses "a file in the replica's place" 1 'left alone' office --size 256M --replica "$DISK/old.rdbt"
mkdir /srv/files && echo precious >/srv/files/letter
printf '[Files]\npath = /srv/files\n' >>/etc/samba/smb.conf
refuses "a folder with data, and a share of that name, both at once" 1 \
    '/srv/files holds data.*already has a share' files --size 256M
install -D /dev/null "$DISK/redoubt/program"
refuses "a directory in which the server would get other files" 2 'holds other files' \
    office --size 256M --directory "$DISK"
mv /run/systemd/system{,.away}
refuses "a machine without systemd" 1 'systemd does not run' office --size 256M
mv /run/systemd/system{.away,}
refuses "a dry run shows the plan" 0 'would do +make the volume .*256 MiB.*new group clerks.*replica' \
    office --size 256M --group clerks "${MAIL[@]}" --smtp-password-file password \
    --replica "$DISK" --dry-run
is "and none of those has sent mail" "$(grep -c Redoubt mail.log)" 0

note "The least"
ok "one command sets up a share" eval 'redoubt setup office --size 256M --group clerks >sheet' ||
    bail "nothing to test"
like "and says what protection is missing" "$OUTPUT" 'reach nobody.*--mail.*--replica'
key=$(grep -A 1 '^Recovery key' sheet | tail -n 1 | tr -d ' ')
ok "the sheet has this machine's names" grep -F "\\\\$(hostname)\\office" sheet
not_ok "its recovery key is in no file" grep -rqF -D skip -e "$key" /etc /var/lib /var/log ./*.log
ok "though the rest of the sheet is" grep "redoubt recover $VOLUME" /etc/redoubt/office.sheet
is "the TPM and that key alone open the volume" \
    "$(json_of redoubt key list $VOLUME '*sorted(slot["kind"] for slot in it)')" 'recovery tpm2'
is "and no key file is left" "$(find /etc/redoubt -name '*.key*')" ""

must add_user ann clerks
must add_user bob clerks
must add_user eve users
echo first >first && echo second >second
ok "one member saves" smb_as ann 'mkdir plans; put first plans/rota.txt'
ok "another saves over that, and beside it" smb_as bob 'put second plans/rota.txt; put second plans/b.txt'
is "the first reads it" "$(smb_as ann 'get plans/rota.txt -' 2>/dev/null)" second
fails "someone else is kept out" 1 ACCESS_DENIED smb_as eve 'get plans/rota.txt -'
ok "the decoys are there" smb_as ann 'cd "00 Archive"'
must systemctl restart redoubt@office
ok "the share outlasts a restart of the server, which the TPM opens" \
    eval "smb_as ann 'put first plans/c.txt' && sync -f /srv/office"

note "Again"
refuses "the same command changes nothing" 0 '' office --size 256M --group clerks
not_ok "and says so of every step" grep '^done' <<<"$OUTPUT"
refuses "another size" 1 'redoubt resize' office --size 512M
refuses "another group" 1 'chgrp -R' office --group users
refuses "a name that differs only in case" 1 'already has a share' Office --size 256M

printf '\r\n[Notify]  # mine\r\nremind: 2h\r\n[scrub]\r\nevery = 7d' >>/etc/redoubt/office.policy
server=$(systemctl show --property MainPID --value redoubt@office)
ok "mail and a replica are added later" redoubt setup office "${MAIL[@]}" --smtp-password-file - \
    --replica "$DISK" <password
printf '%s\n' "$OUTPUT" >sheet
not_ok "without a second recovery key" grep -E '^  \w{4,}-\w{4,}-' sheet
is "or a restart of the server" "$(systemctl show --property MainPID --value redoubt@office)" "$server"
is "one test message has come" "$(grep -c 'Redoubt: test on office' mail.log)" 1
is "the admin's own lines have stayed" "$(grep -cE 'mine|2h|7d' /etc/redoubt/office.policy)" 3
is "only the snapshotter may read the password" \
    "$(stat -c '%U %G %a' /etc/redoubt/office.smtp-password)" 'root redoubt 640'
ok "all is well" eventually redoubt status $VOLUME --check
ok "the policy passes its own check" redoubt snapshotter --policy /etc/redoubt/office.policy --check
is "the replica has locks" "$(json_of redoubt status "$DISK/office.rdbt" 'it["terms"]["lock_ms"] // 86400000')" 30
refuses "that too can be repeated" 0 '' office "${MAIL[@]}" --smtp-password-file password --replica "$DISK"

sed -i "s,$DISK/office,$DISK/{volume}," /etc/redoubt/office.policy
touch /etc/redoubt/.office.pending-format
must redoubt setup office --replica "$DISK"
ok "a policy that serves several volumes stays so" grep -F '{volume}' /etc/redoubt/office.policy
not_ok "a stale reminder to format is dropped" test -e /etc/redoubt/.office.pending-format

ok "the guard can be done without" redoubt setup office --no-guard
must redoubt setup office
not_ok "which is remembered" test -e "/srv/office/00 Archive" -o -e /run/systemd/running/redoubt-guard@office

note "The machine is lost, and the sheet is followed"
must sync -f /srv/office
must redoubt replicate $VOLUME "$DISK/office.rdbt" --now
systemctl halt
mv $VOLUME lost.rdbt
refuses "no empty volume takes the place of one that is gone" 1 'is gone' office --size 256M
must systemctl disable redoubt@office
refuses "nor does its replica pass for that of a new one" 1 'no replica of this volume' \
    office --size 256M --replica "$DISK"
must systemctl enable redoubt@office
mv lost.rdbt $VOLUME
must systemctl enable redoubt-iscsi@office
ok "a volume that is served over iSCSI" redoubt setup office --dry-run
not_ok "would not be mounted" grep attach <<<"$OUTPUT"
mv /etc/redoubt/bindings lost-bindings
refuses "no new key is made for an old volume" 1 'recovery key' office
rm -r /etc/redoubt /var/lib/redoubt /etc/systemd/system/*
must userdel --force redoubt # other tests may run processes under its number
must groupdel clerks
snapshot=$(json_of redoubt snapshot list "$DISK/office.rdbt" 'it[-1]["name"]')
sed -n '/IS LOST/,$s/^    //p' sheet | sed -e "s/SNAPSHOT/$snapshot/; /^useradd/d" \
    -e "s,YOUR-CA.pem,$SCRATCH/mail.pem --smtp-password-file $SCRATCH/password," >steps
ok "its commands run" bash -e steps <<<"$key"
must usermod --groups clerks bob
is "and the files are back" "$(smb_as bob 'get plans/rota.txt -' 2>/dev/null)" second
is "the lost machine's slot has made way for this one's" \
    "$(json_of redoubt key list $VOLUME '*sorted(slot.get("bound_to", slot["kind"]) for slot in it)')" \
    'recovery this TPM'
not_ok "the recovery key has reached no disk" grep -rqF -D skip -e "$key" /etc /var/lib
ok "with all well again" eventually redoubt status $VOLUME --check
done_testing

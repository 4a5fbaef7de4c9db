#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# A new admin's first days, by the command lines of the guide themselves: set up, share, replicate,
# be attacked through Samba, recover, grow, upgrade, lose the host, and move to two machines.
source "$REDOUBT_SOURCE/tests/lib/machine.sh"

GUIDE=$REDOUBT_SOURCE/docs/guide
SNAPSHOT=
PUBLIC_KEY=
PORT=$(free_port)
mkdir original scrambled
echo PASSWORD >password

# commands_of PAGE: those of its shell blocks and indented blocks, each ended by a NUL.
commands_of() {
    awk '/^```/ { fenced = !fenced; shell = $0 == "```sh"; next }
        !(fenced ? shell : sub(/^    /, "")) { next }
        /<<.END.$/ { document = 1 }
        /^END$/ { document = 0 }
        { sub(/ +# .*/, ""); printf "%s%c", $0, document ? 10 : 0 }' "$1"
}

# The commands of each page that have not been reached yet, in arrays named after the pages.
PAGES=()
for page in "$GUIDE"/*.md; do
    PAGES+=("$(basename "$page" .md)")
    mapfile -d '' "${PAGES[-1]}" < <(commands_of "$page")
done

# next_line PAGE: sets LINE to its next command, made small, and with answers to its questions.
next_line() {
    local -n rest=$1
    ((${#rest[@]})) || bail "$1.md has ended too early"
    WRITTEN=${rest[0]}
    rest=("${rest[@]:1}")
    LINE=$(sed -E -e "s/192\.0\.2\.10/127.0.0.1 --listen 127.0.0.1:$PORT/" \
        -e "s/SNAPSHOT\b/$SNAPSHOT/; s/--size 100G/--size 256M/; s/200G/320M/; s/600G/2G/" \
        -e "s, /backup, /srv/backup,g; s,ssh-ed25519 AAAA\.\.\.,$PUBLIC_KEY,; s/smbpasswd/& -s/" \
        -e "s,mail.example.org:587,127.0.0.1:$MAIL_PORT --ca-file $SCRATCH/mail.pem," \
        -e "s,--smtp-user,--smtp-password-file $SCRATCH/password &," \
        -e 's/^redoubt setup .*--from/on_file_server &/' <<<"$WRITTEN")
}

# follow PAGE START: runs its commands, up to and including the next that starts so.
follow() {
    while next_line "$1"; do
        ok "$1: ${WRITTEN%%$'\n'*}" eval "$LINE" || bail "the guide cannot be followed"
        [[ $WRITTEN != "$2"* ]] || return 0
    done
}

# pass_over PAGE START: likewise, for those that would change this machine or need another.
pass_over() {
    while next_line "$1"; do
        note "not run: $WRITTEN"
        [[ $WRITTEN != "$2"* ]] || return 0
    done
}

vault_has() {
    redoubt snapshot list /srv/backup/office.rdbt | grep -F "$1"
}

# upload DIRECTORY: as a client of the share, and between two snapshots however slow the machine.
upload() {
    local snapshotter
    snapshotter=$(systemctl show --property MainPID --value redoubt-snapshotter@office)
    kill -STOP "$snapshotter"
    ok "a client writes the $1 files" smb_as teacher "lcd $SCRATCH/$1; prompt; mput *"
    sync -f /srv/office
    kill -CONT "$snapshotter"
}

share_holds() {
    rm -rf "$SCRATCH/fetched" && mkdir "$SCRATCH/fetched" &&
        smb_as teacher "lcd $SCRATCH/fetched; prompt; mget marks.csv class-*" &&
        diff -r "$SCRATCH/$1" "$SCRATCH/fetched"
}

alarm_is_active() {
    redoubt alarm show office.rdbt
    (($? == 3))
}

all_is_judged() {
    redoubt status office.rdbt --json | grep -q '"changed_bytes": 0,' &&
        ! redoubt snapshot list office.rdbt --json | grep '"verdict": "none"'
}

read_proposal() {
    SNAPSHOT=$(awk '$1 == "=>" { print $NF }' <<<"$OUTPUT")
}

previous_version_holds_marks() {
    local token
    for token in $(smb_as teacher 'allinfo marks.csv' | grep -o '^@GMT[-0-9.]*'); do
        smb_as teacher "get $token/marks.csv $SCRATCH/previous" &&
            cmp "$SCRATCH/previous" "$SCRATCH/original/marks.csv" && return
    done
    return 1
}

share_bytes() {
    findmnt --bytes --noheadings --output SIZE /srv/office
}

for name in marks class-{1..40}; do
    seq -f "$name,pupil %g,present,B" 1500 >"original/$name.csv"
    head -c "$(stat -c %s "original/$name.csv")" /dev/urandom >"scrambled/$name.csv"
done
start_mail_server
start_sshd
start_tpm chip
must plug_in_disk /mnt/usb

readme=$(grep '^redoubt setup' "$REDOUBT_SOURCE/README.md")
ok "the README's whole job has a plan" eval "${readme/100G/256M}" --dry-run \
    --smtp "127.0.0.1:$MAIL_PORT" --ca-file mail.pem --smtp-user a --smtp-password-file password

pass_over setup 'apt install'
pass_over console 'apt install'
follow setup 'redoubt setup'
recovery_key=$(grep -A 1 '^Recovery key' <<<"$OUTPUT" | tail -n 1 | tr -d ' ')
follow setup 'redoubt notify test'
is "both tests are mailed" "$(grep -c 'Redoubt: test on office' "$SCRATCH/mail.log")" 2

follow sharing 'useradd' <<<$'secret\nsecret'
upload original
wait_for redoubt files history office.rdbt marks.csv
wait_for all_is_judged

follow everyday 'redoubt files history'
SNAPSHOT=$(awk '$4 == "good" { last = $NF } END { print last }' <<<"$OUTPUT")
echo 'saved over' >/srv/office/marks.csv
follow everyday 'redoubt files get'
ok "a copy is fetched" cmp "$SCRATCH/original/marks.csv" /srv/marks-copy.csv
follow everyday 'redoubt restore' <<<y
ok "the file is back" cmp "$SCRATCH/original/marks.csv" /srv/office/marks.csv
follow everyday 'redoubt snapshot create'
rm /srv/office/marks.csv
follow everyday 'systemctl start'
ok "the rollback undoes a change" share_holds original
pass_over everyday 'redoubt drill' # tests/snapshotter/drill.sh runs it
wait_for all_is_judged

follow replicas 'redoubt replicate'
replicate=$LINE
next_line replicas
fails "replicas: $WRITTEN, too early" 1 'Permission denied.*authorized_keys' eval "$LINE"
PUBLIC_KEY=$(grep -o 'ssh-ed25519 [^ ]*' <<<"$OUTPUT")
follow replicas 'redoubt setup'
ok "the backup host has the snapshots" eventually vault_has before-upgrade
pass_over replicas 'redoubt setup' # tests/setup/bucket.sh has a bucket
follow replicas 'redoubt scrub'

guard_has_banned() {
    redoubt guard status /srv/office | grep 'damaged .* files; .*banned'
}

# The attacks come from the one client that there is.
lift_bans() {
    local address
    for address in $(redoubt guard bans /srv/office --json | jq -r '.[].address'); do
        must redoubt guard unban /srv/office "$address"
    done
}

note "An attack"
upload scrambled
ok "the alarm goes off by itself" eventually alarm_is_active
ok "and is mailed" eventually grep 'Redoubt: alarm on office' "$SCRATCH/mail.log"
ok "the backup host locks the last clean snapshot" \
    eventually grep 'Redoubt: replica-locked' "$SCRATCH/mail.log"
follow recovery 'redoubt recover'
read_proposal

ok "the guard names the client, and bans it" eventually guard_has_banned
lift_bans
ok "a user finds a file in Previous Versions" eventually previous_version_holds_marks

# The replica's newest snapshot differs harmlessly from the one before, yet holds the damage.
echo 'good work' >/srv/office/minutes.txt
sync -f /srv/office
must eval "$replicate --now"

follow recovery 'redoubt restore' <<<y
ok "every file is back" share_holds original
ok "and good work has stayed" grep 'good work' /srv/office/minutes.txt
follow recovery 'redoubt alarm acknowledge'

note "Another, for a rollback"
wait_for all_is_judged
upload scrambled
ok "the alarm goes off again" eventually alarm_is_active
ok "recover has a proposal" redoubt recover office.rdbt --dry-run
read_proposal
fails "recovering under the file server is refused" 1 'detach it first' \
    redoubt recover office.rdbt --yes
follow recovery 'systemctl stop'
follow recovery 'redoubt recover' <<<y
like "it rolls back to the same snapshot" "$OUTPUT" "Rolled back to $SNAPSHOT\\."
follow recovery 'systemctl start'
lift_bans
ok "every file is back" share_holds original

note "Upkeep"

before=$(share_bytes)
device_has_grown() {
    (($(blockdev --getsize64 "$(findmnt -no SOURCE /srv/office)") == 320 << 20))
}
share_has_grown() {
    (($(share_bytes) > before))
}
follow sizing 'redoubt resize office.rdbt --size'
ok "the file server sees the larger disk" eventually device_has_grown
if setpriv --dump | grep -q '^Capability bounding set:.*sys_resource'; then
    ok "the share has grown" eventually share_has_grown
else
    skip "the share has grown" "growing a mounted ext4 needs CAP_SYS_RESOURCE"
fi

follow upgrading 'systemctl stop'
pass_over upgrading 'apt install'
follow upgrading 'redoubt status'

follow troubleshooting 'redoubt status'
pass_over troubleshooting 'journalctl'
follow troubleshooting 'redoubt scrub office.rdbt --repair-from'
ok "every file is still there" share_holds original

note "The host is lost, and its binding with it"
for unit in redoubt{-snapshotter,}@office; do
    mapfile -t pids < <(family "$(systemctl show --property MainPID --value "$unit")")
    kill -KILL "${pids[@]}"
done
systemctl halt
cd "$SCRATCH" && rm -r /etc/redoubt /var/lib/redoubt /etc/systemd/system/* || exit
follow recovery 'redoubt recover' <<<"${recovery_key^^}"
read_proposal
like "it counts the damage" "$OUTPUT" 'damaged or lost since then: 41'
fails "a replica is not rolled back" 1 'redoubt promote' \
    redoubt recover office.rdbt --yes --key-file /run/office.key
follow recovery 'redoubt setup'
ok "every file is back" share_holds original
ok "no alarm is left over" redoubt alarm show office.rdbt
ok "the old replica takes up from the new host" eval "$replicate --now"

note "Two machines, which here are both on loopback"
follow sharing 'redoubt setup'
must systemctl stop smbd
cp /etc/redoubt/office.fileserver "$SCRATCH"
new_file_server
follow sharing 'redoubt setup'
must on_file_server smbpasswd -s -a teacher <<<$'secret\nsecret'
ok "every file comes over TLS" share_holds original
ok "and not through the local socket" test ! -S /run/redoubt/office/nbd

for page in "${PAGES[@]}"; do
    left="${page}[*]"
    is "no step of $page.md is left" "${!left:-}" ""
done
done_testing

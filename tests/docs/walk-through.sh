#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# A new admin's first days, by the command lines of the guide themselves: set up, share, replicate,
# be attacked through Samba, recover, grow, upgrade, lose the host, and move to two machines.
source "$REDOUBT_SOURCE/tests/docs/systemctl.sh"

GUIDE=$REDOUBT_SOURCE/docs/guide
SNAPSHOT=
PUBLIC_KEY=
PORT=$(free_port)
MAIL_PORT=$(free_port)
VAULT=$SCRATCH/vault # has the backup host's files
unset REDOUBT_KEY_FILE
mkdir -p "$ROOT"/{srv,mnt/usb} original scrambled
defer redoubt detach "$ROOT/srv/office"
defer redoubt detach "$ROOT/mnt/look"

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

# next_line PAGE: sets LINE to its next command, made small and moved into the scratch directory.
# shellcheck disable=SC2016 # expanded when the line is run
next_line() {
    local -n rest=$1
    ((${#rest[@]})) || bail "$1.md has ended too early"
    WRITTEN=${rest[0]}
    rest=("${rest[@]:1}")
    LINE=$(on_host <<<"$WRITTEN" | sed -E -e 's, /(srv|mnt)/, "$ROOT"/\1/,g' \
        -e 's/(chown|-o) redoubt /\1 nobody /' -e 's/systemd-sysusers/true/' \
        -e "s/192\.0\.2\.5/127.0.0.1:$PORT/; s/192\.0\.2\.10/127.0.0.1/" \
        -e "s/SNAPSHOT\b/$SNAPSHOT/; s/--size 100G/--size 256M/; s/200G/320M/; s/600G/2G/" \
        -e 's/^runuser -u redoubt --/"${AS_SERVER[@]}"/; s/-o replica //; s/replica@/root@/' \
        -e "s, /backup, $VAULT/backup,; s,~replica,$VAULT,; s,ssh-ed25519 AAAA\.\.\.,$PUBLIC_KEY," \
        -e "s,^smtp = .*,smtp = smtp://127.0.0.1:$MAIL_PORT\nca-file = $SCRATCH/mail.pem," \
        -e "/^redoubt create/s/$/ ${CHEAP_KDF[*]}/")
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

# start_vault: a private sshd on loopback, which the units' `ssh` knows as the host `vault`.
start_vault() {
    local port
    port=$(free_port)
    mkdir -p /run/sshd
    must ssh-keygen -q -t ed25519 -N '' -f "$VAULT/host"
    echo "vault $(<"$VAULT/host.pub")" >"$SCRATCH/known_hosts"
    printf '%s\n' 'HostName 127.0.0.1' "Port $port" 'HostKeyAlias vault' 'BatchMode yes' \
        "IdentityFile $HOST/var/lib/redoubt/.ssh/id_ed25519" 'IdentityAgent none' \
        "UserKnownHostsFile $SCRATCH/known_hosts" >"$SCRATCH/ssh_config"
    printf '#!/bin/sh\nexec /usr/bin/ssh -F %s "$@"\n' "$SCRATCH/ssh_config" >"$SCRATCH/bin/ssh"
    chmod 755 "$SCRATCH/bin/ssh"
    spawn sshd /usr/sbin/sshd -D -e -f /dev/null -h "$VAULT/host" -o PidFile=none -o UsePAM=yes \
        -o "ListenAddress=127.0.0.1:$port" -o "AuthorizedKeysFile=$VAULT/.ssh/authorized_keys" \
        -o StrictModes=no -o AuthenticationMethods=publickey \
        -o "SetEnv=PATH=${REDOUBT%/*}:/usr/bin:/bin"
    await sshd grep listening "$SCRATCH/sshd.log"
}

vault_has() {
    redoubt snapshot list "$VAULT/backup/office.rdbt" | grep -F "$1"
}

# upload DIRECTORY: as a client of the share, and between two snapshots however slow the machine.
upload() {
    kill -STOP "${PID["redoubt-snapshotter"]}"
    ok "a client writes the $1 files" smb_on office "lcd $SCRATCH/$1; prompt; mput *"
    sync -f "$ROOT/srv/office"
    kill -CONT "${PID["redoubt-snapshotter"]}"
}

share_holds() {
    rm -rf "$SCRATCH/fetched" && mkdir "$SCRATCH/fetched" &&
        smb_on office "lcd $SCRATCH/fetched; prompt; mget *.csv" &&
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
    for token in $(smb_on office 'allinfo marks.csv' | grep -o '^@GMT[-0-9.]*'); do
        smb_on office "get $token/marks.csv $SCRATCH/previous" &&
            cmp "$SCRATCH/previous" "$SCRATCH/original/marks.csv" && return
    done
    return 1
}

share_bytes() {
    findmnt --bytes --noheadings --output SIZE "$ROOT/srv/office"
}

for name in marks class-{1..40}; do
    seq -f "$name,pupil %g,present,B" 1500 >"original/$name.csv"
    head -c "$(stat -c %s "original/$name.csv")" /dev/urandom >"scrambled/$name.csv"
done
spawn mail "$PYTHON" -u "$REDOUBT_SOURCE/tests/snapshotter/receivers.py" "$MAIL_PORT" PASSWORD
await mail port_is_open "$MAIL_PORT"
# shellcheck disable=SC2119
start_samba

sed -n '/the whole job is/,/^```$/p' "$REDOUBT_SOURCE/README.md" >readme
ok "the README shows the whole job" grep '^systemctl enable' readme
is "with commands of the guide" \
    "$(commands_of readme | grep -zvxFf <(commands_of <(cat "$GUIDE"/*.md) | tr '\0' '\n') |
        tr '\0' '\n')" ""

pass_over setup 'apt install'
follow setup 'redoubt key add'
recovery_key=$(tail -n 1 <<<"$OUTPUT")
follow setup 'redoubt status'
follow setup 'redoubt notify test'
ok "the test is mailed" grep 'Redoubt: test on office' "$SCRATCH/mail.log"

pass_over sharing 'apt install'
follow sharing 'systemctl enable'
pass_over sharing 'useradd'
upload original
wait_for all_is_judged

follow everyday 'redoubt files history'
SNAPSHOT=$(awk '$4 == "good" { last = $NF } END { print last }' <<<"$OUTPUT")
echo 'saved over' >"$ROOT/srv/office/marks.csv"
follow everyday 'redoubt files get'
ok "a copy is fetched" cmp "$SCRATCH/original/marks.csv" "$ROOT/srv/marks-copy.csv"
follow everyday 'redoubt restore' <<<y
ok "the file is back" cmp "$SCRATCH/original/marks.csv" "$ROOT/srv/office/marks.csv"
follow everyday 'redoubt snapshot create'
rm "$ROOT/srv/office/marks.csv"
follow everyday 'systemctl start'
ok "the rollback undoes a change" share_holds original
pass_over everyday 'redoubt drill' # tests/snapshotter/drill.sh runs it
wait_for all_is_judged

follow replicas 'redoubt replicate'
replicate=$LINE
follow replicas 'cat '
PUBLIC_KEY=$OUTPUT
pass_over replicas 'useradd'
follow replicas 'echo '
start_vault
follow replicas 'systemctl restart'
ok "the backup host has the snapshots" eventually vault_has before-upgrade
follow replicas 'redoubt scrub'

note "An attack"
upload scrambled
ok "the alarm goes off by itself" eventually alarm_is_active
ok "and is mailed" eventually grep 'Redoubt: alarm on office' "$SCRATCH/mail.log"
ok "the backup host locks the last clean snapshot" \
    eventually grep 'Redoubt: replica-locked' "$SCRATCH/mail.log"
follow recovery 'redoubt recover'
read_proposal

ok "a user finds a file in Previous Versions" eventually previous_version_holds_marks

# The replica's newest snapshot differs harmlessly from the one before, yet holds the damage.
echo 'good work' >"$ROOT/srv/office/minutes.txt"
sync -f "$ROOT/srv/office"
must eval "$replicate --now"

follow recovery 'redoubt restore' <<<y
ok "every file is back" share_holds original
ok "and good work has stayed" grep 'good work' "$ROOT/srv/office/minutes.txt"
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
ok "every file is back" share_holds original

note "Upkeep"

before=$(share_bytes)
follow sizing 'systemctl restart'
is "the file server sees the larger disk" \
    "$(blockdev --getsize64 "$(findmnt -no SOURCE "$ROOT/srv/office")")" $((320 << 20))
if setpriv --dump | grep -q '^Capability bounding set:.*sys_resource'; then
    follow sizing 'resize2fs'
    ok "the share has grown" test "$(share_bytes)" -gt "$before"
else
    pass_over sizing 'resize2fs'
    skip "the share has grown" "growing a mounted ext4 needs CAP_SYS_RESOURCE"
fi

follow upgrading 'systemctl stop'
pass_over upgrading 'apt install'
follow upgrading 'redoubt status'

follow troubleshooting 'redoubt status'
pass_over troubleshooting 'journalctl'
follow troubleshooting 'redoubt scrub office.rdbt --repair-from'
ok "every file is still there" share_holds original

note "The host is lost, and its key file with it"
crash redoubt-snapshotter
crash redoubt
cd "$SCRATCH" && rm -r "$HOST" || exit
systemctl stop redoubt-attach@office 2>detach.log
like "the file server detaches, whether or not it had all flushed" $? '^[03]$'
ENABLED=()
follow recovery 'redoubt recover' <<<"${recovery_key^^}"
read_proposal
like "it counts the damage" "$OUTPUT" 'damaged or lost since then: 41'
fails "a replica is not rolled back" 1 'redoubt promote' \
    redoubt recover office.rdbt --yes --key-file "$HOST/etc/redoubt/office.key"
follow recovery 'systemctl enable'
ok "every file is back" share_holds original
ok "no alarm is left over" redoubt alarm show office.rdbt
ok "the old replica takes up from the new host" eval "$replicate --now"

note "Two machines, which here are both on loopback"
must systemctl stop redoubt-attach@office
follow sharing 'echo "URI='
must systemctl start redoubt-attach@office
ok "every file comes over TLS" share_holds original
ok "and not through the local socket" test ! -e "$HOST/run/redoubt/office/nbd"

for page in "${PAGES[@]}"; do
    left="${page}[*]"
    is "no step of $page.md is left" "${!left:-}" ""
done
done_testing

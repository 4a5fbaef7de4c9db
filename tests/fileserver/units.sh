#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The systemd units: checked by systemd, and their commands run with the privileges that they grant.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

mkdir units
for unit in "$REDOUBT_SOURCE"/admin/systemd/*.service; do
    sed "/^Exec/s|=redoubt |=\"$REDOUBT\" |" "$unit" >"units/${unit##*/}"
done
export SYSTEMD_UNIT_PATH=$SCRATCH/units:
instances=(redoubt{,-snapshotter,-unlock,-attach,-share,-guard,-iscsi}@office.service)
ok "systemd-analyze verifies them" systemd-analyze verify --man=no "${instances[@]}"
is "without a warning" "$(grep -i redoubt <<<"$OUTPUT")" ""
ok "the server's exposure is under 2 of 10" \
    systemd-analyze security --offline=true --threshold=19 redoubt@office.service
ok "its user can be created" \
    systemd-sysusers --dry-run --root "$SCRATCH" "$REDOUBT_SOURCE/admin/systemd/redoubt.sysusers"

# confined UNIT COMMAND...: with no more capabilities than the unit has.
confined() {
    local capabilities
    capabilities=$(sed -n 's/^CapabilityBoundingSet=//p' "units/$1@.service" | xargs)
    capabilities=${capabilities//CAP_/+}
    exec setpriv --no-new-privs --bounding-set "-all,${capabilities// /,}" "${@:2}"
}

# starts NAME COMMAND...: waits as systemd does, for its word.
starts() {
    rm -f notify
    spawn manager "$PYTHON" -c '
import socket
manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
manager.bind("notify")
while manager.recv(100) != b"READY=1":
    pass'
    await manager test -S notify
    chmod 666 notify
    NOTIFY_SOCKET=$SCRATCH/notify spawn "$@"
    reap manager
}

# The ordinary user may not be able to reach the build tree, so it gets a copy.
mkdir -p home/.libs
cp "$REDOUBT"{,-files,-send} home
cp "$REDOUBT_BUILD"/.libs/*.so home/.libs
[[ $SANITIZER != address ]] || cp "$REDOUBT_SOURCE"/tests/lib/sanitized/nbdkit* home
cp -p key home
make_volume home/office.rdbt 64M
chown -R nobody home
chmod 755 "$SCRATCH" "$SCRATCH/.."
office="nbd+unix:///?socket=$SCRATCH/home/nbd"

ok "the server, as an ordinary user, says when it is ready" starts s \
    env PATH="$SCRATCH/home:$PATH" REDOUBT_BUILD="$SCRATCH/home" \
    setpriv --reuid nobody --regid nogroup --clear-groups --no-new-privs --bounding-set -all \
    home/redoubt serve home/office.rdbt --key-file home/key --unix "$SCRATCH/home/nbd"
defer redoubt detach "$SCRATCH/office"
(confined redoubt-attach redoubt attach "$office" office --mkfs ext4) >attach.log 2>&1
is "attach works at once, confined" "$(findmnt -no FSTYPE office)" ext4

samba_globals "$SCRATCH/samba" "$(free_port)" >smb.conf
must redoubt snapshot create home/office.rdbt one
ok "share says when it is ready" starts share \
    confined redoubt-share redoubt share office --foreground --smb-conf smb.conf
like "with its versions mounted" "$(<share.log)" 'with 1 previous version'
(confined redoubt-attach redoubt detach office) >>attach.log 2>&1
ok "detach ends it" reap share

port=$(free_port)
ok "iscsi says when it is ready" starts iscsi \
    confined redoubt-iscsi redoubt iscsi "$office" --listen "127.0.0.1:$port" --iqn iqn.2026-01.a:b
ok "and is" iscsi-inq "iscsi://127.0.0.1:$port/iqn.2026-01.a:b/1"
ok "it stops" stop iscsi
is "nothing is left behind" "$(leftovers)" ""

done_testing

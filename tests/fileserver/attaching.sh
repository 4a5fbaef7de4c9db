# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# What the tests of attach, share and iscsi have in common.
source "$REDOUBT_SOURCE/tests/lib/mounts.sh"
need_mounts

export REDOUBT_ATTACH_DIR=$SCRATCH/run

# attach URI MOUNTPOINT [OPTION...]: is detached when the test ends.
attach() {
    defer redoubt detach --force "$(realpath -m "$2")"
    redoubt attach "$@" --reconnect 90s
}

# attach_as_unit URI MOUNTPOINT [OPTION...]: with no more capabilities than redoubt-attach@ has.
attach_as_unit() {
    local capabilities
    capabilities=$(sed -n '/^CapabilityBoundingSet=/{s/.*=//; s/ /,/g; s/CAP_/+/gp}' \
        "$REDOUBT_SOURCE/admin/systemd/redoubt-attach@.service")
    defer redoubt detach --force "$(realpath -m "$2")"
    setpriv --no-new-privs --bounding-set "-all,$capabilities" redoubt attach "$@"
}

# kill_part NAME: that process of each attachment.
kill_part() {
    local pid
    while read -r pid _; do
        must kill -KILL "$pid"
    done < <(awk 1 "$REDOUBT_ATTACH_DIR"/mount-*/"$1".process)
}

# Keeps the syncer of the only attachment from its next round, until release_syncer.
hold_syncer() {
    exec {SYNCING}<"$(echo "$REDOUBT_ATTACH_DIR"/mount-*/syncing)"
    flock "$SYNCING"
}

release_syncer() {
    exec {SYNCING}<&-
}

# syncer_is idle|busy: it has its lock file open from asking for a round until the end of that.
syncer_is() {
    local lock=("$REDOUBT_ATTACH_DIR"/mount-*/syncing) pid fd state=idle
    read -r pid _ <"${lock[0]%/*}/syncer.process"
    for fd in "/proc/$pid"/fd/*; do
        [[ ! $fd -ef ${lock[0]} ]] || state=busy
    done
    [[ $state == "$1" ]]
}

# Until the syncer has done a whole round that began after this call.
await_sync_round() {
    hold_syncer
    wait_for syncer_is busy
    release_syncer
    wait_for syncer_is idle
}

# The processes, mounts, loop devices and state that attachments hold.
leftovers() {
    pgrep -af "$REDOUBT_ATTACH_DIR/"
    grep -F " $SCRATCH/" /proc/self/mounts
    grep -sF "$REDOUBT_ATTACH_DIR" /sys/block/loop*/loop/backing_file
    find "$REDOUBT_ATTACH_DIR" -mindepth 1 -maxdepth 1 -not -name 'writer-*'
}

# start_samba: a private smbd without shares. Sets SMB_CONF and SMB_PORT.
start_samba() {
    SMB_CONF=$SCRATCH/smb.conf
    SMB_PORT=$(free_port)
    {
        samba_globals "$SCRATCH/samba" "$SMB_PORT"
        printf '%s\n' "guest ok = yes" "$@"
    } >"$SMB_CONF"
    spawn smbd setsid smbd --foreground --no-process-group --debug-stdout -s "$SMB_CONF"
    await smbd port_is_open "$SMB_PORT"
}

# smb_on SHARE COMMANDS
smb_on() {
    smbclient -s "$SMB_CONF" -p "$SMB_PORT" -N -t 120 "//127.0.0.1/$1" -c "$2"
}

# share_with_nobody MOUNTPOINT: as the share "office", whose guests are an ordinary account.
share_with_nobody() {
    must chmod 755 "$SCRATCH" "$SCRATCH/.."
    must chown nobody "$1"
    must redoubt share "$1" --name office --smb-conf "$SMB_CONF" --versions 0
}

# json_of COMMAND... EXPRESSION: a Python expression of `it`, which the command printed as JSON.
json_of() {
    "${@:1:$#-1}" --json | "$PYTHON" -c "import json, sys; it = json.load(sys.stdin); print(${*: -1})"
}

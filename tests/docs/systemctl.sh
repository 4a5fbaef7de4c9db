# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# A stand-in for systemctl, since the suite cannot boot systemd as tests/release/installed.sh does.
# It runs the command lines of the shipped units for the volume `office`, with their variables,
# credential, user and dependencies, but without their confinement.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

HOST=$SCRATCH/host                 # has the storage host's /etc, /run and /var/lib
ROOT="$SCRATCH/St Mary's school"   # has /srv and /mnt
declare -A ENABLED=()

# The units' user is `nobody` here. It may not be able to reach the build tree, so it gets a copy.
mkdir -p "$SCRATCH/bin/.libs"
cp "$REDOUBT"{,-files,-relay,-send} "$SCRATCH/bin"
cp "$REDOUBT_BUILD"/.libs/*.so "$SCRATCH/bin/.libs"
[[ $SANITIZER != address ]] || cp "$REDOUBT_SOURCE"/tests/lib/sanitized/nbdkit* "$SCRATCH/bin"
chmod 755 "$SCRATCH" "$SCRATCH/.."

on_host() {
    sed -E "s,/(etc|run|var/lib)/redoubt,$HOST&,g"
}

AS_SERVER=(env PATH="$SCRATCH/bin:$PATH" REDOUBT_BUILD="$SCRATCH/bin"
    setpriv --reuid nobody --regid nogroup --clear-groups --no-new-privs)

# setting UNIT KEY: its values, one to a line.
setting() {
    sed -n "s/%i/office/g; s/^$2=//p" "$REDOUBT_SOURCE/admin/systemd/$1@.service" | on_host
}

# exec_unit UNIT ExecStart|ExecStop
exec_unit() {
    local pair account=()
    while read -r pair; do
        export "${pair?}"
    done < <(setting "$1" Environment | xargs -n 1 && cat "$HOST/etc/redoubt/office.conf")
    MOUNTPOINT=$ROOT${MOUNTPOINT:-}
    SHARE_OPTIONS+=" --smb-conf $SMB_CONF --interval 1s"
    [[ -z $(setting "$1" User) ]] || account=("${AS_SERVER[@]}")
    cd /
    eval "exec ${account[*]@Q} $(setting "$1" "$2" |
        sed -E -e 's/\$\{[A-Z]+\}/"&"/g' -e "s,%d,$HOST/run/redoubt/office,")"
}

# spawn_unit UNIT: waits as systemd does, for its word.
spawn_unit() {
    rm -f "$SCRATCH/notify"
    spawn manager "$PYTHON" -c '
import socket, sys
manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
manager.bind(sys.argv[1])
while manager.recv(100) != b"READY=1":
    pass' "$SCRATCH/notify"
    await manager test -S "$SCRATCH/notify"
    chmod 666 "$SCRATCH/notify"
    NOTIFY_SOCKET=$SCRATCH/notify spawn "$1" exec_unit "$1" ExecStart
    await "$1" has_ended "${PID[manager]}"
    reap manager
}

# units_with KEY UNIT: the enabled ones that name it there.
units_with() {
    local unit
    for unit in "${!ENABLED[@]}"; do
        [[ $(setting "$unit" "$1") != "$2@office.service" ]] || echo "$unit"
    done
}

enable_unit() {
    local also
    ENABLED[$1]=yes
    also=$(setting "$1" Also)
    [[ -z $also ]] || enable_unit "${also%@*}"
}

start_unit() {
    local credential unit
    credential=$(setting "$1" LoadCredential)
    [[ -z $credential ]] || {
        install -d -m 700 -o nobody "$HOST/run/redoubt/office"
        install -m 400 -o nobody "${credential#*:}" "$HOST/run/redoubt/office/${credential%%:*}"
    } || return
    if [[ $(setting "$1" Type) == oneshot ]]; then
        (exec_unit "$1" ExecStart) || return
    elif [[ -z ${PID[$1]:-} ]]; then
        spawn_unit "$1" || return
    fi
    for unit in $(units_with WantedBy "$1"); do
        start_unit "$unit" || return
    done
}

stop_unit() {
    local unit
    for unit in $(units_with BindsTo "$1"); do
        stop_unit "$unit" || return
    done
    if [[ $(setting "$1" ExecStop) ]]; then
        (exec_unit "$1" ExecStop)
    else
        stop "$1"
    fi
}

# systemctl enable --now|start|stop|restart UNIT@office...
systemctl() {
    local verb=$1 unit
    shift
    [[ $verb != enable ]] || { verb+=" $1" && shift; }
    for unit in "${@%@office}"; do
        case $verb in
            'enable --now') enable_unit "$unit" && start_unit "$unit" ;;
            start) start_unit "$unit" ;;
            stop) stop_unit "$unit" ;;
            restart) stop_unit "$unit" && start_unit "$unit" ;;
            *) bail "the stand-in for systemctl cannot $verb" ;;
        esac || return
    done
}

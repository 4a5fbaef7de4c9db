# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Real filesystems and a real Samba on top of an NBD export, without the kernel's nbd driver.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

# The loop devices in use, by name.
declare -A DEVICE=()

can_loop() {
    ((EUID == 0)) && losetup --find >/dev/null 2>&1
}

# Skips the whole test unless it can mount through FUSE and a loop device.
need_mounts() {
    ((EUID == 0)) || skip_main_job "mounting needs root"
    [[ -c /dev/fuse ]] || skip_main_job "the kernel offers no /dev/fuse"
    can_loop || skip_main_job "the kernel offers no loop device"
}

# make_documents DIRECTORY COUNT: text files doc-1 and on, of 4 to 12 KiB, the same in every run.
make_documents() {
    local n
    mkdir -p "$1"
    for ((n = 1; n <= $2; n++)); do
        seq -f "Line %g of document $n, in plain words." $((100 + n * 37 % 200)) >"$1/doc-$n" ||
            bail "cannot write in $1"
    done
}

# make_loop NAME FILE [LOSETUP-OPTION...]: sets DEVICE[NAME].
make_loop() {
    DEVICE[$1]=$(losetup --find --show "${@:3}" "$2") || bail "no loop device for $2"
    defer remove_loop "$1"
}

remove_loop() {
    [[ ${DEVICE[$1]:-} ]] || return 0
    losetup --detach "${DEVICE[$1]}"
    unset "DEVICE[$1]"
}

# connect_device NAME URI [NBDFUSE-OPTION...]: makes the export the block device DEVICE[NAME].
connect_device() {
    local fuse=$SCRATCH/$1.fuse
    mkdir -p "$fuse"
    rm -f "$fuse.pid"
    spawn "$1.fuse" nbdfuse --pidfile "$fuse.pid" "${@:3}" "$fuse/disk" "$2"
    defer umount --lazy "$fuse"
    await "$1.fuse" test -s "$fuse.pid"
    make_loop "$1" "$fuse/disk" --direct-io=on --sector-size 4096
}

unmounted() {
    ! grep -qF " $1 " /proc/self/mounts || umount "$1"
}

# disconnect_device NAME: also after the server has died.
disconnect_device() {
    remove_loop "$1"
    wait_for unmounted "$SCRATCH/$1.fuse"
    reap "$1.fuse" || true
}

# mount_device NAME [MOUNT-OPTION...]: mounts DEVICE[NAME] on the directory NAME.
mount_device() {
    mkdir -p "$SCRATCH/$1"
    must mount "${@:2}" "${DEVICE[$1]}" "$SCRATCH/$1"
    defer umount --lazy "$SCRATCH/$1"
}

# unmount_device NAME
unmount_device() {
    wait_for unmounted "$SCRATCH/$1"
}

# samba_globals DIRECTORY PORT: the [global] section of a Samba that keeps to itself.
samba_globals() {
    local kind
    echo "[global]"
    for kind in 'private dir' 'lock directory' 'state directory' 'cache directory' \
        'ncalrpc dir' 'pid directory'; do
        mkdir -p "$1/${kind%% *}"
        echo "$kind = $1/${kind%% *}"
    done
    cat <<EOF
interfaces = 127.0.0.1
bind interfaces only = yes
smb ports = $2
log file = $1/log
server role = standalone server
map to guest = bad user
guest account = root
load printers = no
disable spoolss = yes
disable netbios = yes
rpc start on demand helpers = no
EOF
}

# start_smbd DIRECTORY [SHARE-SETTING...]: serves it to guests as the share "files".
# Sets SMB_CONF and SMB_PORT; `stop smbd` ends it.
start_smbd() {
    SMB_CONF=$SCRATCH/smb.conf
    SMB_PORT=$(free_port)
    {
        samba_globals "$SCRATCH/samba" "$SMB_PORT"
        printf '%s\n' "[files]" "path = $1" "guest ok = yes" "read only = no" "${@:2}"
    } >"$SMB_CONF"
    # smbd signals its whole process group as it stops.
    spawn smbd setsid smbd --foreground --no-process-group --debug-stdout -s "$SMB_CONF"
    await smbd port_is_open "$SMB_PORT"
}

# smb COMMANDS: smbclient on that share.
smb() {
    smbclient -s "$SMB_CONF" -p "$SMB_PORT" -N -t 120 //127.0.0.1/files -c "$1"
}

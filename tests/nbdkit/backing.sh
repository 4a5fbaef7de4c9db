# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# A served volume with O_DIRECT, without io_uring, and on a block device.
source "$REDOUBT_SOURCE/tests/nbdkit/common.sh"

URI=$(uri server)

# opened_direct FILE: whether the server has it open with O_DIRECT.
opened_direct() {
    local pid fd direct
    pid=$(nbdkit_of server)
    direct=$("$PYTHON" -c 'import os; print(os.O_DIRECT)')
    for fd in "/proc/$pid"/fd/*; do
        [[ $fd -ef $1 ]] &&
            (($(sed -n 's/^flags:\s*//p' "/proc/$pid/fdinfo/${fd##*/}") & direct)) && return
    done
}

# exercise DESCRIPTION VOLUME [SERVE-OPTION...]: leaves the server running.
exercise() {
    start_server server "${@:2}"
    ok "$1: data round-trips" round_trip "$URI"
    must scatter "$URI"
    printf odd | dd of=written bs=1 seek=4095 conv=notrunc status=none
    must nbd_python -u "$URI" -c 'h.pwrite(b"odd", 4095, nbd.CMD_FLAG_FUA)'
    crash server
    start_server server "${@:2}"
    ok "$1: scattered and unaligned writes outlive a kill" reads_as "$URI" written
}

make_volume disk.rdbt 4M
exercise "page cache" disk.rdbt --cache page
stop server

if dd if=/dev/zero of=probe bs=4k count=1 oflag=direct status=none; then
    exercise O_DIRECT disk.rdbt --cache direct
    if ((EUID == 0)); then
        ok "the file is open with O_DIRECT" opened_direct disk.rdbt
    else
        skip "the file is open with O_DIRECT" "only root may look into the server"
    fi
    stop server
else
    skip O_DIRECT "the scratch filesystem has no O_DIRECT"
fi

without_io_uring=$REDOUBT_BUILD/tests/nbdkit/without_io_uring
if "$without_io_uring" true; then
    spawn refused "$without_io_uring" redoubt serve disk.rdbt --unix "$SCRATCH/refused.sock"
    await refused nbd_answers "$(uri refused)"
    ok "without io_uring the same data is served" reads_as "$(uri refused)" written
    ok "and writes work" round_trip "$(uri refused)"
    stop refused
    is "the log says so once" "$(grep -c 'io_uring is not available' refused.log)" 1
else
    skip "serving without io_uring" "the kernel offers no seccomp filters"
fi

if can_loop; then
    truncate -s 512M device.img
    make_loop backing device.img
    device=${DEVICE[backing]}
    make_volume "$device" 4M
    exercise "block device" "$device"
    ok "a snapshot is taken through its path" redoubt snapshot create "$device" first
    fails "mkfs is kept off it" 1 'in use' mkfs.ext4 -q -F "$device"
    stop server
    cp written first.img
    exercise "block device, O_DIRECT" "$device" --cache direct
    ok "the snapshot is intact" reads_as "$(uri server "${device##*/}@first")" first.img
    ok "the server stops cleanly" stop server
else
    skip "a block device as backing" "loop devices need root"
fi
done_testing

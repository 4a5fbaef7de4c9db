# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# nbdcopy, qemu-img and fio against a served volume.
source "$REDOUBT_SOURCE/tests/nbdkit/common.sh"

# make_image FILE: 32 MiB and a sector, with data, holes, and data up to the odd end.
make_image() {
    head -c 9000001 /dev/urandom >"$1"
    truncate -s 30M "$1"
    head -c $((2 * 1024 * 1024 + 512)) /dev/urandom >>"$1"
}

data_bytes() {
    nbdinfo --map --totals --json "$URI" | jq 'map(select(.type == 0).size) | add // 0'
}

# verified_fio OPTION...: writes with checksums, then reads everything back.
verified_fio() {
    fio --ioengine=nbd --uri="$URI" --verify=crc32c --verify_fatal=1 --verify_state_save=0 "$@"
}

make_image first.raw
make_image second.raw
make_volume "$VOLUME" "$(stat -c %s first.raw)"
start_server server "$VOLUME"
URI=$(uri server)

ok "nbdcopy writes an image over four connections" nbdcopy -C 4 -T 4 --flush first.raw "$URI"
ok "and reads it back" reads_as "$URI" first.raw
ok "its holes stay holes" test "$(data_bytes)" -lt $((12 * 1024 * 1024))
must redoubt snapshot create "$VOLUME" first

must qemu-img convert -f raw -O qcow2 second.raw second.qcow2
ok "qemu-img converts a qcow2 image in" qemu-img convert -n -W -O raw second.qcow2 "$URI"
ok "qemu-img finds them identical" qemu-img compare -F raw second.qcow2 "$URI"
fails "and tells it from the first" 1 mismatch qemu-img compare -f raw -F raw first.raw "$URI"
ok "qemu-img converts the snapshot out" \
    qemu-img convert -f raw -O qcow2 "$(uri server disk@first)" out.qcow2
ok "which is the first image" qemu-img compare -F raw out.qcow2 first.raw

ok "fio verifies mixed sizes on four connections" verified_fio --name=mixed --numjobs=4 \
    --size=8M --offset_increment=8M --rw=randwrite --bsrange=512-128k --iodepth=16 --fsync=32
ok "fio verifies 512-byte writes queued into the same blocks" verified_fio --name=queued \
    --size=1M --rw=write --bs=512 --iodepth=32

# Each of eight connections owns one sector of every block, so a lost update shows as a bad sector.
sectors=(--name=sectors --numjobs=8 --offset_increment=512 --size=2M --io_size=256k --bs=512
    --zonemode=strided --zonesize=512 --zonerange=4096 --rw=write --iodepth=4)
must nbdcopy -- [ nbdkit null 4M ] "$URI"
ok "fio writes sectors of one block from eight connections" \
    verified_fio "${sectors[@]}" --do_verify=0
ok "every sector of those blocks is written" nbd_python -u "$URI" \
    -c 'assert all(any(h.pread(512, at)) for at in range(0, 2 << 20, 512))'
ok "the server stops cleanly" stop server
start_server server "$VOLUME"
ok "and after a restart fio verifies them all" verified_fio "${sectors[@]}" --verify_only
done_testing

#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Replicas on FAT32 and exFAT through the kernel's own drivers, in a guest without a network.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

[[ $(uname -m) == x86_64 ]] || skip_all "the guest's kernel runs this machine's programs: x86-64 only"
must "$REDOUBT_SOURCE/tests/fileserver/fetch-guest"

truncate -s 16G vfat.img exfat.img
must mkfs.vfat -F 32 vfat.img
must mkfs.exfat exfat.img
spawn qemu "$REDOUBT_SOURCE/tests/fileserver/boot-guest" "$REDOUBT" \
    "$REDOUBT_SOURCE/tests/remote/usb-guest-script" none \
    -drive file=vfat.img,format=raw,if=virtio,cache=unsafe \
    -drive file=exfat.img,format=raw,if=virtio,cache=unsafe
WAIT_SECONDS=560 must reap qemu

checks=("FAT32 named by "{replicate,receive,create,resize,send} "nothing left behind"
    {vfat,exfat}" "{replica,"key backup",scrub,"copy back",volume})
for name in "${checks[@]}"; do
    ok "$name" grep "guest: $name passed" console.log
done
ok "FAT32 is sound" fsck.vfat -n vfat.img
ok "exFAT is sound" fsck.exfat -n exfat.img

done_testing

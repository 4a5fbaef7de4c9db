#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The recipes of docs/reference/moving-in.md, each from an image of ext4 to files that read back.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

mkdir files volumes
head -c 2000000 /dev/urandom >files/payload
must mkfs.ext4 -q -b 1024 -d files old.img 32M
must qemu-img convert -f raw -O qcow2 -c old.img old.qcow2
printf 'the old passphrase' >old.key
secret=(--object 'secret,id=old,file=old.key')
truncate -s 34M old.luks
must cryptsetup luksFormat -q --type luks1 --pbkdf-force-iterations 1000 --key-file old.key old.luks
must qemu-img convert -n -f raw "${secret[@]}" old.img \
    --target-image-opts driver=luks,key-secret=old,file.filename=old.luks
truncate -s 34M disk.img
must sfdisk disk.img <<<'start=2048, size=32M'
must dd if=old.img of=disk.img bs=1M seek=1 conv=notrunc

for name in raw qcow2 luks partition rekeyed; do make_volume volumes/$name.rdbt 64M; done
make_volume volumes/whole.rdbt 64M
start_server s volumes

ok "a raw image goes in" nbdcopy --flush old.img "$(uri s raw)"
ok "a qcow2 image" qemu-img convert -n -t writeback -f qcow2 -O raw old.qcow2 "$(uri s qcow2)"
ok "a LUKS image" qemu-img convert -n -t writeback -O raw "${secret[@]}" \
    --image-opts driver=luks,key-secret=old,file.filename=old.luks "$(uri s luks)"
ok "one partition of a disk" nbdcopy --flush -- \
    [ nbdkit -r --filter=partition file disk.img partition=1 ] "$(uri s partition)"
ok "another volume" nbdcopy --flush "$(uri s raw)" "$(uri s rekeyed)"
must nbdcopy --flush disk.img "$(uri s whole)"

crash s
start_server s volumes
for name in raw qcow2 luks partition rekeyed; do
    ok "$name: is the same, even after a crash" qemu-img compare -f raw -F raw old.img "$(uri s $name)"
    must attach "$(uri s $name)" $name
    ok "$name: attaches, with its files" cmp files/payload $name/payload
done
fails "a whole disk is not formatted" 1 'dos partition table, so it was not formatted' \
    attach "$(uri s whole)" whole --mkfs ext4
must attach "$(uri s whole)" whole
ok "but attaches, with its files" cmp files/payload whole/payload

done_testing

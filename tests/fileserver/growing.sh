#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# A mounted filesystem follows `resize`, unless it was made smaller on purpose. guest.sh has ext4 and
# the nbd driver.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

# exceeds MOUNTPOINT MIB
exceeds() {
    (($(findmnt --bytes --noheadings --output SIZE "$1") > $2 << 20))
}

logged() {
    grep -qs "$1" "$REDOUBT_ATTACH_DIR"/mount-*/log
}

# move_in NAME MKFS-SIZE [TABLE]: XFS of that size, at the start of the disk or of its partition.
move_in() {
    truncate -s "$2" "$1.xfs"
    must mkfs.xfs -q "$1.xfs"
    truncate -s 330M "$1.img"
    [[ ! ${3:-} ]] || must sfdisk "$1.img" <<<"$3"
    must dd if="$1.xfs" of="$1.img" bs=1M seek=$((${#3} > 0)) conv=notrunc,sparse
    must nbdcopy --destination-is-zero --flush "$1.img" "$(uri s "$1")"
}

mkdir volumes
for name in office small tail gpt dos two loose; do make_volume volumes/$name.rdbt 330M; done
make_volume volumes/ext.rdbt 32M
make_volume volumes/thin.rdbt 330M --capacity 800M
start_server s volumes
head -c 3000000 /dev/urandom >payload

must attach "$(uri s office)" office --mkfs xfs
start_samba ''
share_with_nobody office
mkfifo typed
spawn client bash -c 'exec smbclient "$@" <typed' - -s "$SMB_CONF" -p "$SMB_PORT" -N //127.0.0.1/office
exec 7>typed 8>office/open
echo 'put payload before' >&7
wait_for cmp payload office/before
must redoubt resize volumes/office.rdbt --size 700M --capacity 3G
ok "XFS follows while it is mounted" eventually exceeds office 600
ok "and that is told" eventually logged 'office has grown from 330 MiB to 700 MiB'
ok "an open file takes writes" dd if=payload of=/dev/fd/8 conv=fsync
echo 'put payload after' >&7
ok "and so does the session of a Samba client" eventually cmp payload office/after
exec 7>&- 8>&-
must reap client
not_ok "the server never seemed lost" logged 'lost the server'

crash s
must redoubt resize volumes/office.rdbt --size 900M
start_server s volumes
ok "it follows a resize during an outage" eventually exceeds office 800
ok "and detaches without a loss" redoubt detach office
for size in 1000M 1200M; do must redoubt resize volumes/office.rdbt --size $size; done
must attach "$(uri s office)" office
ok "resizes while it was detached are caught up with" exceeds office 1100
ok "its files are whole" cmp payload office/open
must redoubt detach office
ok "the next attach is silent about it" attach "$(uri s office)" office --json
not_ok "about growth" grep -q grown <<<"$OUTPUT"
must redoubt detach office
must nbdcopy "$(uri s office)" office.img
ok "it is sound" xfs_repair -nf office.img

move_in small 300M ''
move_in tail 324M ''
must qemu-io -f raw -c 'write -P 7 326M 4k' "$(uri s tail)"
move_in two 300M $'start=2048, size=300M\nsize=10M'
move_in loose 300M 'start=2048'
for name in small tail two loose; do
    choice=()
    [[ $name != two ]] || choice=(--partition 1)
    must attach "$(uri s $name)" $name "${choice[@]}"
    must redoubt resize volumes/$name.rdbt --size 500M --capacity 2G
done
for told in 'small: .*did not fill it before.*xfs_growfs' 'tail: .*did not fill' \
    'two: .*several partitions' 'loose: .*does not fill its partition'; do
    name=${told%%:*}
    ok "$name: is left alone, with the reason" eventually logged "$told"
    must redoubt detach "$name"
    choice=()
    [[ $name != two ]] || choice=(--partition 1)
    must attach "$(uri s "$name")" "$name" "${choice[@]}"
    not_ok "$name: also at the next attach" exceeds "$name" 330
    must redoubt detach "$name"
done
ok "what lay behind one is still there" qemu-io -f raw -c 'read -P 7 326M 4k' "$(uri s tail)"

move_in gpt 320M $'label: gpt\nstart=2048, size=320M, name=Files'
move_in dos 320M 'start=2048, size=320M, bootable'
for name in gpt dos; do
    must attach_as_unit "$(uri s $name)" $name
    not_ok "$name: moving in grows nothing" exceeds $name 320
    cp payload $name
    must redoubt resize volumes/$name.rdbt --size 600M --capacity 2G
    ok "$name: an only partition follows" eventually exceeds $name 500
    wait_for logged "$name has grown"
    ok "$name: with its files" cmp payload $name/payload
    must redoubt detach $name
    must nbdcopy "$(uri s $name)" grown.img
    ok "$name: its table is sound" sfdisk --verify grown.img
    not_ok "$name: without a warning" grep -iE 'corrupt|mismatch|not on the end' <<<"$OUTPUT"
    is "$name: and differs only in size" \
        "$(sfdisk --dump grown.img | sed -E '/^(device|last-lba)/d; s/.* : //; s/size= *[0-9]+//')" \
        "$(sfdisk --dump $name.img | sed -E '/^(device|last-lba)/d; s/.* : //; s/size= *[0-9]+//')"
done

offers_what_fits() {
    (($(findmnt --bytes --noheadings --output AVAIL thin) < 800 << 20))
}
must attach "$(uri s thin)" thin --mkfs xfs
must redoubt resize volumes/thin.rdbt --size 2G
wait_for logged 'thin has grown'
ok "grown beyond its capacity, it offers only the room that there is" eventually offers_what_fits
must redoubt detach thin

must setpriv --bounding-set -sys_resource redoubt attach "$(uri s ext)" ext --mkfs ext4
defer redoubt detach --force "$SCRATCH/ext"
must redoubt resize volumes/ext.rdbt --size 64M
ok "a growth that the kernel refuses is told" eventually logged 'ext: .*has not.*CAP_SYS_RESOURCE'
ok "and work goes on" dd if=payload of=ext/payload conv=fsync
ok "without a loss" redoubt detach ext
is "nothing is left behind" "$(leftovers)" ""

done_testing

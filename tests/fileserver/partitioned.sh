#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Disks that were partitioned elsewhere, and snapshots of NTFS.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

RESERVED=e3c9e316-0b5c-4db8-817d-f92df00215ae

# move_in NAME TABLE [IMAGE SECTOR]...
move_in() {
    local name=$1
    truncate -s 48M "$name.disk"
    must sfdisk "$name.disk" <<<"$2"
    for (( ; $# > 2; )); do
        must dd if="$3" of="$name.disk" bs=1M oflag=seek_bytes seek=$(($4 * 512)) conv=notrunc,sparse
        shift 2
    done
    must nbdcopy --flush "$name.disk" "$(uri s "$name")"
}

mkdir volumes first second ntfs
echo one >first/report
echo two >second/report
must mkfs.ext4 -q -L $'Old\e[2J' -d first first.img 16M
must mkfs.ext4 -q -L Accounts -d second second.img 8M
for name in old several windows; do make_volume volumes/$name.rdbt 48M; done
make_volume volumes/short.rdbt 8M
start_server s volumes

move_in old 'start=63, size=32768' first.img 63
must attach "$(uri s old)" old
is "a partition at sector 63 attaches" "$(<old/report)" one
is "and its device ends where it does" "$(blockdev --getsize64 "$(findmnt -no SOURCE old)")" $((16 << 20))
must redoubt detach old
head -c 8M old.disk | must nbdcopy --flush - "$(uri s short)"
fails "one that was cut short does not" 1 'does not lie within' attach "$(uri s short)" short

move_in several $'start=2048, size=16M\nstart=40960, type=5\nstart=43008, size=8M' \
    first.img 2048 second.img 43008
fails "several are listed, with harmless labels" 1 \
    $'--partition N:\n +1 +16 MiB +ext4 +Old.x1b.2J\n +5 +8 MiB +ext4 +Accounts$' \
    attach "$(uri s several)" office
fails "an extended one is no choice" 1 'no such partition' attach "$(uri s several)" office --partition 2
fails "nor is 0" 2 'counts from 1' attach "$(uri s several)" office --partition 0
must attach_as_unit "$(uri s several)" office --partition 5
is "the chosen one attaches" "$(<office/report)" two
must redoubt snapshot create volumes/several.rdbt monday
echo spoilt >office/report
start_samba ''
must chmod 755 "$SCRATCH" "$SCRATCH/.."
must redoubt share office --name office --smb-conf "$SMB_CONF"
version=$(smb_on office 'allinfo report' | grep -o -m1 '^@GMT[-0-9.]*')
must smb_on office "get $version/report fetched"
is "Previous Versions show that partition" "$(<fetched)" two
must redoubt restore office report --from monday --yes
is "and restore reads it" "$(<office/report)" two
must redoubt detach office
must nbdcopy "$(uri s several)" after.disk
ok "nothing before it was written" cmp -n $((43008 * 512)) several.disk after.disk
ok "or behind it" cmp -i $((43008 * 512 + (8 << 20))) several.disk after.disk

# As Windows leaves a disk at "fast startup": hibernated, and marked for a check.
truncate -s 16M ntfs.img
must mkntfs -qfF ntfs.img
{ printf HIBR && head -c 8188 /dev/zero; } >hiberfil.sys
must ntfscp ntfs.img first/report Übersicht.txt
must ntfscp ntfs.img hiberfil.sys hiberfil.sys
must ntfsresize -ff --size 16M ntfs.img
fails "the NTFS is hibernated" 14 '' ntfs-3g.probe --readwrite ntfs.img
fails "and dirty" 1 'scheduled for check' ntfsinfo -m ntfs.img
move_in windows $'label: gpt\nfirst-lba: 34\n'"start=34, size=32734, type=$RESERVED"$'\n''start=32768, size=16M' \
    ntfs.img 32768
must redoubt snapshot create volumes/windows.rdbt monday
fails "the volume itself is not attached" 1 'only snapshots' attach "$(uri s windows)" ntfs
must attach_as_unit "$(uri s windows@monday)" ntfs
is "its snapshot is, past the reserved partition" "$(<ntfs/Übersicht.txt)" one
fails "read-only" 1 'Read-only' touch ntfs/new
fails "and for root alone" 1 'Permission denied' \
    setpriv --reuid nobody --regid nogroup --clear-groups cat ntfs/Übersicht.txt
ok "it detaches" redoubt detach ntfs
is "nothing is left behind" "$(leftovers)" ""

done_testing

#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Debian's kernel in QEMU attaches through its nbd driver, and runs ext4 and F2FS through
# a crash of the server. The guest's network reaches that server's port and nothing else.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

[[ $(uname -m) == x86_64 ]] || skip_all "the guest's kernel runs this machine's programs: x86-64 only"
here=$REDOUBT_SOURCE/tests/fileserver
must "$here/fetch-guest"
export WAIT_SECONDS=560

serve() {
    spawn s redoubt serve volumes --listen "127.0.0.1:$port"
    await s port_is_open "$port"
}

# Slowly, since the emulator needs the processor more.
said() {
    sleep 0.3
    grep -qE "guest: ($1|.*FAILED)" console.log
}

reaches() {
    await qemu said "$1"
    ! grep -q 'guest: .*FAILED' console.log || bail "$(grep 'guest: .*FAILED' console.log)"
}

mkdir volumes
for filesystem in ext4 f2fs; do make_volume volumes/$filesystem.rdbt 64M; done
make_volume volumes/thin.rdbt 256M --capacity 48M
for name in parted looped; do make_volume volumes/$name.rdbt 32M; done
truncate -s 32M looped.img parted.img
must mkfs.ext4 -q -b 4096 looped.img
must sfdisk parted.img <<<$'label: gpt\nstart=2048, size=30M'
must mkfs.ext4 -q -E offset=1048576 parted.img 30M
port=$(free_port)
serve
for name in parted looped; do must nbdcopy --flush $name.img "nbd://127.0.0.1:$port/$name"; done
spawn qemu "$here/boot-guest" "$REDOUBT" "$here/guest-script" "$port"

reaches 'load before'
for filesystem in ext4 f2fs; do must redoubt snapshot create volumes/$filesystem.rdbt live; done
reaches 'loaded during'
crash s
serve
reaches 'ready to grow'
for name in ext4 parted looped; do must redoubt resize volumes/$name.rdbt --size 160M --capacity 1G; done
reaches finished
crash s
reap qemu

checks=("load "{before,during,after} "detach from a dead server" "devices released"
    "f2fs disk full" "f2fs detach when full" "f2fs restore" "f2fs restored data"
    {ext4,parted,looped}" "{grows,"takes more"} {parted,looped}" detach" "partition driver"
    "open file after growth"
    {ext4,f2fs}" "{attach,driver,detach,snapshot,"snapshot data",data})
for name in "${checks[@]}"; do
    ok "$name" grep "guest: $name passed" console.log
done

start_server s volumes
for filesystem in ext4 f2fs; do must nbdcopy "$(uri s $filesystem)" $filesystem.img; done
e2fsck -p -E journal_only ext4.img >/dev/null
ok "ext4 is sound" e2fsck -fn ext4.img
must nbdcopy "$(uri s parted)" parted.img
ok "so is the one that grew in a partition" e2fsck -fn 'parted.img?offset=1048576'
ok "F2FS is sound" fsck.f2fs -f --dry-run f2fs.img

done_testing

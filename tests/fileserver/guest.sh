#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Debian's kernel in QEMU attaches through its nbd driver, and runs ext4 and F2FS through
# a crash of the server. The guest's network reaches that server's port and nothing else.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

[[ $(uname -m) == x86_64 ]] || skip_all "the guest's kernel runs this machine's programs: x86-64 only"
here=$REDOUBT_SOURCE/tests/fileserver
must "$here/fetch-guest"
export WAIT_SECONDS=400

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
port=$(free_port)
serve
spawn qemu "$here/boot-guest" "$REDOUBT" "$here/guest-script" "$port"

reaches 'load before'
for filesystem in ext4 f2fs; do must redoubt snapshot create volumes/$filesystem.rdbt live; done
reaches 'loaded during'
crash s
serve
reaches finished
crash s
reap qemu

checks=("load "{before,during,after} "detach from a dead server" "devices released"
    "f2fs disk full" "f2fs detach when full" "f2fs restore" "f2fs restored data"
    {ext4,f2fs}" "{attach,driver,detach,snapshot,"snapshot data",data})
for name in "${checks[@]}"; do
    ok "$name" grep "guest: $name passed" console.log
done

start_server s volumes
for filesystem in ext4 f2fs; do must nbdcopy "$(uri s $filesystem)" $filesystem.img; done
e2fsck -p -E journal_only ext4.img >/dev/null
ok "ext4 is sound" e2fsck -fn ext4.img
ok "F2FS is sound" fsck.f2fs -f --dry-run f2fs.img

done_testing

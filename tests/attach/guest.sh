#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Debian's kernel in QEMU attaches through its nbd driver, and runs ext4 and F2FS through
# a crash of the server. The guest's network reaches that server's port and nothing else.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

[[ $(uname -m) == x86_64 ]] || skip_all "the guest's kernel runs this machine's programs: x86-64 only"
guest=$("$REDOUBT_SOURCE/tests/attach/fetch-guest" 2>fetch.log) || bail "cannot fetch the guest"
export WAIT_SECONDS=400

# carry FILE DESTINATION: into the guest, with its libraries.
carry() {
    install -D "$1" "root/$2"
    ldd "$1" 2>/dev/null | grep -oP '(=> |^\s+)\K/\S+' | xargs -r cp --no-clobber --parents -L -t root
}

build_guest() {
    local program filter
    mkdir -p root/{busybox,proc,sys,dev,run,tmp,etc}
    cp -r "$guest"/{modules,order} root
    cp "$REDOUBT_SOURCE/tests/attach/guest-init" root/init
    cp /etc/mke2fs.conf root/etc
    cp "$guest/busybox" root/busybox
    ln -s busybox root/busybox/sh
    for program in mkfs.ext4 mkfs.f2fs blkid mount; do
        carry "$(command -v $program)" "usr/bin/$program"
    done
    carry "$guest/nbd-client" usr/bin/nbd-client
    carry "$REDOUBT" redoubt/redoubt
    carry "${PLUGIN%/*}/nbdkit-redoubt-relay-plugin.so" redoubt/.libs/nbdkit-redoubt-relay-plugin.so
    carry "${STOCK_NBDKIT:-$(command -v nbdkit)}" usr/bin/nbdkit
    filter=$(nbdkit --dump-config | sed -n 's/^filterdir=//p')/nbdkit-cow-filter.so
    carry "$filter" "$filter"
    if [[ $SANITIZER == address ]]; then
        carry "$SANITIZER_RUNTIME" libasan.so # it recognises itself by this name
        printf '%s\n' '#!/busybox/sh' 'LD_PRELOAD=/libasan.so exec /usr/bin/nbdkit "$@"' |
            install /dev/stdin root/redoubt/nbdkit
    fi
    (cd root && find . | cpio --quiet -o -H newc) >initramfs
}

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
port=$(free_port)
serve
build_guest

spawn qemu qemu-system-x86_64 -accel tcg -m 768 -nodefaults -display none -no-reboot \
    -serial file:console.log -kernel "$guest/kernel" -initrd initramfs \
    -append 'console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check' \
    -device virtio-net-pci,netdev=net,romfile= -netdev \
    "user,id=net,restrict=on,ipv6=off,guestfwd=tcp:10.0.2.100:10809-cmd:root/busybox/busybox nc 127.0.0.1 $port"

reaches 'load before'
for filesystem in ext4 f2fs; do must redoubt snapshot create volumes/$filesystem.rdbt live; done
reaches 'loaded during'
crash s
serve
reaches finished
crash s
reap qemu

checks=("load "{before,during,after} "detach from a dead server" "devices released"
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

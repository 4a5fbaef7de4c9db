#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Server and attachment share a guest with little memory, which a hog exhausts again and again
# during a write load through the kernel's nbd driver. The server has just what its unit grants.
# LOAD_MIB is the size of the load; `make check-writeback` sets several times the guest's memory.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

[[ $(uname -m) == x86_64 ]] || skip_all "the guest's kernel runs this machine's programs: x86-64 only"
here=$REDOUBT_SOURCE/tests/fileserver
must "$here/fetch-guest"
load_mib=${LOAD_MIB:-16}
export WAIT_SECONDS=$((500 + 3 * load_mib))

# setting NAME: of the server's unit.
setting() {
    sed -n "s/^$1=//p" "$REDOUBT_SOURCE/admin/systemd/redoubt@.service" | tr '[:upper:]' '[:lower:]'
}

# Slowly, since the emulator needs the processor more.
has_finished() {
    sleep 1
    has_ended "${PID[qemu]}"
}

mkdir host
cp -p key host
make_volume host/office.rdbt $((2 * load_mib + 64))M
must mkfs.ext4 -q -d host host.img $((8 * load_mib + 512))M
{
    echo '#!/busybox/sh'
    echo "load_mib=$load_mib unit_score=$(setting OOMScoreAdjust)"
    echo "ambient=$(setting AmbientCapabilities) bounding=$(setting CapabilityBoundingSet)"
    cat "$here/writeback-script"
} >script
spawn qemu "$here/boot-guest" "$REDOUBT" script none -m 288 -drive file=host.img,format=raw,if=virtio
eventually has_finished || stop qemu

for name in {root,unit}" "{"threads are flushers","server is shielded","snapshotter is ordinary"} \
    "key command has no capability" "capability is given up" attach driver load \
    "killer chose the hog" "new threads are flushers" detach data "clean stop"; do
    ok "$name" grep "guest: $name passed" console.log
done
not_ok "no task hung" grep 'blocked for more than' console.log
grep -a 'guest: ' console.log | sed 's/^/# /'

done_testing

#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# A volume on a block device, and a daemon that runs as an ordinary user with root as its admin.
source "$REDOUBT_SOURCE/tests/lib/mounts.sh"
((EUID == 0)) || skip_all "changing user needs root"

is_stopped() {
    [[ $(redoubt status "$1" --json | jq .served) == false ]]
}

make_volume v.rdbt 16M
mkdir -m 777 run
must nbdkit --user nobody --group nogroup --unix run/s.sock "$PLUGIN" v.rdbt key-file=key
daemon=$(redoubt status v.rdbt --json | jq -e .pid) || bail "the daemon does not answer"
end_daemon() {
    [[ -z $daemon ]] || { kill "$daemon" && eventually has_ended "$daemon" && daemon=; }
}
defer end_daemon
ok "root controls a daemon of another user" redoubt snapshot create v.rdbt a
is "which is that user's" "$(ps -o user= -p "$daemon")" nobody
is "and offers the new snapshot" "$(nbdinfo --size 'nbd+unix:///v@a?socket=run/s.sock')" 16777216
ok "it ends on SIGTERM" end_daemon
ok "and lets go of the volume" is_stopped v.rdbt

if ! can_loop; then
    skip "a block device" "the kernel offers no loop device"
    done_testing
fi
truncate -s 256M blank used
must mkfs.ext4 -q used
make_loop used used
before=$(cksum <"${DEVICE[used]}")
fails "create refuses a device that holds a filesystem" 1 'data' \
    redoubt create "${DEVICE[used]}" --size 16M "${CHEAP_KDF[@]}"
is "and leaves it alone" "$(cksum <"${DEVICE[used]}")" "$before"

make_loop blank blank
make_volume "${DEVICE[blank]}" 16M
ln -s "${DEVICE[blank]}" office.rdbt
start_server server office.rdbt --cache direct
ok "the device's own path leads to its server" redoubt snapshot create "${DEVICE[blank]}" a
is "whose exports are named after the link" "$(nbdinfo --size "$(uri server office@a)")" 16777216
is "the capacity is all of the device" "$(redoubt status office.rdbt --json | jq .capacity)" \
    $((256 << 20))
fails "it cannot grow past that" 1 'device' redoubt resize office.rdbt --capacity 1G
must redoubt rollback office.rdbt a
ok "the server stops cleanly" stop server
is "the device keeps a log" "$(redoubt log office.rdbt --json | jq -r '.[].event')" rollback
done_testing

#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# restore when the volume is what is full: it does what fits, and each step that it names works.
source "$REDOUBT_SOURCE/tests/restore/office.sh"

inventory_of_folders() {
    inventory office/a && inventory office/b
}

all_is_back() {
    inventory_of_folders | diff before -
}

offers() {
    (($(stat -f -c '%a * %S' office) >= $1))
}

# Until users get "disk full".
fill_volume() {
    while as alice dd if=/dev/urandom of=office/noise bs=1M count=4 oflag=append conv=notrunc,fsync
    do :; done 2>/dev/null
}

# On XFS, the host's other dirty data would decide when the share is full.
attack() {
    open_office ext4 320M --capacity 200M
    add_folder alice a
    add_folder bob b
    must as alice cp --no-preserve=mode "$SAMPLES"/pic2/IMG_* office/a
    inventory_of_folders >before
    snapshot good
    harm alice overwrite office/a
    harm bob replace office/b
    snapshot during
    must as bob cp --no-preserve=mode "$SAMPLES"/text1/a-text.pdf office/good.pdf
    fill_volume
    inventory >attacked
}

# grow_by MIB
grow_by() {
    local capacity
    capacity=$(json_of redoubt status "$VOLUME" 'it["capacity"]')
    must redoubt resize "$VOLUME" --capacity $((capacity + ($1 << 20)))
}

attack
snapshot attacked
is "the plan says that not all will fit" "$(plan_has 'it["volume_is_short"]' --since good)" True
fails "on a full volume it says what to do" 1 'volume is full.* add [0-9]+M to the capacity' \
    redoubt restore office --since good --yes
like "also if it cannot grow" "$OUTPUT" 'redoubt recover'
ok "and has deleted nothing in vain" is_as attacked

# By the server's figure, which the share follows later. Some 13 MiB of it are not for new files.
while (($(json_of redoubt status "$VOLUME" 'it["room_bytes"]') < 22 << 20)); do
    grow_by 2
done
wait_for offers $((8 << 20))
fails "with some room, it restores what fits" 1 'Restored [1-9][0-9] files' \
    redoubt restore office --since good --yes
[[ $OUTPUT =~ add\ ([0-9]+)M ]] || bail "it names no size"
ok "and the share still takes a save" timeout 60 dd if=attacked of=office/save conv=fsync
must rm office/save
grow_by "${BASH_REMATCH[1]}"
wait_for offers $((100 << 20))
ok "with the room that it named, a second run finishes" redoubt restore office --since good --yes
ok "every file is back" all_is_back
is "and every damaged one is kept" "$(find office/.redoubt-restore -type f -size +0 | wc -l)" \
    "$(wc -l <before)"
close_office

done_testing

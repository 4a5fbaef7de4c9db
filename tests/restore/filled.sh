#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# restore on a share that the attacker has filled deletes only what a snapshot holds.
source "$REDOUBT_SOURCE/tests/restore/office.sh"

# Zeros cost the volume nothing. Root goes on where users must stop.
fill_up() {
    local size n=0
    must mkdir office/junk
    for size in 64M 8M 1M 64K 4K; do
        while fallocate -l "$size" office/junk/"$((n++))" 2>/dev/null; do :; done
    done
}

without_junk() {
    inventory_of_folders | diff before -
}

inventory_of_folders() {
    inventory office/a && inventory office/b
}

test_filled() {
    open_office "$1" 320M
    add_folder alice a
    add_folder bob b
    must cp "$SAMPLES"/pic2/IMG_20200124_231153.jpg "$SAMPLES"/pic1/IMG_1054.JPG office/a
    must as bob cp --no-preserve=mode "$SAMPLES"/pic1/IMG_20200827_231612.jpg office/b
    inventory_of_folders >before
    snapshot good
    harm root overwrite office/a
    harm bob replace office/b
    must rm office/a/IMG_20200124_231153.jpg
    must cp "$SAMPLES"/movie2/movie-hello.mp4 office/good.mp4
    fill_up
    inventory_of_folders >attacked

    fails "$1: while no snapshot holds the damaged files, it asks for one" 1 'snapshot create' \
        redoubt restore office --since good --deleted --yes
    is "$1: and has deleted none" "$(inventory_of_folders | grep -c IMG_)" 2
    snapshot attacked
    is "$1: the plan counts the filler that may go" "$(plan_has \
        'it["totals"]["filler"] == sum(file["state"] == "filler" for file in it["files"]) > 0' \
        --since good --deleted)" True
    ok "$1: with one, it restores" redoubt restore office --since good --deleted --yes
    like "$1: and names that snapshot" "$OUTPUT" 'make room is in the snapshot attacked'
    ok "$1: every file is back" without_junk
    ok "$1: good work has not made room" cmp "$SAMPLES"/movie2/movie-hello.mp4 office/good.mp4
    ok "$1: and no more of the filler than had to" test -s office/junk/1
    ok "$1: it can be undone from there" redoubt restore office a b --from attacked --yes
    is "$1: in full" "$(grep -avxFf <(inventory_of_folders) attacked)" ""
    close_office
}

for_each_filesystem test_filled

done_testing

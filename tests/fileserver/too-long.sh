#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Whatever is too long for attach gets a message that names it and says why.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

make_volume office.rdbt 64M
start_server s office.rdbt
office=$(uri s office)
long=$(printf 'x%.0s' {1..5000})
fails "an over-long mount point is named" 1 'cannot use xx*\.\.\.x*: File name too long' \
    attach "$office" "$long"
fails "also by detach" 1 'xx*\.\.\.x* is not a mount point' redoubt detach "m/$long"
fails "so is an over-long URI" 1 'cannot connect to nbd.unix:///office.socket=/x.*too long' \
    attach "nbd+unix:///office?socket=/$long" m
fails "over-long options" 1 'options are too long: x.*--options' \
    attach "$office" m --mkfs ext4 --options "$long"
for length in 100 5000; do
    REDOUBT_ATTACH_DIR=$PWD/${long:0:length} fails "and a state directory of over $length bytes" 1 \
        'REDOUBT_ATTACH_DIR is too long.*xxx. Set a shorter' redoubt attach "$office" m
done
is "they leave nothing behind" "$(leftovers)" ""

done_testing

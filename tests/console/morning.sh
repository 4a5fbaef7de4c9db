#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The machine for scenes.py. Its Cockpit has no login, so it gets a network of its own.
if [[ ! ${OUTER_NETWORK:-} ]] && unshare --net true 2>/dev/null; then
    OUTER_NETWORK=$(readlink /proc/self/ns/net) exec unshare --net bash "$0"
fi
[[ ! ${OUTER_NETWORK:-} ]] || ip link set lo up
source "$REDOUBT_SOURCE/tests/lib/machine.sh"
[[ ${OUTER_NETWORK:-} ]] || skip_main_job "Cockpit without a login needs a network namespace"

start_mail_server
start_tpm chip
must plug_in_disk /mnt/usb
must add_user reception users
export MAIL_PORT SMB_PORT
"$PYTHON" -u "$REDOUBT_SOURCE/tests/console/scenes.py"

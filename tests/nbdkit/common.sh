# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
source "$REDOUBT_SOURCE/tests/lib/mounts.sh"

# The tests of Ceph run these again on an image.
# shellcheck disable=SC2034
VOLUME=${TEST_VOLUME:-disk.rdbt}

# reads_as URI FILE
reads_as() {
    nbdcopy "$1" - | cmp - "$2"
}

# round_trip URI: fills the export with new random data, kept in the file `written`, and compares.
round_trip() {
    head -c "$(nbdinfo --size "$1")" /dev/urandom >written &&
        nbdcopy --flush written "$1" && reads_as "$1" written
}

# scatter URI: rewrites every third block, so that a long read needs many runs of the backing store.
scatter() {
    nbd_python -u "$1" -c '
for at in range(0, h.get_size(), 3 * 4096):
    h.pwrite(h.pread(4096, at), at)'
}

# nbdkit_of NAME: the process id of the nbdkit that `redoubt serve` started.
nbdkit_of() {
    local pid
    for pid in $(family "${PID[$1]}"); do
        grep -qs nbdkit-redoubt-plugin "/proc/$pid/maps" && echo "$pid" && return
    done
}

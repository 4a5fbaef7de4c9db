# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
source "$REDOUBT_SOURCE/tests/lib/mounts.sh"
need_mounts

noted() {
    redoubt snapshot list v.rdbt --json | "$PYTHON" -c 'import json, sys
print(*(s["validation"] for s in json.load(sys.stdin) if s["name"] == sys.argv[1]))' "$1"
}

digest() {
    nbdcopy "$(uri server "v@$1")" - | cksum
}

make_volume v.rdbt 320M
start_server server v.rdbt
must redoubt snapshot create v.rdbt blank
connect_device disk "$(uri server)"
must mkfs.ext4 -q "${DEVICE[disk]}"
mount_device disk
make_documents disk/documents 50
exec {orphan}>disk/orphan
echo "open, but deleted" >&"$orphan"
rm disk/orphan
sync -f disk
must redoubt snapshot create v.rdbt mounted
exec {orphan}>&-
unmount_device disk
must debugfs -w -R 'clri /documents' "${DEVICE[disk]}"
must redoubt snapshot create v.rdbt broken

must mkfs.xfs -q -f "${DEVICE[disk]}"
must redoubt snapshot create v.rdbt xfs
mount_device disk
make_documents disk/documents 50
sync -f disk
must redoubt snapshot create v.rdbt xfs-mounted
unmount_device disk
must xfs_db -x -c 'agi 0' -c 'write -d count 7' "${DEVICE[disk]}"
must redoubt snapshot create v.rdbt xfs-broken

must blkdiscard --force "${DEVICE[disk]}"
must sfdisk --quiet --no-reread "${DEVICE[disk]}" <<<$'label: gpt\nstart=256, size=8192'
must mkfs.ext4 -q -F -E offset=1048576 "${DEVICE[disk]}" 32M
must redoubt snapshot create v.rdbt partitioned
disconnect_device disk

before=$(digest mounted)
fails "a snapshot of a mounted ext4 passes" 0 'passed' redoubt validate v.rdbt mounted
is "which is noted" "$(noted mounted)" passed
is "and the journal was replayed on a clone, not on it" "$(digest mounted)" "$before"
fails "a damaged ext4 fails" 3 'failed' redoubt validate v.rdbt broken
is "which is noted" "$(noted broken)" failed
fails "an ext4 in a partition is found" 0 'passed' redoubt validate v.rdbt partitioned
fails "a clean XFS passes" 0 'passed' redoubt validate v.rdbt xfs
fails "a damaged XFS fails" 3 'failed' redoubt validate v.rdbt xfs-broken
fails "a mounted XFS cannot be judged" 0 'inconclusive.*log' redoubt validate v.rdbt xfs-mounted
fails "nor can a blank volume" 0 'inconclusive' redoubt validate v.rdbt blank
fails "a missing snapshot is named" 1 'nope' redoubt validate v.rdbt nope

mkdir -m 755 spy
printf '#!/bin/sh\necho "$@" >>%q/spy/calls\nexec %q "$@"\n' "$SCRATCH" "$(command -v setpriv)" \
    >spy/setpriv
chmod +x spy/setpriv
PATH=$SCRATCH/spy:$PATH must redoubt validate v.rdbt mounted
is "both runs of the checker drop root" "$(grep -c 'reuid=65533.*no-new-privs.*e2fsck' spy/calls)" 2

# The spy's parent is the validation.
sed -i "2i kill -TERM \$PPID" spy/setpriv
PATH=$SCRATCH/spy:$PATH fails "a validation can be interrupted" 1 interrupted \
    redoubt validate v.rdbt mounted
is "which leaves no clone and no false result" \
    "$(redoubt clone list v.rdbt --json) $(noted mounted)" "[] passed"

# No process has this number.
must redoubt clone create v.rdbt mounted redoubt-validation-99999999
stop server
fails "it works on a stopped volume" 0 'passed' redoubt validate v.rdbt mounted
is "no clone is left, even of a validation that was killed" "$(redoubt clone list v.rdbt --json)" "[]"
done_testing

# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# A build without librbd.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

export CEPH_CONF=$SCRATCH/absent.conf
advice='built without Ceph; install librbd-dev'
fails "create says how to get Ceph" 1 "$advice" redoubt create rbd:pool/disk --size 1G
fails "so does status" 1 "$advice" redoubt status rbd:pool/disk
fails "and takeover" 1 "$advice" redoubt takeover rbd:pool/disk
fails "and the plugin" 1 "$advice" nbdkit -U - "$PLUGIN" rbd:pool/disk --run true
done_testing

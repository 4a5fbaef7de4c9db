/* SPDX-License-Identifier: BSD-3-Clause */
#include "log/log_kinds.h"

#include <string.h>

static const struct log_kind kinds[] = {
    {"rollback", KIND_WEAKENS, 100, 0, 0, "rolled back to {snapshot}[; {undo} has what was there]",
     NULL},
    {"snapshot-deleted", KIND_WEAKENS, 400, 0, 0, "deleted the snapshot {snapshot}", NULL},
    {"delete-refused", KIND_WEAKENS, 40, 0, 5,
     "tried to delete the snapshot {snapshot}, which is locked", NULL},
    {"clone-deleted", 0, 50, 0, 0, "deleted the clone {clone}", NULL},
    {"pruned", KIND_WEAKENS, 60, 0, 0, "pruned {count} snapshot(s), keeping {keep}", NULL},
    {"holds-released", KIND_WEAKENS, 30, 0, 0,
     "released {count} hold(s) on snapshots that replication needs", NULL},
    {"terms-shortened", KIND_WEAKENS, 10, 0, 2, "shortened the replica's terms: it {terms}", NULL},
    {"key-changed", KIND_WEAKENS, 60, 0, 0, "changed the keys: {change}", NULL},
    {"key-loaded", 0, 20, 0, 2, "loaded the key", NULL},
    {"key-unloaded", KIND_WEAKENS, 20, 0, 2, "unloaded the key, so that no snapshot is taken",
     NULL},
    {"cipher-changed", 0, 10, 0, 0, "changed the cipher to {cipher}", NULL},
    {"resized", 0, 20, 0, 0, "set the size to {size_bytes} and the capacity to {capacity_bytes}",
     NULL},
    {"promoted", KIND_WEAKENS, 15, 0, 0, "made the replica a primary, from {snapshot}", NULL},
    {"demoted", KIND_WEAKENS, 15, 0, 0, "made the volume a replica, which takes no snapshots",
     NULL},
    {"journal-discarded", KIND_WEAKENS | KIND_REPORTED, 10, 0, 0,
     "gave up the writes in a damaged journal", NULL},
    {"policy-changed", KIND_REPORTED, 80, 0, 0, "started with a new policy: {change}", NULL},
    {"policy-weakened", KIND_WEAKENS | KIND_REPORTED, 80, 0, 0,
     "started with a weaker policy: {change}", NULL},

    {"alarm", 0, 100, 0, 0, "ALARM from {source}: {reason}", NULL},
    {"alarm-report", 0, 80, 0, 8, "further report from {source}: {reason}", NULL},
    {"alarm-acknowledged", KIND_WEAKENS, 100, 0, 0, "acknowledged the alarm", NULL},
    {"writes-lost", 0, 40, 0, 3, "writes may have been lost ({cause})", NULL},
    {"loss-acknowledged", KIND_WEAKENS, 40, 0, 0, "acknowledged that writes may have been lost",
     NULL},
    {"restore", 0, 200, 50, 10, "says that it restored {files} file(s)[ from {snapshot}][ {mode}]",
     "says that it restored {files} file(s)[ from {snapshot}][ {mode}], and FAILED[ on {failed}]"},

    {"replication", KIND_REPORTED | KIND_OF_PEERS, 740, 200, 2,
     "replicated {sent} snapshot(s) to {destination}[, up to {snapshot}][, and verified "
     "{verified_bytes}]",
     "replication to {destination} FAILED[: {error}]"},
    {"scrub", 0, 110, 50, 1, "scrubbed {bytes}, and found no damage",
     "scrub FAILED[: {error}][: {lost} lost, {repaired} repaired]"},
    {"validation", KIND_REPORTED, 370, 60, 1, "validation of {snapshot}: {result}",
     "validation of {snapshot} FAILED[: {error}]"},
    {"restore-test", KIND_REPORTED, 370, 40, 1,
     "read[ {files} file(s)][ {blocks} block(s)] of {snapshot} back from {destination}",
     "restore test of {destination} FAILED[: {error}]"},
    {"restore-test-missed", KIND_REPORTED, 20, 0, 1, "could not test {destination}: {error}", NULL},

    {"log-damaged", KIND_WEAKENS, 20, 0, 0, "found the log damaged or altered: {fault}", NULL},
    {"log-diverged", KIND_WEAKENS | KIND_REPORTED | KIND_OF_PEERS | KIND_ONCE_A_DAY, 20, 0, 1,
     "found entries in the log at {destination} that this volume no longer has: it was altered, "
     "or replaced by an older copy",
     NULL},
};

const struct log_kind *log_kind_at(size_t index)
{
    return index < sizeof kinds / sizeof *kinds ? &kinds[index] : NULL;
}

const struct log_kind *log_kind_find(const char *event)
{
    const struct log_kind *kind;
    for (size_t i = 0; (kind = log_kind_at(i)) && strcmp(kind->event, event) != 0; i++)
        continue;
    return kind;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A volume's alarm, and the little else that the snapshotter must remember. It is kept in the
 * volume's memo, so it survives a restart and works whether or not a snapshotter runs.
 */
#ifndef REDOUBT_VOLUME_ALARM_STATE_H
#define REDOUBT_VOLUME_ALARM_STATE_H

#include "volume/open_volume.h"

#define ALARM_REASON_BYTES 184
#define ALARM_LOCK_DEFAULT_MS ((uint64_t)30 * 86400 * 1000)
#define FILESERVER_QUOTA_DEFAULT 48
#define FILESERVER_QUOTA_MAX 1000

/* Stored, so new ones go at the end. */
enum alarm_source {
    ALARM_FROM_ADMIN,
    ALARM_FROM_DETECTION,
    ALARM_FROM_FILESERVER,
};

struct alarm_report {
    uint64_t serial; /* numbers reports and acknowledgements in one sequence; 0 for none */
    uint64_t source;
    char reason[ALARM_REASON_BYTES];
};

/* The latest time that an attachment may have lost writes. */
struct write_loss {
    uint64_t count;
    uint64_t acknowledged, announced; /* what the count was then */
    uint64_t writer;
    uint64_t cause; /* an enum loss_cause */
    uint64_t wall_ms, clock_ms;
};

struct alarm {
    struct alarm_report first;  /* what raised the latest alarm */
    struct alarm_report latest; /* what was reported while it was active */
    uint64_t raised_count;
    uint64_t raised_wall_ms;
    uint64_t raised_ms;    /* on the volume's clock */
    uint64_t suspect_from; /* the generation from which that alarm doubts all */
    uint64_t acknowledged_serial;
    uint64_t acknowledged_ms;   /* on the volume's clock */
    uint64_t accepted_snapshot; /* the generation of the newest then, or 0 */
    uint64_t accepted_below;    /* the generation before which nothing raises an alarm again */

    struct write_loss write_loss;

    /* The snapshotter's own: watch.remember sets them. */
    uint64_t announced_serial;
    uint64_t blindness_told;
    uint64_t scrubbed_ms, validated_ms;
    uint64_t lock_ms;
    uint64_t read_only;
    uint64_t fileserver_quota;
};

static inline bool alarm_is_active(const struct alarm *alarm)
{
    return alarm->first.serial > alarm->acknowledged_serial;
}

/* An alarm keeps what was there when it was raised from being pruned. Later snapshots age. */
bool alarm_holds(const struct alarm *alarm, const struct version_info *snapshot);

void alarm_load(struct volume *volume, struct alarm *alarm);

/* Stores it, and has the server act on it. Hold open_volume_lock_changes from loading to here. */
int alarm_store(struct open_volume *opened, struct volume *volume, const struct alarm *alarm,
                struct problem *problem);

/* For a volume that has just been opened: an alarm may still forbid writes. */
void alarm_restore(struct open_volume *opened, struct volume *volume);

json_t *alarm_describe(const struct alarm *alarm);

/* The snapshot that a version grew from, passing over deleted ones; -ENOENT if there is none. */
int snapshot_before(struct volume *volume, const struct version_info *version,
                    struct version_info *before);

/*
 * The last snapshot in the present line of history; -ENOENT if there is none. A replica has no
 * head, so its line is the one that ends in its newest snapshot.
 */
int end_of_history(struct volume *volume, struct version_info *end);

/* The newest in that line that precedes all unacknowledged signs of an attack, or -ENOENT. */
int alarm_last_clean(struct volume *volume, const struct alarm *alarm, struct version_info *clean);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* The long jobs of a policy: validation, scrub, replication and restore test, each a command. */
#ifndef REDOUBT_SNAPSHOTTER_JOBS_H
#define REDOUBT_SNAPSHOTTER_JOBS_H

#include "snapshotter/notify/events.h"
#include "snapshotter/snapshot_list.h"

#include <sys/types.h>

struct job {
    char name[64];
    bool replicates;
    pid_t pid; /* 0 unless it runs */
    int output;
    int report; /* its standard output, if that is JSON; else the same as `output` */
    uint64_t not_before_ms;
    uint64_t subject; /* the generation of the clean snapshot that it is about, if any */
    bool dismissed;   /* it was told to end, and its outcome does not count */
    bool failing;
    char last_words[800]; /* why, or why it is incomplete */
    bool incomplete;      /* it last did its work, but damage was left on the replica */
};

/* Each of the policy's replicas has jobs of its own, so that none waits for another. */
struct replica_jobs {
    struct job replication, restore_test;
    uint64_t replicated_ms;
    uint64_t secured;       /* the last clean snapshot that it has locked for an alarm */
    uint64_t owed;          /* the one that it has yet to lock, even if that alarm is over; or 0 */
    uint64_t test_asked_ms; /* when the volume was last asked whether a restore test is due */
    bool test_overdue, lock_refused;
};

/* Start it zeroed but for the first six members, and call jobs_begin. */
struct jobs {
    struct control *control;
    const struct policy *policy;
    struct events *events;
    const char *program;
    const char *volume_path;
    const char *volume_name;

    struct job validation, scrub;
    struct replica_jobs replicas[POLICY_REPLICAS_MAX];
    uint64_t validated; /* the latest, whose result the history shows only from the next round on */
    unsigned alarm_validations;
};

void jobs_begin(struct jobs *jobs);

/* Reaps those that have ended and starts those that are due. `alarm` is alarm.status's reply. */
void jobs_tend(struct jobs *jobs, const struct snapshot_list *history, const json_t *alarm,
               bool replica);

/* An object with the last words of each that fails, under its name. */
json_t *jobs_failures(const struct jobs *jobs);

/* An array of the replicas that are kept up to date, each with `address`, `label` and `job`. */
json_t *jobs_replicas(const struct jobs *jobs);

void jobs_stop(struct jobs *jobs);

#endif

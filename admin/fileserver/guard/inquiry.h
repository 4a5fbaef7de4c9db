/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * While the attachment reports an alarm, runs `redoubt guard suspects` again and again, since a
 * second client may follow the first. That mounts snapshots and reads hostile files, so it is a
 * process of its own, and the guard never waits for it.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_INQUIRY_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_INQUIRY_H

#include "admin/fileserver/attach/attachment.h"

#include <jansson.h>

/* In the attachment's state: the id of a process that wants to unmount it. That ends a round. */
#define FACT_DETACHER "detacher"

struct guard_inquiry {
    const char *directory, *configuration; /* the second may be NULL */
    struct attachment attachment;
    pid_t child; /* 0 between rounds */
    int output, errors;
    bool alarm_stands;
    unsigned rounds; /* in this alarm */
    uint64_t began_ms, next_ms, next_if_busy_ms, pause_ms;
};

/* Takes the first two members. Close it also after a failure. */
int inquiry_open(struct guard_inquiry *inquiry, struct problem *problem);
void inquiry_close(struct guard_inquiry *inquiry);

/* True if a round has just ended. Then `report` is that of suspects_find, or NULL with `problem`.
 */
bool inquiry_step(struct guard_inquiry *inquiry, json_t **report, struct problem *problem);

/* Files have changed since the last round began. Due between rounds. */
void inquiry_note_changes(struct guard_inquiry *inquiry);

/* The attack is not over, so the next round comes soon. */
void inquiry_hurry(struct guard_inquiry *inquiry);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* Knows who changes what, and answers a decoy or an alarm: names the client, and bans it. */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_RESPONDER_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_RESPONDER_H

#include "admin/fileserver/guard/alarm_sender.h"
#include "admin/fileserver/guard/change_watch.h"
#include "admin/fileserver/guard/decoy_watch.h"
#include "admin/fileserver/guard/inquiry.h"

struct responder {
    const char *directory;
    struct guarded_share share; /* only its `configuration` is the caller's to set */
    bool may_ban;
    struct alarm_sender *sender; /* due before the first answer */

    struct run_state state;
    struct roster *roster;
    struct change_record *record; /* these two are NULL if no record can be kept */
    struct change_watch *changes;
    struct guard_inquiry inquiry;
    bool inquires;
    bool has_spoken; /* in this alarm */
    int64_t calm_ns; /* when the last alarm ended, or the guard began */
    json_t *uncut;   /* its keys are banned addresses that may still be connected */
    uint64_t next_cut_ms, next_review_ms;
    pid_t last_toucher;
    uint64_t last_touch_ms;
};

/* Close it also after a failure. */
int responder_open(struct responder *responder, struct problem *problem);
void responder_close(struct responder *responder);

/* False if it was nothing new. */
bool responder_answer_decoy(struct responder *responder, const struct decoy_watch *watch,
                            const struct decoy_touch *touch);
void responder_tick(struct responder *responder);

/* Of the guard of that directory: running, follows_alarms and findings. */
json_t *responder_status(const char *directory);

#endif

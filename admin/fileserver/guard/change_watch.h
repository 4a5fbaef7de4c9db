/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fills the record from a thread. The kernel queues which process changed what, and nothing that
 * saves a file ever waits for that queue. If it grows very long, it is dropped for a gap.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_CHANGE_WATCH_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_CHANGE_WATCH_H

#include "admin/fileserver/guard/change_record.h"
#include "admin/fileserver/guard/roster.h"

#define GUARD_PRIORITY (-10) /* to be heard on a machine that an attack keeps busy */

struct change_watch;

/* Watches the whole filesystem of `directory`, without keeping it from being unmounted. */
int change_watch_start(const char *directory, struct roster *roster, struct change_record *record,
                       struct change_watch **watch, struct problem *problem);
void change_watch_stop(struct change_watch *watch); /* takes NULL */

/* Returns when all changes so far are in the record. */
void change_watch_catch_up(struct change_watch *watch);

/* Whether anything has changed since the last call. */
bool change_watch_take_news(struct change_watch *watch);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* Appends to the log of a volume that this process holds. Thread-safe. */
#ifndef REDOUBT_LOG_LOGBOOK_H
#define REDOUBT_LOG_LOGBOOK_H

#include "log/log_faults.h"

struct logbook;

struct logbook *logbook_new(struct io *io); /* touches nothing; NULL without memory */
void logbook_free(struct logbook *book);

/* Loads the area, and shuts others out until logbook_leave, which is due after a failure too. */
int logbook_enter(struct logbook *book, struct log_area *area, unsigned rings);
void logbook_leave(struct logbook *book, struct log_area *area);

struct log_act {
    const char *event; /* one of log_kinds.c */
    const json_t *details;
    json_t *caller; /* from caller_with_names */
};

/*
 * `pin` is what the volume remembers, and moves on if the entry is worth a checkpoint. After a
 * failure the entry waits in memory, and is written with the next; but not after -ENOBUFS.
 */
int logbook_append(struct logbook *book, const struct log_act *act, struct log_pin *pin);

/* A last try, before the volume is let go. */
void logbook_write_waiting(struct logbook *book);

/* As every append does first. Call it ahead of any other commit, which would replace a lost head.
 */
int logbook_record_faults(struct logbook *book, struct log_pin pin);

/*
 * Adds to `news` the entries after `*after` that weaken protection and have not been told of, and
 * moves `*after` past them. Those that wait in memory come once too. Does no I/O while there are
 * none.
 */
int logbook_news(struct logbook *book, struct log_pin *pin, uint64_t *after, json_t *news);

#endif

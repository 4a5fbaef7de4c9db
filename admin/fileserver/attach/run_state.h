/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What an attachment or an iSCSI target has set up, as a private directory under /run with a small
 * file per fact. Each step leaves its fact as it goes, so one piece of code can undo a failure
 * half-way, detach, and clear up after a command that was killed.
 *
 * Here and in the modules built on this one, a `char *` that is returned is the caller's to free.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_RUN_STATE_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_RUN_STATE_H

#include "common/heap_text.h"
#include "common/problem.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct name_hash {
    char text[33];
};

struct name_hash hash_names(const char *first, const char *second);

/* KIND-HASH in the directory that holds all state, which everyone may search. */
char *state_root_path(const char *kind, const char *key);

#define STATE_SOCKET "nbd" /* the relay's */

struct run_state {
    char *directory;
    int fd; /* holds the lock */
};

enum state_mode {
    STATE_EXISTING = 1, /* -ENOENT rather than create it */
    STATE_NO_WAIT = 2,  /* -EWOULDBLOCK rather than wait for whoever has it open */
};

/* Call state_close even after a failure. */
int state_open(const char *kind, const char *key, unsigned mode, struct run_state *state,
               struct problem *problem);
void state_unlock(struct run_state *state); /* it can still be read */
void state_close(struct run_state *state);
void state_clear(const struct run_state *state); /* forgets every fact */
void state_remove(struct run_state *state);      /* and unlocks it */

char *state_path(const struct run_state *state, const char *name);
int state_put(const struct run_state *state, const char *name, const char *value,
              struct problem *problem);
char *state_get(const struct run_state *state, const char *name); /* empty if unknown */
bool state_has(const struct run_state *state, const char *name);
void state_forget(const struct run_state *state, const char *name);

/* A file under /run, /proc or /sys; empty if it is gone. Any other failure also gets a notice. */
char *read_fact(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif

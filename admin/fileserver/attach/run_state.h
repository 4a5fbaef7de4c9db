/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What an attachment or an iSCSI target has set up, as a private directory under /run with a small
 * file per fact. Each step leaves its fact as it goes, so one piece of code can undo a failure
 * half-way, detach, and clear up after a command that was killed.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_RUN_STATE_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_RUN_STATE_H

#include "common/problem.h"

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Returned by value, like struct phrase. */
struct path {
    char text[PATH_MAX];
};

struct name_hash {
    char text[33];
};

/* Empty if the result is too long, so that whatever uses it fails. */
struct path path_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct name_hash hash_names(const char *first, const char *second);

/* KIND-HASH in the directory that holds all state, which everyone may search. */
struct path state_root_path(const char *kind, const char *key);

struct run_state {
    struct path directory;
    int fd; /* holds the lock */
};

enum state_mode {
    STATE_EXISTING = 1, /* -ENOENT rather than create it */
    STATE_NO_WAIT = 2,  /* -EWOULDBLOCK rather than wait for whoever has it open */
};

int state_open(const char *kind, const char *key, unsigned mode, struct run_state *state,
               struct problem *problem);
void state_close(struct run_state *state);
void state_clear(const struct run_state *state); /* forgets every fact */
void state_remove(struct run_state *state);      /* and closes it */

struct path state_path(const struct run_state *state, const char *name);
int state_put(const struct run_state *state, const char *name, const char *value,
              struct problem *problem);
struct path state_get(const struct run_state *state, const char *name); /* empty if unknown */
void state_forget(const struct run_state *state, const char *name);

/* The start of a file as text, or nothing if it cannot be read. */
struct path read_short_file(const char *path);
int write_short_file(const char *path, const char *text, mode_t mode, struct problem *problem);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Starts the confined helper, `redoubt-files`, and asks it things. It has no key and can open
 * nothing: blocks reach it through here. Its answers are as untrusted as the bytes that it read.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_INSPECTOR_H
#define REDOUBT_SNAPSHOTTER_FILES_INSPECTOR_H

#include "control/client.h"
#include "snapshotter/files/trees/condition.h"

struct inspector;

struct inspector_options {
    struct control *control;          /* the volume; NULL if only inspector_examine is used */
    int hints;                        /* from hint_file.h, or 0; stays the caller's */
    bool owns_hints;                  /* what the helper learns goes into them */
    uint64_t limit_ms;                /* for each call; 0 for as long as the helper keeps working */
    bool (*cancelled)(void *context); /* may be NULL */
    /* In place of `control`: writes that part of the one snapshot to `output`. May be NULL. */
    int (*read)(void *context, uint64_t offset, uint64_t length, int output,
                struct problem *problem);
    void *context;
};

/* Starts nothing yet. A helper that has ended is started afresh by the next call. */
struct inspector *inspector_new(const struct inspector_options *options);
void inspector_free(struct inspector *inspector); /* takes NULL */

struct inquiry {
    const char *operation;
    /* The call drops this reference. Paths are escaped, both ways, as common/escape.h does it. */
    json_t *arguments;
    /* Each of the rest may be NULL or 0. */
    void (*item)(void *context, json_t *item); /* borrowed */
    void *context;
    int input;  /* a file for the helper to read */
    int output; /* gets the bytes that the operation gives */
};

/*
 * -EMEDIUMTYPE if the helper does not know the filesystem, -EUCLEAN if that is corrupt, and -ECHILD
 * if the helper ended or had to be stopped. `result` may be NULL.
 */
int inspector_ask(struct inspector *inspector, const struct inquiry *inquiry, json_t **result,
                  struct problem *problem);

/* Has the helper examine an open file, as formats/examine.h describes. */
int inspector_examine(struct inspector *inspector, int file, uint64_t size, uint64_t effort,
                      struct condition *condition, uint64_t *spent, struct problem *problem);

#endif

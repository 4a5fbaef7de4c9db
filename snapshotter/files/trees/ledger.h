/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Follows the files of a filesystem from snapshot to snapshot, and keeps an entry for each one that
 * has been damaged or lost, with the last snapshot in which it was good.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_TREES_LEDGER_H
#define REDOUBT_SNAPSHOTTER_FILES_TREES_LEDGER_H

#include "snapshotter/files/trees/condition.h"
#include "snapshotter/files/trees/file_tree.h"

struct examiner {
    void *context;
    /* As `examine` in formats/examine.h. An error ends the step; a bad file is no error. */
    int (*examine)(void *context, struct file_tree *tree, struct file_ref file, uint64_t size,
                   uint64_t effort, struct condition *condition, uint64_t *spent);
};

struct scope;

struct ledger_step {
    struct file_tree *tree;
    uint64_t label;            /* the caller's name for this state; ascending, and not 0 */
    uint64_t time_ms;          /* on any one clock */
    const struct scope *scope; /* where it can differ from the step before; NULL if unknown */
    uint64_t effort;           /* bytes to examine before checks turn shallow; 0 for no limit */
    bool ignores_deletions;    /* so long a step that those of ordinary work would seem a mass */
};

#define LEDGER_TREES_KEPT 2

struct ledger;

struct ledger *ledger_new(struct examiner examiner); /* aborts without memory, as do the rest */
void ledger_free(struct ledger *ledger);

/*
 * The first step is the state that counts as good. A step also reads the LEDGER_TREES_KEPT before
 * it. After a failure the ledger can only be freed.
 */
int ledger_advance(struct ledger *ledger, const struct ledger_step *step);

/* For one that runs for ever: forgets deletions after an hour, and all else after a week. */
void ledger_forget_old(struct ledger *ledger);

enum damage_kind {
    DAMAGE_SCRAMBLED,
    DAMAGE_TRUNCATED,
    DAMAGE_EMPTIED,
    DAMAGE_ZEROED,
    DAMAGE_REPLACED, /* it vanished beside an invalid successor */
    DAMAGE_RENAMED,  /* one of many whose extension changed */
    DAMAGE_DELETED,  /* one of many */
    DAMAGE_LEFTOVER, /* nothing is to come back: `path` and `remains` name it */
};

const char *damage_name(enum damage_kind kind); /* "scrambled" */

struct damaged_file {
    enum damage_kind kind;
    const char *path;      /* where it belongs */
    uint64_t last_good;    /* a label */
    const char *good_path; /* its name there, which differs if its folder has moved since */
    uint64_t good_id, good_size;
    uint64_t first_bad;  /* a label */
    const char *remains; /* what is there of it now: `path`, another name, or NULL */
};

/* Which deletions count as damage. */
enum deletions {
    DELETIONS_SUSPECT, /* those that would raise an alarm */
    DELETIONS_LIKELY,  /* given an alarm: also a burst of them, if nothing else explains it */
    DELETIONS_ALL,
};

struct ledger_summary {
    uint64_t unreadable; /* files and folders that could not be compared, in the worst step */
    uint64_t damaged;
    uint64_t other_deletions; /* which were left out as ordinary work */
    uint64_t good_changes;    /* files that were saved or added, and are not damaged */
};

/* As of the latest step, in order of path. What `visit` gets lasts until the next step. */
int ledger_report(struct ledger *ledger, enum deletions deletions,
                  int (*visit)(void *context, const struct damaged_file *file), void *context,
                  struct ledger_summary *summary);

#endif

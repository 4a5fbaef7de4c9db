/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files that make up the ledger share. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_TREES_LEDGER_STATE_H
#define REDOUBT_SNAPSHOTTER_FILES_TREES_LEDGER_STATE_H

#include "snapshotter/files/trees/file_changes.h"
#include "snapshotter/files/trees/ledger.h"

/* There can be a million of each of these two, so their small members lie together, as bits. */
struct loss;

/* A file that is there now, and has changed since the first step. */
struct tracked {
    char *path;
    uint64_t id, size;
    uint64_t changed_in, changed_ms; /* a label, and its time */
    struct loss *loss;               /* of which this is what remains */
    struct loss *doubt;              /* its own, and among no others: see ledger_doubts.h */
    struct condition condition;      /* if `examined` */
    enum harm hidden_harm : 8;       /* known only by comparing it with its good version */
    bool is_regular : 1, is_folder : 1, added : 1, examined : 1;
    bool unsettled : 1; /* its new contents may reach the disk later than its inode did */
    bool leftover : 1;  /* of a loss that has been made good */
};

/* A file that was good and is not, or is gone. Most deletions and renamings are ordinary work. */
struct loss {
    char *path, *good_path; /* one string, until its folder moves */
    uint64_t last_good, good_id, good_size;
    uint64_t first_bad, since_ms;
    uint64_t touched_in; /* if its inode changed in an earlier step than its contents, that one */
    uint64_t digest;     /* of a deleted file's contents; 0 if none was taken */
    int64_t modified_ns; /* of a deleted file */
    struct tracked *remains;
    struct loss *next_alike; /* while successors are sought */
    uint32_t population;     /* of the tree just before */
    struct condition good;
    enum damage_kind kind : 8;
    bool is_folder : 1, is_irregular : 1;
    bool added : 1, saved : 1; /* since the first step */
    bool by_successor : 1;     /* `remains` is another file */
    bool one_of_many : 1;      /* of a deletion or a renaming: it counts as damage */
    bool in_attack : 1;  /* emptied among many, so that deleting it then is no ordinary work */
    bool by_restore : 1; /* it was `redoubt restore` that took it away */
    bool closed : 1;
};

struct ledger {
    struct examiner examiner;
    struct ledger_step now, before, earlier; /* `tree` is NULL where there was none */
    GHashTable *tracked;                     /* by path */
    GPtrArray *losses;                       /* oldest first */
    uint64_t spent;
    uint64_t unreadable, most_unreadable; /* in the latest step, and in any */
    bool restoring;                       /* `redoubt restore` was at work in the latest step */
    uint64_t made_good;                   /* losses that were an attack's, and have been closed */
    uint64_t changed_bytes, changed_bytes_before; /* the sizes of what each step changed */
};

/* As it is in the latest step. */
int ledger_examine(struct ledger *ledger, struct tracked *file);

/* Finds what became of deleted files: an invalid successor, or a copy elsewhere. */
int ledger_match_successors(struct ledger *ledger);

/* The deletions and the added files among which the latest step can have made a pair. */
struct candidates {
    GPtrArray *losses, *files;
};

void ledger_excuse_moves(struct ledger *ledger, const struct candidates *candidates);
void ledger_remember_deleted(struct ledger *ledger); /* for copies that turn up later */

/* Sets `restoring`, and `by_restore` on the losses from `first` on, which are the latest step's. */
void ledger_excuse_restore(struct ledger *ledger, size_t first);

/* What `successor` makes of the deletion: DAMAGE_REPLACED, DAMAGE_RENAMED or DAMAGE_DELETED. */
enum damage_kind succession_kind(const struct loss *loss, const struct tracked *successor);

/* Sets `one_of_many` on deletions and renamings that are too many to be ordinary. */
void ledger_mark_masses(struct ledger *ledger);

/* Whether those deletions, oldest first, are an attack's although they are few. */
bool ledger_shows_picking(const struct ledger *ledger, const GPtrArray *deleted);

bool ledger_harm_is_attack(const struct ledger *ledger); /* without deletions and renamings */
void ledger_mark_harm(struct ledger *ledger);            /* sets `in_attack` */

/* The losses that count as damage, oldest first, in an array to unreference. */
GPtrArray *ledger_damage(const struct ledger *ledger, enum deletions deletions);

/* The tracked files that are ransom notes, as a set to unreference. */
GHashTable *ledger_notes(const struct ledger *ledger);

/* Whether it is also what a save that is under way looks like. */
bool loss_may_be_a_save(const struct loss *loss);

/* Adds one to the count under `key`, which it takes over, and returns that count. */
static inline size_t tally(GHashTable *counts, char *key)
{
    const size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, key)) + 1;
    g_hash_table_insert(counts, key,
                        GSIZE_TO_POINTER(count)); /* NOLINT(performance-no-int-to-ptr) */
    return count;
}

static inline GHashTable *tally_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static inline struct loss *loss_at(const GPtrArray *losses, size_t index)
{
    return losses->pdata[index];
}

static inline bool loss_is_harm(const struct loss *loss)
{
    return loss->kind != DAMAGE_RENAMED && loss->kind != DAMAGE_DELETED;
}

static inline bool loss_is_waiting(const struct loss *loss)
{
    return loss->kind == DAMAGE_DELETED && !loss->closed && !loss->is_folder;
}

/* Others were tried in an earlier step. */
static inline bool ledger_is_new_pair(const struct ledger *ledger, const struct loss *loss,
                                      const struct tracked *file)
{
    return loss->first_bad >= ledger->before.label || file->changed_in == ledger->now.label;
}

static inline bool are_close_in_time(const struct loss *loss, const struct tracked *file,
                                     uint64_t span_ms)
{
    return MAX(loss->since_ms, file->changed_ms) - MIN(loss->since_ms, file->changed_ms) <= span_ms;
}

static inline bool condition_is_incomplete(struct condition condition)
{
    return condition.kind == CONDITION_UNFINISHED || condition.kind == CONDITION_EMPTY ||
           condition.kind == CONDITION_ZEROED;
}

#endif

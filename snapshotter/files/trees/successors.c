/* SPDX-License-Identifier: BSD-3-Clause */
/* Pairs deleted files with added ones. An added file is examined only if it might be such a one. */
#include "snapshotter/files/trees/ledger_state.h"
#include "snapshotter/files/trees/name_rules.h"

#include <inttypes.h>

#define NAMELESS_PAIRING_MS MINUTE_MS
#define ROTATION_MS MINUTE_MS
#define CANDIDATES_MAX 64 /* under one key; it keeps the work linear */

/* From the surest. Each gives the key under which a deleted file waits for its successor. */
enum kinship {
    LIKE_PATH,   /* report.docx, then report.docx.locked beside it */
    LIKE_COPY,   /* the same name and size, elsewhere */
    LIKE_STEM,   /* report.locked beside it */
    LIKE_NAME,   /* report.docx.locked elsewhere */
    LIKE_FOLDER, /* noise under any name beside it */
    LIKENESSES,
};

static char *key_of(enum kinship likeness, const char *path, uint64_t size)
{
    const char *extension = name_extension(path_name(path));
    switch (likeness) {
    case LIKE_COPY:
        return g_strdup_printf("%" PRIu64 "/%s", size, path_name(path));
    case LIKE_STEM:
        return *extension ? g_strndup(path, (size_t)(extension - 1 - path)) : g_strdup(path);
    case LIKE_NAME:
        return g_strdup(path_name(path));
    case LIKE_FOLDER:
        return path_folder(path);
    default:
        return g_strdup(path);
    }
}

static bool is_waiting(const struct loss *loss)
{
    return loss->kind == DAMAGE_DELETED && !loss->closed && !loss->is_folder;
}

/* The latest come first in each list. */
static GHashTable *index_deletions(const struct ledger *ledger, enum kinship likeness)
{
    GHashTable *index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < ledger->losses->len; i++) {
        struct loss *loss = loss_at(ledger->losses, i);
        if (!is_waiting(loss))
            continue;
        char *key = key_of(likeness, loss->path, loss->good_size);
        loss->next_alike = g_hash_table_lookup(index, key);
        g_hash_table_insert(index, key, loss);
    }
    return index;
}

enum damage_kind succession_kind(const struct loss *loss, const struct tracked *successor)
{
    const uint8_t kind = successor->condition.kind;
    const bool newly_locked = kind == CONDITION_LOCKED && loss->good.kind != CONDITION_LOCKED;
    if (newly_locked ||
        (kind != CONDITION_VALID && harm_between(loss->good, successor->condition) != HARM_NONE))
        return DAMAGE_REPLACED;
    return name_gains_odd_extension(path_name(loss->path), path_name(successor->path))
               ? DAMAGE_RENAMED
               : DAMAGE_DELETED;
}

static bool are_close_in_time(const struct loss *loss, const struct tracked *file, uint64_t span_ms)
{
    return MAX(loss->since_ms, file->changed_ms) - MIN(loss->since_ms, file->changed_ms) <= span_ms;
}

static bool is_candidate(const struct ledger *ledger, enum kinship likeness,
                         const struct loss *loss, const struct tracked *file)
{
    /* Others were tried in an earlier step. */
    if (loss->first_bad < ledger->before.label && file->changed_in != ledger->now.label)
        return false;
    if (likeness == LIKE_FOLDER)
        return are_close_in_time(loss, file, NAMELESS_PAIRING_MS);
    return likeness == LIKE_PATH || are_close_in_time(loss, file, HOUR_MS);
}

/* True if it has settled what became of the deleted file. */
static bool pair(enum kinship likeness, struct loss *loss, struct tracked *file)
{
    const enum damage_kind kind = succession_kind(loss, file);
    if (likeness == LIKE_COPY && kind == DAMAGE_DELETED && !loss->one_of_many) {
        file->added = false; /* it has only moved, and stands for no second file */
        return loss->closed = true;
    }
    if (kind == DAMAGE_DELETED || (likeness > LIKE_STEM && kind != DAMAGE_REPLACED) ||
        (likeness == LIKE_FOLDER && file->condition.kind != CONDITION_NOISE))
        return false;
    loss->kind = kind;
    loss->remains = file;
    loss->by_successor = true;
    file->loss = loss;
    file->unsettled = true;
    return true;
}

struct pairing {
    struct ledger *ledger;
    enum kinship likeness;
    GHashTable *index;
};

/* 1 if the file is accounted for. */
static int try_key(const struct pairing *pairing, const char *key, struct tracked *file)
{
    struct loss *loss = g_hash_table_lookup(pairing->index, key), *previous = NULL;
    for (unsigned tried = 0; loss && tried++ < CANDIDATES_MAX;
         previous = loss, loss = loss->next_alike) {
        if (!is_candidate(pairing->ledger, pairing->likeness, loss, file))
            continue;
        const int error = ledger_examine(pairing->ledger, file);
        if (error)
            return error;
        if (!pair(pairing->likeness, loss, file))
            continue;
        if (previous)
            previous->next_alike = loss->next_alike;
        else
            g_hash_table_insert(pairing->index, g_strdup(key), loss->next_alike);
        return 1;
    }
    return 0;
}

/* What is appended to a name begins with a dot, a dash, a bracket or the like. */
static int try_beginnings(const struct pairing *pairing, struct tracked *file)
{
    g_autofree char *key =
        g_strdup(pairing->likeness == LIKE_NAME ? path_name(file->path) : file->path);
    const size_t name_start = (size_t)(path_name(key) - key);
    int found = pairing->likeness == LIKE_PATH ? 0 : try_key(pairing, key, file);
    for (size_t end = strlen(key); !found && end-- > name_start + 1;) {
        if (pairing->likeness == LIKE_STEM ? key[end] != '.' : !g_ascii_ispunct(key[end]))
            continue;
        key[end] = '\0';
        found = try_key(pairing, key, file);
    }
    return found;
}

static int try_file(const struct pairing *pairing, struct tracked *file)
{
    if (pairing->likeness != LIKE_COPY && pairing->likeness != LIKE_FOLDER)
        return try_beginnings(pairing, file);
    g_autofree char *key = key_of(pairing->likeness, file->path, file->size);
    return try_key(pairing, key, file);
}

static int pair_by(struct ledger *ledger, enum kinship likeness)
{
    g_autoptr(GHashTable) index = index_deletions(ledger, likeness);
    const struct pairing pairing = {ledger, likeness, index};
    GHashTableIter files;
    void *value;
    int result = 0;
    g_hash_table_iter_init(&files, ledger->tracked);
    while (result >= 0 && g_hash_table_size(index) &&
           g_hash_table_iter_next(&files, NULL, &value)) {
        struct tracked *file = value;
        if (file->added && file->is_regular && !file->loss && !file->leftover)
            result = try_file(&pairing, file);
    }
    return MIN(result, 0);
}

static GHashTable *index_emptied_texts(const struct ledger *ledger)
{
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < ledger->losses->len; i++) {
        struct loss *loss = loss_at(ledger->losses, i);
        if (loss->kind == DAMAGE_EMPTIED && !loss->closed && loss->good.is_text &&
            ledger->now.time_ms <= loss->since_ms + ROTATION_MS)
            g_hash_table_insert(index, loss->path, loss);
    }
    return index;
}

static struct loss *rotated_into(GHashTable *emptied, const struct tracked *file)
{
    g_autofree char *key = g_strdup(file->path);
    const size_t name_start = (size_t)(path_name(key) - key);
    struct loss *loss = NULL;
    for (size_t end = strlen(key); !loss && end-- > name_start + 1;) {
        key[end] = '\0';
        if (name_end_is_rotation(file->path + end))
            loss = g_hash_table_lookup(emptied, key);
    }
    return loss && are_close_in_time(loss, file, ROTATION_MS) ? loss : NULL;
}

/* A log that is emptied beside a sound new copy, server.log.1 or the like, has been rotated. */
static int excuse_rotations(struct ledger *ledger)
{
    g_autoptr(GHashTable) emptied = index_emptied_texts(ledger);
    GHashTableIter files;
    void *value;
    int error = 0;
    g_hash_table_iter_init(&files, ledger->tracked);
    while (!error && g_hash_table_size(emptied) && g_hash_table_iter_next(&files, NULL, &value)) {
        struct tracked *file = value;
        struct loss *loss = file->is_regular ? rotated_into(emptied, file) : NULL;
        if (!loss || (error = ledger_examine(ledger, file)) != 0 ||
            file->condition.kind != CONDITION_VALID)
            continue;
        if (loss->remains)
            loss->remains->loss = NULL;
        loss->remains = NULL;
        loss->closed = true;
    }
    return error;
}

int ledger_match_successors(struct ledger *ledger)
{
    int error = excuse_rotations(ledger);
    for (enum kinship likeness = 0; !error && likeness < LIKENESSES; likeness++)
        error = pair_by(ledger, likeness);
    return error;
}

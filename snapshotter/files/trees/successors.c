/* SPDX-License-Identifier: BSD-3-Clause */
/* Pairs deleted files with added ones. An added file is examined only if it might be such a one. */
#include "snapshotter/files/trees/ledger_state.h"
#include "snapshotter/files/trees/name_rules.h"

#define NAMELESS_PAIRING_MS MINUTE_MS
#define ROTATION_MS MINUTE_MS
#define CANDIDATES_MAX 64 /* under one key; it keeps the work linear */

/* From the surest. Each gives the key under which a deleted file waits for its successor. */
enum kinship {
    LIKE_PATH,   /* report.docx, then report.docx.locked beside it */
    LIKE_STEM,   /* report.locked beside it */
    LIKE_NAME,   /* report.docx.locked elsewhere */
    LIKE_FOLDER, /* noise under any name beside it */
    LIKENESSES,
};

static char *key_of(enum kinship likeness, const char *path)
{
    const char *extension = name_extension(path_name(path));
    switch (likeness) {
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

/* The latest come first in each list. */
static GHashTable *index_deletions(const GPtrArray *losses, enum kinship likeness)
{
    GHashTable *index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < losses->len; i++) {
        struct loss *loss = loss_at(losses, i);
        if (!loss_is_waiting(loss))
            continue;
        char *key = key_of(likeness, loss->path);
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

static bool is_candidate(const struct ledger *ledger, enum kinship likeness,
                         const struct loss *loss, const struct tracked *file)
{
    if (!ledger_is_new_pair(ledger, loss, file))
        return false;
    if (likeness == LIKE_FOLDER)
        return are_close_in_time(loss, file, NAMELESS_PAIRING_MS);
    return likeness == LIKE_PATH || are_close_in_time(loss, file, HOUR_MS);
}

/* True if it has settled what became of the deleted file. */
static bool pair(enum kinship likeness, struct loss *loss, struct tracked *file)
{
    const enum damage_kind kind = succession_kind(loss, file);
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
    if (pairing->likeness != LIKE_FOLDER)
        return try_beginnings(pairing, file);
    g_autofree char *key = key_of(pairing->likeness, file->path);
    return try_key(pairing, key, file);
}

static int pair_by(struct ledger *ledger, const struct candidates *candidates,
                   enum kinship likeness)
{
    g_autoptr(GHashTable) index = index_deletions(candidates->losses, likeness);
    const struct pairing pairing = {ledger, likeness, index};
    int result = 0;
    for (size_t i = 0; result >= 0 && g_hash_table_size(index) && i < candidates->files->len; i++) {
        struct tracked *file = candidates->files->pdata[i];
        if (file->added && !file->loss)
            result = try_file(&pairing, file);
    }
    return MIN(result, 0);
}

/* Its folder with the slash, its name, and each beginning of that which may be another's name. */
static void add_leads(GHashTable *leads, const char *path)
{
    const char *name = path_name(path);
    g_hash_table_add(leads, g_strndup(path, (size_t)(name - path)));
    g_hash_table_add(leads, g_strdup(name));
    for (size_t end = 1; end < strlen(name); end++)
        if (g_ascii_ispunct(name[end]))
            g_hash_table_add(leads, g_strndup(name, end));
}

static bool has_lead(GHashTable *leads, const char *path, GString *folder)
{
    const char *name = path_name(path);
    g_string_append_len(g_string_truncate(folder, 0), path, name - path);
    return g_hash_table_contains(leads, name) || g_hash_table_contains(leads, folder->str);
}

/* Deletions wait for an hour. Most steps add a few files, which bear on hardly any of them. */
static void find_candidates(const struct ledger *ledger, const struct candidates *found)
{
    g_autoptr(GHashTable) leads = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) folder = g_string_new("");
    size_t old = 0, recent = 0;
    for (size_t i = 0; i < ledger->losses->len; i++) {
        const struct loss *loss = loss_at(ledger->losses, i);
        *(loss->first_bad < ledger->before.label ? &old : &recent) += loss_is_waiting(loss);
    }

    GHashTableIter files;
    void *value;
    g_hash_table_iter_init(&files, ledger->tracked);
    while (old + recent && g_hash_table_iter_next(&files, NULL, &value)) {
        struct tracked *file = value;
        const bool changed = file->changed_in == ledger->now.label;
        if (!file->added || !file->is_regular || file->loss || file->leftover)
            continue;
        if (changed || recent)
            g_ptr_array_add(found->files, file);
        if (changed && old)
            add_leads(leads, file->path);
    }
    for (size_t i = 0; found->files->len && i < ledger->losses->len; i++) {
        struct loss *loss = loss_at(ledger->losses, i);
        if (loss_is_waiting(loss) &&
            (loss->first_bad >= ledger->before.label || has_lead(leads, loss->path, folder)))
            g_ptr_array_add(found->losses, loss);
    }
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
    g_autoptr(GPtrArray) losses = g_ptr_array_new();
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    const struct candidates candidates = {losses, files};
    int error = excuse_rotations(ledger);
    find_candidates(ledger, &candidates);
    if (!error)
        error = pair_by(ledger, &candidates, LIKE_PATH);
    if (!error && losses->len)
        ledger_excuse_moves(ledger, &candidates);
    for (enum kinship likeness = LIKE_STEM; !error && likeness < LIKENESSES; likeness++)
        error = pair_by(ledger, &candidates, likeness);
    return error;
}

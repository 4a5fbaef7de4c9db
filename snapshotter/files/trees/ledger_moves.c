/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A deleted file has only moved if its name, size and contents turn up elsewhere. A digest of a
 * sample finds the copy. While the deleted one can still be read, the two are also compared.
 */
#include "snapshotter/files/trees/ledger_contents.h"

#include <inttypes.h>

#define MOVE_MS HOUR_MS
#define CANDIDATES_MAX 64 /* with one digest; it keeps the work linear */

/* False once the ledger has let go of that step. */
static bool find_good_version(const struct ledger *ledger, const struct loss *loss,
                              struct version *good)
{
    const struct ledger_step *step =
        loss->last_good == ledger->before.label ? &ledger->before : &ledger->earlier;
    *good = (struct version){
        step, {.id = loss->good_id, .path = loss->good_path}, loss->good_size, {0}};
    return step->tree && step->label == loss->last_good;
}

static uint64_t digest_of(struct ledger *ledger, struct loss *loss)
{
    struct version good;
    if (!loss->digest && find_good_version(ledger, loss, &good))
        loss->digest = contents_digest(ledger, &good);
    return loss->digest;
}

/* Short of space, `redoubt restore` copies a renamed file back to its old name and deletes it. */
static char *key_of(const struct ledger *ledger, const char *path, uint64_t size, uint64_t digest)
{
    return g_strdup_printf("%" PRIu64 "/%" PRIx64 "/%s", size, digest,
                           ledger->restoring ? "" : path_name(path));
}

static bool may_have_moved(const struct loss *loss)
{
    return loss_is_waiting(loss) && !loss->is_irregular && !loss->one_of_many;
}

static GHashTable *keys_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

/* Only what has a namesake of its size is read. `wanted` gets the keys of those, without digests.
 */
static GHashTable *index_by_digest(struct ledger *ledger, const struct candidates *candidates,
                                   GHashTable *wanted)
{
    g_autoptr(GHashTable) offered = keys_new();
    GHashTable *index = keys_new();
    for (size_t i = 0; i < candidates->files->len; i++) {
        const struct tracked *file = candidates->files->pdata[i];
        g_hash_table_add(offered, key_of(ledger, file->path, file->size, 0));
    }
    for (size_t i = 0; i < candidates->losses->len; i++) {
        struct loss *loss = loss_at(candidates->losses, i);
        g_autofree char *outward = key_of(ledger, loss->path, loss->good_size, 0);
        if (!may_have_moved(loss) || !g_hash_table_contains(offered, outward) ||
            !digest_of(ledger, loss))
            continue;
        char *key = key_of(ledger, loss->path, loss->good_size, loss->digest);
        loss->next_alike = g_hash_table_lookup(index, key);
        g_hash_table_insert(index, key, loss);
        g_hash_table_add(wanted, g_steal_pointer(&outward));
    }
    return index;
}

static bool is_copy(struct ledger *ledger, const struct loss *loss, const struct tracked *file)
{
    const struct version copy = version_now(ledger, file);
    struct version good;
    if (!ledger_is_new_pair(ledger, loss, file) || !are_close_in_time(loss, file, MOVE_MS))
        return false;
    return file->size <= EFFORT_SHALLOW || ledger_is_hurried(ledger) ||
           !find_good_version(ledger, loss, &good) ||
           contents_match(ledger, &good, &copy, file->size, ledger_full_effort(ledger));
}

static void excuse_original(struct ledger *ledger, GHashTable *index, struct tracked *file)
{
    const struct version copy = version_now(ledger, file);
    g_autofree char *key = key_of(ledger, file->path, file->size, contents_digest(ledger, &copy));
    struct loss *first = g_hash_table_lookup(index, key), **link = &first;
    for (unsigned tried = 0; *link && tried < CANDIDATES_MAX; tried++) {
        if (is_copy(ledger, *link, file)) {
            (*link)->closed = true;
            *link = (*link)->next_alike;
            file->added = false; /* it stands for no second file */
            g_hash_table_insert(index, g_steal_pointer(&key), first);
            return;
        }
        link = &(*link)->next_alike;
    }
}

void ledger_excuse_moves(struct ledger *ledger, const struct candidates *candidates)
{
    g_autoptr(GHashTable) wanted = keys_new();
    g_autoptr(GHashTable) index = index_by_digest(ledger, candidates, wanted);
    for (size_t i = 0; g_hash_table_size(index) && i < candidates->files->len; i++) {
        struct tracked *file = candidates->files->pdata[i];
        g_autofree char *outward = key_of(ledger, file->path, file->size, 0);
        if (!file->loss && g_hash_table_contains(wanted, outward))
            excuse_original(ledger, index, file);
    }
}

void ledger_remember_deleted(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->losses->len && !ledger_is_hurried(ledger); i++) {
        struct loss *loss = loss_at(ledger->losses, i);
        if (may_have_moved(loss))
            (void)digest_of(ledger, loss);
    }
}

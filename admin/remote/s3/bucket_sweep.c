/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Prunes, renews and repacks, as docs/internals/format-s3.md describes. It may be killed anywhere,
 * and may run twice at once: roots are deleted before their packs, and locked after them.
 */
#include "admin/remote/s3/bucket_needs.h"
#include "admin/remote/s3/bucket_repack.h"
#include "admin/remote/s3/crew.h"

#include <errno.h>

#define DISCARDS_MAX 100000U /* the next sweep takes the rest */

struct bucket_sweep {
    struct bucket *bucket;
    struct problem *problem;
    int64_t began_ms, longest_ms;
    int64_t spare_from_ms; /* later packs may belong to an upload, and have no lock to show it */
    const struct shelved *common;
    struct bucket_needs needs;
    struct crew crew;
    GPtrArray *discards;    /* struct s3_version */
    GPtrArray *candidates;  /* two of those for each pack, of which the second may be NULL */
    struct problem trouble; /* the first that did not stop it */
};

/* To lock an object or, without `until_ms`, to delete it if its lock had ended when we began. */
struct sweep_chore {
    struct s3_version *object;
    int64_t until_ms;
    bool vital;
    struct shelved *pruned;
    bool done;
    struct problem refusal;
};

static int delete_if_free(const struct bucket_sweep *sweep, struct sweep_chore *chore,
                          struct problem *problem)
{
    struct s3 *s3 = sweep->bucket->s3;
    int64_t locked_ms = 0;
    const int error = chore->object->is_marker || chore->pruned
                          ? 0
                          : s3_get_lock(s3, chore->object, &locked_ms, problem);
    /* One that we may not even look at is not ours. */
    if ((error && error != -EREMOTEIO) || locked_ms > sweep->began_ms)
        return error == -ENOENT ? 0 : error;
    return s3_delete(s3, chore->object, problem);
}

/* An intruder's own objects may refuse anything, and must not keep ours from their turn. */
static int do_chore(void *context, void *job, struct problem *problem)
{
    const struct bucket_sweep *sweep = context;
    struct sweep_chore *chore = job;
    const int error = chore->until_ms
                          ? s3_lock(sweep->bucket->s3, chore->object, chore->until_ms, problem)
                          : delete_if_free(sweep, chore, problem);
    chore->done = !error;
    if (!error || chore->vital || error == -EINTR || error == -ECONNRESET)
        return error;
    chore->refusal = *problem;
    return 0;
}

static int note_chore(void *context, void *job)
{
    struct bucket_sweep *sweep = context;
    const struct sweep_chore *chore = job;
    if (!chore->done && !*sweep->trouble.text)
        sweep->trouble = chore->refusal;
    if (chore->pruned && chore->done) {
        chore->pruned->state = ROOT_GONE;
        json_array_append_new(sweep->bucket->pruned, json_string(chore->pruned->record.name));
    } else if (chore->pruned) { /* another run may have locked it a moment ago */
        chore->pruned->renewed_ms = sweep->bucket->horizon_ms;
    }
    return 0;
}

static void release_chore(void *job)
{
    s3_version_free(((struct sweep_chore *)job)->object);
    g_free(job);
}

static int add_chore(struct bucket_sweep *sweep, const struct s3_version *object, int64_t until_ms,
                     bool vital, struct shelved *pruned)
{
    struct sweep_chore *chore = g_new0(struct sweep_chore, 1);
    *chore = (struct sweep_chore){s3_version_copy(object), until_ms, vital, .pruned = pruned};
    return crew_add(&sweep->crew, chore);
}

static int renew(struct bucket_sweep *sweep, const struct s3_version *object, int64_t until_ms,
                 bool vital)
{
    return sweep->bucket->lock_ms ? add_chore(sweep, object, until_ms, vital, NULL) : 0;
}

/* Not at once: a listing that goes on from a deleted version is left to the server's whim. */
static void discard(void *context, const struct s3_version *object)
{
    struct bucket_sweep *sweep = context;
    if (sweep->discards->len < DISCARDS_MAX)
        g_ptr_array_add(sweep->discards, s3_version_copy(object));
}

static void discard_from(struct bucket_sweep *sweep, const GPtrArray *versions, unsigned first)
{
    for (unsigned i = first; i < versions->len; i++)
        discard(sweep, versions->pdata[i]);
}

/* It may be genuine, so it is kept as long as that would be. Only deleting it tells of its lock. */
static void age_refused(struct bucket_sweep *sweep, struct shelved *entry, int64_t expiry_ms)
{
    if (expiry_ms > sweep->began_ms) {
        entry->renewed_ms = sweep->bucket->horizon_ms;
        return;
    }
    entry->state = ROOT_GONE;
    (void)s3_delete(sweep->bucket->s3, entry->object, NULL);
}

/* Leaves in each `renewed_ms` until when that snapshot is to be locked. */
static int prune_roots(struct bucket_sweep *sweep)
{
    const struct bucket *bucket = sweep->bucket;
    int64_t expiry_ms = INT64_MAX;
    for (unsigned i = bucket->shelf->len; !sweep->crew.error && i-- > 0;) {
        struct shelved *entry = bucket->shelf->pdata[i];
        if (entry->state == ROOT_JUNK)
            discard(sweep, entry->object);
        if (entry->state == ROOT_REFUSED)
            age_refused(sweep, entry, expiry_ms);
        if (entry->state != ROOT_SOUND)
            continue;
        const bool stays =
            entry == sweep->common || expiry_ms > MAX(entry->locked_until_ms, sweep->began_ms);
        entry->renewed_ms = MAX(entry->locked_until_ms, stays ? bucket->horizon_ms : 0);
        sweep->longest_ms = MAX(sweep->longest_ms, entry->renewed_ms);
        if (entry->renewed_ms <= sweep->began_ms)
            add_chore(sweep, entry->object, 0, false, entry);
        if (bucket->keep_ms)
            expiry_ms = entry->object->arrived_ms + (int64_t)bucket->keep_ms;
    }
    return crew_wait(&sweep->crew);
}

static int take_pack(void *context, GPtrArray *versions)
{
    struct bucket_sweep *sweep = context;
    const struct bucket *bucket = sweep->bucket;
    const struct s3_version *original = versions->pdata[0];
    const uint64_t id = pack_id_of(original->key);
    struct pack_need *need = g_hash_table_lookup(sweep->needs.packs, &id);
    if (!id)
        return 0;
    if (need)
        need->listed = true;
    if (sweep->needs.in_doubt)
        return renew(sweep, original, MAX(need ? need->until_ms : 0, bucket->horizon_ms),
                     need && need->for_common);
    if (!need && original->arrived_ms < sweep->spare_from_ms)
        discard_from(sweep, versions, 0);
    if (!need || !need->until_ms)
        return 0;

    const bool is_candidate = !need->keep_whole && is_worth_repacking(need->bytes, original->size);
    if (bucket->lock_ms) /* without locks, nothing shows that another run relies on a copy */
        discard_from(sweep, versions, 1 + is_candidate);
    if (!is_candidate)
        return renew(sweep, original, need->until_ms, need->for_common);
    g_ptr_array_add(sweep->candidates, s3_version_copy(original));
    g_ptr_array_add(sweep->candidates,
                    versions->len > 1 ? s3_version_copy(versions->pdata[1]) : NULL);
    return 0;
}

static void take_marker(void *context, const struct s3_version *marker)
{
    if (pack_id_of(marker->key) || root_key_is_valid(marker->key))
        discard(context, marker);
}

static int repack(struct bucket_sweep *sweep, const struct s3_version *original,
                  struct s3_version *second)
{
    const uint64_t id = pack_id_of(original->key);
    const struct pack_need *need = g_hash_table_lookup(sweep->needs.packs, &id);
    g_autoptr(GPtrArray) users = g_ptr_array_new();
    for (unsigned i = 0; i < sweep->needs.users->len; i++)
        if (need->users >> i & 1)
            g_ptr_array_add(users, sweep->needs.users->pdata[i]);
    const struct repacking repacking = {original, second, users, need->bytes,
                                        sweep->bucket->lock_ms ? need->until_ms : 0};
    struct problem cause;
    const int error = bucket_repack(sweep->bucket, &repacking, &cause);
    if (error == -EINTR || error == -ECONNRESET)
        return problem_set(sweep->problem, error, "%s", cause.text);
    if (!error || (error == -EILSEQ && sweep->bucket->lock_ms))
        discard(sweep, error ? second : original);
    return error ? renew(sweep, original, need->until_ms, need->for_common) : 0;
}

static int renew_packs(struct bucket_sweep *sweep)
{
    int error = s3_list(sweep->bucket->s3, PACKS_FOLDER,
                        &(struct s3_lister){take_pack, take_marker, sweep}, sweep->problem);
    for (unsigned i = 0; !error && i < sweep->candidates->len; i += 2)
        error = repack(sweep, sweep->candidates->pdata[i], sweep->candidates->pdata[i + 1]);
    return crew_end(&sweep->crew, error);
}

static int take_root(void *context, GPtrArray *versions)
{
    struct bucket_sweep *sweep = context;
    const struct s3_version *oldest = versions->pdata[0];
    if (!root_key_is_valid(oldest->key))
        return 0;
    discard_from(sweep, versions, 1);
    if (!sweep->bucket->flooded)
        return 0;
    const struct shelved *last = sweep->bucket->shelf->pdata[sweep->bucket->shelf->len - 1];
    return oldest->arrived_ms >= last->object->arrived_ms
               ? renew(sweep, oldest, sweep->bucket->horizon_ms, false)
               : 0;
}

static int renew_roots(struct bucket_sweep *sweep)
{
    const struct bucket *bucket = sweep->bucket;
    int error = renew(sweep, bucket->volume, sweep->longest_ms, true);
    for (unsigned i = 0; !error && i < bucket->shelf->len; i++) {
        struct shelved *entry = bucket->shelf->pdata[i];
        if (entry->state != ROOT_GONE && entry->renewed_ms > entry->locked_until_ms)
            error = renew(sweep, entry->object, entry->renewed_ms, entry == sweep->common);
    }
    if (!error)
        error = s3_list(bucket->s3, ROOTS_FOLDER,
                        &(struct s3_lister){take_root, take_marker, sweep}, sweep->problem);
    return crew_end(&sweep->crew, error);
}

/* Of the small objects that come in versions, only the newest keys matter. */
static int tidy(struct bucket_sweep *sweep, const char *key, bool renew_newest)
{
    g_autoptr(GPtrArray) versions = NULL;
    const int error = s3_versions(sweep->bucket->s3, key, &versions, sweep->problem);
    if (error)
        return error == -ENOENT ? 0 : error;
    for (unsigned i = 0; i + renew_newest < versions->len; i++)
        discard(sweep, versions->pdata[i]);
    return renew_newest
               ? renew(sweep, versions->pdata[versions->len - 1], sweep->bucket->horizon_ms, false)
               : 0;
}

static int delete_discards(struct bucket_sweep *sweep)
{
    for (unsigned i = 0; !sweep->needs.in_doubt && i < sweep->discards->len; i++)
        add_chore(sweep, sweep->discards->pdata[i], 0, false, NULL);
    return crew_wait(&sweep->crew);
}

static int check_common(const struct bucket_sweep *sweep)
{
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, sweep->needs.packs);
    for (void *next; g_hash_table_iter_next(&walk, &next, NULL);) {
        const struct pack_need *need = next;
        if (need->for_common && !need->listed)
            return problem_set(sweep->problem, -EBADMSG,
                               "the bucket has lost the object %s, which '%s' needs. Find out who "
                               "or what deleted it, and replicate to a new prefix",
                               pack_name(need->pack).key, sweep->common->record.name);
    }
    return 0;
}

static int mind_uploads(struct bucket_sweep *sweep)
{
    g_autoptr(GPtrArray) versions = NULL;
    sweep->spare_from_ms = sweep->bucket->lock_ms ? INT64_MAX : sweep->began_ms - UNLOCKED_GRACE_MS;
    if (sweep->bucket->lock_ms)
        return 0;
    const int error = s3_versions(sweep->bucket->s3, PARTIAL_KEY, &versions, sweep->problem);
    if (!error && ((struct s3_version *)versions->pdata[versions->len - 1])->arrived_ms >=
                      sweep->spare_from_ms)
        sweep->spare_from_ms = 0;
    return error == -ENOENT ? 0 : error;
}

static int run_steps(struct bucket_sweep *sweep)
{
    struct bucket *bucket = sweep->bucket;
    const int error =
        mind_uploads(sweep)
            ?: shelf_relist(bucket, sweep->problem)
            ?: shelf_read(bucket, bucket->shelf, sweep->problem);
    if (error)
        return error;
    sweep->common = shelf_by_fingerprint(bucket, bucket->common);
    return prune_roots(sweep)
               ?: needs_gather(bucket, sweep->common, &sweep->needs, sweep->problem)
               ?: renew_packs(sweep)
               ?: renew_roots(sweep)
               ?: tidy(sweep, KEYS_KEY, true)
               ?: tidy(sweep, PROBE_KEY, false)
               ?: delete_discards(sweep)
               ?: check_common(sweep);
}

int bucket_sweep(struct bucket *bucket, struct problem *problem)
{
    g_autoptr(GPtrArray) discards = g_ptr_array_new_with_free_func(s3_version_free);
    g_autoptr(GPtrArray) candidates = g_ptr_array_new_with_free_func(s3_version_free);
    struct bucket_sweep sweep = {bucket,
                                 problem,
                                 s3_now(bucket->s3),
                                 bucket->horizon_ms,
                                 .discards = discards,
                                 .candidates = candidates};
    sweep.crew = (struct crew){CREW_WIDTH_MAX, do_chore, note_chore,
                               release_chore,  &sweep,   .problem = problem};
    const int error = crew_end(&sweep.crew, run_steps(&sweep));
    if (!error && sweep.needs.in_doubt)
        bucket_notice(bucket,
                      "warning: the bucket has snapshots that cannot be accounted for, so "
                      "all of it was renewed. `redoubt replicate --verify` names forgeries");
    if (!error && *sweep.trouble.text)
        bucket_notice(bucket, "warning: an old object could not be renewed or deleted: %s",
                      sweep.trouble.text);
    needs_clear(&sweep.needs);
    return error == -ENOENT ? -EREMOTEIO : error;
}

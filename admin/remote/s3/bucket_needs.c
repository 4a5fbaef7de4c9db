/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A snapshot needs its own packs, and of all others no more than its base does. So only those whose
 * base is gone, or will go sooner, need their whole account read.
 */
#include "admin/remote/s3/bucket_needs.h"

#include "admin/remote/s3/crew.h"
#include "common/bytes.h"

#include <errno.h>

#define USERS_MAX 64U
#define CENSUS_BUDGET_SHARES ((uint64_t)64 << 20) /* for all but the common snapshot */

struct needs_walk {
    struct bucket *bucket;
    const struct shelved *common;
    struct bucket_needs *needs;
    GHashTable *by_checksum;
    uint64_t census_shares; /* so far */
    struct problem *problem;
};

struct root_reading {
    struct shelved *entry;
    GByteArray *bytes;
    struct bucket_root root;
    int error;
    struct problem cause;
};

static unsigned hash_of_checksum(const void *checksum)
{
    return get_le32(checksum);
}

static gboolean checksums_equal(const void *a, const void *b)
{
    return memcmp(a, b, HASH_BYTES) == 0;
}

static int64_t lasts_until(const struct needs_walk *gathering, const struct shelved *entry)
{
    return entry->renewed_ms >= gathering->bucket->horizon_ms ? entry->renewed_ms : 0;
}

static bool base_covers(const struct needs_walk *gathering, const struct shelved *entry)
{
    const struct shelved *base = g_hash_table_lookup(gathering->by_checksum, entry->head.base);
    return base && lasts_until(gathering, base) >= lasts_until(gathering, entry);
}

static void add_need(struct needs_walk *gathering, const struct shelved *entry,
                     const struct pack_share *share, uint64_t user)
{
    struct bucket_needs *needs = gathering->needs;
    struct pack_need *need = g_hash_table_lookup(needs->packs, &share->pack);
    if (!need && g_hash_table_size(needs->packs) >= CENSUS_SHARES_MAX) {
        needs->in_doubt = true;
        return;
    }
    if (!need) {
        need = g_memdup2(&(struct pack_need){.pack = share->pack}, sizeof *need);
        g_hash_table_add(needs->packs, need);
    }
    need->for_common |= entry == gathering->common;
    if (!lasts_until(gathering, entry))
        return;
    need->until_ms = MAX(need->until_ms, entry->renewed_ms);
    need->bytes = max_u64(need->bytes, (uint64_t)MAX(share->bytes, 0));
    need->users |= user;
    need->keep_whole |= !user;
}

/* A forged root may fail in any way, and must not stop the sweep. */
static int fetch_root(void *context, void *job, struct problem *problem)
{
    (void)problem;
    struct root_reading *reading = job;
    reading->error = shelf_fetch(((struct needs_walk *)context)->bucket, reading->entry,
                                 &reading->bytes, &reading->root, &reading->cause);
    return 0;
}

static int read_census(struct needs_walk *gathering, const struct shelved *entry,
                       GHashTable *shares)
{
    gathering->census_shares += entry->head.census_shares;
    if (entry != gathering->common && gathering->census_shares > CENSUS_BUDGET_SHARES)
        return -EFBIG;
    return shares_add_census(shares, gathering->bucket->packs, &entry->head, gathering->problem);
}

/* Its bit among the users, or 0 if they are too many. */
static uint64_t enrol(struct needs_walk *gathering, struct shelved *entry)
{
    GPtrArray *users = gathering->needs->users;
    if (!lasts_until(gathering, entry) || users->len == USERS_MAX)
        return 0;
    g_ptr_array_add(users, entry);
    return (uint64_t)1 << (users->len - 1);
}

static int account_for(void *context, void *job)
{
    struct needs_walk *gathering = context;
    const struct root_reading *reading = job;
    struct shelved *entry = reading->entry;
    const bool whole = entry == gathering->common || !base_covers(gathering, entry);
    g_autoptr(GHashTable) shares = shares_new();
    int error = reading->error;
    if (!error && (whole || entry->head.own_in_census))
        error = read_census(gathering, entry, shares);
    if (error && (entry == gathering->common || error == -EINTR || error == -ECONNRESET))
        return reading->error ? problem_set(gathering->problem, error, "%s", reading->cause.text)
                              : error;
    /* Its successors may be counting on it. */
    gathering->needs->in_doubt |= error != 0;
    if (error)
        return 0;
    shares_add_stored(shares, reading->root.shares, reading->root.share_count, true);
    if (entry->head.census)
        add_need(gathering, entry, &(struct pack_share){.pack = entry->head.census}, 0);

    const uint64_t user = whole ? enrol(gathering, entry) : 0;
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, shares);
    for (void *share; g_hash_table_iter_next(&walk, &share, NULL);)
        if (whole || ((struct pack_share *)share)->own)
            add_need(gathering, entry, share, user);
    return 0;
}

static void release_reading(void *job)
{
    struct root_reading *reading = job;
    if (reading->bytes)
        g_byte_array_unref(reading->bytes);
    g_free(reading);
}

int needs_gather(struct bucket *bucket, const struct shelved *common, struct bucket_needs *needs,
                 struct problem *problem)
{
    *needs = (struct bucket_needs){shares_new(), g_ptr_array_new(), bucket->flooded};
    g_autoptr(GHashTable) by_checksum = g_hash_table_new(hash_of_checksum, checksums_equal);
    for (unsigned i = 0; i < bucket->shelf->len; i++)
        needs->in_doubt |= ((struct shelved *)bucket->shelf->pdata[i])->state == ROOT_REFUSED;
    g_autoptr(GPtrArray) sound = shelf_in_order(bucket);
    for (unsigned i = 0; i < sound->len; i++)
        g_hash_table_insert(by_checksum, ((struct shelved *)sound->pdata[i])->checksum,
                            sound->pdata[i]);
    struct needs_walk gathering = {bucket, common, needs, by_checksum, 0, problem};
    struct crew crew = {CREW_WIDTH_MAX,  fetch_root, account_for,
                        release_reading, &gathering, .problem = problem};
    for (unsigned i = 0; !crew.error && i < sound->len; i++)
        crew_add(&crew, g_memdup2(&(struct root_reading){.entry = sound->pdata[i]},
                                  sizeof(struct root_reading)));
    return crew_wait(&crew);
}

void needs_clear(struct bucket_needs *needs)
{
    if (needs->packs)
        g_hash_table_unref(needs->packs);
    if (needs->users)
        g_ptr_array_unref(needs->users);
    *needs = (struct bucket_needs){0};
}

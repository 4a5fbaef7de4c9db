/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How long a bucket locks and keeps, and when its locks are due. Anyone with the credentials can
 * write to the bucket, so all that could make a run do less comes from the source's side.
 */
#include "admin/remote/s3/bucket_state.h"

#include "admin/remote/s3/crew.h"
#include "common/bytes.h"
#include "common/members.h"
#include "volume/replica_terms.h"

#include <errno.h>

#define STRIDES_PER_LOCK 3
#define STRIDES_PER_KEEP 8 /* without locks */
#define STRIDE_MAX_MS (30 * DAY_MS)

int64_t terms_lock_date(const struct bucket *bucket)
{
    return bucket->lock_ms ? bucket->horizon_ms : 0;
}

static int64_t horizon_now(const struct bucket *bucket)
{
    const uint64_t wished_ms =
        bucket->lock_ms ? bucket->lock_ms / STRIDES_PER_LOCK
                        : (bucket->keep_ms ?: REPLICA_KEEP_DEFAULT_MS) / STRIDES_PER_KEEP;
    const uint64_t stride_ms = max_u64(min_u64(wished_ms, STRIDE_MAX_MS) / 1000, 1) * 1000;
    return (int64_t)(divide_up((uint64_t)s3_now(bucket->s3) + bucket->lock_ms + 1, stride_ms) *
                     stride_ms);
}

static uint64_t first_known(uint64_t asked, bool asked_for_none, const json_t *recalled,
                            uint64_t fallback)
{
    if (asked || asked_for_none)
        return min_u64(asked, LOCK_MS_MAX);
    return json_is_integer(recalled) ? min_u64((uint64_t)json_integer_value(recalled), LOCK_MS_MAX)
                                     : fallback;
}

/* With no snapshot in common nothing vouches for a root, so its word can only keep things longer.
 */
static uint64_t keep_of_newest(const struct bucket *bucket)
{
    g_autoptr(GPtrArray) sound = bucket->shelf ? shelf_in_order(bucket) : g_ptr_array_new();
    const struct shelved *newest = sound->len ? sound->pdata[sound->len - 1] : NULL;
    if (!newest)
        return REPLICA_KEEP_DEFAULT_MS;
    return newest->head.keep_ms ? max_u64(newest->head.keep_ms, REPLICA_KEEP_DEFAULT_MS) : 0;
}

static uint64_t shorter_keep(uint64_t a, uint64_t b)
{
    return a && b ? min_u64(a, b) : a ?: b;
}

static void decide(struct bucket *bucket, const struct shelved *common)
{
    const struct bucket_options *asked = &bucket->asked;
    const json_t *recalled = member_flag(bucket->recalled, "hearsay") ? NULL : bucket->recalled;
    bucket->keep_ms =
        first_known(asked->keep_ms, asked->no_pruning, json_object_get(recalled, "keep_ms"),
                    common ? common->head.keep_ms : keep_of_newest(bucket));
    bucket->lock_ms =
        first_known(asked->lock_ms, asked->no_lock, json_object_get(recalled, "lock_ms"),
                    common ? common->head.lock_ms
                           : min_u64(REPLICA_LOCK_DEFAULT_MS, bucket->keep_ms ?: UINT64_MAX));
    bucket->shortest_keep_ms =
        shorter_keep(shorter_keep(bucket->keep_ms, common ? common->head.keep_ms : 0),
                     min_u64(member_number(bucket->recalled, "shortest_keep_ms"), LOCK_MS_MAX));
    bucket->horizon_ms = horizon_now(bucket);
}

static int refuse_bucket(const char *fault, struct problem *problem)
{
    return problem_set(problem, -ENOTSUP,
                       "the bucket accepts a lock, but %s. Use one with Object Lock in compliance "
                       "mode, or give --lock 0 for a copy that anyone with the credentials can "
                       "delete",
                       fault);
}

static int try_lock(struct bucket *bucket, const struct s3_version *probe, struct problem *problem)
{
    int64_t until_ms = 0;
    int error = s3_lock(bucket->s3, probe, bucket->horizon_ms, problem)
                    ?: s3_get_lock(bucket->s3, probe, &until_ms, problem);
    if (error)
        return error;
    if (until_ms < bucket->horizon_ms)
        return refuse_bucket("does not show it afterwards, which takes s3:GetObjectRetention",
                             problem);
    error = s3_delete(bucket->s3, probe, problem);
    if (error && error != -EACCES && error != -EREMOTEIO)
        return error;
    error = s3_get_lock(bucket->s3, probe, &until_ms, problem);
    return error == -ENOENT ? refuse_bucket("deleted a locked object when asked to", problem)
                            : error;
}

/* Some servers take the headers and lock nothing. The probe is also renewed once, by a second. */
static int prove_locks(struct bucket *bucket, struct problem *problem)
{
    if (!bucket->lock_ms || bucket->proven)
        return 0;
    struct s3_version *probe = NULL;
    const int error = s3_put(bucket->s3, PROBE_KEY, (struct iovec[2]){{(char *)"\n", 1}},
                             bucket->horizon_ms - 1000, &probe, problem)
                          ?: try_lock(bucket, probe, problem);
    s3_version_free(probe);
    bucket->proven = !error;
    return error;
}

int terms_begin(struct bucket *bucket, struct problem *problem)
{
    decide(bucket, NULL);
    const int error = prove_locks(bucket, problem);
    if (!error && (!(bucket->asked.lock_ms || bucket->asked.no_lock) ||
                   !(bucket->asked.keep_ms || bucket->asked.no_pruning)))
        bucket_notice(bucket, "the new replica %s; --lock and --keep change that",
                      terms_describe(bucket->lock_ms, bucket->keep_ms).text);
    return error;
}

int terms_keep_up(struct bucket *bucket, struct problem *problem)
{
    const int64_t before_ms = bucket->horizon_ms;
    if (horizon_now(bucket) <= before_ms)
        return 0;
    bucket->horizon_ms = horizon_now(bucket);
    const int error = bucket_sweep(bucket, problem);
    if (error)
        bucket->horizon_ms = before_ms;
    else if (bucket->asked.renewed)
        bucket->asked.renewed(bucket->asked.context, bucket->horizon_ms);
    return error;
}

struct pack_locking {
    struct s3 *s3;
    int64_t until_ms;
};

static int lock_pack(void *context, void *job, struct problem *problem)
{
    const struct pack_locking *locking = context;
    const struct pack_name name = pack_name(((const struct pack_share *)job)->pack);
    g_autoptr(GPtrArray) versions = NULL;
    return s3_versions(locking->s3, name.key, &versions, problem)
               ?: s3_lock(locking->s3, versions->pdata[0], locking->until_ms, problem);
}

int lock_packs(struct bucket *bucket, GHashTable *shares, bool only_own, int64_t until_ms,
               struct problem *problem)
{
    struct pack_locking locking = {bucket->s3, until_ms};
    struct crew crew = {CREW_WIDTH_MAX, lock_pack, .context = &locking, .problem = problem};
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, shares);
    for (void *share; !crew.error && g_hash_table_iter_next(&walk, &share, NULL);)
        if (!only_own || ((struct pack_share *)share)->own)
            crew_add(&crew, share);
    return crew_wait(&crew);
}

/* The root comes last: if it is still there then, no sweep has taken anything that it needs. */
int lock_snapshot(struct bucket *bucket, struct shelved *entry, int64_t until_ms,
                  struct problem *problem)
{
    g_autoptr(GByteArray) bytes = NULL;
    g_autoptr(GHashTable) shares = shares_new();
    struct bucket_root root;
    int error = shelf_fetch(bucket, entry, &bytes, &root, problem)
                    ?: shares_add_census(shares, bucket->packs, &root.head, problem);
    if (error)
        return error;
    shares_add_stored(shares, root.shares, root.share_count, false);
    if (root.head.census)
        shares_add(shares, root.head.census, 1, false);
    error = lock_packs(bucket, shares, false, until_ms, problem)
                ?: s3_lock(bucket->s3, bucket->volume, until_ms, problem)
                ?: s3_lock(bucket->s3, entry->object, until_ms, problem);
    if (error)
        return error;
    entry->locked_until_ms = MAX(entry->locked_until_ms, until_ms);
    entry->renewed_ms = MAX(entry->renewed_ms, until_ms);
    return 0;
}

static bool was_swept(const struct bucket *bucket, const struct shelved *common)
{
    return (int64_t)member_number(bucket->recalled, "locked_until_ms") == bucket->horizon_ms &&
           member_number(bucket->recalled, "lock_ms") == bucket->lock_ms &&
           member_number(bucket->recalled, "keep_ms") == bucket->keep_ms &&
           (common ? common->locked_until_ms >= terms_lock_date(bucket)
                   : !member_flag(bucket->recalled, "hearsay"));
}

/* From then on anything could be replaced, and only the key can tell that nothing was. */
static void note_lapse(struct bucket_call *call, const struct shelved *common)
{
    const struct bucket *bucket = call->bucket;
    const int64_t recalled_ms = (int64_t)member_number(bucket->recalled, "locked_until_ms");
    const int64_t until_ms = recalled_ms ?: common ? common->locked_until_ms : 0;
    const uint64_t lock_ms = recalled_ms ? member_number(bucket->recalled, "lock_ms")
                             : common    ? common->head.lock_ms
                                         : 0;
    if (!common || !lock_ms || !until_ms || until_ms > s3_now(bucket->s3))
        return;
    json_object_set_new(call->result, "lapsed_ms", json_integer(until_ms));
    bucket_notice(bucket,
                  "warning: the bucket's locks ran out at %s, so it may have been altered since. "
                  "Check it once with --verify",
                  format_time(until_ms).text);
}

/* The last sweep renewed all that outlives the horizon, and later snapshots came locked. */
static void credit_last_sweep(struct bucket *bucket)
{
    int64_t expiry_ms = INT64_MAX;
    for (unsigned i = bucket->shelf->len; i-- > 0;) {
        struct shelved *entry = bucket->shelf->pdata[i];
        if (entry->locked_until_ms >= bucket->horizon_ms && expiry_ms > bucket->horizon_ms)
            entry->renewed_ms = bucket->horizon_ms;
        if (bucket->keep_ms)
            expiry_ms = entry->object->arrived_ms + (int64_t)bucket->keep_ms;
    }
}

static void report_terms(struct bucket_call *call)
{
    struct bucket *bucket = call->bucket;
    json_object_update_new(call->result,
                           json_pack("{s:I, s:I, s:I, s:I, s:o}", "shortest_keep_ms",
                                     (json_int_t)bucket->shortest_keep_ms, "lock_ms",
                                     (json_int_t)bucket->lock_ms, "keep_ms",
                                     (json_int_t)bucket->keep_ms, "locked_until_ms",
                                     (json_int_t)bucket->horizon_ms, "pruned", bucket->pruned));
    bucket->pruned = json_array();
}

int bucket_run_renew(struct bucket_call *call)
{
    struct bucket *bucket = call->bucket;
    int error = shelf_open(bucket, call->problem);
    if (error)
        return error;
    g_strlcpy(bucket->common, member_text(call->arguments, "common"), sizeof bucket->common);
    const struct shelved *common = shelf_by_fingerprint(bucket, bucket->common);
    if (!common && (error = shelf_read_newest(bucket, 1, call->problem)))
        return error;
    decide(bucket, common);
    note_lapse(call, common);
    if (!member_number(bucket->recalled, "lock_ms"))
        error = prove_locks(bucket, call->problem);
    if (!error && was_swept(bucket, common))
        credit_last_sweep(bucket);
    else if (!error)
        error = bucket_sweep(bucket, call->problem);
    if (!error)
        report_terms(call);
    return error;
}

int bucket_run_settle(struct bucket_call *call)
{
    if (call->bucket->flooded)
        return problem_set(call->problem, -EOVERFLOW,
                           "the bucket has over %u snapshots, so someone else may be writing to "
                           "it. All its locks were renewed. Change the credentials, and replicate "
                           "to a new prefix",
                           SNAPSHOTS_MAX);
    if (call->bucket->has_partial) /* of a snapshot that has arrived, or never will */
        partial_forget(call->bucket, 0);
    report_terms(call);
    return 0;
}

int bucket_run_lock(struct bucket_call *call)
{
    struct bucket *bucket = call->bucket;
    if (!bucket->lock_ms)
        return problem_set(call->problem, -EPERM,
                           "the bucket is used with --lock 0, so nothing can be locked there");
    struct shelved *entry =
        shelf_by_fingerprint(bucket, member_text(call->arguments, "fingerprint"));
    if (!entry)
        return problem_set(call->problem, -ENOENT, "the bucket no longer has the snapshot '%s'",
                           member_text(call->arguments, "name"));
    const int64_t now_ms = s3_now(bucket->s3);
    const uint64_t lock_ms = min_u64(member_number(call->arguments, "lock_ms"), LOCK_MS_MAX);
    const int64_t until_ms = (int64_t)divide_up((uint64_t)now_ms + lock_ms, 1000) * 1000;
    const int error =
        entry->renewed_ms < until_ms ? lock_snapshot(bucket, entry, until_ms, call->problem) : 0;
    json_object_set_new(call->result, "lock_remaining_ms",
                        json_integer(entry->renewed_ms - now_ms));
    return error;
}

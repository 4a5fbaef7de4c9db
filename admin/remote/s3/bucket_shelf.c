/* SPDX-License-Identifier: BSD-3-Clause */
/* Which snapshots a bucket has. One listing names them all, and each is read when it is needed. */
#include "admin/remote/s3/bucket_keys.h"

#include "admin/remote/s3/crew.h"
#include "common/bytes.h"

#include <errno.h>

#define VOLUME_BYTES 32
#define VOLUME_VERSION 8
#define VOLUME_FEATURES 12
#define VOLUME_ID 16
#define LAYOUT_VERSION 1
#define PARENT_DISTANCE_MAX 10000U
#define ARRIVAL_GRAIN_MS 1000 /* some servers give whole seconds */

static const uint8_t MAGIC[8] = {'R', 'D', 'B', 'T', 'B', 'U', 'C', 'K'};

static void free_entry(void *entry)
{
    s3_version_free(((struct shelved *)entry)->object);
    g_free(entry);
}

static int compare_times(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_arrival(const void *left, const void *right)
{
    const struct shelved *a = *(void *const *)left, *b = *(void *const *)right;
    return compare_times(a->object->arrived_ms, b->object->arrived_ms)
               ?: compare_times(a->record.wall_ms, b->record.wall_ms);
}

/* A flood comes after what it means to hide. */
static void trim_shelf(struct bucket *bucket)
{
    g_ptr_array_sort(bucket->shelf, by_arrival);
    bucket->flooded |= bucket->shelf->len > SNAPSHOTS_MAX;
    g_ptr_array_set_size(bucket->shelf, (int)MIN(bucket->shelf->len, SNAPSHOTS_MAX));
}

static struct shelved *shelve(struct bucket *bucket, const struct s3_version *object)
{
    struct shelved *entry = g_new0(struct shelved, 1);
    entry->object = s3_version_copy(object);
    g_ptr_array_add(bucket->shelf, entry);
    return entry;
}

static int take_listed(void *context, GPtrArray *versions)
{
    struct bucket *bucket = context;
    const struct s3_version *oldest = versions->pdata[0];
    if (root_key_is_valid(oldest->key))
        shelve(bucket, oldest);
    if (bucket->shelf->len > SNAPSHOTS_MAX + SNAPSHOTS_MAX / 8)
        trim_shelf(bucket);
    return 0;
}

int shelf_relist(struct bucket *bucket, struct problem *problem)
{
    if (bucket->shelf)
        g_ptr_array_unref(bucket->shelf);
    bucket->shelf = g_ptr_array_new_with_free_func(free_entry);
    bucket->flooded = false;
    const int error =
        s3_list(bucket->s3, ROOTS_FOLDER, &(struct s3_lister){take_listed, NULL, bucket}, problem);
    trim_shelf(bucket);
    if (error)
        g_ptr_array_unref(g_steal_pointer(&bucket->shelf));
    return error;
}

static int read_volume(struct bucket *bucket, struct problem *problem)
{
    g_autoptr(GPtrArray) versions = NULL;
    uint8_t bytes[VOLUME_BYTES];
    int error = s3_versions(bucket->s3, VOLUME_KEY, &versions, problem);
    if (error == -ENOENT)
        return problem_set(problem, error,
                           "the bucket has no replica under that prefix: check the address");
    if (error ||
        (error = s3_get_range(bucket->s3, versions->pdata[0], 0, sizeof bytes, bytes, problem)))
        return error;
    if (memcmp(bytes, MAGIC, sizeof MAGIC) != 0)
        return problem_set(problem, -EEXIST,
                           "the prefix holds an object `volume` that is not Redoubt's: choose "
                           "another prefix");
    if (get_le32(bytes + VOLUME_VERSION) != LAYOUT_VERSION || get_le32(bytes + VOLUME_FEATURES))
        return problem_set(problem, -EPROTO,
                           "a later release wrote this bucket, in a layout that this one cannot "
                           "read: upgrade Redoubt here");
    memcpy(bucket->volume_id, bytes + VOLUME_ID, VOLUME_ID_BYTES);
    bucket->volume = s3_version_copy(versions->pdata[0]);
    return 0;
}

int shelf_open(struct bucket *bucket, struct problem *problem)
{
    const int error = bucket->volume ? 0 : read_volume(bucket, problem);
    return error || bucket->shelf ? error : shelf_relist(bucket, problem);
}

int shelf_create(struct bucket *bucket, const uint8_t *volume_id, struct problem *problem)
{
    uint8_t bytes[VOLUME_BYTES] = {0};
    memcpy(bytes, MAGIC, sizeof MAGIC);
    put_le32(bytes + VOLUME_VERSION, LAYOUT_VERSION);
    memcpy(bytes + VOLUME_ID, volume_id, VOLUME_ID_BYTES);
    return s3_put(bucket->s3, VOLUME_KEY, (struct iovec[2]){{bytes, sizeof bytes}},
                  terms_lock_date(bucket), NULL, problem);
}

static void examine(const struct bucket *bucket, struct shelved *entry, const GByteArray *bytes)
{
    struct bucket_root root;
    struct stream_header header;
    entry->state = ROOT_JUNK;
    if (!root_decode(bytes, &root) || !root_is_whole(bytes) ||
        !header_examine(&root, &header, entry->keys_hash) ||
        memcmp(header.volume_id, bucket->volume_id, VOLUME_ID_BYTES) != 0 ||
        !hash_equal(header.snapshot.digest, root.head.top.digest) ||
        !g_str_equal(root_name(&header.snapshot).key, entry->object->key))
        return;
    entry->state = ROOT_SOUND;
    entry->head = root.head;
    entry->record = header.snapshot;
    memcpy(entry->checksum, root.checksum, HASH_BYTES);
}

static int read_entry(void *context, void *job, struct problem *problem)
{
    const struct bucket *bucket = context;
    struct shelved *entry = job;
    g_autoptr(GByteArray) bytes = NULL;
    const int error =
        s3_get(bucket->s3, entry->object, ROOT_BYTES_MAX, &bytes, &entry->locked_until_ms, problem);
    if (!error)
        examine(bucket, entry, bytes);
    else if (error == -ENOENT)
        entry->state = ROOT_GONE;
    else if (error == -EBADMSG)
        entry->state = ROOT_JUNK;
    /* An intruder can store an object that only he may read, encrypted or archived. */
    else if (error == -EACCES || error == -EREMOTEIO)
        entry->state = ROOT_REFUSED;
    else
        return error;
    return 0;
}

int shelf_read(struct bucket *bucket, const GPtrArray *entries, struct problem *problem)
{
    struct crew crew = {CREW_WIDTH_MAX, read_entry, .context = bucket, .problem = problem};
    for (unsigned i = 0; !crew.error && i < entries->len; i++)
        if (((struct shelved *)entries->pdata[i])->state == ROOT_UNREAD)
            crew_add(&crew, entries->pdata[i]);
    const int error = crew_wait(&crew);
    g_ptr_array_sort(bucket->shelf, by_arrival);
    return error;
}

int shelf_read_one(struct bucket *bucket, struct shelved *entry, struct problem *problem)
{
    return entry->state == ROOT_UNREAD ? read_entry(bucket, entry, problem) : 0;
}

int shelf_read_newest(struct bucket *bucket, unsigned count, struct problem *problem)
{
    int error = 0;
    unsigned left = bucket->shelf->len, sound = 0;
    g_autoptr(GPtrArray) listed = g_ptr_array_copy(bucket->shelf, NULL, NULL);
    g_ptr_array_set_free_func(listed, NULL);
    while (!error && left && sound < count) {
        g_autoptr(GPtrArray) batch = g_ptr_array_new();
        while (left && batch->len < CREW_WIDTH_MAX)
            g_ptr_array_add(batch, listed->pdata[--left]);
        error = shelf_read(bucket, batch, problem);
        for (unsigned i = 0; i < batch->len; i++)
            sound += ((struct shelved *)batch->pdata[i])->state == ROOT_SOUND;
    }
    return error;
}

int shelf_read_named(struct bucket *bucket, const char *const *names, struct problem *problem)
{
    g_autoptr(GPtrArray) wanted = g_ptr_array_new();
    g_autoptr(GHashTable) parts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (; names && *names; names++) {
        struct snapshot_record record = {0};
        g_strlcpy(record.name, *names, sizeof record.name);
        g_hash_table_add(parts, g_strndup(root_name(&record).key, ROOT_NAME_PART_BYTES));
    }
    for (unsigned i = 0; i < bucket->shelf->len; i++) {
        struct shelved *entry = bucket->shelf->pdata[i];
        g_autofree char *part = g_strndup(entry->object->key, ROOT_NAME_PART_BYTES);
        if (g_hash_table_contains(parts, part))
            g_ptr_array_add(wanted, entry);
    }
    return shelf_read(bucket, wanted, problem);
}

int shelf_fetch(const struct bucket *bucket, const struct shelved *entry, GByteArray **bytes,
                struct bucket_root *root, struct problem *problem)
{
    const int error = s3_get(bucket->s3, entry->object, ROOT_BYTES_MAX, bytes, NULL, problem);
    if (error && error != -ENOENT)
        return error;
    if (!error && root_decode(*bytes, root) && root_is_whole(*bytes) &&
        hash_equal(root->checksum, entry->checksum))
        return 0;
    return problem_set(problem, -ESTALE, "the snapshot '%s' has just been pruned from the bucket",
                       entry->record.name);
}

int shelf_add(struct bucket *bucket, const struct snapshot_record *record, const GByteArray *root,
              struct problem *problem)
{
    struct s3_version *stored;
    const int error =
        s3_put(bucket->s3, root_name(record).key, (struct iovec[2]){{root->data, root->len}},
               terms_lock_date(bucket), &stored, problem);
    if (error)
        return error;
    /* Another run may have come first, and then its root is the one that counts. */
    g_autoptr(GPtrArray) versions = NULL;
    const int listing = s3_versions(bucket->s3, stored->key, &versions, problem);
    struct shelved *entry = listing ? NULL : shelve(bucket, versions->pdata[0]);
    const bool is_ours = entry && g_str_equal(entry->object->id, stored->id);
    g_hash_table_add(bucket->stored, g_strdup(stored->key));
    s3_version_free(stored);
    if (!entry)
        return listing == -ENOENT ? -EREMOTEIO : listing;
    if (!is_ours)
        return read_entry(bucket, entry, problem)
                   ?: entry->state == ROOT_SOUND
                      ? 0
                      : problem_set(
                            problem, -EEXIST,
                            "the bucket has a damaged or forged object in the place of '%s', "
                            "so that snapshot cannot be stored; later ones can",
                            record->name);
    examine(bucket, entry, root);

    entry->locked_until_ms = terms_lock_date(bucket);
    entry->renewed_ms = bucket->horizon_ms;
    return 0;
}

/* Neither a date in the future nor a late arrival makes a snapshot the newest. */
static int64_t date_of(const struct shelved *entry)
{
    return MIN(entry->record.wall_ms, entry->object->arrived_ms + ARRIVAL_GRAIN_MS);
}

static int by_date(const void *left, const void *right)
{
    return compare_times(date_of(*(void *const *)left), date_of(*(void *const *)right))
               ?: by_arrival(left, right);
}

GPtrArray *shelf_in_order(const struct bucket *bucket)
{
    GPtrArray *sound = g_ptr_array_new();
    for (unsigned i = 0; i < bucket->shelf->len; i++)
        if (((struct shelved *)bucket->shelf->pdata[i])->state == ROOT_SOUND)
            g_ptr_array_add(sound, bucket->shelf->pdata[i]);
    g_ptr_array_sort(sound, by_date);
    return sound;
}

unsigned shelf_parent(const GPtrArray *ordered, unsigned index)
{
    const uint8_t *base = ((const struct shelved *)ordered->pdata[index])->head.base;
    for (unsigned place = index; place > 0 && index - place < PARENT_DISTANCE_MAX; place--)
        if (memcmp(((const struct shelved *)ordered->pdata[place - 1])->checksum, base,
                   HASH_BYTES) == 0)
            return place;
    return 0;
}

struct shelved *shelf_by_fingerprint(const struct bucket *bucket, const char *fingerprint)
{
    struct shelved *found = NULL;
    for (unsigned i = bucket->shelf->len; !found && i-- > 0;) {
        struct shelved *entry = bucket->shelf->pdata[i];
        json_t *own = entry->state == ROOT_SOUND ? fingerprint_of(&entry->record) : NULL;
        found = own && g_str_equal(json_string_value(own), fingerprint) ? entry : NULL;
        json_decref(own);
    }
    return found;
}

struct shelved *shelf_by_record(const struct bucket *bucket, const struct snapshot_record *record)
{
    const struct root_name name = root_name(record);
    for (unsigned i = bucket->shelf->len; i-- > 0;) {
        struct shelved *entry = bucket->shelf->pdata[i];
        if (entry->state == ROOT_SOUND && g_str_equal(entry->object->key, name.key))
            return entry;
    }
    return NULL;
}

static struct shelved *latest_named(const struct bucket *bucket, const char *name, bool *any_unread)
{
    struct shelved *found = NULL;
    struct snapshot_record record = {0};
    g_strlcpy(record.name, name, sizeof record.name);
    const struct root_name sought = root_name(&record);
    *any_unread = false;
    for (unsigned i = 0; i < bucket->shelf->len; i++) {
        struct shelved *entry = bucket->shelf->pdata[i];
        if (memcmp(entry->object->key, sought.key, ROOT_NAME_PART_BYTES) != 0)
            continue;
        *any_unread |= entry->state == ROOT_UNREAD;
        if (entry->state == ROOT_SOUND && g_str_equal(entry->record.name, name) &&
            (!found || by_date(&entry, &found) >= 0))
            found = entry;
    }
    return found;
}

int shelf_find(struct bucket *bucket, const char *name, struct shelved **entry,
               struct problem *problem)
{
    bool any_unread;
    int error = shelf_open(bucket, problem);
    if (error)
        return error;
    *entry = latest_named(bucket, name, &any_unread);
    if (any_unread && !(error = shelf_read_named(bucket, (const char *[]){name, NULL}, problem)))
        *entry = latest_named(bucket, name, &any_unread);
    if (error || *entry)
        return error;
    problem_set(problem, 0, "the bucket has no snapshot named '%s'", name);
    return -ENOENT;
}

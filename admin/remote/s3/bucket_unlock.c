/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds a bucket's keys from a passphrase, and hides the snapshots that they do not vouch for. */
#include "admin/remote/s3/bucket_keys.h"

#include "crypto/key_table.h"
#include "volume/key_trail.h"
#include "volume/unlock.h"

#include <errno.h>

/* The roots in their order of arrival, and then the versions of `keys`. */
struct bucket_arrivals {
    struct bucket *bucket;
    struct problem *problem;
    int error; /* of the network */
    GPtrArray *roots, *versions;
    const struct shelved *loaded; /* a root that came with `keys`, or NULL */
    struct key_bundle keys;
    /* The earliest links of all, and those of the arrival at hand, which no flood can crowd out. */
    struct key_links links;
    uint32_t earliest;
};

static size_t count_of(const struct bucket_arrivals *arrivals)
{
    return arrivals->roots->len + (arrivals->versions ? arrivals->versions->len : 0);
}

static int load_keys(struct bucket_arrivals *arrivals, size_t index)
{
    const unsigned roots = arrivals->roots->len;
    const struct shelved *entry = index < roots ? arrivals->roots->pdata[index] : NULL;
    if (arrivals->error ||
        (entry && arrivals->loaded && hash_equal(entry->keys_hash, arrivals->loaded->keys_hash)))
        return arrivals->error;
    const int error =
        entry ? keys_of_root(arrivals->bucket, entry, &arrivals->keys, arrivals->problem)
              : keys_of_version(arrivals->bucket, arrivals->versions->pdata[index - roots],
                                &arrivals->keys, arrivals->problem);
    arrivals->loaded = error ? NULL : entry;
    if (error && error != -ESTALE && error != -EBADMSG)
        arrivals->error = error;
    if (error)
        return error;
    arrivals->links.count = arrivals->earliest;
    (void)key_links_merge(&arrivals->links, arrivals->keys.links.link, arrivals->keys.links.count);
    return 0;
}

static int get_arrival(void *context, size_t index, struct key_arrival *arrival)
{
    struct bucket_arrivals *arrivals = context;
    const int error = load_keys(arrivals, index);
    arrival->keyslots = arrivals->keys.keyslots;
    if ((arrival->has_record = index < arrivals->roots->len))
        arrival->record = ((struct shelved *)arrivals->roots->pdata[index])->record;
    return error;
}

static void gather_earliest_links(struct bucket_arrivals *arrivals)
{
    for (size_t i = 0; i < count_of(arrivals); i++)
        if (load_keys(arrivals, i) == 0)
            arrivals->earliest = MIN(arrivals->links.count, KEY_LINKS_MAX / 2);
}

static bool is_present_set(const struct keyslots *keyslots, const struct key_finding *finding)
{
    struct key_table_info table;
    key_table_describe(&keyslots->table, &table);
    return keyslots_find(keyslots, finding->opened.slot[finding->slot]) < KEYSLOT_COUNT &&
           table.epoch == keyring_current(finding->keyring)->epoch &&
           key_table_authentic(&keyslots->table, finding->keyring);
}

/* Follows every arrival's links, and leaves the keys that a new replica is to have. */
static int settle(struct bucket_arrivals *arrivals, struct key_finding *finding,
                  struct key_bundle *present)
{
    present->keyslots = finding->opened;
    for (size_t i = 0; i < count_of(arrivals); i++) {
        const struct shelved *before = arrivals->loaded;
        struct key_links *links = &arrivals->keys.links;
        struct keyring *whole;
        if (load_keys(arrivals, i) != 0 || (i && before && before == arrivals->loaded))
            continue;
        if (key_links_follow(links, finding->keyring, &whole) != 0)
            return -ENOMEM;
        keyring_free(finding->keyring);
        finding->keyring = whole;
        if (key_links_sift(links, whole, 0) == 0)
            (void)key_links_merge(&present->links, links->link, links->count);
        if (is_present_set(&arrivals->keys.keyslots, finding))
            present->keyslots = arrivals->keys.keyslots;
    }
    return 0;
}

static int find_keys(struct bucket *bucket, GPtrArray *roots, const struct passphrase *passphrase,
                     struct problem *problem)
{
    g_autoptr(GPtrArray) versions = NULL;
    int error = s3_versions(bucket->s3, KEYS_KEY, &versions, problem);
    if (error && error != -ENOENT)
        return error;
    g_autofree struct bucket_arrivals *arrivals = zeroed(sizeof *arrivals);
    g_autofree struct key_bundle *present = zeroed(sizeof *present);
    arrivals->bucket = bucket;
    arrivals->problem = problem;
    arrivals->roots = roots;
    arrivals->versions = versions;
    gather_earliest_links(arrivals);
    const struct key_trail trail = {bucket->volume_id, &arrivals->links, count_of(arrivals),
                                    get_arrival, arrivals};
    struct key_finding finding;
    error =
        key_trail_follow(&trail, 0, passphrase, &finding) ?: settle(arrivals, &finding, present);
    keyring_free(finding.branch);
    if (error || arrivals->error) {
        keyring_free(finding.keyring);
        return arrivals->error
                   ?: explain_unlocking(error, passphrase, finding.memory_needed, problem);
    }
    bucket->keyring = finding.keyring;
    g_free(bucket->keys);
    bucket->keys = g_steal_pointer(&present);
    return 0;
}

static void hide_forged(struct bucket *bucket, const GPtrArray *roots)
{
    unsigned forged = 0;
    for (unsigned i = 0; i < roots->len; i++) {
        struct shelved *entry = roots->pdata[i];
        if (!snapshot_record_authentic(&entry->record, bucket->keyring)) {
            entry->state = ROOT_HIDDEN;
            forged++;
        }
    }
    if (forged)
        bucket_notice(bucket,
                      "warning: left out %u of the bucket's snapshots, which are forged, or were "
                      "made after this key was changed or removed",
                      forged);
}

/* A name can come back after its snapshot was deleted, but no replica takes it twice. */
static void hide_namesakes(struct bucket *bucket)
{
    g_autoptr(GPtrArray) sound = shelf_in_order(bucket);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = sound->len; i-- > 0;) {
        struct shelved *entry = sound->pdata[i];
        if (g_hash_table_add(names, entry->record.name))
            continue;
        entry->state = ROOT_HIDDEN;
        bucket_notice(bucket, "left out an earlier snapshot that is also named '%s'",
                      entry->record.name);
    }
}

static void tell_of_unreadable(const struct bucket *bucket)
{
    unsigned count = 0;
    for (unsigned i = 0; i < bucket->shelf->len; i++) {
        const enum root_state state = ((struct shelved *)bucket->shelf->pdata[i])->state;
        count += state == ROOT_JUNK || state == ROOT_REFUSED;
    }
    if (count)
        bucket_notice(bucket,
                      "warning: left out %u of the objects in " ROOTS_FOLDER ", which are damaged "
                      "or forged, or which the server does not give out",
                      count);
}

int bucket_unlock(struct bucket *bucket, enum key_wish wish, struct problem *problem)
{
    if (bucket->key_was_sought)
        return 0;
    const struct passphrase *passphrase = NULL;
    int error = shelf_open(bucket, problem);
    if (error)
        return error;
    error = bucket->control.passphrase
                ? bucket->control.passphrase(bucket->control.context, NULL, wish != KEY_IF_GIVEN,
                                             &passphrase, problem)
                : problem_set(problem, -ENOKEY, "this needs the volume's key");
    if (error && (error != -ENOKEY || wish == KEY_NEEDED))
        return error;
    if (error && wish == KEY_IF_AT_HAND)
        bucket_notice(bucket, "warning: without the key, forged snapshots are copied too; give "
                              "--key-file to leave them out");
    if ((error = shelf_read(bucket, bucket->shelf, problem)))
        return error;
    tell_of_unreadable(bucket);

    g_autoptr(GPtrArray) roots = g_ptr_array_new();
    for (unsigned i = 0; passphrase && i < bucket->shelf->len; i++)
        if (((struct shelved *)bucket->shelf->pdata[i])->state == ROOT_SOUND)
            g_ptr_array_add(roots, bucket->shelf->pdata[i]);
    if (roots->len && (error = find_keys(bucket, roots, passphrase, problem)))
        return error;
    hide_forged(bucket, roots);
    if (wish != KEY_IF_GIVEN)
        hide_namesakes(bucket);
    bucket->key_was_sought = true;
    return 0;
}

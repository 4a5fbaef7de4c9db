/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/bucket_repack.h"

#include <errno.h>

#define STORED_BYTES_MAX (PACK_BYTES_MAX + ((size_t)1 << 20))

static int points_to(struct bucket *bucket, const struct shelved *user, uint64_t pack,
                     const struct pack_item *item, bool *does, struct problem *problem)
{
    const unsigned level = item->kind == ITEM_BLOCK ? 0 : item->kind;
    struct bucket_node node;
    struct bucket_ref ref = user->head.top;
    struct seal seal;
    /* The parent says where a node is, so the node itself need not be read. */
    const unsigned holder = item->kind == ITEM_BLOCK ? 0 : level + 1;
    const int error = holder > MAP_HEIGHT ? 0
                                          : bucket_map_find(bucket->map, &user->head.top, holder,
                                                            item->block, NULL, &node, problem);
    if (error)
        return error;
    if (item->kind == ITEM_BLOCK)
        ref.place = bucket_leaf_get(&node, bucket_node_entry(0, item->block), &seal);
    else if (holder <= MAP_HEIGHT)
        ref = bucket_node_child(&node, bucket_node_entry(holder, item->block));
    *does = place_equal(ref.place, (struct pack_place){pack, item->offset});
    return 0;
}

/* Leaves in `items` those that some user's map points to. */
static int keep_needed(struct bucket *bucket, const struct repacking *repacking, GArray *items,
                       struct problem *problem)
{
    const uint64_t pack = pack_id_of(repacking->original->key);
    uint64_t bytes = 0;
    unsigned kept = 0;
    for (unsigned i = 0; i < items->len; i++) {
        const struct pack_item item = g_array_index(items, struct pack_item, i);
        bool needed = item.kind == ITEM_CENSUS;
        for (unsigned user = 0; !needed && user < repacking->users->len; user++) {
            const int error =
                points_to(bucket, repacking->users->pdata[user], pack, &item, &needed, problem);
            if (error)
                return error;
        }
        if (needed)
            g_array_index(items, struct pack_item, kept++) = item;
        bytes += needed ? item.length : 0;
    }
    g_array_set_size(items, kept);
    /* The shares and the maps are two accounts of one thing. Where they differ, nothing goes. */
    return kept && bytes >= repacking->least_bytes &&
                   is_worth_repacking(bytes, repacking->original->size)
               ? 0
               : -ECANCELED;
}

static bool lies_within(const struct pack_item *item, const GByteArray *pack)
{
    return item->position + item->length <= pack->len;
}

static bool holds_all(const GByteArray *copy, const GArray *needed, const GByteArray *original)
{
    g_autoptr(GArray) items = pack_index_parse(copy->data, copy->len);
    unsigned found = 0;
    for (unsigned i = 0; items && i < items->len && found < needed->len; i++) {
        const struct pack_item *has = &g_array_index(items, struct pack_item, i);
        const struct pack_item *want = &g_array_index(needed, struct pack_item, found);
        found +=
            has->offset == want->offset && has->length == want->length && has->kind == want->kind &&
            has->block == want->block && lies_within(has, copy) &&
            memcmp(copy->data + has->position, original->data + want->position, want->length) == 0;
    }
    return found == needed->len;
}

static int check_copy(struct s3 *s3, const struct repacking *repacking, const GArray *needed,
                      const GByteArray *original, struct problem *problem)
{
    g_autoptr(GByteArray) copy = NULL;
    /* A true copy is no use under a key that its maker can take away. */
    const int error = s3_compare_storage(s3, repacking->original, repacking->second, problem)
                          ?: s3_get(s3, repacking->second, original->len, &copy, NULL, problem);
    if (error && error != -EBADMSG)
        return error;
    if (error || !holds_all(copy, needed, original))
        return -EILSEQ;
    return repacking->until_ms ? s3_lock(s3, repacking->second, repacking->until_ms, problem) : 0;
}

static bool has_id(const GPtrArray *versions, unsigned index, const struct s3_version *wanted)
{
    return index < versions->len &&
           g_str_equal(((const struct s3_version *)versions->pdata[index])->id, wanted->id);
}

/* Once the original goes, the next version counts. So nothing may have come between the two. */
static int store_copy(struct s3 *s3, const struct repacking *repacking, const GArray *needed,
                      const GByteArray *original, struct problem *problem)
{
    struct pack_draft *draft = pack_draft_new(pack_id_of(repacking->original->key), 0);
    struct s3_version *stored = NULL;
    g_autoptr(GPtrArray) versions = NULL;
    for (unsigned i = 0; i < needed->len; i++) {
        const struct pack_item *item = &g_array_index(needed, struct pack_item, i);
        pack_draft_copy(draft, item, original->data + item->position);
    }
    int error = pack_draft_store(s3, draft, repacking->until_ms, &stored, problem)
                    ?: s3_versions(s3, repacking->original->key, &versions, problem);
    if (!error && !(has_id(versions, 0, repacking->original) && has_id(versions, 1, stored)))
        error = -ECANCELED;
    s3_version_free(stored);
    pack_draft_free(draft);
    return error;
}

int bucket_repack(struct bucket *bucket, const struct repacking *repacking, struct problem *problem)
{
    g_autoptr(GArray) needed = NULL;
    g_autoptr(GByteArray) original = NULL;
    if (g_str_equal(repacking->original->id, "null")) /* a copy would overwrite it */
        return -ECANCELED;
    const int error =
        pack_index_fetch(bucket->s3, repacking->original, &needed, problem)
            ?: keep_needed(bucket, repacking, needed, problem)
            ?: s3_get(bucket->s3, repacking->original, STORED_BYTES_MAX, &original, NULL, problem);
    if (error)
        return error;
    if (!lies_within(&g_array_index(needed, struct pack_item, needed->len - 1), original))
        return -ECANCELED;
    return (repacking->second ? check_copy : store_copy)(bucket->s3, repacking, needed, original,
                                                         problem);
}

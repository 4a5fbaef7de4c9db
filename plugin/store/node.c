/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/node.h"

#define DIGEST_LABEL "redoubt node digest"
#define LOCAL_LABEL "redoubt node local"
#define PREFIX_BYTES 2 /* kind and level */

unsigned tree_height(enum tree_kind kind)
{
    static const unsigned heights[] = {
        [TREE_MAP] = MAP_HEIGHT,
        [TREE_CATALOG] = CATALOG_HEIGHT,
        [TREE_KEYSETS] = KEYSETS_HEIGHT,
        [TREE_BITMAP] = BITMAP_HEIGHT,
    };
    return heights[kind];
}

const char *tree_name(enum tree_kind kind)
{
    return kind == TREE_MAP ? "map" : kind == TREE_BITMAP ? "bitmap" : "catalog";
}

unsigned node_copies(enum tree_kind kind, unsigned level)
{
    return kind == TREE_MAP && level == 0 ? 1 : 2;
}

/* Inlined, so that each caller's sizes are constants. Returns how many bytes were portable. */
static inline size_t split_entries(const uint8_t *page, size_t entry_bytes, size_t portable_bytes,
                                   uint8_t *portable, uint8_t *local)
{
    const size_t count = PAGE_BYTES / entry_bytes;
    const size_t local_bytes = entry_bytes - portable_bytes;
    for (size_t i = 0; i < count; i++) {
        memcpy(portable + i * portable_bytes, page + i * entry_bytes, portable_bytes);
        memcpy(local + i * local_bytes, page + i * entry_bytes + portable_bytes, local_bytes);
    }
    return count * portable_bytes;
}

void node_hash(enum tree_kind kind, unsigned level, const uint8_t *page, struct ref *ref)
{
    uint8_t portable[PREFIX_BYTES + PAGE_BYTES];
    uint8_t local[HASH_BYTES + PAGE_BYTES];
    uint8_t *const to_portable = portable + PREFIX_BYTES;
    uint8_t *const to_local = local + HASH_BYTES;
    size_t length;
    if (level > 0)
        length = split_entries(page, REF_BYTES, HASH_BYTES, to_portable, to_local);
    else if (kind == TREE_MAP)
        length = split_entries(page, POINTER_BYTES, SEAL_BYTES, to_portable, to_local);
    else
        length = split_entries(page, PAGE_BYTES, PAGE_BYTES, to_portable, to_local);

    portable[0] = (uint8_t)kind;
    portable[1] = (uint8_t)level;
    hash_labelled(DIGEST_LABEL, portable, PREFIX_BYTES + length, ref->digest);
    memcpy(local, ref->digest, HASH_BYTES);
    hash_labelled(LOCAL_LABEL, local, HASH_BYTES + PAGE_BYTES - length, ref->local_hash);
}

static bool entries_are_valid(enum tree_kind kind, unsigned level, const uint8_t *page)
{
    if (level > 0) {
        for (size_t i = 0; i < NODE_CHILDREN; i++)
            if (!ref_is_valid(page + i * REF_BYTES))
                return false;
    } else if (kind == TREE_MAP) {
        for (unsigned i = 0; i < LEAF_BLOCKS; i++) {
            struct pointer pointer;
            if (all_zero(page + i * POINTER_BYTES, POINTER_BYTES))
                continue;
            leaf_get(page, i, &pointer);
            if (!pointer_is_valid(&pointer))
                return false;
        }
    }
    return true;
}

bool node_matches(enum tree_kind kind, unsigned level, const uint8_t *page, const struct ref *ref)
{
    struct ref found;
    node_hash(kind, level, page, &found);
    return hash_equal(found.digest, ref->digest) && hash_equal(found.local_hash, ref->local_hash) &&
           entries_are_valid(kind, level, page);
}

static void summarise_map_leaf(const uint8_t *page, uint64_t *summary)
{
    for (unsigned i = 0; i < LEAF_BLOCKS; i++) {
        if (!leaf_cipher(page, i))
            continue;
        struct pointer pointer;
        leaf_get(page, i, &pointer);
        summary[MAP_BLOCKS]++;
        summary[MAP_SECTORS] += seal_sectors(&pointer.seal);
        summary[MAP_CIPHERS] |= (uint64_t)1 << pointer.seal.cipher;
    }
}

static void summarise_interior(enum tree_kind kind, const uint8_t *page, uint64_t *summary)
{
    const size_t last = SUMMARY_FIELDS - 1;
    for (size_t i = 0; i < NODE_CHILDREN; i++) {
        struct ref child;
        ref_decode(page + i * REF_BYTES, &child);
        for (size_t field = 0; field < last; field++)
            summary[field] += child.summary[field];
        summary[last] = kind == TREE_MAP ? summary[last] | child.summary[last]
                                         : max_u64(summary[last], child.summary[last]);
    }
}

void node_summarise(enum tree_kind kind, unsigned level, const uint8_t *page, struct ref *ref)
{
    memset(ref->summary, 0, sizeof ref->summary);
    if (level > 0)
        summarise_interior(kind, page, ref->summary);
    else if (kind == TREE_MAP)
        summarise_map_leaf(page, ref->summary);
    if (kind == TREE_MAP)
        ref->summary[MAP_PAGES] += node_copies(kind, level);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/key_sets.h"

/* The tree is one long array of bytes, and each of these lies within a leaf. */
#define SET_BYTES ((uint64_t)1024)
#define TABLES_AT (2 * SET_BYTES * VERSIONS_MAX)
#define LINKS_AT (4 * SET_BYTES * VERSIONS_MAX)

static int get(struct catalog *catalog, uint64_t at, void *out, size_t length)
{
    const uint8_t *page;
    const int error = tree_leaf(catalog->cache, &catalog->keysets, at / PAGE_BYTES, NULL, &page);
    memset(out, 0, length);
    if (page)
        memcpy(out, page + at % PAGE_BYTES, length);
    return error;
}

static int put(struct catalog *catalog, uint64_t at, const void *in, size_t length)
{
    uint8_t present[PAGE_BYTES];
    int error = get(catalog, at, present, length);
    if (error || memcmp(present, in, length) == 0)
        return error;
    uint8_t *page;
    error = catalog_edit_leaf(catalog, &catalog->keysets, at / PAGE_BYTES, &page);
    if (!error)
        memcpy(page + at % PAGE_BYTES, in, length);
    return error;
}

int key_sets_get(struct catalog *catalog, uint32_t slot, struct keyslots *keyslots)
{
    return get(catalog, slot * SET_BYTES, keyslots->slot, sizeof keyslots->slot)
               ?: get(catalog, TABLES_AT + slot * SET_BYTES, &keyslots->table, KEY_TABLE_BYTES);
}

int key_sets_put(struct catalog *catalog, uint32_t slot, const struct keyslots *keyslots)
{
    return put(catalog, slot * SET_BYTES, keyslots->slot, sizeof keyslots->slot)
               ?: put(catalog, TABLES_AT + slot * SET_BYTES, &keyslots->table, KEY_TABLE_BYTES);
}

int key_sets_get_links(struct catalog *catalog, uint32_t count, struct key_links *links)
{
    const uint64_t bytes = count * KEY_LINK_BYTES;
    int error = 0;
    for (uint64_t at = 0; !error && at < bytes; at += PAGE_BYTES)
        error = get(catalog, LINKS_AT + at, (uint8_t *)links->link + at,
                    min_u64(bytes - at, PAGE_BYTES));
    links->count = error ? 0 : count;
    return error;
}

int key_sets_put_links(struct catalog *catalog, const struct key_links *links)
{
    const uint64_t bytes = links->count * KEY_LINK_BYTES;
    int error = 0;
    for (uint64_t at = 0; !error && at < bytes; at += PAGE_BYTES)
        error = put(catalog, LINKS_AT + at, (const uint8_t *)links->link + at,
                    min_u64(bytes - at, PAGE_BYTES));
    return error;
}

uint64_t key_sets_link_pages(const struct key_links *links, uint32_t first)
{
    const uint64_t leaves =
        divide_up(links->count * KEY_LINK_BYTES, PAGE_BYTES) - first * KEY_LINK_BYTES / PAGE_BYTES;
    return 2 * (KEYSETS_HEIGHT + leaves);
}

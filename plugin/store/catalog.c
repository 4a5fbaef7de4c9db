/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/catalog.h"

#include "common/name.h"

#include <errno.h>
#include <stdlib.h>

#define LEAF_RECORDS (PAGE_BYTES / RECORD_BYTES)

static bool free_replaced(void *context, const struct ref *ref, struct place place)
{
    (void)place;
    allocator_free_node(context, ref);
    return true;
}

static int place_node(void *context, const struct ref *old, struct place place, unsigned copy,
                      uint64_t *page)
{
    (void)old, (void)place;
    return allocator_place_node(context, copy, page);
}

static struct tree_owner owner_of(struct catalog *catalog)
{
    return (struct tree_owner){catalog->allocator, free_replaced, NULL, place_node, NULL};
}

int catalog_edit_leaf(struct catalog *catalog, struct tree *tree, uint64_t leaf, uint8_t **page)
{
    const struct tree_owner owner = owner_of(catalog);
    return tree_edit(catalog->cache, tree, &owner, (struct place){0, leaf}, page);
}

int catalog_rewrite(struct catalog *catalog, struct tree *tree, struct place place)
{
    const struct tree_owner owner = owner_of(catalog);
    uint8_t *page;
    return tree_edit(catalog->cache, tree, &owner, place, &page);
}

/* The same for every spelling. It is never stored. */
static uint32_t hash_name(const char *name)
{
    const struct name_spelling composed = name_compose(name);
    return hash_checksum(composed.text, strlen(composed.text));
}

static int extend_index(struct catalog *catalog, uint32_t slot)
{
    if (slot < catalog->slots)
        return 0;
    uint32_t slots = 16;
    while (slots <= slot)
        slots *= 2;
    struct catalog_entry *entries = reallocarray(catalog->entries, slots, sizeof *entries);
    if (!entries)
        return -ENOMEM;
    memset(entries + catalog->slots, 0, (slots - catalog->slots) * sizeof *entries);
    catalog->entries = entries;
    catalog->slots = slots;
    return 0;
}

uint32_t catalog_count(const struct catalog *catalog)
{
    uint32_t count = 0;
    for (enum version_kind kind = VERSION_HEAD; kind <= VERSION_HIDDEN; kind++)
        count += catalog->counts[kind];
    return count;
}

int catalog_reserve(struct catalog *catalog, uint32_t records)
{
    return extend_index(catalog, min_u64(catalog_count(catalog) + records, VERSIONS_MAX) - 1);
}

static void count_entry(struct catalog *catalog, uint32_t slot, int transaction)
{
    const struct catalog_entry *entry = &catalog->entries[slot];
    if (!entry->kind)
        return;
    catalog->counts[entry->kind] += transaction;
    if (entry->parent != SLOT_NONE) {
        catalog->entries[entry->parent].children += transaction;
        catalog->entries[entry->parent].child_xor ^= slot;
    }
}

static int index_record(struct catalog *catalog, uint32_t slot, const struct record *record)
{
    const bool has_parent = record->kind && record->parent != SLOT_NONE;
    if (has_parent && record->parent >= VERSIONS_MAX)
        return -EBADMSG;
    const int error = extend_index(catalog, max_u64(slot, has_parent ? record->parent : 0));
    if (error)
        return error;
    count_entry(catalog, slot, -1);
    struct catalog_entry *entry = &catalog->entries[slot];
    entry->kind = record->kind;
    entry->serial = record->serial;
    entry->generation = record->generation;
    entry->parent = record->parent;
    entry->name_hash = hash_name(record->portable.name);
    entry->id_hash = get_le32(record->portable.id);
    entry->held = !all_zero(record->holds, sizeof record->holds);
    count_entry(catalog, slot, 1);
    if (record->kind == VERSION_SNAPSHOT && record->portable.wall_ms > catalog->latest_wall_ms)
        catalog->latest_wall_ms = record->portable.wall_ms;
    if (!record->kind)
        catalog->first_free = min_u64(catalog->first_free, slot);
    return 0;
}

static int index_all(struct catalog *catalog)
{
    struct tree_search search = {.wanted = link_holds_anything, .end = UINT64_MAX};
    int result;
    for (; (result = tree_seek(catalog->cache, &catalog->records, &search, NULL)) > 0;
         search.leaf++) {
        for (size_t i = 0; i < LEAF_RECORDS; i++) {
            struct record record;
            if (!record_decode(search.page + i * RECORD_BYTES, &record))
                return -EBADMSG;
            const int error = index_record(catalog, search.leaf * LEAF_RECORDS + i, &record);
            if (error)
                return error;
        }
        cache_trim(catalog->cache);
    }
    return result;
}

/* Generations rise from parent to child, which also rules out cycles. */
static bool entry_fits(const struct catalog *catalog, const struct catalog_entry *entry,
                       const struct superblock *super)
{
    if (entry->serial >= super->next_serial || entry->generation > super->generation)
        return false;
    if (entry->parent == SLOT_NONE)
        return true;
    const struct catalog_entry *parent = &catalog->entries[entry->parent];
    return parent->kind && !kind_is_head(parent->kind) &&
           (kind_is_head(entry->kind) || parent->generation < entry->generation);
}

static bool is_consistent(const struct catalog *catalog, const struct superblock *super)
{
    for (uint32_t slot = 0; slot < catalog->slots; slot++)
        if (catalog->entries[slot].kind && !entry_fits(catalog, &catalog->entries[slot], super))
            return false;
    const uint32_t reaping = super->reaping_slot;
    if (reaping != SLOT_NONE &&
        (reaping >= catalog->slots || catalog->entries[reaping].kind != VERSION_HIDDEN ||
         catalog->entries[reaping].children > 1))
        return false;
    /* Nothing authenticates a replica's heads, so it may have none that could be served. */
    const uint32_t *counts = catalog->counts;
    if (super->replica)
        return !counts[VERSION_HEAD] && !counts[VERSION_CLONE] && counts[VERSION_INCOMING] <= 1;
    return counts[VERSION_HEAD] == 1 && counts[VERSION_CLONE] <= CLONES_MAX &&
           !counts[VERSION_INCOMING];
}

int catalog_load(struct catalog *catalog, struct allocator *allocator,
                 const struct superblock *super)
{
    *catalog = (struct catalog){
        .cache = allocator->bitmap.cache,
        .allocator = allocator,
        .records = {TREE_CATALOG, {.ref = super->catalog}},
        .keysets = {TREE_KEYSETS, {.ref = super->keysets}},
    };
    if (super->generation == 0) /* a volume that is being created */
        return 0;
    const int error = index_all(catalog);
    if (error)
        return error;
    return is_consistent(catalog, super) ? 0 : -EBADMSG;
}

void catalog_destroy(struct catalog *catalog)
{
    tree_abandon(catalog->cache, &catalog->records);
    tree_abandon(catalog->cache, &catalog->keysets);
    free(catalog->entries);
}

const struct catalog_entry *catalog_entry(const struct catalog *catalog, struct version_id id)
{
    if (id.slot >= catalog->slots)
        return NULL;
    const struct catalog_entry *entry = &catalog->entries[id.slot];
    return entry->kind && entry->serial == id.serial ? entry : NULL;
}

struct version_id catalog_id(const struct catalog *catalog, uint32_t slot)
{
    if (slot == SLOT_NONE)
        return (struct version_id){0};
    return (struct version_id){slot, catalog->entries[slot].serial};
}

int catalog_get(struct catalog *catalog, uint32_t slot, struct miss *miss, struct record *record)
{
    const uint8_t *page;
    const int error =
        tree_leaf(catalog->cache, &catalog->records, slot / LEAF_RECORDS, miss, &page);
    if (error)
        return error;
    return page && record_decode(page + slot % LEAF_RECORDS * RECORD_BYTES, record) ? 0 : -EBADMSG;
}

int catalog_put(struct catalog *catalog, uint32_t slot, const struct record *record)
{
    uint8_t *page;
    int error = catalog_edit_leaf(catalog, &catalog->records, slot / LEAF_RECORDS, &page);
    if (!error)
        error = index_record(catalog, slot, record);
    if (!error)
        record_encode(record, page + slot % LEAF_RECORDS * RECORD_BYTES);
    return error;
}

int catalog_free_slot(struct catalog *catalog, uint32_t *slot)
{
    while (catalog->first_free < catalog->slots && catalog->entries[catalog->first_free].kind)
        catalog->first_free++;
    *slot = catalog->first_free;
    return *slot < VERSIONS_MAX ? 0 : -EMLINK;
}

int catalog_find(struct catalog *catalog, enum version_kind kind, const char *name,
                 const uint8_t *snapshot_id, uint32_t *slot)
{
    const uint32_t name_hash = name ? hash_name(name) : 0;
    struct name_search search = {.wanted = name};
    for (uint32_t at = 0; at < catalog->slots; at++) {
        const struct catalog_entry *entry = &catalog->entries[at];
        if (entry->kind != kind || (name && entry->name_hash != name_hash) ||
            (snapshot_id && entry->id_hash != get_le32(snapshot_id)))
            continue;
        struct record record;
        const int error = catalog_get(catalog, at, NULL, &record);
        if (error)
            return error;
        if ((!snapshot_id || memcmp(snapshot_id, record.portable.id, SNAPSHOT_ID_BYTES) == 0) &&
            (!name || name_offer(&search, record.portable.name))) {
            *slot = at;
            if (!name || search.exact)
                return 0;
        }
        cache_trim(catalog->cache);
    }
    return name_search_result(&search);
}

static void free_visited(void *context, const struct ref *ref)
{
    allocator_free_node(context, ref);
}

int catalog_drop_key_sets(struct catalog *catalog)
{
    /* Background work may have changed it, and no dirty node may be left without a tree. */
    const struct tree_owner owner = owner_of(catalog);
    const int error =
        tree_finalize(catalog->cache, &catalog->keysets, &owner, catalog->allocator->generation);
    if (error)
        return error;
    (void)tree_visit(catalog->cache, &catalog->keysets, free_visited, catalog->allocator);
    catalog->keysets.root = (struct link){0};
    return 0;
}

int catalog_finalize(struct catalog *catalog)
{
    const struct tree_owner owner = owner_of(catalog);
    const uint64_t generation = catalog->allocator->generation;
    const int error = tree_finalize(catalog->cache, &catalog->records, &owner, generation);
    return error ? error : tree_finalize(catalog->cache, &catalog->keysets, &owner, generation);
}

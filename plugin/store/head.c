/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/head.h"

#include <errno.h>

#define CHUNK_LEAVES (CHUNK_BLOCKS / LEAF_BLOCKS + 1)

struct head *head_find(struct volume *volume, uint64_t serial)
{
    assert(volume_is_locked(volume));
    for (unsigned i = 0; i < volume->head_count; i++)
        if (volume->heads[i].id.serial == serial)
            return &volume->heads[i];
    return NULL;
}

int head_for_writing(struct volume *volume, struct version_id id, struct head **head)
{
    *head = head_find(volume, id.serial);
    return *head ? volume_changeable(volume) : -ESTALE;
}

struct leaf_range {
    struct version_id head;
    uint64_t first, end;
};

static int look_up_leaves(struct volume *volume, void *argument, struct miss *miss)
{
    const struct leaf_range *range = argument;
    const struct head *head = head_find(volume, range->head.serial);
    int error = 0;
    for (uint64_t leaf = range->first; head && miss && !error && leaf < range->end; leaf++) {
        const uint8_t *page;
        error = tree_leaf(&volume->cache, &head->map, leaf, miss, &page);
    }
    return error;
}

/* What fails here fails again where it matters. */
void head_fetch_leaves(struct volume *volume, struct version_id id, uint64_t block, uint64_t count)
{
    struct leaf_range range = {id, block / LEAF_BLOCKS, divide_up(block + count, LEAF_BLOCKS)};
    (void)volume_look_up(volume, look_up_leaves, &range);
}

void head_add(struct volume *volume, uint32_t slot, const struct record *record)
{
    volume->heads[volume->head_count++] = (struct head){
        .id = {slot, record->serial},
        .map = {TREE_MAP, {.ref = record->root}},
        .changed_blocks = record->changed_blocks,
        .changed_since = record->changed_since,
        .cursor = record->cursor,
        .lease = record->lease,
    };
}

void head_remove(struct volume *volume, struct head *head)
{
    *head = volume->heads[--volume->head_count];
}

void head_set_lease(struct head *head, struct lease lease)
{
    head->lease = lease;
    head->unsaved = true;
}

int heads_load(struct volume *volume)
{
    for (uint32_t slot = 0; slot < volume->catalog.slots; slot++) {
        if (!kind_is_head(volume->catalog.entries[slot].kind))
            continue;
        struct record record;
        const int error = catalog_get(&volume->catalog, slot, NULL, &record);
        if (error)
            return error;
        head_add(volume, slot, &record);
    }
    return 0;
}

int version_view(struct volume *volume, struct version_id id, struct miss *miss, struct view *view)
{
    assert(volume_is_locked(volume));
    const struct catalog_entry *entry = catalog_entry(&volume->catalog, id);
    if (!entry || entry->kind == VERSION_HIDDEN)
        return -ESTALE;
    if (entry->kind == VERSION_HEAD || entry->kind == VERSION_CLONE) {
        *view = (struct view){head_find(volume, id.serial)->map, volume->size};
        return 0;
    }
    struct record record;
    const int error = catalog_get(&volume->catalog, id.slot, miss, &record);
    if (error)
        return error;
    *view = (struct view){{TREE_MAP, {.ref = record.root}}, record.portable.size};
    if (entry->kind == VERSION_INCOMING)
        view->map = head_find(volume, id.serial)->map;
    return 0;
}

uint64_t shared_until(const struct volume *volume, uint32_t slot, uint64_t last_block)
{
    const struct catalog_entry *entries = volume->catalog.entries;
    uint32_t parent = entries[slot].parent;
    /* Behind the deletion's cursor, the child's parent is already the grandparent. */
    if (parent != SLOT_NONE && parent == volume->super.reaping_slot &&
        last_block < volume->super.reaping_cursor)
        parent = entries[parent].parent;
    return parent == SLOT_NONE ? 0 : entries[parent].generation;
}

uint64_t map_change_pages(uint64_t block, uint64_t count)
{
    uint64_t first = block / LEAF_BLOCKS;
    uint64_t last = (block + count - 1) / LEAF_BLOCKS;
    uint64_t pages = 0;
    for (unsigned level = 0; level <= MAP_HEIGHT; level++) {
        pages += (last - first + 1) * node_copies(TREE_MAP, level);
        first >>= NODE_CHILD_BITS;
        last >>= NODE_CHILD_BITS;
    }
    return pages;
}

/* A change to a range of one head. */
struct edit {
    struct volume *volume;
    struct head *head;
    uint64_t block, end;
};

static bool free_if_own(void *context, const struct ref *ref, struct place place)
{
    const struct edit *edit = context;
    const uint64_t last_block = place_end(place) * LEAF_BLOCKS - 1;
    const bool own = ref->birth > shared_until(edit->volume, edit->head->id.slot, last_block);
    if (own)
        allocator_free_node(&edit->volume->allocator, ref);
    return own;
}

static bool covers_leaf(const struct edit *edit, uint64_t leaf)
{
    const uint64_t first = leaf * LEAF_BLOCKS;
    const uint64_t end = min_u64(first + LEAF_BLOCKS, divide_up(edit->volume->size, BLOCK_BYTES));
    return edit->block <= first && first < edit->end && end <= edit->end;
}

/*
 * Overwriting all of an unreadable leaf mends it. Its old blocks leak, for scrub to reclaim. A
 * replica may start any node afresh, since a snapshot shows there only if its digest is right.
 */
static bool salvage_if_covered(void *context, const struct ref *ref, struct place place,
                               uint8_t *page) /* NOLINT(readability-non-const-parameter) */
{
    const struct edit *edit = context;
    (void)ref, (void)page;
    return edit->volume->super.replica || (place.level == 0 && covers_leaf(edit, place.first_leaf));
}

static int place_node(void *context, const struct ref *old, struct place place, unsigned copy,
                      uint64_t *page)
{
    const struct edit *edit = context;
    (void)old, (void)place;
    return allocator_place_node(&edit->volume->allocator, copy, page);
}

static struct tree_owner owner_of(struct edit *edit)
{
    return (struct tree_owner){edit, free_if_own, salvage_if_covered, place_node, NULL};
}

static int edit_leaf(struct edit *edit, uint64_t leaf, uint8_t **page)
{
    const struct tree_owner owner = owner_of(edit);
    edit->head->unsaved = true;
    return tree_edit(&edit->volume->cache, &edit->head->map, &owner, (struct place){0, leaf}, page);
}

static void replace_pointer(const struct edit *edit, uint8_t *leaf, uint64_t block,
                            const struct pointer *pointer)
{
    struct volume *volume = edit->volume;
    struct head *head = edit->head;
    struct pointer old;
    leaf_get(leaf, block, &old);
    if (seal_is_hole(&old.seal)) {
        head->changed_blocks += !seal_is_hole(&pointer->seal);
    } else {
        head->changed_blocks += old.birth <= head->changed_since;
        if (old.birth > shared_until(volume, head->id.slot, block))
            allocator_free(&volume->allocator, old.sector, seal_sectors(&old.seal));
    }
    struct pointer born = *pointer;
    born.birth = seal_is_hole(&born.seal) ? 0 : open_generation(volume);
    pointer_encode(&born, leaf + block % LEAF_BLOCKS * POINTER_BYTES);
}

/* Neighbours are marked together. They are in one group, since its header lies between groups. */
static int mark_written(struct allocator *allocator, const struct pointer *pointers, unsigned count)
{
    uint64_t start = 0;
    uint64_t end = 0;
    for (unsigned i = 0; i < count; i++) {
        if (seal_is_hole(&pointers[i].seal))
            continue;
        if (pointers[i].sector != end) {
            const int error = end > start ? allocator_mark(allocator, start, end - start) : 0;
            if (error)
                return error;
            start = end = pointers[i].sector;
        }
        end += seal_sectors(&pointers[i].seal);
    }
    return end > start ? allocator_mark(allocator, start, end - start) : 0;
}

/* A salvaged leaf reads as holes, so none is salvaged until nothing else can fail the change. */
static int edit_leaves(struct edit *edit, uint64_t first, uint64_t last, uint8_t **leaves)
{
    struct edit cautious = {.volume = edit->volume, .head = edit->head};
    for (uint64_t leaf = first; leaf <= last; leaf++) {
        struct link link;
        int error = edit_leaf(&cautious, leaf, &leaves[leaf - first]);
        if (error == -EBADMSG && covers_leaf(edit, leaf))
            error = tree_find(&edit->volume->cache, &edit->head->map, (struct place){0, leaf}, NULL,
                              &link);
        if (error)
            return error;
    }
    for (uint64_t leaf = first; leaf <= last; leaf++) {
        const int error = leaves[leaf - first] ? 0 : edit_leaf(edit, leaf, &leaves[leaf - first]);
        if (error)
            return volume_fail(edit->volume, error, "replacing a damaged leaf");
    }
    return 0;
}

int head_install(struct volume *volume, struct head *head, uint64_t block, unsigned count,
                 const struct pointer *pointers)
{
    assert(volume_is_locked(volume));
    struct edit edit = {volume, head, block, block + count};
    const uint64_t first_leaf = block / LEAF_BLOCKS;
    const uint64_t last_leaf = (edit.end - 1) / LEAF_BLOCKS;
    uint8_t *leaves[CHUNK_LEAVES] = {0};
    int error = edit_leaves(&edit, first_leaf, last_leaf, leaves);
    if (error)
        return error;
    error = mark_written(&volume->allocator, pointers, count);
    if (error)
        return volume_fail(volume, error, "marking written blocks");
    for (uint64_t at = block; at < edit.end; at++)
        replace_pointer(&edit, leaves[at / LEAF_BLOCKS - first_leaf], at, &pointers[at - block]);
    return 0;
}

int head_replace(struct volume *volume, struct head *head, struct place place,
                 const struct ref *ref)
{
    assert(volume_is_locked(volume));
    struct edit edit = {.volume = volume, .head = head};
    const struct tree_owner owner = owner_of(&edit);
    head->unsaved = true;
    return tree_replace(&volume->cache, &head->map, &owner, place, ref);
}

static int punch_leaf(struct edit *edit, uint64_t leaf, const uint8_t *stored, bool readable)
{
    static const struct pointer hole;
    uint64_t block = max_u64(edit->block, leaf * LEAF_BLOCKS);
    const uint64_t end = min_u64(edit->end, (leaf + 1) * LEAF_BLOCKS);
    while (readable && block < end && !leaf_cipher(stored, block))
        block++;
    if (block == end)
        return 0;
    uint8_t *page;
    const int error = edit_leaf(edit, leaf, &page);
    for (; !error && block < end; block++)
        replace_pointer(edit, page, block, &hole);
    return error;
}

int head_punch(struct volume *volume, struct head *head, uint64_t block, uint64_t count,
               uint64_t *done)
{
    assert(volume_is_locked(volume));
    struct edit edit = {volume, head, block, block + count};
    struct tree_search search = {.wanted = link_holds_anything,
                                 .leaf = block / LEAF_BLOCKS,
                                 .end = divide_up(edit.end, LEAF_BLOCKS)};
    int result;
    for (; (result = tree_seek(&volume->cache, &head->map, &search, NULL)) != 0; search.leaf++) {
        if (result > 0 || result == -EBADMSG)
            result = punch_leaf(&edit, search.leaf, search.page, result > 0);
        if (result)
            break;
    }
    *done = result ? excess(search.leaf * LEAF_BLOCKS, block) : count;
    return result;
}

int head_rewrite(struct volume *volume, struct head *head, struct place place)
{
    struct edit edit = {.volume = volume, .head = head};
    const struct tree_owner owner = owner_of(&edit);
    uint8_t *page;
    head->unsaved = true;
    return tree_edit(&volume->cache, &head->map, &owner, place, &page);
}

int head_finalize(struct volume *volume, struct head *head, struct record *record)
{
    assert(volume_is_locked(volume));
    struct edit edit = {.volume = volume, .head = head};
    const struct tree_owner owner = owner_of(&edit);
    int error = tree_finalize(&volume->cache, &head->map, &owner, open_generation(volume));
    if (!error)
        error = catalog_get(&volume->catalog, head->id.slot, NULL, record);
    if (error)
        return error;
    record->root = head->map.root.ref;
    record->changed_blocks = head->changed_blocks;
    record->changed_since = head->changed_since;
    record->cursor = head->cursor;
    record->lease = head->lease;
    return 0;
}

int heads_save(struct volume *volume)
{
    for (unsigned i = 0; i < volume->head_count; i++) {
        struct head *head = &volume->heads[i];
        if (!head->unsaved)
            continue;
        struct record record;
        int error = head_finalize(volume, head, &record);
        if (!error)
            error = catalog_put(&volume->catalog, head->id.slot, &record);
        if (error)
            return error;
        head->unsaved = false;
    }
    return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/check/tree_walk.h"

#include "store/check/walk_order.h"
#include "store/head.h"
#include "store/mark.h"

#include <errno.h>
#include <stdlib.h>

#define NODE_LOST 1

int tree_walk_progress(const struct tree_walk *walk, uint64_t bytes)
{
    const struct check_visitor *visitor = walk->visitor;
    return visitor && visitor->progress && !visitor->progress(visitor->context, bytes) ? -EINTR : 0;
}

void tree_walk_report(const struct tree_walk *walk, const struct finding *finding)
{
    if (walk->visitor && walk->visitor->found)
        walk->visitor->found(walk->visitor->context, finding);
}

/* A node that is being checked, and what was found. */
struct probe {
    _Alignas(IO_ALIGNMENT) uint8_t pages[2][PAGE_BYTES];
    struct miss node;
    struct place place;
    unsigned copies_read;
    bool good[2];
    bool repaired;
};

static const uint8_t *good_page(const struct probe *probe)
{
    return probe->good[0] ? probe->pages[0] : probe->good[1] ? probe->pages[1] : NULL;
}

/* A replica's addresses are anybody's word, and a repair must not land on a superblock. */
static bool is_past_journal(const struct volume *volume, uint64_t page)
{
    return page >= JOURNAL_OFFSET / PAGE_BYTES + volume->super.geometry.journal_pages;
}

static bool may_overwrite(const struct tree_walk *walk, const struct probe *probe, uint64_t page)
{
    const struct volume *volume = walk->check->volume;
    return walk->repair && !volume->options.read_only && good_page(probe) &&
           is_past_journal(volume, page);
}

/* Between store_check_enter and store_check_leave. */
static void read_copies(const struct tree_walk *walk, struct probe *probe)
{
    struct io *io = walk->check->volume->io;
    const unsigned copies = node_copies(probe->node.kind, probe->node.level);
    probe->good[0] = probe->good[1] = probe->repaired = false;
    for (probe->copies_read = 0;
         probe->copies_read < copies && (walk->both_copies || !good_page(probe));
         probe->copies_read++)
        probe->good[probe->copies_read] =
            node_read(&walk->check->volume->cache, &probe->node, probe->copies_read,
                      probe->pages[probe->copies_read]);
    for (unsigned copy = 0; copy < probe->copies_read; copy++) {
        const uint64_t page = probe->node.ref.page[copy];
        if (!probe->good[copy] && may_overwrite(walk, probe, page))
            probe->repaired =
                io_write(io, page * PAGE_BYTES, probe->pages[!copy], PAGE_BYTES) == 0 &&
                io->ops->sync(io) == 0;
    }
}

/* Between store_check_enter and store_check_leave: writes `page` over every copy of a map node. */
static int rewrite_map_node(const struct tree_walk *walk, const struct miss *node, uint8_t *page)
{
    const struct volume *volume = walk->check->volume;
    int error = mark_put(page, node->level, &node->ref, volume->options.keyring);
    for (unsigned copy = 0; !error && copy < node_copies(TREE_MAP, node->level); copy++)
        error = is_past_journal(volume, node->ref.page[copy])
                    ? io_write(volume->io, node->ref.page[copy] * PAGE_BYTES, page, PAGE_BYTES)
                    : -EBADMSG;
    return error ? error : volume->io->ops->sync(volume->io);
}

/* A server may still have in memory what the disk has lost, and no replica may have it. */
static void restore_from_cache(const struct tree_walk *walk, struct probe *probe)
{
    struct volume *volume = walk->check->volume;
    struct miss miss;
    struct node *node;
    volume_lock(volume);
    const bool cached =
        cache_get(&volume->cache, &probe->node.ref, TREE_MAP, probe->node.level, &miss, &node) == 0;
    if (cached)
        memcpy(probe->pages[1], node->page, PAGE_BYTES);
    volume_unlock(volume);
    if (cached && rewrite_map_node(walk, &probe->node, probe->pages[1]) == 0)
        probe->good[1] = probe->repaired = true;
}

/* Between store_check_enter and store_check_leave. Leaves the good page without its mark. */
static int read_map_node(const struct tree_walk *walk, struct probe *probe)
{
    const struct volume *volume = walk->check->volume;
    const struct miss *node = &probe->node;
    read_copies(walk, probe);
    if (!good_page(probe) && walk->repair && walk->check->pinning)
        restore_from_cache(walk, probe);
    if (!good_page(probe))
        return 0;
    uint8_t *page = probe->pages[!probe->good[0]];
    const bool unsigned_mark = walk->sign_marks &&
                               mark_holds(page, node->level, &node->ref, NULL) &&
                               !mark_holds(page, node->level, &node->ref, volume->options.keyring);
    const int error = unsigned_mark ? rewrite_map_node(walk, node, page) : 0;
    mark_remove(page, node->level);
    return error;
}

/* Returns 0, NODE_LOST or -errno. */
static int conclude(struct tree_walk *walk, const struct probe *probe)
{
    const enum tree_kind kind = probe->node.kind;
    const bool lost = !good_page(probe);
    const unsigned bad = probe->good[0];
    if (walk->both_copies && bad < probe->copies_read && !probe->good[bad]) {
        struct finding finding = {
            .kind = kind == TREE_MAP      ? FINDING_MAP
                    : kind == TREE_BITMAP ? FINDING_BITMAP
                                          : FINDING_CATALOG,
            .lost = lost,
            .repaired = probe->repaired,
            .backing_offset = probe->node.ref.page[bad] * PAGE_BYTES,
            .birth = probe->node.ref.birth,
            .level = probe->place.level,
        };
        if (kind == TREE_MAP) {
            finding.version = walk->version;
            finding.offset = probe->place.first_leaf * LEAF_BLOCKS * BLOCK_BYTES;
            finding.length = level_span(probe->place.level) * LEAF_BLOCKS * BLOCK_BYTES;
        }
        tree_walk_report(walk, &finding);
    }
    walk->complete &= !lost;
    const int error = tree_walk_progress(walk, probe->copies_read * PAGE_BYTES);
    return error ? error : lost ? NODE_LOST : 0;
}

/* Which parts of one version's map are its own. Fixed while deletion is paused. */
struct ownership {
    uint64_t cursor; /* of the deletion in progress */
    uint64_t behind; /* there, what was born after this generation */
    uint64_t ahead;
};

struct map_walk {
    struct tree_walk *walk;
    struct ownership ownership;
    struct check_position at;
    uint64_t checked_blocks; /* that far, an earlier check saw all that was born by its start */
    struct probe *probes;    /* one for each level */
};

static bool is_own(const struct ownership *ownership, uint64_t birth, uint64_t last_block)
{
    return birth > (last_block < ownership->cursor ? ownership->behind : ownership->ahead);
}

static bool is_due(const struct map_walk *cursor, uint64_t birth, uint64_t last_block)
{
    return is_own(&cursor->ownership, birth, last_block) &&
           (last_block >= cursor->checked_blocks || birth > cursor->walk->check->start.generation);
}

/*
 * The position never goes back, though a resumed check may visit places that lie behind it. It
 * rests in no version that is being removed, whose first blocks are left for the child's turn.
 */
static void note_reached(const struct map_walk *cursor, uint64_t block)
{
    struct store_check *check = cursor->walk->check;
    const bool being_removed = cursor->ownership.behind == UINT64_MAX;
    if (cursor->walk->both_copies && !being_removed && block > cursor->checked_blocks &&
        walk_order_compare(&cursor->at, &check->reached) >= 0) {
        check->reached = cursor->at;
        check->reached.block = block;
    }
}

static int walk_leaf(const struct map_walk *cursor, const uint8_t *page, uint64_t first_block)
{
    struct pointer pointers[LEAF_BLOCKS] = {0};
    for (unsigned i = 0; i < LEAF_BLOCKS; i++) {
        if (leaf_cipher(page, i))
            leaf_get(page, i, &pointers[i]);
        if (!is_due(cursor, pointers[i].birth, first_block))
            pointers[i] = (struct pointer){0};
    }
    const int error =
        cursor->walk->leaf ? cursor->walk->leaf(cursor->walk, first_block, pointers) : 0;
    if (!error)
        note_reached(cursor, first_block + LEAF_BLOCKS);
    return error;
}

static int walk_map(const struct map_walk *cursor, const struct ref *ref, struct place place)
{
    struct tree_walk *walk = cursor->walk;
    if (ref_is_null(ref) || !is_due(cursor, ref->birth, place_end(place) * LEAF_BLOCKS - 1))
        return 0;
    if (loop_guard_trips(&walk->loop_guard, ref->page[0]))
        return -ELOOP;
    struct probe *probe = &cursor->probes[place.level];
    probe->node = (struct miss){*ref, TREE_MAP, place.level};
    probe->place = place;
    unsigned ticket;
    int result = store_check_enter(walk->check, &ticket);
    if (result)
        return result;
    result = read_map_node(walk, probe);
    store_check_leave(walk->check, ticket);
    if (result)
        return result;
    if (walk->node)
        walk->node(walk, ref);
    result = conclude(walk, probe);
    if (result)
        return result == NODE_LOST ? 0 : result;

    if (place.level == 0)
        return walk_leaf(cursor, good_page(probe), place.first_leaf * LEAF_BLOCKS);
    for (unsigned child = 0; !result && child < NODE_CHILDREN; child++) {
        struct ref below;
        ref_decode(good_page(probe) + child * REF_BYTES, &below);
        result = walk_map(cursor, &below, place_child(place, child));
    }
    return result;
}

static int begin_version(struct map_walk *cursor, uint32_t slot, struct record *record)
{
    struct volume *volume = cursor->walk->check->volume;
    if (!volume->check_holds)
        return -ECANCELED;
    cursor->walk->version = catalog_id(&volume->catalog, slot);
    cursor->ownership = (struct ownership){
        .cursor = volume->super.reaping_cursor,
        .behind = slot == volume->super.reaping_slot ? UINT64_MAX : shared_until(volume, slot, 0),
        .ahead = shared_until(volume, slot, VOLUME_BLOCKS_MAX),
    };
    return catalog_get(&volume->catalog, slot, NULL, record);
}

static void check_record(const struct tree_walk *walk, const struct record *record)
{
    const struct keyring *keyring = walk->check->volume->options.keyring;
    if (walk->both_copies && keyring && record->kind == VERSION_SNAPSHOT &&
        !snapshot_record_authentic(&record->portable, keyring))
        tree_walk_report(walk, &(struct finding){.kind = FINDING_RECORD,
                                                 .lost = true,
                                                 .version = walk->version,
                                                 .length = record->portable.size});
}

static int walk_version(struct map_walk *cursor, const struct walk_stop *stop)
{
    struct tree_walk *walk = cursor->walk;
    struct store_check *check = walk->check;
    struct record record;
    volume_lock(check->volume);
    const int error = begin_version(cursor, stop->slot, &record);
    volume_unlock(check->volume);
    if (error)
        return error;
    check_record(walk, &record);
    cursor->at = stop->position;
    cursor->checked_blocks = walk->both_copies ? walk_order_checked(stop, &check->start) : 0;
    if (cursor->checked_blocks == VOLUME_BLOCKS_MAX)
        return 0;
    return walk_map(cursor, &record.root, place_of_root(TREE_MAP));
}

int tree_walk_maps(struct tree_walk *walk)
{
    struct map_walk cursor = {.walk = walk};
    struct walk_order order = {0};
    cursor.probes = aligned_alloc(_Alignof(struct probe), (MAP_HEIGHT + 1) * sizeof *cursor.probes);
    int error = cursor.probes ? loop_guard_init(&walk->loop_guard) : -ENOMEM;
    if (!error)
        error = walk_order_plan(walk->check, &order);
    for (uint32_t i = 0; !error && i < order.count; i++)
        error = walk_version(&cursor, &order.stops[i]);
    free(order.stops);
    free(cursor.probes);
    return error;
}

/* Checks one node, unless it is not on the disk yet. Says which of its children exist. */
static int check_live_node(struct tree_walk *walk, const struct tree *tree, struct probe *probe,
                           uint32_t *children)
{
    struct volume *volume = walk->check->volume;
    struct link link = {0};
    struct node *node = NULL;
    unsigned ticket;
    const int error = store_check_enter(walk->check, &ticket);
    if (error)
        return error;
    volume_lock(volume);
    const bool found = tree_find(&volume->cache, tree, probe->place, NULL, &link) == 0;
    const bool stored = found && !link.dirty && !ref_is_null(&link.ref) &&
                        link.ref.birth <= volume->super.generation;
    if (found && probe->place.level > 0)
        (void)link_open(&volume->cache, tree->kind, &link, probe->place.level, NULL, &node);
    for (unsigned child = 0; node && child < NODE_CHILDREN; child++) {
        struct link below;
        link_child(node, child, &below);
        *children |= (uint32_t)!link_is_empty(&below) << child;
    }
    volume_unlock(volume);
    probe->node = (struct miss){link.ref, tree->kind, probe->place.level};
    if (stored)
        read_copies(walk, probe);
    store_check_leave(walk->check, ticket);
    if (!link.dirty && !ref_is_null(&link.ref) &&
        loop_guard_trips(&walk->loop_guard, link.ref.page[0]))
        return -ELOOP;
    return stored ? conclude(walk, probe) : 0;
}

static int walk_live(struct tree_walk *walk, const struct tree *tree, struct probe *probe,
                     struct place place)
{
    uint32_t children = 0;
    probe->place = place;
    int result = check_live_node(walk, tree, probe, &children);
    if (result == NODE_LOST)
        return 0;
    for (unsigned child = 0; !result && child < NODE_CHILDREN; child++)
        if (children >> child & 1)
            result = walk_live(walk, tree, probe, place_child(place, child));
    return result;
}

int tree_walk_live_tree(struct tree_walk *walk, const struct tree *tree)
{
    struct probe probe;
    const int error = loop_guard_init(&walk->loop_guard);
    return error ? error : walk_live(walk, tree, &probe, place_of_root(tree->kind));
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/relocation.h"

#include "store/checkpoint.h"
#include "store/head.h"
#include "store/reserve.h"

#define PATHS_PER_STEP NODE_CHILDREN
#define PATH_PAGES ((uint64_t)2 * (MAP_HEIGHT + 1))
/* A map has a node of level 1 for every 8 MiB, too many to move them all. */
#define LEVEL_1_LINE (((uint64_t)1 << 30) / PAGE_BYTES)

/* The trees are taken in this order, and then the heads by their serials. */
enum {
    TURN_RECORDS,
    TURN_KEYSETS,
    TURN_HEADS,
};

void relocation_begin(struct volume *volume)
{
    volume->super.relocating = true;
    volume->relocation = (struct relocation){0};
}

/* An incoming snapshot is left alone: it must not be dirty when its digest is checked. */
static struct head *next_head(struct volume *volume, uint64_t serial)
{
    struct head *next = NULL;
    for (unsigned i = 0; !volume->super.replica && i < volume->head_count; i++) {
        struct head *head = &volume->heads[i];
        if (head->id.serial >= serial && (!next || head->id.serial < next->id.serial))
            next = head;
    }
    return next;
}

static bool is_left_behind(const struct volume *volume, enum tree_kind kind,
                           const struct link *link, unsigned level)
{
    const uint64_t far_line = allocator_far_line(&volume->allocator);
    const uint64_t line =
        kind == TREE_MAP && level == 1 ? min_u64(far_line, LEVEL_1_LINE) : far_line;
    return !link->dirty && max_u64(link->ref.page[0], link->ref.page[1]) < line &&
           link->ref.birth <= volume->relocation.generation;
}

/* Sees to the nodes above one leaf, and returns the next leaf that has others above it. */
static uint64_t relocate_path(struct volume *volume, struct tree *tree, struct head *head,
                              uint64_t leaf)
{
    struct place place = place_of_root(tree->kind);
    for (;; place = place_child(place, place_child_at(place, leaf))) {
        struct link link;
        if (tree_find(&volume->cache, tree, place, NULL, &link) != 0)
            return place.first_leaf - place.first_leaf % level_span(place.level + 1) +
                   level_span(place.level + 1);
        if (link_is_empty(&link))
            break;
        if (is_left_behind(volume, tree->kind, &link, place.level) &&
            (head ? head_rewrite(volume, head, place)
                  : catalog_rewrite(&volume->catalog, tree, place)) != 0)
            break;
        if (place.level == (head ? 1 : 0))
            break;
    }
    return place_end(place);
}

static void relocate_next(struct volume *volume)
{
    struct relocation *at = &volume->relocation;
    struct tree *tree =
        at->turn == TURN_RECORDS ? &volume->catalog.records : &volume->catalog.keysets;
    struct head *head = NULL;
    if (at->turn >= TURN_HEADS) {
        head = next_head(volume, at->turn - TURN_HEADS);
        volume->super.relocating = head != NULL;
        if (!head)
            return;
        if (at->turn != TURN_HEADS + head->id.serial)
            at->leaf = 0;
        at->turn = TURN_HEADS + head->id.serial;
        tree = &head->map;
    }
    at->leaf = relocate_path(volume, tree, head, at->leaf);
    if (at->leaf >= place_end(place_of_root(tree->kind))) {
        at->turn++;
        at->leaf = 0;
    }
}

static bool may_go_on(struct volume *volume)
{
    return volume->super.relocating && !volume->full && !volume->allocator.host_is_full &&
           volume->cache.dirty_nodes < checkpoint_dirty_limit(volume) &&
           reserve_check(volume, URGENCY_WRITE, PATH_PAGES) == 0;
}

bool relocation_step(struct volume *volume)
{
    assert(volume_is_locked(volume));
    /* What is written from now on goes as far as it can, and is not moved again. */
    if (!volume->relocation.generation)
        volume->relocation.generation = open_generation(volume) - 1;
    unsigned paths = 0;
    for (; paths < PATHS_PER_STEP && may_go_on(volume); paths++)
        relocate_next(volume);
    return paths > 0;
}

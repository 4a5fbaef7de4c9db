/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/lineage.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The catalog may change while it is listed. A listing that does not add up is taken again. */
#define LISTING_ATTEMPTS 4

struct lineage_item {
    struct relative relative; /* serial 0 in an unused slot */
    struct version_id parent;
    uint32_t children;
    uint32_t first_child, next_sibling;
};

struct lineage_listing {
    struct lineage_item *by_slot;
    uint32_t slots;
    uint32_t first_root;
};

static int make_room(struct lineage_listing *listing, uint32_t slot)
{
    if (slot < listing->slots)
        return 0;
    if (slot > VERSIONS_MAX)
        return -EBADMSG;
    const uint32_t slots = 2 * slot + 16;
    struct lineage_item *grown = reallocarray(listing->by_slot, slots, sizeof *grown);
    if (!grown)
        return -ENOMEM;
    memset(grown + listing->slots, 0, (slots - listing->slots) * sizeof *grown);
    listing->by_slot = grown;
    listing->slots = slots;
    return 0;
}

static struct lineage_item *parent_of(const struct lineage_listing *listing,
                                      const struct lineage_item *child)
{
    if (child->parent.serial == 0 || child->parent.slot >= listing->slots)
        return NULL;
    struct lineage_item *parent = &listing->by_slot[child->parent.slot];
    return parent->relative.id.serial == child->parent.serial ? parent : NULL;
}

static int add(struct lineage_listing *listing, const struct version_info *info)
{
    int error = make_room(listing, info->id.slot);
    if (error)
        return error;
    listing->by_slot[info->id.slot] = (struct lineage_item){
        .relative = {.id = info->id,
                     .kind = info->kind,
                     .generation = info->generation,
                     .locked_until_ms = info->locked_until_ms,
                     .bytes = info->stored_bytes + info->map_bytes},
        .parent = info->parent,
        .children = info->children,
        .first_child = LINEAGE_NONE,
    };
    return 0;
}

/* A snapshot that is being made is its head's parent already, but is not listed until durable. */
static int add_missing_ancestors(struct volume *volume, struct lineage_listing *listing,
                                 uint32_t slot)
{
    struct version_info info;
    int error = 0;
    while (!error && !parent_of(listing, &listing->by_slot[slot]) &&
           version_describe(volume, listing->by_slot[slot].parent, &info) == 0) {
        error = add(listing, &info);
        slot = info.id.slot;
    }
    return error;
}

static int fill_listing(struct volume *volume, struct lineage_listing *listing)
{
    struct version_info info;
    uint32_t cursor = 0;
    int error = 0;
    while (!error && (error = version_next(volume, &cursor, &info)) == 0)
        error = add(listing, &info);
    if (error != -ENOENT)
        return error;

    error = 0;
    for (uint32_t slot = 0; !error && slot < listing->slots; slot++) {
        if (listing->by_slot[slot].parent.serial != 0)
            error = add_missing_ancestors(volume, listing, slot);
    }
    return error;
}

/* Chains each version to its siblings. False unless parents and children agree on each other. */
static bool link_children(struct lineage_listing *listing)
{
    bool consistent = true;
    listing->first_root = LINEAGE_NONE;
    for (uint32_t slot = 0; slot < listing->slots; slot++) {
        struct lineage_item *child = &listing->by_slot[slot];
        if (child->relative.id.serial == 0)
            continue;
        struct lineage_item *parent = parent_of(listing, child);
        uint32_t *first = parent ? &parent->first_child : &listing->first_root;
        child->next_sibling = *first;
        *first = slot;
        if (parent)
            consistent &= parent->children-- > 0;
        else
            consistent &= child->parent.serial == 0;
    }
    return consistent;
}

/* Without recursion, as a chain of snapshots may be a quarter of a million long. */
static void arrange(const struct lineage_listing *listing, struct lineage *lineage)
{
    uint32_t parent = LINEAGE_NONE;
    uint32_t slot = listing->first_root;
    while (slot != LINEAGE_NONE || parent != LINEAGE_NONE) {
        if (slot == LINEAGE_NONE) {
            struct relative *finished = &lineage->versions[parent];
            finished->end = lineage->count;
            slot = listing->by_slot[finished->id.slot].next_sibling;
            parent = finished->parent;
            continue;
        }
        const uint32_t position = lineage->count++;
        lineage->versions[position] = listing->by_slot[slot].relative;
        lineage->versions[position].parent = parent;
        lineage->position_of_slot[slot] = position;
        parent = position;
        slot = listing->by_slot[slot].first_child;
    }
}

int lineage_load(struct volume *volume, struct lineage *lineage)
{
    *lineage = (struct lineage){0};
    struct lineage_listing listing = {0};
    int error = 0;
    for (int attempt = 0; attempt < LISTING_ATTEMPTS; attempt++) {
        free(listing.by_slot);
        listing = (struct lineage_listing){0};
        error = fill_listing(volume, &listing);
        if (error || link_children(&listing))
            break;
    }
    if (!error && listing.slots > 0) {
        lineage->slots = listing.slots;
        lineage->versions = calloc(listing.slots, sizeof *lineage->versions);
        lineage->position_of_slot = calloc(listing.slots, sizeof *lineage->position_of_slot);
        if (lineage->versions && lineage->position_of_slot)
            arrange(&listing, lineage);
        else
            error = -ENOMEM;
    }
    free(listing.by_slot);
    if (error)
        lineage_free(lineage);
    return error;
}

void lineage_free(struct lineage *lineage)
{
    free(lineage->versions);
    free(lineage->position_of_slot);
    *lineage = (struct lineage){0};
}

uint32_t lineage_find(const struct lineage *lineage, struct version_id id)
{
    if (id.serial == 0 || id.slot >= lineage->slots)
        return LINEAGE_NONE;
    const uint32_t position = lineage->position_of_slot[id.slot];
    return lineage->versions[position].id.serial == id.serial ? position : LINEAGE_NONE;
}

int visible_ancestor(struct volume *volume, const struct version_info *version,
                     struct version_info *ancestor)
{
    *ancestor = *version;
    /* Bounded, because a replica's catalog is not authenticated. */
    for (uint32_t steps = 0; steps < VERSIONS_MAX && ancestor->parent.serial; steps++) {
        const int error = version_describe(volume, ancestor->parent, ancestor);
        if (error || ancestor->kind == VERSION_SNAPSHOT)
            return error;
    }
    return -ENOENT;
}

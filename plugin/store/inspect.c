/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/api/inspect.h"

#include "store/head.h"

#include <errno.h>

struct inspection {
    struct version_id version;
    struct place place;
    struct map_view *view;
};

static struct map_entry entry_of(const struct link *link)
{
    const uint64_t *summary = link->ref.summary;
    return (struct map_entry){
        .birth = link->dirty ? UINT64_MAX : link->ref.birth,
        .bytes = summary[MAP_SECTORS] * SECTOR_BYTES + summary[MAP_PAGES] * PAGE_BYTES,
    };
}

static void list_parts(const struct node *node, unsigned level, struct map_entry *parts)
{
    for (unsigned i = 0; level > 0 && i < NODE_CHILDREN; i++) {
        struct link child;
        link_child(node, i, &child);
        parts[i] = entry_of(&child);
    }
    for (unsigned i = 0; level == 0 && i < LEAF_BLOCKS; i++) {
        struct pointer pointer;
        leaf_get(node->page, i, &pointer);
        parts[i] = (struct map_entry){pointer.birth, seal_sectors(&pointer.seal) * SECTOR_BYTES};
    }
}

/* A hidden version is whole for as long as two branches keep it from being removed. */
static int find_map(struct volume *volume, struct version_id id, struct miss *miss,
                    struct tree *map)
{
    const struct catalog_entry *entry = catalog_entry(&volume->catalog, id);
    if (entry && entry->kind == VERSION_HIDDEN && entry->children > 1) {
        struct record record;
        const int error = catalog_get(&volume->catalog, id.slot, miss, &record);
        if (!error)
            *map = (struct tree){TREE_MAP, {.ref = record.root}};
        return error;
    }
    struct view view;
    const int error = version_view(volume, id, miss, &view);
    if (!error)
        *map = view.map;
    return error;
}

static int look_up_node(struct volume *volume, void *argument, struct miss *miss)
{
    const struct inspection *inspection = argument;
    struct tree map;
    struct link link;
    struct node *node;
    int error = find_map(volume, inspection->version, miss, &map);
    if (!error)
        error = tree_find(&volume->cache, &map, inspection->place, miss, &link);
    if (!error)
        error = link_open(&volume->cache, TREE_MAP, &link, inspection->place.level, miss, &node);
    if (error)
        return error;
    *inspection->view = (struct map_view){.whole = entry_of(&link)};
    if (node)
        list_parts(node, inspection->place.level, inspection->view->parts);
    return 0;
}

int volume_inspect_map(struct volume *volume, struct version_id version, unsigned level,
                       uint64_t leaf, struct map_view *view)
{
    if (level > MAP_HEIGHT || leaf >= level_span(MAP_HEIGHT))
        return -EINVAL;
    struct inspection inspection = {version, {level, leaf}, view};
    volume_lock(volume);
    const int error = volume_look_up(volume, look_up_node, &inspection);
    volume_unlock(volume);
    return error;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A block sits at one position for life, so whatever a version holds that was born no later than
 * an ancestor is that ancestor's too. Each pointer to a node sums up what is below it, so a shared
 * subtree is counted without being read.
 */
#include "volume/shared_blocks.h"

#include "common/bytes.h"
#include "store/api/inspect.h"

#include <errno.h>

struct measurement {
    struct volume *volume;
    struct version_id version;
    uint64_t generation;
    struct shared_blocks *sharing;
};

/* The children of a node that are partly new, and so have to be looked into. */
struct changed {
    unsigned child[LEAF_BLOCKS];
    unsigned count;
    uint64_t bytes;
};

static int measure_node(const struct measurement *job, unsigned level, uint64_t leaf,
                        uint64_t budget, uint64_t *shared);

/* Returns the bytes of the parts that are wholly shared. */
static uint64_t sort_parts(const struct map_view *view, uint64_t generation,
                           struct changed *changed)
{
    uint64_t shared = 0;
    for (unsigned part = 0; part < LEAF_BLOCKS; part++) {
        const struct map_entry *entry = &view->parts[part];
        if (entry->birth <= generation) {
            shared += entry->bytes;
        } else if (entry->bytes > 0) {
            changed->child[changed->count++] = part;
            changed->bytes += entry->bytes;
        }
    }
    return shared;
}

static int measure_children(const struct measurement *job, const struct map_view *view,
                            const struct changed *changed, unsigned level, uint64_t leaf,
                            uint64_t budget, uint64_t *shared)
{
    /* It takes `level` nodes to get from a child down to a leaf. */
    const uint64_t taken = min_u64(changed->count, max_u64(1, budget / level));
    const uint64_t read_before = job->sharing->nodes_read;
    uint64_t taken_bytes = 0, taken_shared = 0;
    for (uint64_t i = 0; i < taken; i++) {
        const unsigned child = changed->child[(2 * i + 1) * changed->count / (2 * taken)];
        const uint64_t left = excess(budget, job->sharing->nodes_read - read_before);
        uint64_t below;
        int error = measure_node(job, level - 1, leaf + child * level_span(level - 1),
                                 left / (taken - i), &below);
        if (error)
            return error;
        taken_bytes += view->parts[child].bytes;
        taken_shared += below;
    }
    if (taken < changed->count) {
        job->sharing->estimated = true;
        taken_shared =
            (uint64_t)((double)taken_shared / (double)taken_bytes * (double)changed->bytes);
    }
    *shared += taken_shared;
    return 0;
}

static int measure_node(const struct measurement *job, unsigned level, uint64_t leaf,
                        uint64_t budget, uint64_t *shared)
{
    *shared = 0;
    job->sharing->nodes_read++;
    struct map_view view;
    int error = volume_inspect_map(job->volume, job->version, level, leaf, &view);
    if (error == -EBADMSG || error == -EIO) {
        job->sharing->estimated = true;
        return 0;
    }
    if (error)
        return error;
    if (view.whole.birth <= job->generation) {
        *shared = view.whole.bytes;
        return 0;
    }

    struct changed changed = {0};
    *shared = sort_parts(&view, job->generation, &changed);
    if (level == 0)
        return 0;
    return measure_children(job, &view, &changed, level, leaf, excess(budget, 1), shared);
}

int shared_blocks_measure(struct volume *volume, struct version_id version, uint64_t generation,
                          uint64_t node_budget, struct shared_blocks *sharing)
{
    *sharing = (struct shared_blocks){0};
    const struct measurement job = {volume, version, generation, sharing};
    return measure_node(&job, MAP_HEIGHT, 0, node_budget, &sharing->bytes);
}

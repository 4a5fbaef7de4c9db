/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Comparing the bitmap with the trees, in bounded memory and while clients go on.
 *
 * A pass adds up what the pinned trees refer to, and follows the allocator for all that changes
 * after the pin, so that at its end its tally should equal the live bitmap. The first pass keeps
 * only a keyed sum for each stretch of groups. Where one differs, further passes build the exact
 * bitmap, a window at a time.
 */
#include "store/check/tree_walk.h"
#include "store/checkpoint.h"

#include <errno.h>
#include <stdlib.h>

#define SUMS_MAX ((uint64_t)1 << 20)
#define WINDOW_GROUPS 16384U

struct audit {
    struct tree_walk walk;
    struct volume *volume;
    struct bitmap_findings *result;
    bool repair;
    struct geometry geometry;
    uint64_t key;

    uint64_t *sums;
    bool *differs;
    uint64_t sum_count, groups_per_sum;

    uint8_t *window; /* NULL in the first pass */
    uint64_t window_start, window_groups;
};

/* Sectors of one page have disjoint bits, so masks add up however the page is shared out. */
static uint64_t weigh(const struct audit *audit, uint64_t page, uint8_t mask)
{
    return (mix_u64(page + audit->key) | 1) * mask;
}

/* With the lock held, like everything that touches the tally. */
static void tally(void *context, uint64_t page, uint8_t mask, bool used)
{
    struct audit *audit = context;
    if (!page_is_usable(&audit->geometry, page))
        return;
    const uint64_t group = group_of(&audit->geometry, page);
    if (!audit->window) {
        const uint64_t weight = weigh(audit, page, mask);
        audit->sums[group / audit->groups_per_sum] += used ? weight : -weight;
    } else if (group - audit->window_start < audit->window_groups) {
        uint8_t *byte = &audit->window[page - group_start(&audit->geometry, audit->window_start)];
        if (used)
            audit->result->doubled_bytes += __builtin_popcount(*byte & mask) * SECTOR_BYTES;
        *byte = used ? *byte | mask : *byte & (uint8_t)~mask;
    }
}

static void tally_node(void *context, const struct ref *ref)
{
    for (size_t copy = 0; copy < 2; copy++)
        if (ref->page[copy])
            tally(context, ref->page[copy], 0xff, true);
}

static void count_node(struct tree_walk *walk, const struct ref *ref)
{
    volume_lock(walk->check->volume);
    tally_node(walk->context, ref);
    volume_unlock(walk->check->volume);
}

static int count_leaf(struct tree_walk *walk, uint64_t first_block, const struct pointer *pointers)
{
    (void)first_block;
    volume_lock(walk->check->volume);
    for (unsigned i = 0; i < LEAF_BLOCKS; i++) {
        const uint64_t sector = pointers[i].sector;
        const uint64_t sectors = seal_sectors(&pointers[i].seal);
        for (uint64_t page = sector / PAGE_SECTORS;
             sectors && page * PAGE_SECTORS < sector + sectors; page++)
            tally(walk->context, page, sector_mask(page, sector, sectors), true);
    }
    volume_unlock(walk->check->volume);
    return 0;
}

static void tally_far_area(struct audit *audit, uint64_t far_page)
{
    for (uint64_t page = far_area_start(far_page); far_page && page <= far_page; page++)
        tally(audit, page, 0xff, true);
}

/* The catalog is not pinned, so it is counted at once, while it is as the freeze left it. */
static void start_following(void *context)
{
    struct audit *audit = context;
    struct volume *volume = audit->volume;
    audit->walk.complete &= tree_visit(&volume->cache, &volume->catalog.records, tally_node, audit);
    audit->walk.complete &= tree_visit(&volume->cache, &volume->catalog.keysets, tally_node, audit);
    tally_far_area(audit, volume->super.far.page);
    tally_far_area(audit, volume->super.far.retired);
    volume->allocator.observe = tally;
    volume->allocator.observer = audit;
}

/* NULL for a group without a leaf; false if its leaf is unreadable. */
static bool read_group(struct audit *audit, uint64_t group, const uint8_t **leaf)
{
    struct volume *volume = audit->volume;
    return tree_leaf(&volume->cache, &volume->allocator.bitmap.tree, group, NULL, leaf) == 0;
}

static int settle_sum(struct audit *audit, uint64_t index)
{
    const uint64_t first = index * audit->groups_per_sum;
    const uint64_t end =
        min_u64(first + audit->groups_per_sum, audit->volume->allocator.bitmap.groups_reached);
    uint64_t difference = audit->sums[index];
    bool readable = true;
    for (uint64_t group = first; group < end; group++) {
        const uint64_t start = group_start(&audit->geometry, group);
        const uint8_t *leaf;
        readable &= read_group(audit, group, &leaf);
        for (unsigned i = group_header_pages(group); leaf && i < audit->geometry.group_pages; i++)
            if (leaf[i])
                difference -= weigh(audit, start + i, leaf[i]);
    }
    audit->differs[index] = difference != 0 || !readable;
    return 0;
}

/* The tally is the truth here, so it must not follow its own corrections. */
static int correct_page(struct allocator *allocator, uint64_t page, uint8_t missing, uint8_t leaked)
{
    int error = 0;
    allocator->observe = NULL;
    for (unsigned bit = 0; !error && bit < PAGE_SECTORS; bit++) {
        if (missing >> bit & 1)
            error = allocator_mark(allocator, page * PAGE_SECTORS + bit, 1);
        else if (leaked >> bit & 1)
            allocator_free(allocator, page * PAGE_SECTORS + bit, 1);
    }
    allocator->observe = tally;
    allocator_forget_searches(allocator);
    return error;
}

static int settle_group(struct audit *audit, uint64_t index)
{
    struct volume *volume = audit->volume;
    const uint64_t group = audit->window_start + index;
    const uint8_t *expected = audit->window + index * audit->geometry.group_pages;
    const uint8_t *leaf;
    int error = 0;
    if (!read_group(audit, group, &leaf)) {
        uint8_t *salvaged = NULL;
        audit->result->complete &= audit->repair;
        error = audit->repair ? bitmap_edit(&volume->allocator.bitmap, group, &salvaged) : 0;
        if (!salvaged)
            return error;
        audit->result->repaired = true;
        leaf = salvaged;
    }
    const uint64_t start = group_start(&audit->geometry, group);
    for (unsigned i = group_header_pages(group); !error && i < audit->geometry.group_pages; i++) {
        const uint8_t marked = leaf ? leaf[i] : 0;
        const uint8_t missing = expected[i] & (uint8_t)~marked;
        /* Below a lost node anything may be in use. */
        const uint8_t leaked = audit->walk.complete ? marked & (uint8_t)~expected[i] : 0;
        if (!missing && !leaked)
            continue;
        audit->result->unmarked_bytes += __builtin_popcount(missing) * SECTOR_BYTES;
        audit->result->leaked_bytes += __builtin_popcount(leaked) * SECTOR_BYTES;
        audit->result->repaired |= audit->repair;
        if (audit->repair)
            error = correct_page(&volume->allocator, start + i, missing, leaked);
    }
    return error;
}

static int settle_all(struct audit *audit)
{
    struct volume *volume = audit->volume;
    const uint64_t count = audit->window ? audit->window_groups : audit->sum_count;
    int error = 0;
    for (uint64_t index = 0; !error && index < count; index++) {
        volume_lock(volume);
        /* Corrections dirty the bitmap. Waiting may checkpoint, which the tally follows. */
        if (audit->repair && volume->cache.dirty_nodes > volume->cache.limit / 2)
            error = checkpoint_through(volume, open_generation(volume));
        if (!error && !volume->check_holds)
            error = -ECANCELED;
        if (!error)
            error = audit->window ? settle_group(audit, index) : settle_sum(audit, index);
        volume_unlock(volume);
    }
    return error;
}

static int run_pass(struct audit *audit)
{
    struct volume *volume = audit->volume;
    audit->walk.complete = true;
    volume_lock(volume);
    int error = store_check_pin(audit->walk.check, start_following, audit);
    volume_unlock(volume);
    if (!error)
        error = tree_walk_maps(&audit->walk);
    if (!error)
        error = settle_all(audit);
    volume_lock(volume);
    volume->allocator.observe = NULL;
    volume_unlock(volume);
    audit->result->complete &= audit->walk.complete;
    return error;
}

static int run_exact_passes(struct audit *audit)
{
    const uint64_t groups = group_count(&audit->geometry);
    int error = 0;
    for (uint64_t group = 0; !error && group < groups;) {
        if (!audit->differs[group / audit->groups_per_sum]) {
            group += audit->groups_per_sum - group % audit->groups_per_sum;
            continue;
        }
        audit->window_start = group;
        audit->window_groups = min_u64(groups - group, WINDOW_GROUPS);
        audit->window = calloc(audit->window_groups, audit->geometry.group_pages);
        error = audit->window ? run_pass(audit) : -ENOMEM;
        free(audit->window);
        group += audit->window_groups;
    }
    return error;
}

int store_check_bitmap(struct store_check *check, bool repair, const struct check_visitor *visitor,
                       struct bitmap_findings *result)
{
    struct volume *volume = check->volume;
    struct audit audit = {
        .walk = {.check = check, .visitor = visitor, .node = count_node, .leaf = count_leaf},
        .volume = volume,
        .result = result,
        .repair = repair && check->pinning,
    };
    *result = (struct bitmap_findings){.complete = true};
    audit.walk.context = &audit;
    volume_lock(volume);
    audit.walk.sign_marks = audit.repair && volume->super.replica && volume->options.keyring;
    audit.geometry = volume->allocator.bitmap.geometry;
    volume_unlock(volume);
    audit.groups_per_sum = max_u64(divide_up(group_count(&audit.geometry), SUMS_MAX), 1);
    audit.sum_count = group_count(&audit.geometry) / audit.groups_per_sum + 1;
    audit.sums = calloc(audit.sum_count, sizeof *audit.sums);
    audit.differs = calloc(audit.sum_count, sizeof *audit.differs);

    int error = audit.sums && audit.differs ? random_bytes(&audit.key, sizeof audit.key) : -ENOMEM;
    if (!error)
        error = run_pass(&audit);
    if (!error)
        error = run_exact_passes(&audit);
    if (!error && result->repaired)
        error = volume_checkpoint(volume, NULL);
    free(audit.sums);
    free(audit.differs);
    return error;
}
